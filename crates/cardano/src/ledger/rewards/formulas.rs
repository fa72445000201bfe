//! The reward formulas. Each is one exact fraction of integers, rounded down once, where the ledger rounds.

use num_bigint::BigInt;
use num_traits::{Signed, ToPrimitive};

use crate::block::Ratio;

/// The figures that all of an epoch's rewards depend on.
#[derive(Clone, Copy)]
pub struct Figures {
    /// The reserves when the rewards are computed, which is during the epoch after they were earned.
    pub reserves: u64,
    pub supply: u64,
    /// This and all below are of the epoch in which the rewards were earned.
    pub fees: u64,
    pub active_stake: u64,
    /// The blocks made, without those in the genesis keys' slots.
    pub blocks: u64,
    pub epoch_slots: u64,
    /// f
    pub active_slots: Ratio,
    /// d
    pub decentralisation: Ratio,
    /// ρ
    pub expansion: Ratio,
    /// τ
    pub treasury_cut: Ratio,
    /// a₀
    pub influence: Ratio,
    /// k
    pub optimal_pools: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RewardPot {
    pub from_reserves: u64,
    pub to_treasury: u64,
    /// What the pools do not earn of this amount goes back to the reserves.
    pub for_pools: u64,
}

#[derive(Clone, Copy)]
pub struct PoolFigures {
    pub stake: u64,
    pub owners_stake: u64,
    pub pledge: u64,
    pub cost: u64,
    pub margin: Ratio,
    pub blocks: u64,
}

fn big(number: u64) -> BigInt {
    number.into()
}

/// Zero for a fraction that no valid chain gives: one below zero, or with a denominator of zero.
fn floor(numerator: BigInt, denominator: BigInt) -> u64 {
    if numerator.is_positive() && denominator.is_positive() {
        (numerator / denominator).to_u64().unwrap_or(u64::MAX)
    } else {
        0
    }
}

/// The numerator of one minus the ratio.
fn rest(ratio: Ratio) -> u64 {
    ratio.denominator.saturating_sub(ratio.numerator)
}

impl Figures {
    /// With d at 0.8 or more, performance is not measured.
    fn is_federated(&self) -> bool {
        u128::from(self.decentralisation.numerator) * 5 >= u128::from(self.decentralisation.denominator) * 4
    }

    pub fn pot(&self) -> RewardPot {
        let (d, f, rho, tau) = (self.decentralisation, self.active_slots, self.expansion, self.treasury_cut);
        // ⌊(1 − d) · f · slots⌋
        let expected =
            floor(big(rest(d)) * f.numerator * self.epoch_slots, big(d.denominator) * f.denominator);
        // min(1, η)
        let (made, due) =
            if self.is_federated() || self.blocks >= expected { (1, 1) } else { (self.blocks, expected) };
        let from_reserves = floor(big(self.reserves) * rho.numerator * made, big(rho.denominator) * due);
        let all = from_reserves.saturating_add(self.fees);
        let to_treasury = floor(big(all) * tau.numerator, big(tau.denominator));
        RewardPot { from_reserves, to_treasury, for_pools: all.saturating_sub(to_treasury) }
    }

    /// R / (1 + a₀) · (σ′ + p′ · a₀ · (σ′ − p′ · (z₀ − σ′) / z₀) / z₀), where z₀ = 1 / k caps σ′ and p′.
    pub fn optimal_reward(&self, for_pools: u64, stake: u64, pledge: u64) -> u64 {
        let total = &big(self.supply.saturating_sub(self.reserves));
        // σ′ and p′, times k and the total.
        let [s, p] = &[stake, pledge].map(|amount| (big(amount) * self.optimal_pools).min(total.clone()));
        let Ratio { numerator: a, denominator: b } = self.influence;
        let share = s * total * total * b + p * a * (s * total - p * (total - s));
        floor(share * for_pools, (big(a) + b) * total.pow(3) * self.optimal_pools)
    }

    /// What a pool that made blocks earns, for its leader and its members together.
    pub fn pool_reward(&self, for_pools: u64, pool: &PoolFigures) -> u64 {
        if pool.owners_stake < pool.pledge || pool.stake == 0 {
            return 0;
        }
        let optimal = self.optimal_reward(for_pools, pool.stake, pool.pledge);
        if self.is_federated() {
            return optimal;
        }
        // Its share of the blocks, over its share of the active stake.
        floor(big(optimal) * pool.blocks * self.active_stake, big(self.blocks.max(1)) * pool.stake)
    }
}

impl PoolFigures {
    /// cost + ⌊(reward − cost) · (m + (1 − m) · owners' stake / stake)⌋
    pub fn leader_reward(&self, pool_reward: u64) -> u64 {
        let Some(profit) = pool_reward.checked_sub(self.cost) else { return pool_reward };
        let share = big(self.margin.numerator) * self.stake + big(rest(self.margin)) * self.owners_stake;
        self.cost.saturating_add(floor(share * profit, big(self.margin.denominator) * self.stake))
    }

    /// ⌊(reward − cost) · (1 − m) · member's stake / stake⌋
    #[inline]
    pub fn member_reward(&self, pool_reward: u64, stake: u64) -> u64 {
        let shared = u128::from(pool_reward.saturating_sub(self.cost)) * u128::from(rest(self.margin));
        let whole = u128::from(self.margin.denominator) * u128::from(self.stake);
        // Only a margin with a very long fraction needs more than 128 bits.
        match shared.checked_mul(stake.into()) {
            Some(product) => {
                product.checked_div(whole).map_or(0, |share| share.try_into().unwrap_or(u64::MAX))
            }
            None => floor(BigInt::from(shared) * stake, whole.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use num_rational::BigRational;

    use super::*;

    fn ratio(numerator: u64, denominator: u64) -> Ratio {
        Ratio { numerator, denominator }
    }

    fn exact(numerator: u64, denominator: u64) -> BigRational {
        BigRational::new(numerator.into(), denominator.into())
    }

    #[test]
    fn the_optimal_reward_equals_the_formula_taken_step_by_step() {
        const TOTAL: u64 = 31_111_977_147_073_356;
        let figures = Figures {
            reserves: 45_000_000_000_000_000 - TOTAL,
            supply: 45_000_000_000_000_000,
            fees: 0,
            active_stake: 0,
            blocks: 0,
            epoch_slots: 0,
            active_slots: Ratio::ZERO,
            decentralisation: Ratio::ZERO,
            expansion: Ratio::ZERO,
            treasury_cut: Ratio::ZERO,
            influence: ratio(3, 10),
            optimal_pools: 500,
        };
        let (pot, a0, z0) = (31_834_688_329_017, exact(3, 10), exact(1, 500));
        for stake in [1, 7_654_321_987_654, TOTAL / 500, TOTAL / 20] {
            for pledge in [0, stake / 3, stake] {
                let [s, p] = [stake, pledge].map(|amount| exact(amount, TOTAL).min(z0.clone()));
                let bonus = &p * &a0 * (&s - &p * (&z0 - &s) / &z0) / &z0;
                let expected = (exact(pot, 1) / (exact(1, 1) + &a0) * (s + bonus)).to_integer();
                assert_eq!(big(figures.optimal_reward(pot, stake, pledge)), expected, "{stake} {pledge}");
            }
        }
    }

    #[test]
    fn a_margin_with_a_long_fraction_is_exact() {
        let margin = ratio(123_456_789_012_345_677, 10_000_000_000_000_000_000);
        let pool = PoolFigures { stake: 70 << 40, owners_stake: 0, pledge: 0, cost: 340, margin, blocks: 1 };
        let kept = exact(1, 1) - exact(margin.numerator, margin.denominator);
        let expected = (exact(50_000_000_000, 1) * kept * exact(9, 70)).to_integer();
        assert_eq!(big(pool.member_reward(50_000_000_340, 9 << 40)), expected);
    }
}
