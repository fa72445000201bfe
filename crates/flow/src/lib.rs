//! Flow's blocks, collections and execution results as tables, for chainsink.
