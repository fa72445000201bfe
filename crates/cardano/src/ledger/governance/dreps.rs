//! DReps: registration, expiry, and the accounts that delegate to them.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::block::{Credential, DRep, ParamUpdate};
use crate::ledger::accounts::Accounts;
use crate::ledger::{AccountId, CowArc, Params};

#[derive(Clone, Serialize, Deserialize)]
pub struct DRepState {
    pub deposit: u64,
    /// The last epoch in which it counts, before the dormant epochs are added.
    pub expiry: u64,
    /// The accounts that lose their delegation when it retires.
    pub delegators: CowArc<BTreeSet<AccountId>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DReps {
    pub registered: BTreeMap<Credential, DRepState>,
    /// Epochs in a row that began with nothing to vote on.
    pub dormant_epochs: u64,
    /// Every DRep that anyone has delegated to, so that an account holds only a number.
    names: Vec<DRep>,
    numbers: BTreeMap<DRep, NonZeroU32>,
}

impl DReps {
    pub fn number(&mut self, drep: DRep) -> NonZeroU32 {
        *self.numbers.entry(drep).or_insert_with(|| {
            self.names.push(drep);
            NonZeroU32::MIN.saturating_add(self.names.len() as u32 - 1)
        })
    }

    pub fn name(&self, number: Option<NonZeroU32>) -> Option<DRep> {
        self.names.get(number?.get() as usize - 1).copied()
    }

    /// Lists the DReps in the order of their numbers.
    pub fn names(&self) -> &[DRep] {
        &self.names
    }

    fn state_mut(&mut self, drep: Option<DRep>) -> Option<&mut DRepState> {
        let DRep::Credential(credential) = drep? else { return None };
        self.registered.get_mut(&credential)
    }

    fn fresh_expiry(&self, epoch: u64, params: &Params) -> u64 {
        epoch.saturating_add(params.number(ParamUpdate::DREP_ACTIVITY)).saturating_sub(self.dormant_epochs)
    }

    pub(super) fn register(&mut self, drep: Credential, epoch: u64, params: &Params) {
        // During the bootstrap phase a new DRep also gained the dormant epochs before it.
        let gained = if params.is_bootstrap() { self.dormant_epochs } else { 0 };
        let expiry = self.fresh_expiry(epoch.saturating_add(gained), params);
        self.insert(drep, params.number(ParamUpdate::DREP_DEPOSIT), expiry);
    }

    pub(super) fn insert(&mut self, drep: Credential, deposit: u64, expiry: u64) {
        self.registered.insert(drep, DRepState { deposit, expiry, delegators: CowArc::default() });
    }

    pub(super) fn renew(&mut self, drep: Credential, epoch: u64, params: &Params) {
        let expiry = self.fresh_expiry(epoch, params);
        if let Some(state) = self.registered.get_mut(&drep) {
            state.expiry = expiry;
        }
    }

    pub(super) fn retire(&mut self, drep: Credential, accounts: &mut Accounts) {
        if let Some(state) = self.registered.remove(&drep) {
            state.delegators.iter().for_each(|account| accounts.all.get_mut(*account).drep = None);
        }
    }

    /// Dormant epochs do not count against a DRep, but they revive none that would still be expired.
    pub(super) fn end_dormancy(&mut self, epoch: u64) {
        let dormant = std::mem::take(&mut self.dormant_epochs);
        for state in self.registered.values_mut() {
            let extended = state.expiry.saturating_add(dormant);
            if extended >= epoch {
                state.expiry = extended;
            }
        }
    }

    pub(super) fn delegate(&mut self, id: AccountId, to: DRep, accounts: &mut Accounts, params: &Params) {
        if !accounts.is_registered(id) {
            return;
        }
        let before = accounts.all.get_mut(id).drep.replace(self.number(to));
        // During the bootstrap phase the former DRep kept the account on its list, and so its retirement
        // ended the new delegation.
        if !(params.is_bootstrap() && matches!(to, DRep::Credential(_))) {
            self.forget_delegator(id, before);
        }
        if let Some(state) = self.state_mut(Some(to)) {
            state.delegators.insert(id);
        }
    }

    pub(in crate::ledger) fn forget_delegator(&mut self, id: AccountId, of: Option<NonZeroU32>) {
        if let Some(state) = self.state_mut(self.name(of)) {
            state.delegators.remove(&id);
        }
    }

    /// The end of the bootstrap phase makes the lists true, and ends delegations to DReps that do not exist.
    pub(super) fn mend_delegations(&mut self, accounts: &mut Accounts) {
        let mut lists = vec![Vec::new(); self.names.len()];
        for (id, account) in accounts.all.iter() {
            if let Some(list) = account.drep.and_then(|number| lists.get_mut(number.get() as usize - 1)) {
                list.push(id);
            }
        }
        self.registered.values_mut().for_each(|state| state.delegators = CowArc::default());
        for (drep, list) in self.names.iter().zip(lists) {
            let DRep::Credential(credential) = drep else { continue };
            match self.registered.get_mut(credential) {
                Some(state) => state.delegators = CowArc::new(list.into_iter().collect()),
                None => list.into_iter().for_each(|id| accounts.all.get_mut(id).drep = None),
            }
        }
    }
}
