//! Conway's proposals.
//!
//! The committee approves the hard fork that ends the bootstrap phase, and some treasury withdrawals. All
//! other proposals live out their lifetime, since nobody who could decide them votes yes.

use super::coins::OutputRef;
use super::draft::{Draft, Purpose, ScriptUse};
use super::representatives::{Representatives, anchor};
use super::scripts::{Credential, Script};
use super::staking::Staking;
use super::{Context, votes};
use crate::cardano::Start;
use crate::cardano::block::Era;
use crate::cardano::cbor::Cbor;
use crate::cardano::hash::Hash32;
use crate::cardano::network::{ACTION_DEPOSIT, ACTION_LIFETIME, ADA, COMMITTEE_TERM};

/// Votes are counted in the epoch after theirs, and take effect when that one ends.
const EPOCHS_TO_TAKE_EFFECT: u64 = 2;

/// Numbered as on the wire.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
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
}

#[derive(Clone, Copy)]
pub struct Proposal {
    pub id: OutputRef,
    pub action: Action,
    last_epoch: u64,
}

#[derive(Clone, Default)]
pub struct Governance {
    pub representatives: Representatives,
    /// Open to votes, and not approved.
    live: Vec<Proposal>,
    /// Those of the transaction being built, which has no id yet.
    drafted: Vec<Action>,
    proposed: usize,
    /// The first epoch after the bootstrap phase, once that is known.
    full_from_epoch: Option<u64>,
    enacted_hard_fork: Option<OutputRef>,
}

impl Governance {
    pub fn new(start: Start) -> Self {
        Governance { full_from_epoch: (start == Start::Devnet).then_some(0), ..Governance::default() }
    }

    pub fn begin_epoch(&mut self, epoch: u64) {
        self.live.retain(|proposal| epoch <= proposal.last_epoch);
    }

    pub fn act(&mut self, staking: &mut Staking, draft: &mut Draft, context: &mut Context) {
        self.representatives.certify(draft, context);
        match self.full_from_epoch {
            None => self.end_bootstrap(staking, draft, context),
            Some(epoch) if epoch <= context.epoch => self.govern(staking, draft, context),
            Some(_) => {}
        }
        if context.random.chance(0.002) {
            draft.donation = context.random.between(1, 50 * ADA);
        }
        // Later, the treasury depends on the rewards.
        if context.epoch == 0 && context.random.chance(0.1) {
            draft.stated_treasury = Some(0);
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

    fn end_bootstrap(&mut self, staking: &mut Staking, draft: &mut Draft, context: &mut Context) {
        let Some(fork) = self.live.pop() else {
            return self.propose(Action::HardFork, staking, draft, context);
        };
        votes::approve(fork, &mut self.representatives, draft, context);
        self.enacted_hard_fork = Some(fork.id);
        self.full_from_epoch = Some(context.epoch + EPOCHS_TO_TAKE_EFFECT);
    }

    fn govern(&mut self, staking: &mut Staking, draft: &mut Draft, context: &mut Context) {
        // However small the chain, it has a proposal of each kind.
        let count = if self.proposed == 0 { Action::ALL.len() } else { context.random.chance(0.002).into() };
        for _ in 0..count {
            self.propose(Action::ALL[self.proposed % Action::ALL.len()], staking, draft, context);
            self.proposed += 1;
        }
        let withdrawal = self.live.iter().position(|proposal| proposal.action == Action::TreasuryWithdrawal);
        if let Some(position) = withdrawal
            && context.epoch < COMMITTEE_TERM
            && context.random.chance(0.02)
        {
            votes::approve(self.live.remove(position), &mut self.representatives, draft, context);
        } else if context.random.chance(0.02) {
            votes::cast(&self.live, &self.representatives, &staking.pools, draft, context);
        }
    }

    fn propose(&mut self, action: Action, staking: &mut Staking, draft: &mut Draft, context: &mut Context) {
        self.drafted.push(action);
        let payee = staking.payee(draft, context);
        // Nothing can end an info action early, so it is known when its deposit comes back.
        let refund_epoch = context.epoch + ACTION_LIFETIME + EPOCHS_TO_TAKE_EFFECT;
        let spender = (action == Action::Info)
            .then(|| staking.pay_a_spender(ACTION_DEPOSIT, refund_epoch, &mut context.random));
        let account = context.catalog.reward_address(spender.flatten().unwrap_or(payee));
        let encoded = self.encode(action, payee, context);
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
                match self.enacted_hard_fork {
                    Some(parent) => parent.encode(c.array(3).label(label)),
                    None => c.array(3).label(label).null(),
                };
                let major = Era::Conway.protocol_major() + u8::from(self.full_from_epoch.is_some());
                c.array(2).uint(major).uint(0u8)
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
}
