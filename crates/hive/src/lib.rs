//! Hive's blocks and operations in the tables of HAF, for chainsink.
