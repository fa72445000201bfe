//! The ledger's rules, without a database, against what others have published. See docs/ledger-proof.md.

mod generated;
mod mainnet_parameters;
mod mainnet_pots;
mod mainnet_rewards;
mod support;
mod vectors;
