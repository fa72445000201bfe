//! Cardano, as the tables of cardano-db-sync 13.7.

pub mod block;
mod cbor;
mod chain;
pub mod config;
mod hash;
mod json;
pub mod ledger;
pub mod profile;
pub mod source;
mod state;
pub mod tables;

pub use chain::Cardano;
use chainsink_text::bech32;
pub use state::State;
