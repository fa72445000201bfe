//! Where Cardano's blocks come from.

mod chunk;
mod immutable;

pub use immutable::ImmutableDb;
