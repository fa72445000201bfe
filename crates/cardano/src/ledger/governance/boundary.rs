//! Governance at a boundary: what was ratified last takes effect, and the votes are counted again.

use std::collections::BTreeMap;

use super::{Change, Enacted, Governance, Power, Proposed, Ratification};
use crate::block::{ActionId, Credential};
use crate::ledger::epoch::{Payment, PaymentKind};
use crate::ledger::{CowArc, Ledger};

/// The first protocol version after the bootstrap phase.
const FULL_GOVERNANCE: u64 = 10;

pub struct Outcome {
    pub enacted: Vec<ActionId>,
    /// The proposals that expired or lost to a rival, and those that built on them.
    pub dropped: Vec<ActionId>,
    pub in_force: CowArc<Enacted>,
    pub power: Power,
    /// The last active epoch of each registered DRep.
    pub expiries: BTreeMap<Credential, u64>,
    pub ratification: Ratification,
}

impl Governance {
    /// The outcome of a boundary at which nothing happened.
    pub(in crate::ledger) fn outcome(&self) -> Outcome {
        Outcome {
            enacted: Vec::new(),
            dropped: Vec::new(),
            in_force: self.enacted.clone(),
            power: Power::default(),
            expiries: self.dreps.registered.iter().map(|(drep, state)| (*drep, state.expiry)).collect(),
            ratification: self.ratification.clone(),
        }
    }
}

impl Ledger {
    pub(in crate::ledger) fn govern_boundary(&mut self, payments: &mut Vec<Payment>) -> Outcome {
        let Ratification { ratified, expired } = std::mem::take(&mut self.governance.ratification);
        let mut dropped = self.governance.remove_with_descendants(|proposed| expired.contains(&proposed.id));
        let enacted: Vec<_> =
            ratified.iter().filter_map(|id| self.enact(*id, &mut dropped, payments)).collect();
        for &Proposed { account, deposit: amount, .. } in enacted.iter().chain(&dropped) {
            if self.accounts.pay(account, amount) {
                payments.push(Payment { account, kind: PaymentKind::ProposalRefund, amount });
            } else {
                self.treasury = self.treasury.saturating_add(amount);
            }
        }
        self.treasury = self.treasury.saturating_add(std::mem::take(&mut self.donations));

        let Governance { dreps, hot_keys, proposals, enacted: in_force, .. } = &mut self.governance;
        if proposals.iter().all(|proposal| proposal.last_epoch < self.epoch) {
            dreps.dormant_epochs += 1;
        }
        let committee = in_force.committee.as_ref();
        hot_keys.retain(|cold, _| committee.is_some_and(|committee| committee.members.contains_key(cold)));
        if self.params.major() == FULL_GOVERNANCE
            && self.params.0.version() != self.previous_params.0.version()
        {
            dreps.mend_delegations(&mut self.accounts);
        }

        let power = self.voting_power();
        self.governance.ratification = self.ratify(&power);
        let ids = |actions: Vec<Proposed>| actions.into_iter().map(|proposed| proposed.id).collect();
        Outcome { enacted: ids(enacted), dropped: ids(dropped), power, ..self.governance.outcome() }
    }

    fn enact(
        &mut self,
        id: ActionId,
        dropped: &mut Vec<Proposed>,
        payments: &mut Vec<Payment>,
    ) -> Option<Proposed> {
        let governance = &mut self.governance;
        let proposed = governance.proposed(id)?.clone();
        governance.proposals.retain(|proposal| proposal.proposed.id != id);
        governance.enacted.enact(&proposed, &mut self.params);
        if let purpose @ Some(_) = proposed.change.purpose() {
            let is_rival =
                |other: &Proposed| other.change.purpose() == purpose && other.previous == proposed.previous;
            dropped.extend(governance.remove_with_descendants(is_rival));
        }
        if let Change::Withdrawals(withdrawals) = &proposed.change {
            // What is due to an account that is gone stays in the treasury.
            for &(account, amount) in withdrawals {
                if self.accounts.pay(account, amount) {
                    self.treasury = self.treasury.saturating_sub(amount);
                    payments.push(Payment { account, kind: PaymentKind::Treasury, amount });
                }
            }
        }
        Some(proposed)
    }
}
