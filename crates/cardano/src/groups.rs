//! The groups of tables.

use chainsink_engine::schema::Group;

const fn kept(name: &'static str, growth: f64, about: &'static str) -> Group {
    Group { name, about, by_default: true, growth }
}

const fn optional(name: &'static str, growth: f64, about: &'static str) -> Group {
    Group { name, about, by_default: false, growth }
}

pub static CORE: Group =
    kept("core", 0.3, "Blocks, transactions, epochs, and the names that other groups share.");
pub static UTXO: Group = kept("utxo", 0.7, "Outputs and collateral.");
pub static TX_IN: Group =
    kept("tx_in", 0.2, "Inputs. It comes and goes with `utxo`, but can be left out alone.");
pub static MULTI_ASSET: Group =
    kept("multi_asset", 0.2, "Native assets: where they are minted, and which outputs hold them.");
pub static METADATA: Group = kept("metadata", 0.1, "Transaction metadata.");
pub static SCRIPTS: Group = kept("scripts_datums", 0.2, "Scripts, datums, redeemers and required signers.");
pub static STAKING: Group =
    kept("stake_delegation", 0.02, "Stake certificates, withdrawals and instantaneous rewards.");
pub static POOL: Group = kept("pool", 0.01, "Stake pool certificates.");
pub static GOVERNANCE: Group =
    kept("governance", 0.01, "Proposals, votes, DReps, the committee and parameter updates.");
pub static CBOR: Group = optional("cbor", 0.9, "Whole transactions.");
pub static LEDGER: Group = kept(
    "ledger",
    0.5,
    "Rewards, stake, pots, parameters and what comes of proposals. See [the ledger](ledger.md).",
);
pub static OFF_CHAIN_POOLS: Group =
    optional("off_chain_pools", 0.0, "Downloaded pool metadata. See [off-chain metadata](off-chain.md).");
pub static OFF_CHAIN_VOTES: Group = optional(
    "off_chain_votes",
    0.0,
    "Downloaded governance metadata. See [off-chain metadata](off-chain.md).",
);

/// All but [`CORE`].
pub static OPTIONAL: [&Group; 12] = [
    &UTXO,
    &TX_IN,
    &MULTI_ASSET,
    &METADATA,
    &SCRIPTS,
    &STAKING,
    &POOL,
    &GOVERNANCE,
    &CBOR,
    &LEDGER,
    &OFF_CHAIN_POOLS,
    &OFF_CHAIN_VOTES,
];

/// A group, and one without which it is of no use.
pub static NEEDS: [(&Group, &Group); 3] =
    [(&TX_IN, &UTXO), (&OFF_CHAIN_POOLS, &POOL), (&OFF_CHAIN_VOTES, &GOVERNANCE)];
