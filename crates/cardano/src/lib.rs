//! Cardano, as the tables of cardano-db-sync 13.7.
//!
//! The modules are declared from the bottom up, and each uses only those that are declared before it.

// BLAKE2b, and the two sizes of hash.
mod hash;

// Reading and writing CBOR, without building a tree.
mod cbor;

// Metadata, datums and scripts, from CBOR to cardano-db-sync's JSON.
mod json;

// cardano-db-sync's domains and enums. Decoded blocks use the enums too.
mod sql_types;

// The groups of tables that a user can choose.
pub mod groups;

// Blocks of every era, decoded into one form.
pub mod block;

// Which groups a database keeps, and in which layout.
pub mod profile;

// A node's config and its genesis files.
pub mod config;

// Where blocks come from: a node's files, its socket, or peers.
pub mod source;

// The ledger's rules, without tables or I/O.
pub mod ledger;

// What a sync carries from block to block.
mod state;

// Cardano's gauges for Prometheus.
mod metrics;

// The tables' declarations, and the code that fills them.
pub mod tables;

// Cardano as the engine sees it.
mod chain;

// Downloads of the documents that pools and proposals link to.
pub mod off_chain;

// `sync cardano`, `db-sync` and `rebuild`.
pub mod commands;

// The engine's test of the order of modules, which reads the crate that compiles it.
#[cfg(test)]
#[path = "../../engine/src/tests/layers.rs"]
mod tests;

pub use chain::Cardano;
pub use state::State;
