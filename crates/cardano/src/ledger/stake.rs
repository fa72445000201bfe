//! Snapshots of who delegates how much to which pool.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::pools::PoolParams;
use super::{AccountId, CowArc, Ledger, PoolId};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stake {
    pub account: AccountId,
    pub pool: PoolId,
    pub amount: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PoolStake {
    pub params: CowArc<PoolParams>,
    pub stake: u64,
    /// The part that its owners delegate.
    pub owners_stake: u64,
    pub delegators: u64,
    /// The delegators that have any stake.
    pub stakers: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// In the accounts' order, without zeros.
    pub stakes: Vec<Stake>,
    pub pools: BTreeMap<PoolId, PoolStake>,
    pub total: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshots {
    /// The stake as this epoch began, which elects the next epoch's leaders.
    pub mark: CowArc<Snapshot>,
    /// The stake that elects this epoch's leaders.
    pub set: CowArc<Snapshot>,
    /// The stake that elected the last epoch's leaders, whose rewards this epoch computes.
    pub go: CowArc<Snapshot>,
    /// The fee pot as this epoch began.
    pub fees: u64,
}

impl Ledger {
    pub(super) fn rotate_snapshots(&mut self) {
        let Snapshots { mark, set, .. } = std::mem::take(&mut self.snapshots);
        self.snapshots =
            Snapshots { mark: CowArc::new(self.snapshot()), set: mark, go: set, fees: self.fees };
    }

    pub fn snapshot(&self) -> Snapshot {
        // A vector by id, because every account looks up its pool.
        let mut pools = vec![None; self.pools.0.last_key_value().map_or(0, |(id, _)| *id as usize + 1)];
        for (id, pool) in &self.pools.0 {
            let params = pool.params.clone();
            pools[*id as usize] =
                Some(PoolStake { params, stake: 0, owners_stake: 0, delegators: 0, stakers: 0 });
        }
        let by_pointer = self.outputs.by_pointer();
        let mut snapshot = Snapshot::default();
        for (id, account) in self.accounts.all.iter() {
            let Some(pool_id) = account.pool.map(u32::from) else { continue };
            let Some(Some(pool)) = pools.get_mut(pool_id as usize) else { continue };
            let pointed = self.accounts.pointer_of(id).and_then(|pointer| by_pointer.get(&pointer));
            let amount = account.stake().saturating_add(pointed.copied().unwrap_or(0));
            pool.delegators += 1;
            if amount > 0 {
                pool.stakers += 1;
                pool.stake = pool.stake.saturating_add(amount);
                snapshot.total = snapshot.total.saturating_add(amount);
                snapshot.stakes.push(Stake { account: id, pool: pool_id, amount });
            }
        }
        snapshot.stakes.shrink_to_fit();
        for (id, pool) in (0..).zip(pools) {
            let Some(mut pool) = pool else { continue };
            let owned = pool.params.owners.iter().filter_map(|owner| snapshot.stake_of(*owner));
            pool.owners_stake =
                owned.filter(|stake| stake.pool == id).fold(0, |sum, stake| sum.saturating_add(stake.amount));
            snapshot.pools.insert(id, pool);
        }
        snapshot
    }
}

impl Snapshot {
    pub fn stake_of(&self, account: AccountId) -> Option<Stake> {
        self.stakes.binary_search_by_key(&account, |stake| stake.account).ok().map(|index| self.stakes[index])
    }
}
