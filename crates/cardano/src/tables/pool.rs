//! Stake pools' certificates.

use super::names;
use super::prelude::*;
use crate::block::{Credential, Pool};
use crate::hash::Hash28;

table! {
    /// A pool's registration, or a change to it.
    PoolUpdate = pool_update in POOL {
        hash_id: Id => pool_hash,
        cert_index: Integer,
        vrf_key_hash: Bytes32,
        pledge: Lovelace,
        /// Two epochs on for a new pool, and three for a change.
        active_epoch_no: BigInt,
        meta_id: Option<Id> => pool_metadata_ref,
        margin: Double,
        fixed_cost: Lovelace,
        registered_tx_id: Id => tx,
        reward_addr_id: Id => stake_address,
        /// Paid by a new pool only. Also NULL in genesis. It needs the group `ledger` once a Conway proposal may have changed it.
        deposit: Option<Lovelace>,
    }
    indexes {
        idx_pool_update_hash_id: Tree(hash_id),
        idx_pool_update_active_epoch_no: Tree(active_epoch_no),
        idx_pool_update_meta_id: Tree(meta_id),
        idx_pool_update_registered_tx_id: Tree(registered_tx_id),
        idx_pool_update_reward_addr: Tree(reward_addr_id),
    }
}

table! {
    /// Where a `pool_update` says that the pool's metadata is.
    PoolMetadataRef = pool_metadata_ref in POOL {
        pool_id: Id => pool_hash,
        url: Varchar,
        hash: Bytes32,
        registered_tx_id: Id => tx,
    }
    indexes {
        idx_pool_metadata_ref_pool_id: Tree(pool_id),
        idx_pool_metadata_ref_registered_tx_id: Tree(registered_tx_id),
    }
}

table! {
    /// An owner named by a `pool_update`.
    PoolOwner = pool_owner in POOL {
        addr_id: Id => stake_address,
        pool_update_id: Id => pool_update,
    }
    indexes { pool_owner_pool_update_id_idx: Tree(pool_update_id) }
}

table! {
    /// A relay named by a `pool_update`.
    PoolRelay = pool_relay in POOL {
        update_id: Id => pool_update,
        ipv4: Option<Varchar>,
        ipv6: Option<Varchar>,
        dns_name: Option<Varchar>,
        dns_srv_name: Option<Varchar>,
        port: Option<Integer>,
    }
    indexes { idx_pool_relay_update_id: Tree(update_id) }
}

table! {
    /// A pool's notice of retirement. A later `pool_update` or notice replaces it.
    PoolRetire = pool_retire in POOL {
        hash_id: Id => pool_hash,
        cert_index: Integer,
        announced_tx_id: Id => tx,
        /// The first epoch without the pool.
        retiring_epoch: Word31,
    }
    indexes { idx_pool_retire_hash_id: Tree(hash_id), idx_pool_retire_announced_tx_id: Tree(announced_tx_id) }
}

const NEVER: u64 = i64::MAX as u64;

/// For each pool that has ever registered, the epoch in which it ends by its latest certificate.
pub static RETIREMENTS: KeySpace = KeySpace {
    from: "(SELECT DISTINCT ON (hash_raw) hash_raw, ends
            FROM pool_hash JOIN (
                SELECT hash_id, registered_tx_id AS tx_id, cert_index, 9223372036854775807 AS ends FROM pool_update
                UNION ALL SELECT hash_id, announced_tx_id, cert_index, retiring_epoch::bigint FROM pool_retire
            ) AS certificate ON hash_id = pool_hash.id
            ORDER BY hash_raw, tx_id DESC, cert_index DESC) AS latest",
    key: &[Part::Bytes("hash_raw", 28)],
    value: &[Part::Number("ends")],
    spent_by: None,
};

pub fn register(pool: &Pool, cert_index: u64, deposit: Option<u64>, context: TxContext, rows: &mut Rows) {
    let hash_id = names::pool(&pool.id, rows);
    let is_new = rows.get(&RETIREMENTS, &pool.id).is_none_or(|[ends, ..]| ends <= context.epoch);
    rows.put(&RETIREMENTS, &pool.id, [NEVER, 0, 0, 0]);
    let registered_tx_id = context.tx_id;
    let metadata = pool.metadata.as_ref();
    let row = PoolUpdate {
        hash_id,
        cert_index,
        vrf_key_hash: &pool.vrf_key_hash,
        pledge: pool.pledge,
        active_epoch_no: context.epoch + if is_new { 2 } else { 3 },
        meta_id: metadata
            .map(|(url, hash)| rows.push(PoolMetadataRef { pool_id: hash_id, url, hash, registered_tx_id })),
        margin: pool.margin.to_f64(),
        fixed_cost: pool.cost,
        registered_tx_id,
        // Early certificates could carry another network's bit, which the ledger ignored.
        reward_addr_id: names::credential(pool.reward_account, context, rows),
        deposit: if is_new { deposit } else { None },
    };
    let update_id = rows.push(row);
    for owner in &pool.owners {
        let addr_id = names::credential(Credential::Key(*owner), context, rows);
        rows.push(PoolOwner { addr_id, pool_update_id: update_id });
    }
    for relay in &pool.relays {
        rows.push(PoolRelay {
            update_id,
            ipv4: relay.ipv4.map(|ip| ip.to_string()).as_deref(),
            ipv6: relay.ipv6.map(|ip| ip.to_string()).as_deref(),
            dns_name: relay.dns_name.as_deref(),
            dns_srv_name: relay.dns_srv_name.as_deref(),
            port: relay.port,
        });
    }
}

pub fn retire(pool: &Hash28, retiring_epoch: u64, cert_index: u64, context: TxContext, rows: &mut Rows) {
    let hash_id = names::pool(pool, rows);
    rows.put(&RETIREMENTS, pool, [retiring_epoch, 0, 0, 0]);
    rows.push(PoolRetire { hash_id, cert_index, announced_tx_id: context.tx_id, retiring_epoch });
}
