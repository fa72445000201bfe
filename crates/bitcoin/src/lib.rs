//! Bitcoin and Bitcoin SV for chainsink's engine.

pub mod hash;
pub mod header;
pub mod network;
pub mod tx;
pub mod wire;
