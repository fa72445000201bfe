//! Time passing: the move to each block's slot, and the boundary between epochs.
//!
//! No block marks a boundary, so the first block of an epoch triggers it, once for each epoch that has passed. For
//! example, a block of epoch 12 after one of epoch 10 gives two [`NewEpoch`]s. At each boundary rewards are paid,
//! stake is snapshotted, pools retire, parameters change and proposals are enacted, in that order, as in the node.
//!
//! After every boundary the [`Pots`] must add up to the supply. If they do not, the ledger stops with a
//! [`Mismatch`].

use super::checks::Check;
use super::event::Header;
use super::governance::Outcome;
use super::rewards::{BlocksMade, Reward};
use super::stake::Snapshot;
use super::{AccountId, CowArc, Ledger, Mismatch, Params};
use crate::block::Era;
use crate::config::LedgerGenesis;
use crate::hash::Hash32;

/// A real network halts at the first epoch without a block. This only bounds the work for a made-up one.
const MAX_EMPTY_EPOCHS: u64 = 1000;

/// What the start of an epoch decides.
pub struct NewEpoch {
    pub epoch: u64,
    pub params: CowArc<Params>,
    pub nonce: Hash32,
    /// `None` in the first epoch after Byron, which no boundary of this ledger begins.
    pub pots: Option<Pots>,
    /// The stake that elects the leaders of the epoch after this one.
    pub stake: CowArc<Snapshot>,
    /// The blocks of the epoch before.
    pub blocks: CowArc<BlocksMade>,
    pub rewards: Vec<Reward>,
    pub payments: Vec<Payment>,
    /// `None` before Conway.
    pub governance: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pots {
    pub treasury: u64,
    pub reserves: u64,
    /// The accounts' balances.
    pub rewards: u64,
    pub outputs: u64,
    pub fees: u64,
    /// The deposits of accounts and pools.
    pub stake_deposits: u64,
    pub drep_deposits: u64,
    pub proposal_deposits: u64,
}

impl Pots {
    pub fn sum(&self) -> u128 {
        let deposits = [self.stake_deposits, self.drep_deposits, self.proposal_deposits];
        let others = [self.treasury, self.reserves, self.rewards, self.outputs, self.fees];
        others.into_iter().chain(deposits).map(u128::from).sum()
    }
}

/// A payment to an account that has nothing to do with a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payment {
    pub account: AccountId,
    pub kind: PaymentKind,
    pub amount: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PaymentKind {
    Reserves,
    Treasury,
    ProposalRefund,
}

impl Ledger {
    pub(super) fn begin_block(
        &mut self,
        header: &Header,
        genesis: &LedgerGenesis,
        begun: &mut Vec<NewEpoch>,
    ) -> Result<(), Mismatch> {
        let leaves_byron = self.era == Era::Byron;
        if leaves_byron {
            self.leave_byron(header.epoch, genesis);
        }
        self.enter_era(header.era, genesis)?;
        if leaves_byron {
            self.params.apply(&genesis.extra_cost_models, true);
            let governance = (self.era >= Era::Conway).then(|| self.governance.outcome());
            begun.push(NewEpoch { governance, ..self.new_epoch() });
        }
        if header.epoch.saturating_sub(self.epoch) > MAX_EMPTY_EPOCHS {
            return Err(self.mismatch(Check::EpochGap, header.epoch.into(), self.epoch.into(), self.epoch));
        }
        while self.epoch < header.epoch {
            let next = self.next_epoch(genesis);
            self.check_supply(&next.pots.unwrap_or_default(), genesis.supply)?;
            begun.push(next);
        }
        self.pass_to(header.slot_in_epoch, genesis);
        self.count_block(header.pool, header.slot_in_epoch);
        // Conway freezes the nonce 4k/f slots before the epoch ends, and earlier eras 3k/f.
        let window = genesis.window(if self.era < Era::Conway { 3 } else { 4 });
        let is_frozen = header.slot_in_epoch.saturating_add(window) >= genesis.epoch_slots;
        self.nonces.add_block(header.randomness, header.parent, is_frozen);
        Ok(())
    }

    /// Rewards are computed at the first block past a window. An epoch without such a block pays none.
    pub fn pass_to(&mut self, slot_in_epoch: u64, genesis: &LedgerGenesis) {
        if self.rewards.is_none() && slot_in_epoch > genesis.window(4) {
            self.rewards = Some(CowArc::new(self.compute_rewards(genesis)));
        }
    }

    /// Crosses one boundary, without checking the pots.
    pub fn next_epoch(&mut self, genesis: &LedgerGenesis) -> NewEpoch {
        let ended = self.epoch;
        self.epoch += 1;
        let mut rewards = self.pay_rewards();
        let mut payments = self.pay_instant_rewards();
        self.rotate_snapshots();
        rewards.extend(self.reap_pools());
        self.previous_params = self.params.clone();
        self.adopt_voted_params(ended, genesis.update_quorum);
        let governance = (self.era >= Era::Conway).then(|| self.govern_boundary(&mut payments));
        self.previous_blocks = std::mem::take(&mut self.blocks);
        self.nonces.begin_epoch(self.params.entropy());
        NewEpoch { pots: Some(self.pots()), rewards, payments, governance, ..self.new_epoch() }
    }

    fn new_epoch(&self) -> NewEpoch {
        NewEpoch {
            epoch: self.epoch,
            params: self.params.clone(),
            nonce: self.nonces.epoch,
            pots: None,
            stake: self.snapshots.mark.clone(),
            blocks: self.previous_blocks.clone(),
            rewards: Vec::new(),
            payments: Vec::new(),
            governance: None,
        }
    }

    /// Balances and deposits are added up afresh, so that the check of the supply covers each of them.
    pub fn pots(&self) -> Pots {
        let (mut rewards, mut deposits) = (0, sum(self.pools.0.values().map(|pool| pool.deposit)));
        self.accounts.all.iter().for_each(|(_, account)| {
            rewards = account.balance.saturating_add(rewards);
            deposits = account.deposit.saturating_add(deposits);
        });
        Pots {
            treasury: self.treasury,
            reserves: self.reserves,
            rewards,
            outputs: self.outputs.total,
            fees: self.fees,
            stake_deposits: deposits,
            drep_deposits: sum(self.governance.dreps.registered.values().map(|drep| drep.deposit)),
            proposal_deposits: sum(self
                .governance
                .proposals
                .iter()
                .map(|proposal| proposal.proposed.deposit)),
        }
    }
}

pub(super) fn sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}
