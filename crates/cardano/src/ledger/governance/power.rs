//! The stake behind each voter as an epoch begins.

use std::collections::BTreeMap;

use crate::block::DRep;
use crate::ledger::{Ledger, PoolId};

#[derive(Clone, Default)]
pub struct Power {
    /// The registered and the predefined DReps that have a delegator.
    pub dreps: BTreeMap<DRep, u64>,
    /// The pools that had a delegator in the newest snapshot.
    pub pools: BTreeMap<PoolId, u64>,
}

impl Ledger {
    /// A proposal's deposit still counts for the account that will get it back. DReps' stake is as of now,
    /// and pools' as of the snapshot, before this boundary's refunds and withdrawals.
    pub fn voting_power(&self) -> Power {
        let dreps = &self.governance.dreps;
        let mut by_number = vec![None::<u64>; dreps.names().len() + 1];
        let mut add_to_drep = |number: Option<std::num::NonZeroU32>, amount: u64| {
            if let Some(sum) = number.and_then(|number| by_number.get_mut(number.get() as usize)) {
                *sum = Some(sum.unwrap_or(0).saturating_add(amount));
            }
        };
        self.accounts.all.iter().for_each(|(_, account)| add_to_drep(account.drep, account.stake()));
        let delegated = self.snapshots.mark.pools.iter().filter(|(_, pool)| pool.delegators > 0);
        let mut pools: BTreeMap<_, _> = delegated.map(|(id, pool)| (*id, pool.stake)).collect();
        for proposal in &self.governance.proposals {
            let (account, deposit) =
                (self.accounts.all.get(proposal.proposed.account), proposal.proposed.deposit);
            add_to_drep(account.drep, deposit);
            if let Some(stake) = account.pool.and_then(|pool| pools.get_mut(&pool.get())) {
                *stake = stake.saturating_add(deposit);
            }
        }
        let exists = |drep: &DRep| match drep {
            DRep::Credential(credential) => dreps.registered.contains_key(credential),
            _ => true,
        };
        let named = dreps.names().iter().zip(&by_number[1..]).filter(|(drep, _)| exists(drep));
        Power { dreps: named.filter_map(|(drep, stake)| Some((*drep, (*stake)?))).collect(), pools }
    }
}
