//! Conway's proposals and the votes on them.
//!
//! Nothing is ever ratified: the committee never votes yes, and nobody does where the committee has no
//! say. So every proposal lives out its lifetime, and none has a predecessor.

use super::Context;
use super::coins::OutputRef;
use super::draft::{Draft, Purpose, ScriptUse};
use super::representatives::{Representatives, anchor, optional_anchor};
use super::scripts::{Credential, Script};
use super::staking::Staking;
use crate::cardano::block::Era;
use crate::cardano::cbor::Cbor;
use crate::cardano::hash::{Hash28, Hash32};
use crate::cardano::network::{ACTION_DEPOSIT, ACTION_LIFETIME, ADA};

const NO: u8 = 0;
const YES: u8 = 1;
const ABSTAIN: u8 = 2;

/// Numbered as on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    ParameterChange,
    HardFork,
    TreasuryWithdrawal,
    NoConfidence,
    UpdateCommittee,
    NewConstitution,
    Info,
}

impl Action {
    const ALL: [Action; 7] = [
        Action::ParameterChange,
        Action::HardFork,
        Action::TreasuryWithdrawal,
        Action::NoConfidence,
        Action::UpdateCommittee,
        Action::NewConstitution,
        Action::Info,
    ];

    fn is_open_to(self, role: Role) -> bool {
        match role {
            Role::Committee => !matches!(self, Action::NoConfidence | Action::UpdateCommittee),
            Role::DRep => true,
            // Each parameter change here touches the block size, on which pools have a say.
            Role::Pool => !matches!(self, Action::TreasuryWithdrawal | Action::NewConstitution),
        }
    }
}

/// In the order that the ledger sorts voters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Committee,
    DRep,
    Pool,
}

struct Voter {
    role: Role,
    hash: Hash28,
    script: Option<Script>,
}

#[derive(Clone, Copy)]
struct Proposal {
    id: OutputRef,
    action: Action,
    last_epoch: u64,
}

#[derive(Clone, Default)]
pub struct Governance {
    pub representatives: Representatives,
    live: Vec<Proposal>,
    /// Those of the transaction being built, which has no id yet.
    drafted: Vec<Action>,
    proposed: usize,
}

impl Governance {
    pub fn begin_epoch(&mut self, epoch: u64) {
        self.live.retain(|proposal| epoch <= proposal.last_epoch);
    }

    pub fn act(&mut self, staking: &mut Staking, draft: &mut Draft, context: &mut Context) {
        self.representatives.certify(draft, context);
        if self.proposed == 0 {
            // However small the chain, it has a proposal of each kind.
            Action::ALL.iter().for_each(|_| self.propose(staking, draft, context));
        } else if context.random.chance(0.002) {
            self.propose(staking, draft, context);
        }
        if context.random.chance(0.02) {
            self.vote(staking, draft, context);
        }
        if context.random.chance(0.002) {
            draft.donation = context.random.between(1, 50 * ADA);
        }
    }

    pub fn submitted(&mut self, tx: Hash32, epoch: u64) {
        for (index, action) in (0..).zip(self.drafted.drain(..)) {
            self.live.push(Proposal {
                id: OutputRef { tx, index },
                action,
                last_epoch: epoch + ACTION_LIFETIME,
            });
        }
    }

    fn propose(&mut self, staking: &mut Staking, draft: &mut Draft, context: &mut Context) {
        let action = Action::ALL[self.proposed % Action::ALL.len()];
        self.proposed += 1;
        self.drafted.push(action);
        let payee = staking.payee(draft, context);
        let (account, encoded) = (context.catalog.reward_address(payee), self.encode(action, payee, context));
        if matches!(action, Action::ParameterChange | Action::TreasuryWithdrawal) {
            let index = draft.proposals.len();
            draft.script_uses.push(ScriptUse {
                script: Script::GUARDRAIL,
                purpose: Purpose::Proposal,
                index,
            });
        }
        let anchor = anchor(&mut context.random);
        draft.proposals.push(Cbor::encode(|c| {
            c.array(4).uint(ACTION_DEPOSIT).bytes(&account).raw(&encoded).raw(&anchor)
        }));
        draft.deposit += ACTION_DEPOSIT as i64;
        context.tally.add("gov_action_proposal", 1);
        context.tally.add("param_proposal", (action == Action::ParameterChange).into());
        context.tally.add("treasury_withdrawal", (action == Action::TreasuryWithdrawal).into());
    }

    fn encode(&self, action: Action, payee: Credential, context: &mut Context) -> Vec<u8> {
        let Context { random, catalog, addresses, epoch, .. } = context;
        let guardrail = catalog.script_hash(Script::GUARDRAIL);
        let label = action as u8;
        Cbor::encode(|c| match action {
            Action::ParameterChange => {
                c.array(4).label(label).null().map(3);
                c.label(2).uint(random.between(1_000_000, 1_200_000));
                c.label(8).uint(random.between(100, 1_000));
                c.label(9).ratio(random.between(1, 9), 10).bytes(&guardrail)
            }
            Action::HardFork => {
                c.array(3).label(label).null().array(2).uint(Era::Conway.protocol_major() + 1).uint(0u8)
            }
            Action::TreasuryWithdrawal => {
                c.array(3).label(label).map(1).bytes(&catalog.reward_address(payee));
                c.uint(random.between(1, 1_000_000) * ADA).bytes(&guardrail)
            }
            Action::NoConfidence => c.array(2).label(label).null(),
            Action::UpdateCommittee => {
                let leaving = self.representatives.any_cold_credential(random);
                c.array(5).label(label).null().set(leaving.iter().len(), true);
                c.each(leaving, |c, member| c.raw(&catalog.encode_credential(member)));
                c.map(1).raw(&catalog.encode_credential(addresses.new_wallet())).uint(*epoch + 50).ratio(2, 3)
            }
            Action::NewConstitution => {
                c.array(3).label(label).null().array(2).raw(&anchor(random)).bytes(&guardrail)
            }
            Action::Info => c.array(1).label(label),
        })
    }

    fn vote(&self, staking: &Staking, draft: &mut Draft, context: &mut Context) {
        let mut ballots = Vec::new();
        for voter in self.voters(staking, context) {
            let count = context.random.weighted(&[(7, 1), (3, 3)]);
            let mut proposals: Vec<_> = (0..count).filter_map(|_| context.random.pick(&self.live)).collect();
            proposals.retain(|proposal| proposal.action.is_open_to(voter.role));
            proposals.sort_by_key(|proposal| proposal.id);
            proposals.dedup_by_key(|proposal| proposal.id);
            if !proposals.is_empty() {
                let index = ballots.len();
                draft.script_uses.extend(voter.script.map(|script| ScriptUse {
                    script,
                    purpose: Purpose::Vote,
                    index,
                }));
                context.tally.add("voting_procedure", proposals.len());
                ballots.push(ballot(&voter, &proposals, context));
            }
        }
        // The wire order is reversed, since a redeemer's index must not depend on it.
        draft.votes = (!ballots.is_empty()).then(|| {
            Cbor::encode(|c| c.map(ballots.len()).each(ballots.iter().rev(), |c, ballot| c.raw(ballot)))
        });
    }

    /// At most one of each role, in the ledger's order.
    fn voters(&self, staking: &Staking, context: &mut Context) -> Vec<Voter> {
        let pool = staking.pools.any_registered(context);
        let Context { random, catalog, .. } = context;
        let voter = |role, credential: Credential| Voter {
            role,
            hash: catalog.hash(credential),
            script: credential.script(),
        };
        let candidates = [
            (0.2, self.representatives.any_hot_credential(random).map(|hot| voter(Role::Committee, hot))),
            (0.8, self.representatives.any_drep(random).map(|drep| voter(Role::DRep, drep))),
            (
                0.2,
                pool.map(|number| Voter { role: Role::Pool, hash: staking.pools.id(number), script: None }),
            ),
        ];
        candidates
            .into_iter()
            .filter_map(|(turnout, voter)| voter.filter(|_| random.chance(turnout)))
            .collect()
    }
}

fn ballot(voter: &Voter, proposals: &[Proposal], context: &mut Context) -> Vec<u8> {
    Cbor::encode(|c| {
        c.array(2).label(2 * voter.role as u8 + u8::from(voter.script.is_some())).bytes(&voter.hash);
        c.map(proposals.len()).each(proposals, |c, proposal| {
            let yes_is_harmless =
                voter.role != Role::Committee && proposal.action.is_open_to(Role::Committee);
            let vote =
                context.random.weighted(&[(if yes_is_harmless { 6 } else { 0 }, YES), (3, NO), (1, ABSTAIN)]);
            proposal.id.encode(c).array(2).label(vote).raw(&optional_anchor(&mut context.random))
        })
    })
}
