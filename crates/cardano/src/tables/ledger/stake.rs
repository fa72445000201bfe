//! An epoch's stake and rewards, which have a row for each delegator.

use anyhow::Result;
use chainsink_engine::Bulk;

use crate::block::Credential;
use crate::ledger::rewards::{self, RewardKind};
use crate::ledger::stake::Snapshot;
use crate::ledger::{NewEpoch, Paged, Shared};
use crate::tables::prelude::*;

table! {
    /// An account's stake in an epoch. It is written as the epoch before begins.
    EpochStake = epoch_stake in LEDGER {
        addr_id: Id => stake_address,
        pool_id: Id => pool_hash,
        amount: Lovelace,
        epoch_no: Word31,
    }
    indexes {
        idx_epoch_stake_addr_id: Tree(addr_id),
        idx_epoch_stake_epoch_no: Tree(epoch_no),
        idx_epoch_stake_pool_id: Tree(pool_id),
    }
}

table! {
    /// An epoch whose stake is written. The rewards that became spendable an epoch earlier appear with it.
    EpochStakeProgress = epoch_stake_progress in LEDGER {
        epoch_no: Word31,
        completed: Bool,
    }
    indexes { unique_epoch_stake_progress: Unique(epoch_no) }
}

table! {
    /// A staking reward, or the refund of a pool deposit.
    Reward = reward in LEDGER, ids None {
        addr_id: Id => stake_address,
        r#type: RewardType,
        amount: Lovelace,
        spendable_epoch: BigInt,
        pool_id: Id => pool_hash,
    }
    generated {
        earned_epoch: BigInt = "CASE type WHEN 'refund' THEN spendable_epoch ELSE greatest(spendable_epoch - 2, 0) END",
    }
    indexes {
        idx_reward_addr_id: Tree(addr_id),
        idx_reward_earned_epoch: Tree(earned_epoch),
        idx_reward_pool_id: Tree(pool_id),
        idx_reward_spendable_epoch: Tree(spendable_epoch),
    }
}

/// Selects each epoch that has begun, and whose rows are not here yet.
pub const MISSING: &str = "SELECT int8send(epoch_no::bigint) FROM (
    SELECT epoch_no::int FROM epoch_param EXCEPT SELECT epoch_no - 1 FROM epoch_stake_progress
) AS missing";

/// What the start of an epoch adds.
pub struct Distribution {
    pub epoch: u64,
    first_stake_id: u64,
    progress_id: u64,
    stake: Shared<Snapshot>,
    ranks: Paged<u64>,
    rewards: Vec<rewards::Reward>,
}

/// Sorts as the ledger's credentials do, but for those that share their first 63 bits.
pub fn rank(credential: &Credential) -> u64 {
    let start = u64::from_be_bytes(std::array::from_fn(|at| credential.hash()[at]));
    (u64::from(credential.script().is_none()) << 63) | (start >> 1)
}

impl Distribution {
    pub fn new(begun: NewEpoch, ranks: Paged<u64>, first_stake_id: u64, progress_id: u64) -> Self {
        Self {
            epoch: begun.epoch,
            first_stake_id,
            progress_id,
            stake: begun.stake,
            ranks,
            rewards: begun.rewards,
        }
    }

    pub fn count(&self) -> u64 {
        (self.stake.stakes.len() + self.rewards.len()) as u64
    }

    pub fn reserve(&self, rows: &mut Rows) {
        rows.reserve::<EpochStake>(self.stake.stakes.len() as u64);
        rows.reserve::<EpochStakeProgress>(1);
        rows.reserve::<Reward>(self.rewards.len() as u64);
    }

    pub fn write(&self, bulk: &mut Bulk<'_>) -> Result<()> {
        let epoch_no = self.epoch + 1;
        let stakes = self.stake.stakes.iter().map(|stake| EpochStake {
            addr_id: stake.account.into(),
            pool_id: stake.pool.into(),
            amount: stake.amount,
            epoch_no,
        });
        let rewards = self.rewards.iter().map(|reward| Reward {
            addr_id: reward.account.into(),
            r#type: match reward.kind {
                RewardKind::Leader => RewardType::Leader,
                RewardKind::Member => RewardType::Member,
                RewardKind::Refund => RewardType::Refund,
            },
            amount: reward.amount,
            spendable_epoch: self.epoch,
            pool_id: reward.pool.into(),
        });
        bulk.extend(self.stake_ids().into_iter().zip(stakes))?;
        bulk.extend((0..).zip(rewards))?;
        bulk.extend([(self.progress_id, EpochStakeProgress { epoch_no, completed: true })])
    }

    /// Clients page by id, which follows the credentials. Rows go in by account, which its index takes quicker.
    fn stake_ids(&self) -> Vec<u64> {
        let ranks = self.stake.stakes.iter().map(|stake| self.ranks.get(stake.account));
        let mut order: Vec<(u64, usize)> = ranks.zip(0..).collect();
        order.sort_unstable();
        let mut ids = vec![0; order.len()];
        order.into_iter().zip(self.first_stake_id..).for_each(|((_, place), id)| ids[place] = id);
        ids
    }
}
