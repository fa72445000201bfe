//! What a block means to the ledger. Events are stored, so a new kind goes at the end.

use serde::{Deserialize, Serialize};

use super::governance;
use super::outputs::KeptOutput;
use super::pools::PoolParams;
use super::{AccountId, PoolId};
use crate::block::{Era, Input, ParamUpdate, Pointer, Pot};
use crate::hash::{Hash28, Hash32};

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// Comes first in every block after Byron.
    Block(Header),
    /// How a transaction changes the lovelace in each account's outputs. Account 0 stands for no account.
    Move {
        changes: Vec<(AccountId, i128)>,
        fee: u64,
        donation: u64,
    },
    Keep(Input, KeptOutput),
    Release(Input),
    /// What a transaction says that the treasury holds.
    Treasury(u64),
    Withdraw(AccountId, u64),
    /// A registration before Conway has the pointer to its certificate.
    Register(AccountId, Option<Pointer>),
    Deregister(AccountId),
    Delegate(AccountId, PoolId),
    RegisterPool(PoolId, PoolParams),
    RetirePool(PoolId, u64),
    Instant(Pot, Vec<(AccountId, i128)>),
    /// Moves lovelace from this pot to the other.
    Transfer(Pot, u64),
    /// A genesis key's vote for the end of an epoch.
    Update {
        key: Hash28,
        epoch: u64,
        update: ParamUpdate,
    },
    Governance(governance::Event),
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub era: Era,
    pub epoch: u64,
    pub slot_in_epoch: u64,
    /// `None` for a genesis key's delegate.
    pub pool: Option<PoolId>,
    /// What the block adds to the nonce.
    pub randomness: Hash32,
    pub parent: Option<Hash32>,
}
