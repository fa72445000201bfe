//! An epoch's stake and rewards, which have a row for each delegator.

use anyhow::Result;
use chainsink_engine::DeferredRows;

use super::{OF_LATER_EPOCHS, epoch_before};
use crate::block::Credential;
use crate::ledger::rewards::RewardKind;
use crate::state::ledger::Distribution;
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
    Reward = reward in LEDGER, ids None, undo OF_LATER_EPOCHS {
        addr_id: Id => stake_address,
        r#type: RewardType,
        amount: Lovelace,
        spendable_epoch: BigInt,
        pool_id: Id => pool_hash,
    }
    generated {
        earned_epoch: BigInt = "CASE type WHEN 'refund' THEN spendable_epoch ELSE greatest(spendable_epoch - 2, 0) END"
            => |row| epoch_before(row, if row("type") == b"refund" { 0 } else { 2 }),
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

/// A key that sorts credentials as the node's ledger does, unless they share their first 63 bits.
pub fn rank(credential: &Credential) -> u64 {
    let start = u64::from_be_bytes(std::array::from_fn(|at| credential.hash()[at]));
    (u64::from(credential.script().is_none()) << 63) | (start >> 1)
}

pub fn reserve(distribution: &Distribution, rows: &mut Rows) {
    rows.reserve::<EpochStake>(distribution.stake.stakes.len() as u64);
    rows.reserve::<EpochStakeProgress>(1);
    rows.reserve::<Reward>(distribution.rewards.len() as u64);
}

pub fn write(distribution: &Distribution, deferred: &mut DeferredRows<'_>) -> Result<()> {
    let epoch_no = distribution.epoch + 1;
    let stakes = distribution.stake.stakes.iter().map(|stake| EpochStake {
        addr_id: stake.account.into(),
        pool_id: stake.pool.into(),
        amount: stake.amount,
        epoch_no,
    });
    let rewards = distribution.rewards.iter().map(|reward| Reward {
        addr_id: reward.account.into(),
        r#type: match reward.kind {
            RewardKind::Leader => RewardType::Leader,
            RewardKind::Member => RewardType::Member,
            RewardKind::Refund => RewardType::Refund,
        },
        amount: reward.amount,
        spendable_epoch: distribution.epoch,
        pool_id: reward.pool.into(),
    });
    deferred.extend(stake_ids(distribution).into_iter().zip(stakes))?;
    deferred.extend((0..).zip(rewards))?;
    deferred.extend([(distribution.progress_id, EpochStakeProgress { epoch_no, completed: true })])
}

/// Clients page by id, so ids follow the credentials' order. The rows are still written in the accounts' order,
/// which is quicker for the index on `addr_id`.
fn stake_ids(distribution: &Distribution) -> Vec<u64> {
    let ranks = distribution.stake.stakes.iter().map(|stake| distribution.ranks.get(stake.account));
    let mut order: Vec<(u64, usize)> = ranks.zip(0..).collect();
    order.sort_unstable();
    let mut ids = vec![0; order.len()];
    order.into_iter().zip(distribution.first_stake_id..).for_each(|((_, index), id)| ids[index] = id);
    ids
}
