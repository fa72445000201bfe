//! Undoing blocks, for a fork or for `chainsink rollback`.

pub mod orphans;
pub mod rollback;
