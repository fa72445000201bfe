//! Counting the votes.

use serde::{Deserialize, Serialize};

use super::{Change, Enacted, Power, Proposal, Proposed, VoteChoice, thresholds};
use crate::block::{ActionId, DRep, ParamUpdate, Ratio, Voter};
use crate::ledger::epoch::sum;
use crate::ledger::{Ledger, Params, PoolId};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ratification {
    /// In the order in which they will be enacted.
    pub ratified: Vec<ActionId>,
    pub expired: Vec<ActionId>,
}

/// The state as it will be after the proposals that have passed so far.
struct Tally<'a> {
    ledger: &'a Ledger,
    power: &'a Power,
    enacted: Enacted,
    params: Params,
    treasury: u64,
}

impl Ledger {
    pub fn ratify(&self, power: &Power) -> Ratification {
        let (enacted, params) = (Enacted::clone(&self.governance.enacted), Params::clone(&self.params));
        let mut tally = Tally { ledger: self, power, enacted, params, treasury: self.treasury };
        let mut proposals: Vec<&Proposal> =
            self.governance.proposals.iter().map(|proposal| &**proposal).collect();
        proposals.sort_by_key(|proposal| proposal.proposed.change.rank());
        let (mut ratification, mut is_delayed) = (Ratification::default(), false);
        for proposal @ Proposal { proposed, .. } in proposals {
            if !is_delayed && tally.can_enact(proposed) && tally.is_accepted(proposal) {
                tally.enacted.enact(proposed, &mut tally.params);
                tally.treasury -= withdrawn(&proposed.change);
                is_delayed = proposed.change.delays_others();
                ratification.ratified.push(proposed.id);
            } else if proposal.last_epoch < self.epoch {
                ratification.expired.push(proposed.id);
            }
        }
        ratification
    }
}

fn withdrawn(change: &Change) -> u64 {
    let Change::Withdrawals(payments) = change else { return 0 };
    sum(payments.iter().map(|(_, amount)| *amount))
}

/// Whoever does not abstain counts against a proposal unless they vote for it.
fn passes(threshold: Option<Ratio>, votes: impl Iterator<Item = (VoteChoice, u64)>) -> bool {
    let (mut yes, mut all) = (0u64, 0u64);
    for (choice, weight) in votes.filter(|(choice, _)| *choice != VoteChoice::Abstain) {
        all = all.saturating_add(weight);
        yes = yes.saturating_add(if choice == VoteChoice::Yes { weight } else { 0 });
    }
    threshold.is_some_and(|threshold| threshold.is_reached_by(yes, all.max(1)))
}

impl Tally<'_> {
    fn can_enact(&self, Proposed { change, previous, .. }: &Proposed) -> bool {
        let longest = self.ledger.epoch.saturating_add(self.params.number(ParamUpdate::MAX_COMMITTEE_TERM));
        let terms_fit = match change {
            Change::Committee { added, .. } => added.iter().all(|(_, last_epoch)| *last_epoch <= longest),
            _ => true,
        };
        let follows =
            change.purpose().is_none_or(|purpose| self.enacted.latest.get(&purpose) == previous.as_ref());
        terms_fit && follows && withdrawn(change) <= self.treasury
    }

    fn is_accepted(&self, proposal: &Proposal) -> bool {
        let (change, has_committee) = (&proposal.proposed.change, self.enacted.committee.is_some());
        let pools =
            self.power.pools.iter().map(|(pool, stake)| (self.choice_of_pool(*pool, proposal), *stake));
        let dreps =
            self.power.dreps.iter().map(|(drep, stake)| (self.choice_of_drep(*drep, proposal), *stake));
        self.committee_accepts(proposal)
            && passes(thresholds::of_dreps(change, &self.params, has_committee), dreps)
            && passes(thresholds::of_pools(change, &self.params, has_committee), pools)
    }

    /// Only members in their term and with a hot key count.
    fn committee_accepts(&self, proposal: &Proposal) -> bool {
        let committee = self.enacted.committee.as_ref();
        let in_term = committee.iter().flat_map(|committee| &committee.members);
        let in_term = in_term.filter(|(_, last_epoch)| self.ledger.epoch <= **last_epoch);
        let active: Vec<_> =
            in_term.filter_map(|(cold, _)| *self.ledger.governance.hot_keys.get(cold)?).collect();
        let quorum = committee.map(|committee| committee.quorum);
        let threshold =
            thresholds::of_committee(&proposal.proposed.change, &self.params, quorum, active.len() as u64);
        let choice = |hot| proposal.votes.get(&Voter::Committee(hot)).copied().unwrap_or(VoteChoice::No);
        passes(threshold, active.into_iter().map(|hot| (choice(hot), 1)))
    }

    fn choice_of_drep(&self, drep: DRep, proposal: &Proposal) -> VoteChoice {
        match drep {
            DRep::AlwaysAbstain => VoteChoice::Abstain,
            DRep::AlwaysNoConfidence if matches!(proposal.proposed.change, Change::NoConfidence) => {
                VoteChoice::Yes
            }
            DRep::AlwaysNoConfidence => VoteChoice::No,
            DRep::Credential(credential) => match self.ledger.governance.dreps.registered.get(&credential) {
                Some(state) if self.ledger.epoch <= state.expiry => {
                    proposal.votes.get(&Voter::DRep(credential)).copied().unwrap_or(VoteChoice::No)
                }
                _ => VoteChoice::Abstain,
            },
        }
    }

    /// A pool that does not vote follows its reward account, if that delegates to a predefined DRep.
    fn choice_of_pool(&self, id: PoolId, proposal: &Proposal) -> VoteChoice {
        let ledger = self.ledger;
        let voter = ledger.snapshots.mark.pools.get(&id).map(|pool| Voter::Pool(pool.params.hash));
        if let Some(choice) = voter.and_then(|voter| proposal.votes.get(&voter)) {
            return *choice;
        }
        let account = ledger.pools.0.get(&id).map(|pool| ledger.accounts.all.get(pool.params.account));
        match account.and_then(|account| ledger.governance.dreps.name(account.drep)) {
            _ if matches!(proposal.proposed.change, Change::HardFork(_)) => VoteChoice::No,
            _ if self.params.is_bootstrap() => VoteChoice::Abstain,
            Some(DRep::Credential(_)) | None => VoteChoice::No,
            Some(predefined) => self.choice_of_drep(predefined, proposal),
        }
    }
}
