//! Seeded Hive chains, the block logs and the API replies that hived makes of them, and what they must load to.
//!
//! A chain is valid as far as an indexer can tell: ids, merkle roots and witnesses' signatures are right, but
//! nobody has a balance, and transactions' signatures are random bytes. No code is shared with chainsink's
//! decoder, so the two check each other.
//!
//! [`Chain`] holds a chain that can fork, and [`Generator`] yields one of any length block by block.
//! [`BlockLog`] writes blocks to files, [`node::MockNode`] serves them, and [`Totals`] and [`assert_holds`]
//! tell what they must become.

mod block;
mod block_log;
mod chain;
mod expected;
pub mod generate;
mod generator;
mod money;
pub mod node;
mod operation;
pub mod recorded;
mod scheduled;
#[cfg(test)]
mod tests;
mod texts;
mod totals;
mod traffic;
mod value;

pub use block::{Applied, Block, Draft, Transaction};
pub use block_log::BlockLog;
pub use chain::Chain;
pub use expected::assert_holds;
pub use generator::Generator;
pub use operation::{Kind, Operation, kind};
pub use totals::Totals;
pub use value::{AssetForm, Symbol, Value};
