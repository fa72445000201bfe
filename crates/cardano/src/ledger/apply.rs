//! Reads blocks into events and applies them, in the order in which the node's ledger takes a block's parts.

use super::event::Header;
use super::governance::{Change, Event as Governance, Proposed, VoteChoice};
use super::outputs::{KeptOutput, NO_ACCOUNT};
use super::pools::PoolParams;
use super::{AccountId, Event, Ledger, Mismatch, NewEpoch, PoolId, nonce};
use crate::block::{
    Account, Action, ActionId, Block, Certificate, Credential, Era, Input, Instant, Pointer, Pool, Producer,
    Proposal, StakeReference, Tx, Voter,
};
use crate::config::{InitialDRep, LedgerGenesis, ShelleyGenesis};
use crate::hash::Hash28;

/// An output that a transaction spends.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub lovelace: u64,
    /// The account of its base address. The ledger ignores it for a [`KeptOutput`].
    pub account: Option<AccountId>,
}

/// Numbers accounts and pools.
pub trait Interner {
    fn account(&mut self, account: &Account) -> AccountId;

    fn pool(&mut self, hash: &Hash28) -> PoolId;

    /// `None` if no certificate has named it.
    fn known_pool(&mut self, hash: &Hash28) -> Option<PoolId>;
}

/// Applies blocks to a ledger.
pub struct Applier<'a> {
    pub ledger: &'a mut Ledger,
    pub genesis: &'a LedgerGenesis,
    pub interner: &'a mut dyn Interner,
    /// Each event is added here once it has been applied.
    pub events: &'a mut Vec<Event>,
}

impl Applier<'_> {
    /// Moves to the block's slot. Adds the epochs that begin with it to `begun`.
    pub fn header(
        &mut self,
        block: &Block<'_>,
        (epoch, slot_in_epoch): (u64, u64),
        begun: &mut Vec<NewEpoch>,
    ) -> Result<(), Mismatch> {
        let Producer::Praos { issuer, vrf_output, .. } = &block.producer else { return Ok(()) };
        let (era, parent, pool) = (block.era, block.parent, self.interner.known_pool(issuer));
        let randomness = nonce::randomness(vrf_output, era);
        let event = Event::Block(Header { era, epoch, slot_in_epoch, pool, randomness, parent });
        self.ledger.apply(&event, self.genesis, begun)?;
        self.events.push(event);
        Ok(())
    }

    /// Applies a balance in a genesis file.
    pub fn genesis_balance(&mut self, tx: &Tx<'_>) -> Result<(), Mismatch> {
        self.coins(tx, &[], true)
    }

    pub fn genesis_staking(&mut self, shelley: &ShelleyGenesis) -> Result<(), Mismatch> {
        shelley.pools.iter().try_for_each(|pool| self.register_pool(pool))?;
        for ((key, pool), index) in shelley.stake.iter().zip(0..) {
            let (account, pool) = (self.account(Credential::Key(*key)), self.interner.pool(pool));
            self.emit(Event::Register(account, Some([0, index >> 16, index & 0xffff])))?;
            self.emit(Event::Delegate(account, pool))?;
        }
        Ok(())
    }

    /// Comes after [`Self::genesis_staking`], which registers the accounts and pools.
    pub fn genesis_governance(&mut self) -> Result<(), Mismatch> {
        let Some(conway) = &self.genesis.conway else { return Ok(()) };
        for (&drep, &InitialDRep { deposit, expiry }) in &conway.dreps {
            self.govern(Governance::GenesisDRep { drep, deposit, expiry })?;
        }
        for (credential, delegatee) in &conway.delegations {
            let account = self.account(*credential);
            if let Some(pool) = &delegatee.pool {
                let pool = self.interner.pool(pool);
                self.emit(Event::Delegate(account, pool))?;
            }
            if let Some(drep) = delegatee.drep {
                self.govern(Governance::Delegate(account, drep))?;
            }
        }
        Ok(())
    }

    /// `spent` follows [`Tx::spent`].
    pub fn tx(&mut self, tx: &Tx<'_>, (slot, index): (u64, u64), spent: &[Spent]) -> Result<(), Mismatch> {
        if !tx.failed {
            self.effects(tx, slot, index)?;
        }
        self.coins(tx, spent, false)
    }

    fn emit(&mut self, event: Event) -> Result<(), Mismatch> {
        self.ledger.apply(&event, self.genesis, &mut Vec::new())?;
        self.events.push(event);
        Ok(())
    }

    fn govern(&mut self, event: Governance) -> Result<(), Mismatch> {
        self.emit(Event::Governance(event))
    }

    /// The ledger knows accounts by number only, so this adds the address to a mismatch.
    fn emit_for(
        &mut self,
        account: Account,
        event: fn(AccountId, u64) -> Event,
        amount: u64,
    ) -> Result<(), Mismatch> {
        let id = self.interner.account(&account);
        self.emit(event(id, amount)).map_err(|mismatch| Mismatch { account: Some(account), ..mismatch })
    }

    fn account(&mut self, credential: Credential) -> AccountId {
        self.interner.account(&Account { mainnet: self.genesis.mainnet, credential })
    }

    fn coins(&mut self, tx: &Tx<'_>, spent: &[Spent], in_genesis: bool) -> Result<(), Mismatch> {
        let mut changes = Vec::with_capacity(spent.len() + tx.created().len());
        for (input, spent) in tx.spent().iter().zip(spent) {
            let account = match self.ledger.outputs.kept.get(input).copied() {
                Some(kept) => self.emit(Event::Release(*input)).map(|()| kept.account())?,
                None => spent.account.unwrap_or(NO_ACCOUNT),
            };
            changes.push((account, -i128::from(spent.lovelace)));
        }
        for (output, index) in tx.created().iter().zip(tx.created_indexes()) {
            let (account, kept) = match output.address.stake {
                StakeReference::Account(ref account) => {
                    let account = self.interner.account(account);
                    (account, in_genesis.then_some(KeptOutput::For(account)))
                }
                StakeReference::Pointer(pointer) if self.ledger.era < Era::Conway => {
                    (NO_ACCOUNT, Some(KeptOutput::Pointer(pointer, output.coin)))
                }
                StakeReference::Unredeemed if self.ledger.era < Era::Allegra => {
                    (NO_ACCOUNT, Some(KeptOutput::Unredeemed(output.coin)))
                }
                _ => (NO_ACCOUNT, None),
            };
            if let Some(kept) = kept {
                self.emit(Event::Keep(Input { tx: tx.hash, index }, kept))?;
            }
            changes.push((account, i128::from(output.coin)));
        }
        changes.sort_unstable_by_key(|(account, _)| *account);
        changes.dedup_by(|(account, change), (first_account, sum)| {
            let is_same = account == first_account;
            if is_same {
                *sum += *change;
            }
            is_same
        });
        let lost = -changes.iter().map(|(_, change)| change).sum::<i128>();
        // Byron's fees left the supply, and so become reserves at the hand-over.
        let (fee, donation) = if tx.failed {
            (u64::try_from(lost).unwrap_or(0), 0)
        } else {
            (tx.fee.unwrap_or(0), tx.donation)
        };
        self.emit(Event::Move { changes, fee, donation })
    }

    fn effects(&mut self, tx: &Tx<'_>, slot: u64, index: u64) -> Result<(), Mismatch> {
        if let Some(stated) = tx.treasury {
            self.emit(Event::Treasury(stated))?;
        }
        if !tx.proposals.is_empty() {
            self.govern(Governance::EndDormancy)?;
        }
        for (voter, _) in &tx.votes {
            if let Voter::DRep(drep) = voter {
                self.govern(Governance::RenewDRep(*drep))?;
            }
        }
        for (account, amount) in &tx.withdrawals {
            self.emit_for(*account, Event::Withdraw, *amount)?;
        }
        for (certificate, cert_index) in tx.certificates.iter().zip(0..) {
            self.certificate(certificate, [slot, index, cert_index])?;
        }
        if let Some(proposal) = &tx.update {
            for (key, update) in &proposal.votes {
                self.emit(Event::Update { key: *key, epoch: proposal.epoch, update: update.clone() })?;
            }
        }
        self.proposals_and_votes(tx)
    }

    fn certificate(&mut self, certificate: &Certificate, pointer: Pointer) -> Result<(), Mismatch> {
        match *certificate {
            Certificate::Stake { credential, registers, pool, drep, .. } => {
                let account = self.account(credential);
                if registers {
                    self.emit(Event::Register(account, (self.ledger.era < Era::Conway).then_some(pointer)))?;
                }
                if let Some(pool) = pool.map(|pool| self.interner.pool(&pool)) {
                    self.emit(Event::Delegate(account, pool))?;
                }
                if let Some(drep) = drep {
                    self.govern(Governance::Delegate(account, drep))?;
                }
                Ok(())
            }
            Certificate::Deregister(credential) => {
                let account = Account { mainnet: self.genesis.mainnet, credential };
                self.emit_for(account, |id, _| Event::Deregister(id), 0)
            }
            Certificate::RegisterPool(ref pool) => self.register_pool(pool),
            Certificate::RetirePool { ref pool, epoch } => {
                let pool = self.interner.pool(pool);
                self.emit(Event::RetirePool(pool, epoch))
            }
            Certificate::Instant { from, to: Instant::OtherPot(amount) } => {
                self.emit(Event::Transfer(from, amount))
            }
            Certificate::Instant { from, to: Instant::Accounts(ref payments) } => {
                let payments = payments.iter().map(|&(to, amount)| (self.account(to), amount)).collect();
                self.emit(Event::Instant(from, payments))
            }
            Certificate::CommitteeHotKey { cold, hot } => self.govern(Governance::Authorise(cold, Some(hot))),
            Certificate::CommitteeResignation { cold, .. } => self.govern(Governance::Authorise(cold, None)),
            Certificate::DRep { credential, deposit, retires, .. } => self.govern(match deposit {
                _ if retires => Governance::RetireDRep(credential),
                Some(_) => Governance::RegisterDRep(credential),
                None => Governance::RenewDRep(credential),
            }),
            // This certificate only says who signs for a genesis key.
            Certificate::GenesisDelegation => Ok(()),
        }
    }

    fn register_pool(&mut self, pool: &Pool) -> Result<(), Mismatch> {
        let params = PoolParams {
            hash: pool.id,
            pledge: pool.pledge,
            cost: pool.cost,
            margin: pool.margin,
            account: self.account(pool.reward_account),
            owners: pool.owners.iter().map(|owner| self.account(Credential::Key(*owner))).collect(),
        };
        let id = self.interner.pool(&pool.id);
        self.emit(Event::RegisterPool(id, params))
    }

    fn proposals_and_votes(&mut self, tx: &Tx<'_>) -> Result<(), Mismatch> {
        for (proposal, index) in tx.proposals.iter().zip(0..) {
            let proposed = self.proposed(ActionId { tx: tx.hash, index }, proposal);
            self.govern(Governance::Propose(proposed))?;
        }
        for (voter, ballots) in &tx.votes {
            for (action, ballot) in ballots {
                self.govern(Governance::Vote(*action, *voter, VoteChoice::from(ballot.vote)))?;
            }
        }
        for certificate in &tx.certificates {
            if let Certificate::DRep { credential, retires: true, .. } = certificate {
                self.govern(Governance::ForgetVotes(*credential))?;
            }
        }
        Ok(())
    }

    fn proposed(&mut self, id: ActionId, proposal: &Proposal) -> Proposed {
        let change = match &proposal.action {
            Action::ParameterChange { update, .. } => Change::Parameters(update.clone()),
            Action::HardFork { major, minor } => Change::HardFork([*major, *minor]),
            Action::TreasuryWithdrawals { withdrawals, .. } => Change::Withdrawals(
                withdrawals.iter().map(|(to, amount)| (self.interner.account(to), *amount)).collect(),
            ),
            Action::NoConfidence => Change::NoConfidence,
            Action::UpdateCommittee { removed, added, quorum } => {
                Change::Committee { removed: removed.clone(), added: added.clone(), quorum: *quorum }
            }
            Action::NewConstitution { .. } => Change::Constitution,
            Action::Info => Change::Info,
        };
        let account = self.interner.account(&proposal.return_account);
        Proposed { id, previous: proposal.previous, deposit: proposal.deposit, account, change }
    }
}
