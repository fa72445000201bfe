//! Staking rewards: earned in one epoch, computed during the next, and paid at its end.
//!
//! Rewards appear in no block, and must match the node's to the lovelace, because a withdrawal takes an account's
//! whole balance. For example, the blocks of epoch 300 were elected by the stake at the start of 299. Their rewards
//! are computed during 301 as a [`RewardUpdate`], and can be spent from 302 on.
//!
//! An update only moves lovelace: what it takes from the reserves and the fees equals what it gives to accounts, the
//! treasury and the reserves.

mod formulas;

use std::collections::BTreeMap;

pub use formulas::{Figures, PoolFigures, RewardPot};
use serde::{Deserialize, Serialize};

use super::stake::Snapshot;
use super::{AccountId, Ledger, PoolId};
use crate::block::{ParamUpdate as P, Ratio};
use crate::config::LedgerGenesis;

/// Before this protocol version, an account got only one of its rewards.
const REWARDS_ADD_UP: u64 = 3;
/// Before this protocol version, an account had to be registered when the rewards were computed, not only when they were paid.
const LATE_REGISTRATION_COUNTS: u64 = 7;

/// An epoch's blocks, without those in the genesis keys' slots.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct BlocksMade {
    pub by_pool: BTreeMap<PoolId, u64>,
    pub total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RewardKind {
    Leader,
    Member,
    /// The refund of a pool's deposit.
    Refund,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reward {
    pub account: AccountId,
    pub pool: PoolId,
    pub kind: RewardKind,
    pub amount: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RewardUpdate {
    pub from_reserves: u64,
    pub from_fees: u64,
    pub to_treasury: u64,
    /// What no pool earned.
    pub to_reserves: u64,
    pub rewards: Vec<Reward>,
}

impl RewardUpdate {
    /// `major` is the protocol version of the epoch in which the rewards were earned.
    pub fn compute(
        figures: &Figures,
        major: u64,
        snapshot: &Snapshot,
        blocks: &BlocksMade,
        is_registered: impl Fn(AccountId) -> bool,
    ) -> Self {
        let pot = figures.pot();
        let is_eligible = |account| major >= LATE_REGISTRATION_COUNTS || is_registered(account);
        let mut rewards = Vec::new();
        let mut earners = vec![None; snapshot.pools.last_key_value().map_or(0, |(id, _)| *id as usize + 1)];
        for (&id, &blocks) in &blocks.by_pool {
            let Some(pool) = snapshot.pools.get(&id) else { continue };
            let (params, stake, owners_stake) = (&*pool.params, pool.stake, pool.owners_stake);
            let (pledge, cost, margin) = (params.pledge, params.cost, params.margin);
            let pool = PoolFigures { stake, owners_stake, pledge, cost, margin, blocks };
            let earned = figures.pool_reward(pot.for_pools, &pool);
            earners[id as usize] = Some((pool, earned, &params.owners));
            if is_eligible(params.account) {
                let amount = pool.leader_reward(earned);
                rewards.push(Reward { account: params.account, pool: id, kind: RewardKind::Leader, amount });
            }
        }
        for stake in &snapshot.stakes {
            let Some(Some((pool, earned, owners))) = earners.get(stake.pool as usize) else { continue };
            let amount = pool.member_reward(*earned, stake.amount);
            if amount > 0 && !owners.contains(&stake.account) && is_eligible(stake.account) {
                rewards.push(Reward {
                    account: stake.account,
                    pool: stake.pool,
                    kind: RewardKind::Member,
                    amount,
                });
            }
        }
        if major < REWARDS_ADD_UP {
            let hash = |pool| snapshot.pools.get(&pool).map(|pool| pool.params.hash);
            rewards.sort_by(|a, b| {
                (a.account, a.kind).cmp(&(b.account, b.kind)).then_with(|| hash(a.pool).cmp(&hash(b.pool)))
            });
            rewards.dedup_by_key(|reward| reward.account);
        }
        rewards.shrink_to_fit();
        let to_reserves =
            rewards.iter().fold(pot.for_pools, |left, reward| left.saturating_sub(reward.amount));
        let RewardPot { from_reserves, to_treasury, .. } = pot;
        Self { from_reserves, from_fees: figures.fees, to_treasury, to_reserves, rewards }
    }
}

/// Whether the slot is one of the share d that the genesis keys keep.
fn is_overlay(slot_in_epoch: u64, d: Ratio) -> bool {
    let step = |slot: u128| (slot * u128::from(d.numerator)).div_ceil(d.denominator.max(1).into());
    step(slot_in_epoch.into()) < step(u128::from(slot_in_epoch) + 1)
}

impl Ledger {
    pub(super) fn count_block(&mut self, pool: Option<PoolId>, slot_in_epoch: u64) {
        if !is_overlay(slot_in_epoch, self.params.ratio(P::DECENTRALISATION)) {
            self.blocks.total += 1;
            if let Some(pool) = pool {
                *self.blocks.by_pool.entry(pool).or_default() += 1;
            }
        }
    }

    pub fn compute_rewards(&self, genesis: &LedgerGenesis) -> RewardUpdate {
        let (params, snapshot) = (&self.previous_params, &self.snapshots.go);
        let figures = Figures {
            reserves: self.reserves,
            supply: genesis.supply,
            fees: self.snapshots.fees,
            active_stake: snapshot.total,
            blocks: self.previous_blocks.total,
            epoch_slots: genesis.epoch_slots,
            active_slots: genesis.active_slots,
            decentralisation: params.ratio(P::DECENTRALISATION),
            expansion: params.ratio(P::EXPANSION),
            treasury_cut: params.ratio(P::TREASURY_CUT),
            influence: params.ratio(P::INFLUENCE),
            optimal_pools: params.number(P::OPTIMAL_POOLS),
        };
        let is_registered = |account| self.accounts.is_registered(account);
        RewardUpdate::compute(&figures, params.major(), snapshot, &self.previous_blocks, is_registered)
    }

    /// Returns the rewards that were paid. The rewards of accounts that are gone go to the treasury.
    pub(super) fn pay_rewards(&mut self) -> Vec<Reward> {
        let Some(update) = self.rewards.take() else { return Vec::new() };
        self.reserves = self.reserves.saturating_add(update.to_reserves).saturating_sub(update.from_reserves);
        self.treasury = self.treasury.saturating_add(update.to_treasury);
        self.fees = self.fees.saturating_sub(update.from_fees);
        let mut paid = Vec::with_capacity(update.rewards.len());
        for reward in &update.rewards {
            if self.accounts.pay(reward.account, reward.amount) {
                paid.push(*reward);
            } else {
                self.treasury = self.treasury.saturating_add(reward.amount);
            }
        }
        paid
    }
}
