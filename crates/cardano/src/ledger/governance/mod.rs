//! Conway's governance. The votes are counted as an epoch begins, and what passes is enacted as it ends.

mod boundary;
mod dreps;
mod power;
mod proposals;
mod ratify;
mod thresholds;

use std::collections::BTreeMap;

pub use boundary::Outcome;
pub use dreps::{DRepState, DReps};
pub use power::Power;
pub use proposals::{ActionPurpose, Change, Committee, Enacted, Proposal, Proposed, VoteChoice};
pub use ratify::Ratification;
use serde::{Deserialize, Serialize};

use super::{AccountId, CowArc, Ledger};
use crate::block::{ActionId, Credential, DRep, ParamUpdate, Voter};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Governance {
    pub dreps: CowArc<DReps>,
    /// Each member's hot credential, by its cold one. `None` for a member who has resigned.
    pub hot_keys: CowArc<BTreeMap<Credential, Option<Credential>>>,
    /// Oldest first.
    pub proposals: Vec<CowArc<Proposal>>,
    pub enacted: CowArc<Enacted>,
    /// What the end of this epoch will do.
    pub ratification: Ratification,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Delegate(AccountId, DRep),
    RegisterDRep(Credential),
    /// A vote or an update keeps the DRep active.
    RenewDRep(Credential),
    RetireDRep(Credential),
    /// Comes last in the transaction that retires the DRep.
    ForgetVotes(Credential),
    /// Comes first in a transaction with a proposal.
    EndDormancy,
    /// A cold credential, and its hot one or its resignation.
    Authorise(Credential, Option<Credential>),
    Propose(Proposed),
    Vote(ActionId, Voter, VoteChoice),
    /// A DRep of the Conway genesis, whose deposit and expiry need not follow from the parameters.
    GenesisDRep {
        drep: Credential,
        deposit: u64,
        expiry: u64,
    },
}

impl Ledger {
    pub(super) fn govern(&mut self, event: &Event) {
        let Self {
            governance: Governance { dreps, hot_keys, proposals, .. }, accounts, params, epoch, ..
        } = self;
        match *event {
            Event::Delegate(account, to) => dreps.delegate(account, to, accounts, params),
            Event::RegisterDRep(drep) => dreps.register(drep, *epoch, params),
            Event::GenesisDRep { drep, deposit, expiry } => dreps.insert(drep, deposit, expiry),
            Event::RenewDRep(drep) => dreps.renew(drep, *epoch, params),
            Event::RetireDRep(drep) => dreps.retire(drep, accounts),
            Event::ForgetVotes(drep) => {
                let voter = Voter::DRep(drep);
                let voted = proposals.iter_mut().filter(|proposal| proposal.votes.contains_key(&voter));
                voted.for_each(|proposal| _ = proposal.votes.remove(&voter));
            }
            Event::EndDormancy => dreps.end_dormancy(*epoch),
            Event::Authorise(cold, hot) => _ = hot_keys.insert(cold, hot),
            Event::Propose(ref proposed) => proposals.push(CowArc::new(Proposal {
                proposed: proposed.clone(),
                last_epoch: epoch.saturating_add(params.number(ParamUpdate::ACTION_LIFETIME)),
                votes: BTreeMap::new(),
            })),
            Event::Vote(action, voter, choice) => {
                if let Some(proposal) = proposals.iter_mut().find(|proposal| proposal.proposed.id == action) {
                    proposal.votes.insert(voter, choice);
                }
            }
        }
    }
}
