//! The Parquet sink of chainsink.
