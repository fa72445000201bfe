//! Stake addresses and pools, which get a row at their first mention anywhere.

use chainsink_text::bech32;

use super::prelude::*;
use crate::block::{Account, Credential};
use crate::hash::Hash28;

table! {
    /// A stake address that the chain mentions, registered or not.
    StakeAddress = stake_address in CORE {
        /// A header byte, then the key's or script's hash.
        hash_raw: Addr29,
        /// Bech32.
        view: Varchar,
        script_hash: Option<Bytes28>,
    }
    indexes { unique_stake_address: Unique(hash_raw), idx_stake_address_view: Equality(view) }
}

table! {
    /// A stake pool that the chain mentions.
    PoolHash = pool_hash in CORE {
        hash_raw: Bytes28,
        /// Bech32.
        view: Varchar,
    }
    indexes { unique_pool_hash: Unique(hash_raw) }
}

pub static STAKE_ADDRESSES: KeySpace = KeySpace::ids("stake_address", &[Part::Bytes("hash_raw", 29)]);
pub static POOLS: KeySpace = KeySpace::ids("pool_hash", &[Part::Bytes("hash_raw", 28)]);

pub fn account(account: &Account, rows: &mut Rows) -> u64 {
    let hash_raw = &account.bytes();
    rows.intern(&STAKE_ADDRESSES, hash_raw, |rows| {
        let script_hash = account.credential.script().map(|hash| &hash[..]);
        rows.push(StakeAddress { hash_raw, view: &account.text(), script_hash })
    })
}

/// The credential's account on this chain's network.
pub fn credential(credential: Credential, context: TxContext, rows: &mut Rows) -> u64 {
    account(&Account { mainnet: context.mainnet, credential }, rows)
}

pub fn pool(hash: &Hash28, rows: &mut Rows) -> u64 {
    rows.intern(&POOLS, hash, |rows| {
        rows.push(PoolHash { hash_raw: hash, view: &bech32::encode("pool", hash) })
    })
}
