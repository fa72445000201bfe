//! Where Cardano's blocks come from.

mod chunk;
mod immutable;
mod node;

pub use immutable::ImmutableDb;
pub use node::{Endpoint, Network, Remote};
