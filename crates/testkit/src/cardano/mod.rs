//! Seeded Cardano chains, written as a node's ImmutableDB, together with the totals they must load to.
//!
//! A chain is valid as far as an indexer can tell. Signatures, proofs and script integrity hashes are
//! random bytes, and no script would run. No code is shared with chainsink's decoder, so the two check
//! each other.
//!
//! It obeys the ledger's accounting too. Rewards are earned, but only by accounts that never withdraw, so
//! every balance that is withdrawn is known here.
//!
//! [`Crowd`] is a chain whose ledger has mainnet's size. [`generate`] writes a whole chain and [`Chain`]
//! yields one block by block. [`Network`], [`BlockPlan`] and [`ImmutableWriter`] forge odd ones by hand.

mod block;
mod byron;
mod cbor;
mod chain;
mod crowd;
mod genesis;
mod hash;
mod immutable;
mod network;
pub(crate) mod random;
mod schedule;
#[cfg(test)]
mod tests;
mod totals;
mod traffic;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use block::{Block, BlockPlan, Era, Tip, TxParts};
pub use byron::byron_address;
pub use cbor::Cbor;
pub use chain::Chain;
pub use crowd::{Crowd, MAINNET_DELEGATORS};
pub use hash::{Hash28, Hash32, blake2b_224, blake2b_256};
pub use immutable::ImmutableWriter;
pub use network::{MAGIC, Network, Producer, genesis_tx_id};
pub use totals::Totals;

/// The same spec always gives the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChainSpec {
    pub seed: u64,
    /// Exactly how many the blocks hold. The genesis funds come on top.
    pub transactions: u64,
    pub start: Start,
    pub shape: Shape,
    /// Makes one address as busy as mainnet's busiest, which has 5% of all outputs.
    pub busy_address: bool,
}

impl ChainSpec {
    pub fn new(seed: u64, transactions: u64) -> Self {
        ChainSpec { seed, transactions, start: Start::Byron, shape: Shape::Mainnet, busy_address: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Through every era, from AVVM and other Byron genesis balances.
    Byron,
    /// Conway from the first block, with funds, pools and stake in the Shelley genesis.
    Devnet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Roughly mainnet's mix of transactions.
    Mainnet,
    /// Small transactions that each leave about ten new outputs, stake addresses, assets and datums
    /// behind, so that an indexer's keys soon outgrow its memory.
    ManyKeys,
}

#[derive(Clone, Debug)]
pub struct Generated {
    /// The node's `config.json`.
    pub config: PathBuf,
    /// The node's database folder, which holds `immutable`.
    pub db: PathBuf,
    pub tip_height: u64,
    pub tip_hash: [u8; 32],
    pub totals: Totals,
}

/// Writes `config.json`, the genesis files and `db/immutable` into `folder`, which must hold no chain yet.
pub fn generate(spec: &ChainSpec, folder: &Path) -> Result<Generated> {
    let mut chain = Chain::new(spec);
    let db = folder.join("db");
    let mut writer = ImmutableWriter::create(&db, chain.network().security_parameter)?;
    let config = chain.network().write_config(folder)?;
    for block in &mut chain {
        writer.append(&block)?;
    }
    writer.finish()?;
    let tip = chain.tip().context("the chain has no blocks")?;
    Ok(Generated { config, db, tip_height: tip.height, tip_hash: tip.hash, totals: chain.totals().clone() })
}
