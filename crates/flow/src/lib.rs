//! Flow for chainsink's engine.

pub mod cadence;
mod chain;
mod command;
mod filter;
mod forest;
mod ids;
mod metrics;
mod mirror;
mod sealed;
pub mod source;
pub mod tables;
mod unsealed;
#[cfg(test)]
mod vectors;
mod wire;

pub use chain::Flow;
pub use command::SyncFlow;
pub use filter::EventFilter;
pub use forest::Agreement;
pub use metrics::Metrics;
pub use unsealed::{Board, Unsealed};
