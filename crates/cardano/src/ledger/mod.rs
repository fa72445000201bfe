//! The ledger's rules, as state without I/O. Blocks are taken as valid: no script runs, and no signature is
//! checked.
//!
//! A block is read into [`Event`]s, and only events change the state. So a stored state and the events after
//! it give every later state, without the blocks.

pub mod accounts;
pub mod checks;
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
mod read;
pub mod rewards;
mod shared;
pub mod stake;
#[cfg(test)]
mod tests;
pub mod updates;

pub use checks::{Checks, Mismatch};
pub use epoch::NewEpoch;
pub use event::Event;
pub use in_memory::InMemory;
pub use params::Params;
pub use read::{Context, Reader, Spent};
use serde::{Deserialize, Serialize};
pub use shared::{Paged, Shared};

use crate::block::Era;
use crate::config::LedgerGenesis;

/// A small number for a stake address, from 1.
pub type AccountId = u32;
/// A small number for a pool, from 1.
pub type PoolId = u32;

/// A copy is cheap, and shares what does not change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub era: Era,
    pub epoch: u64,
    pub treasury: u64,
    pub reserves: u64,
    pub fees: u64,
    /// They join the treasury when the epoch ends.
    pub donations: u64,
    pub params: Shared<Params>,
    /// Of the epoch before, whose rewards this one computes.
    pub previous_params: Shared<Params>,
    pub updates: Shared<updates::Votes>,
    pub outputs: outputs::Outputs,
    pub accounts: accounts::Accounts,
    pub pools: Shared<pools::Pools>,
    pub instant: Shared<instant::Pending>,
    pub snapshots: stake::Snapshots,
    pub blocks: Shared<rewards::Blocks>,
    pub previous_blocks: Shared<rewards::Blocks>,
    /// Computed during an epoch, and paid at its end.
    pub rewards: Option<Shared<rewards::Update>>,
    pub nonces: nonce::Nonces,
    pub governance: governance::Governance,
    pub checks: Checks,
}

impl Ledger {
    /// The state before the genesis files' balances.
    pub fn new(genesis: &LedgerGenesis) -> Self {
        let params = Shared::new(Params(genesis.shelley.clone()));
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
            Event::Register(account, place) => self.register(*account, *place),
            Event::Deregister(account) => self.deregister(*account)?,
            Event::Delegate(account, pool) => self.accounts.delegate(*account, *pool),
            Event::RegisterPool(id, terms) => self.pools.register(*id, terms, self.params.pool_deposit()),
            Event::RetirePool(id, epoch) => self.pools.announce_retirement(*id, *epoch),
            Event::Instant(from, payments) => self.instant.promise(*from, payments, self.params.major()),
            Event::Transfer(from, amount) => self.instant.transfer(*from, *amount),
            Event::Update { key, epoch, update } => self.updates.cast(*epoch, *key, update),
            Event::Governance(event) => self.govern(event),
        }
        Ok(())
    }
}
