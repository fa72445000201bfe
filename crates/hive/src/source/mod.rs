//! Where blocks come from: hived's block log, and its JSON-RPC API.

mod api;
mod log;

pub use api::{Api, Client};
pub use log::{BlockLog, LogHistory};

/// hived itself stops if this many blocks are reversible.
const DEEPEST_FORK: u64 = 10_000;
