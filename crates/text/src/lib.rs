//! Address encodings that run once for every output, where the general crates are too slow.

pub mod base58;
pub mod bech32;
