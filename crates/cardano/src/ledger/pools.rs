//! Pools: registration, changes and retirement.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::rewards::{Reward, RewardKind};
use super::{AccountId, CowArc, Ledger, PoolId};
use crate::block::Ratio;
use crate::hash::Hash28;

/// The part of a registration that rewards depend on.
#[derive(Clone, Serialize, Deserialize)]
pub struct PoolParams {
    pub hash: Hash28,
    pub pledge: u64,
    pub cost: u64,
    pub margin: Ratio,
    /// The account that gets the leader's reward, and the deposit back.
    pub account: AccountId,
    pub owners: Vec<AccountId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pool {
    pub params: CowArc<PoolParams>,
    /// The parameters of a re-registration, which apply from the next epoch.
    pub next_params: Option<CowArc<PoolParams>>,
    pub deposit: u64,
    /// The first epoch without the pool.
    pub retires_in: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pools(pub BTreeMap<PoolId, Pool>);

impl Pools {
    /// Registering again costs nothing, and calls a retirement off.
    pub(super) fn register(&mut self, id: PoolId, params: &PoolParams, deposit: u64) {
        let params = CowArc::new(params.clone());
        match self.0.get_mut(&id) {
            Some(pool) => (pool.next_params, pool.retires_in) = (Some(params), None),
            None => _ = self.0.insert(id, Pool { params, next_params: None, deposit, retires_in: None }),
        }
    }

    pub(super) fn announce_retirement(&mut self, id: PoolId, epoch: u64) {
        if let Some(pool) = self.0.get_mut(&id) {
            pool.retires_in = Some(epoch);
        }
    }
}

impl Ledger {
    /// Changes take effect first, so a deposit goes to the newest account. Returns the refunds that were paid.
    pub(super) fn reap_pools(&mut self) -> Vec<Reward> {
        for pool in self.pools.0.values_mut() {
            if let Some(params) = pool.next_params.take() {
                pool.params = params;
            }
        }
        let retired: BTreeMap<_, _> =
            self.pools.0.extract_if(.., |_, pool| pool.retires_in == Some(self.epoch)).collect();
        let mut refunds = Vec::new();
        for (&pool, Pool { params, deposit, .. }) in &retired {
            if self.accounts.pay(params.account, *deposit) {
                refunds.push(Reward {
                    account: params.account,
                    pool,
                    kind: RewardKind::Refund,
                    amount: *deposit,
                });
            } else {
                self.treasury = self.treasury.saturating_add(*deposit);
            }
        }
        if !retired.is_empty() {
            self.accounts.change_where(
                |account| account.pool.is_some_and(|pool| retired.contains_key(&pool.get())),
                |account| account.pool = None,
            );
        }
        refunds
    }
}
