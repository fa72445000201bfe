//! Seeded Flow chains, what they must load to, and a mock access node that serves them.
//!
//! The ids of blocks, collections, transactions and results are right. Signatures, state commitments, payload
//! hashes, event roots and execution data ids are random bytes. No code is shared with chainsink's decoder, so
//! the two check each other.
//!
//! A [`Chain`] is one spork of a network, which a test moves step by step. Any number of [`node::MockNode`]s
//! serve it, each with troubles of its own. [`Totals`] tells what its sealed blocks add up to.

mod blocks;
mod cadence;
mod chain;
mod events;
mod history;
pub mod ids;
pub mod node;
mod outcomes;
mod outline;
mod results;
pub mod serve;
#[cfg(test)]
mod tests;
mod totals;
mod transactions;
pub mod wire;

pub use chain::Chain;
pub use events::{DEPOSITED, RIVAL_EVENT};
pub use outcomes::{Outcome, RIVAL_ERROR};
pub use results::executor_id;
pub use totals::Totals;

pub type Id = [u8; 32];

/// How many executors a network has. They are numbered from 0.
pub const EXECUTORS: u8 = 8;

#[derive(Clone, Debug)]
pub struct Spec {
    pub seed: u64,
    pub chain_id: &'static str,
    pub root_height: u64,
    pub era: Era,
    /// The mean number of user transactions in a block.
    pub transactions: u32,
    /// Blocks with about 10 MB of transactions, and as much of events.
    pub heavy_heights: Vec<u64>,
    /// In [`Chain::grow`], a rival result appears for one block in this many. 0 is never.
    pub rivals_every: u32,
}

impl Spec {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            chain_id: "flow-emulator",
            root_height: 1000,
            era: Era::Current,
            transactions: 3,
            heavy_heights: Vec::new(),
            rivals_every: 12,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    Current,
    /// As on mainnet24: ids hash nanoseconds and no count of service events, no transaction is scheduled, and
    /// nodes give JSON-CDC whatever is asked.
    Old,
}

/// Which of a block's results is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fork {
    /// The one that will be sealed.
    Winner,
    /// It descends from the same rival of the parent block if there is one, and otherwise from the winner.
    Rival(u8),
}
