//! The Parquet sink of chainsink: a folder for each table, and a manifest that says which files count.

mod claim;
mod encode;
mod files;
mod manifest;
mod names;
mod shape;
mod sink;
mod storage;
mod writer;

pub use claim::{Claim, FileOptions};
pub use manifest::Manifest;
pub use sink::Parquet;
pub use storage::Target;
