//! Votes on Conway's proposals.

use super::Context;
use super::draft::{Draft, Purpose, ScriptUse};
use super::governance::{Action, Proposal};
use super::pools::Pools;
use super::representatives::{Representatives, optional_anchor};
use super::scripts::{Catalog, Credential, Script};
use crate::cardano::cbor::Cbor;
use crate::cardano::hash::Hash28;

const NO: u8 = 0;
const YES: u8 = 1;
const ABSTAIN: u8 = 2;

/// In the order that the ledger sorts voters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Committee,
    DRep,
    Pool,
}

impl Role {
    fn has_a_say_in(self, action: Action) -> bool {
        match self {
            Role::Committee => !matches!(action, Action::NoConfidence | Action::UpdateCommittee),
            Role::DRep => true,
            // Each parameter change here touches the block size, on which pools have a say.
            Role::Pool => !matches!(action, Action::TreasuryWithdrawal | Action::NewConstitution),
        }
    }
}

struct Voter {
    role: Role,
    hash: Hash28,
    script: Option<Script>,
}

impl Voter {
    fn new(role: Role, credential: Credential, catalog: &Catalog) -> Self {
        Voter { role, hash: catalog.hash(credential), script: credential.script() }
    }
}

type Ballot = (Voter, Vec<(Proposal, u8)>);

/// The whole committee votes yes.
pub fn approve(
    proposal: Proposal,
    representatives: &mut Representatives,
    draft: &mut Draft,
    context: &mut Context,
) {
    let members = representatives.convene(draft, context).into_iter();
    let ballots: Vec<_> = members
        .map(|hot| (Voter::new(Role::Committee, hot, &context.catalog), vec![(proposal, YES)]))
        .collect();
    enter(&ballots, draft, context);
}

/// Votes that pass nothing: the committee never says yes, and nobody does where the committee has no say.
pub fn cast(
    live: &[Proposal],
    representatives: &Representatives,
    pools: &Pools,
    draft: &mut Draft,
    context: &mut Context,
) {
    let mut ballots = Vec::new();
    for voter in voters(representatives, pools, context) {
        let random = &mut context.random;
        let count = random.weighted(&[(7, 1), (3, 3)]);
        let mut proposals: Vec<_> = (0..count).filter_map(|_| random.pick(live)).collect();
        proposals.retain(|proposal| voter.role.has_a_say_in(proposal.action));
        proposals.sort_by_key(|proposal| proposal.id);
        proposals.dedup_by_key(|proposal| proposal.id);
        let decide = |proposal: Proposal| {
            let yes_is_harmless =
                voter.role != Role::Committee && Role::Committee.has_a_say_in(proposal.action);
            (proposal, random.weighted(&[(if yes_is_harmless { 6 } else { 0 }, YES), (3, NO), (1, ABSTAIN)]))
        };
        let votes: Vec<_> = proposals.into_iter().map(decide).collect();
        if !votes.is_empty() {
            ballots.push((voter, votes));
        }
    }
    enter(&ballots, draft, context);
}

/// At most one of each role, in the ledger's order.
fn voters(representatives: &Representatives, pools: &Pools, context: &mut Context) -> Vec<Voter> {
    let pool = pools.any_registered(context);
    let Context { random, catalog, .. } = context;
    let candidates = [
        (
            0.2,
            representatives.any_hot_credential(random).map(|hot| Voter::new(Role::Committee, hot, catalog)),
        ),
        (0.8, representatives.any_drep(random).map(|drep| Voter::new(Role::DRep, drep, catalog))),
        (0.2, pool.map(|number| Voter { role: Role::Pool, hash: pools.id(number), script: None })),
    ];
    candidates.into_iter().filter_map(|(turnout, voter)| voter.filter(|_| random.chance(turnout))).collect()
}

/// The ballots must be in the ledger's order.
fn enter(ballots: &[Ballot], draft: &mut Draft, context: &mut Context) {
    for (index, (voter, votes)) in ballots.iter().enumerate() {
        let script_use = |script| ScriptUse { script, purpose: Purpose::Vote, index };
        draft.script_uses.extend(voter.script.map(script_use));
        context.tally.add("voting_procedure", votes.len());
    }
    // The wire order is reversed, since a redeemer's index must not depend on it.
    draft.votes = (!ballots.is_empty()).then(|| {
        Cbor::encode(|c| {
            c.map(ballots.len()).each(ballots.iter().rev(), |c, (voter, votes)| {
                c.array(2).label(2 * voter.role as u8 + u8::from(voter.script.is_some())).bytes(&voter.hash);
                c.map(votes.len()).each(votes, |c, (proposal, vote)| {
                    proposal.id.encode(c).array(2).label(*vote).raw(&optional_anchor(&mut context.random))
                })
            })
        })
    });
}
