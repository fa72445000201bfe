//! The share of each body that must vote for a change. `None` means that no share is enough.

use super::Change;
use crate::block::{ParamUpdate as P, Ratio};
use crate::ledger::Params;

/// The parameters on which pools vote too.
const SECURITY: [u64; 10] = [0, 1, 2, 3, 4, 17, 21, 22, 30, 33];

/// The index of a parameter's group among the DReps' thresholds.
fn group_of(parameter: u64) -> usize {
    const NETWORK: usize = 5;
    const ECONOMIC: usize = 6;
    const TECHNICAL: usize = 7;
    const GOVERNANCE: usize = 8;
    match parameter {
        2..=4 | 20..=22 | 24 => NETWORK,
        0 | 1 | 5 | 6 | 10 | 11 | 16 | 17 | 19 | 33 => ECONOMIC,
        7..=9 | 18 | 23 => TECHNICAL,
        _ => GOVERNANCE,
    }
}

pub fn of_pools(change: &Change, params: &Params, has_committee: bool) -> Option<Ratio> {
    let nth = |index| params.nth_ratio(P::POOL_THRESHOLDS, index);
    Some(match change {
        Change::NoConfidence => nth(0),
        Change::Committee { .. } => nth(if has_committee { 1 } else { 2 }),
        Change::HardFork(_) => nth(3),
        Change::Parameters(update) if update.0.keys().any(|key| SECURITY.contains(key)) => nth(4),
        Change::Parameters(_) | Change::Constitution | Change::Withdrawals(_) => Ratio::ZERO,
        Change::Info => return None,
    })
}

pub fn of_dreps(change: &Change, params: &Params, has_committee: bool) -> Option<Ratio> {
    let nth = |index| params.nth_ratio(P::DREP_THRESHOLDS, index);
    Some(match change {
        Change::Info => return None,
        _ if params.is_bootstrap() => Ratio::ZERO,
        Change::NoConfidence => nth(0),
        Change::Committee { .. } => nth(if has_committee { 1 } else { 2 }),
        Change::Constitution => nth(3),
        Change::HardFork(_) => nth(4),
        Change::Parameters(update) => {
            let thresholds = update.0.keys().map(|key| nth(group_of(*key)));
            thresholds.fold(Ratio::ZERO, |most, next| {
                if most.is_reached_by(next.numerator, next.denominator) { next } else { most }
            })
        }
        Change::Withdrawals(_) => nth(9),
    })
}

/// `quorum` is the committee's, if there is one.
pub fn of_committee(
    change: &Change,
    params: &Params,
    quorum: Option<Ratio>,
    active_members: u64,
) -> Option<Ratio> {
    match change {
        Change::NoConfidence | Change::Committee { .. } => Some(Ratio::ZERO),
        Change::Info => None,
        _ if params.is_bootstrap() || active_members >= params.number(P::MIN_COMMITTEE_SIZE) => quorum,
        _ => None,
    }
}
