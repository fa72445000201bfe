//! The ledger's rules, as state without tables or I/O.
//!
//! Rewards, stake and the outcome of proposals appear in no block: every node computes them. This module computes
//! them too, and takes blocks as valid, so no script runs and no signature is checked.
//!
//! An [`Applier`] reads a block into [`Event`]s. For example, a transaction that withdraws rewards becomes a
//! `Withdraw` and a `Move`. Only events change the state, so a stored state and the events after it give every later
//! state, without the blocks. The state is stored by postcard, so the order of fields and variants is part of the
//! format.

pub mod accounts;
mod apply;
pub mod checks;
mod copy_on_write;
pub mod epoch;
mod eras;
pub mod event;
pub mod governance;
mod in_memory;
pub mod instant;
pub mod nonce;
pub mod outputs;
pub mod params;
pub mod pools;
pub mod rewards;
pub mod stake;
#[cfg(test)]
mod tests;
pub mod updates;

pub use apply::{Applier, Interner, Spent};
pub use checks::{Checks, Mismatch};
pub use copy_on_write::{CowArc, Paged};
pub use epoch::NewEpoch;
pub use event::Event;
pub use in_memory::InMemory;
pub use params::Params;
use serde::{Deserialize, Serialize};

use crate::block::Era;
use crate::config::LedgerGenesis;

/// A small number for a stake address, from 1.
pub type AccountId = u32;
/// A small number for a pool, from 1.
pub type PoolId = u32;

/// The ledger's whole state. A copy is cheap, and shares what does not change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub era: Era,
    pub epoch: u64,
    pub treasury: u64,
    pub reserves: u64,
    pub fees: u64,
    /// Donations join the treasury when the epoch ends.
    pub donations: u64,
    pub params: CowArc<Params>,
    /// The parameters of the epoch before, whose rewards are computed during this one.
    pub previous_params: CowArc<Params>,
    pub updates: CowArc<updates::Votes>,
    pub outputs: outputs::Outputs,
    pub accounts: accounts::Accounts,
    pub pools: CowArc<pools::Pools>,
    pub instant: CowArc<instant::InstantRewards>,
    pub snapshots: stake::Snapshots,
    pub blocks: CowArc<rewards::BlocksMade>,
    pub previous_blocks: CowArc<rewards::BlocksMade>,
    /// Computed during an epoch, and paid at its end.
    pub rewards: Option<CowArc<rewards::RewardUpdate>>,
    pub nonces: nonce::Nonces,
    pub governance: governance::Governance,
    pub checks: Checks,
}

impl Ledger {
    /// The state before the genesis files' balances.
    pub fn new(genesis: &LedgerGenesis) -> Self {
        let params = CowArc::new(Params(genesis.shelley.clone()));
        Self {
            previous_params: params.clone(),
            params,
            nonces: nonce::Nonces::new(genesis.nonce),
            ..Self::default()
        }
    }

    /// Adds the epochs that the event begins to `begun`. After a mismatch the state is of no more use.
    pub fn apply(
        &mut self,
        event: &Event,
        genesis: &LedgerGenesis,
        begun: &mut Vec<NewEpoch>,
    ) -> Result<(), Mismatch> {
        match event {
            Event::Block(header) => self.begin_block(header, genesis, begun)?,
            Event::Move { changes, fee, donation } => self.move_coins(changes, *fee, *donation, genesis)?,
            Event::Keep(input, kept) => _ = self.outputs.kept.insert(*input, *kept),
            Event::Release(input) => _ = self.outputs.kept.remove(input),
            Event::Treasury(stated) => self.check_treasury(*stated)?,
            Event::Withdraw(account, amount) => self.withdraw(*account, *amount)?,
            Event::Register(account, pointer) => self.register(*account, *pointer),
            Event::Deregister(account) => self.deregister(*account)?,
            Event::Delegate(account, pool) => self.accounts.delegate(*account, *pool),
            Event::RegisterPool(id, params) => self.pools.register(*id, params, self.params.pool_deposit()),
            Event::RetirePool(id, epoch) => self.pools.announce_retirement(*id, *epoch),
            Event::Instant(from, payments) => self.instant.promise(*from, payments, self.params.major()),
            Event::Transfer(from, amount) => self.instant.transfer(*from, *amount),
            Event::Update { key, epoch, update } => self.updates.cast(*epoch, *key, update),
            Event::Governance(event) => self.govern(event),
        }
        Ok(())
    }
}
