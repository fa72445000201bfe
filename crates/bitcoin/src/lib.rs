//! Bitcoin and Bitcoin SV for chainsink's engine.

mod chain;
mod command;
pub mod hash;
pub mod header;
mod miner;
pub mod network;
mod piece;
mod script;
pub mod snapshot;
pub mod source;
pub mod tables;
pub mod tx;
pub mod wire;

pub use chain::Bitcoin;
pub use command::SyncBitcoin;
