//! Hive for chainsink's engine, in the tables and views of HAF.

mod chain;
mod command;
mod decode;
mod execution;
mod filter;
mod network;
mod profile;
pub mod protocol;
pub mod source;
pub mod tables;

pub use chain::Hive;
pub use command::SyncHive;
pub use decode::Decoded;
pub use network::{Genesis, Network};
pub use profile::Profile;
