//! Proposals, and what enacting one changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Governance;
use crate::block::{ActionId, Credential, Param, ParamUpdate, Ratio, Voter};
use crate::ledger::{AccountId, Params};
use crate::sql_types::Vote;

#[derive(Clone, Serialize, Deserialize)]
pub enum Change {
    NoConfidence,
    Committee { removed: Vec<Credential>, added: Vec<(Credential, u64)>, quorum: Ratio },
    Constitution,
    HardFork([u64; 2]),
    Parameters(ParamUpdate),
    Withdrawals(Vec<(AccountId, u64)>),
    Info,
}

/// Actions of one purpose form a chain: each names the one that it follows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ActionPurpose {
    Committee,
    Constitution,
    HardFork,
    Parameters,
}

impl Change {
    pub fn purpose(&self) -> Option<ActionPurpose> {
        match self {
            Self::NoConfidence | Self::Committee { .. } => Some(ActionPurpose::Committee),
            Self::Constitution => Some(ActionPurpose::Constitution),
            Self::HardFork(_) => Some(ActionPurpose::HardFork),
            Self::Parameters(_) => Some(ActionPurpose::Parameters),
            Self::Withdrawals(_) | Self::Info => None,
        }
    }

    /// Proposals are tallied in this order, lowest first.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::NoConfidence => 0,
            Self::Committee { .. } => 1,
            Self::Constitution => 2,
            Self::HardFork(_) => 3,
            Self::Parameters(_) => 4,
            Self::Withdrawals(_) => 5,
            Self::Info => 6,
        }
    }

    /// Whether ratifying this change stops all others from passing in the same epoch.
    pub(super) fn delays_others(&self) -> bool {
        self.purpose().is_some_and(|purpose| purpose != ActionPurpose::Parameters)
    }

    fn committee_after(&self, before: Option<Committee>) -> Option<Committee> {
        match self {
            Self::NoConfidence => None,
            Self::Committee { removed, added, quorum } => {
                let mut members = before.map(|committee| committee.members).unwrap_or_default();
                members.retain(|member, _| !removed.contains(member));
                members.extend(added.iter().copied());
                Some(Committee { members, quorum: *quorum })
            }
            _ => before,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Proposed {
    pub id: ActionId,
    pub previous: Option<ActionId>,
    pub deposit: u64,
    /// The account that gets the deposit back.
    pub account: AccountId,
    pub change: Change,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub proposed: Proposed,
    /// The last epoch in which the proposal takes votes.
    pub last_epoch: u64,
    pub votes: BTreeMap<Voter, VoteChoice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VoteChoice {
    No,
    Yes,
    Abstain,
}

impl From<Vote> for VoteChoice {
    fn from(vote: Vote) -> Self {
        match vote {
            Vote::No => Self::No,
            Vote::Yes => Self::Yes,
            Vote::Abstain => Self::Abstain,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Committee {
    /// Cold credentials, and the last epoch of each one's term.
    pub members: BTreeMap<Credential, u64>,
    pub quorum: Ratio,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Enacted {
    /// `None` after a vote of no confidence.
    pub committee: Option<Committee>,
    pub latest: BTreeMap<ActionPurpose, ActionId>,
}

impl Enacted {
    /// Makes every change of the proposal, except that it moves no lovelace.
    pub(super) fn enact(&mut self, proposed: &Proposed, params: &mut Params) {
        self.latest.extend(proposed.change.purpose().map(|purpose| (purpose, proposed.id)));
        self.committee = proposed.change.committee_after(self.committee.take());
        match &proposed.change {
            Change::Parameters(update) => params.apply(update, true),
            Change::HardFork(version) => {
                params.0.0.insert(ParamUpdate::PROTOCOL_VERSION, Param::Numbers(version.to_vec()));
            }
            _ => {}
        }
    }
}

impl Governance {
    pub fn proposed(&self, id: ActionId) -> Option<&Proposed> {
        self.proposals.iter().map(|proposal| &proposal.proposed).find(|proposed| proposed.id == id)
    }

    /// The committee if this proposal passes, after those that it builds on.
    pub fn committee_after(&self, id: ActionId) -> Option<Committee> {
        let line = std::iter::successors(self.proposed(id), |proposed| self.proposed(proposed.previous?));
        let line: Vec<_> = line.take(self.proposals.len()).collect();
        let enact = |committee, proposed: &&Proposed| proposed.change.committee_after(committee);
        line.iter().rev().fold(self.enacted.committee.clone(), enact)
    }

    /// Takes out the proposals that `select` picks, and all that build on them.
    pub(super) fn remove_with_descendants(&mut self, select: impl Fn(&Proposed) -> bool) -> Vec<Proposed> {
        let mut removed: Vec<Proposed> = Vec::new();
        // A proposal always comes after the one that it builds on.
        self.proposals.retain(|proposal| {
            let proposed = &proposal.proposed;
            let goes = select(proposed) || removed.iter().any(|gone| Some(gone.id) == proposed.previous);
            if goes {
                removed.push(proposed.clone());
            }
            !goes
        });
        removed
    }
}
