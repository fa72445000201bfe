//! The part of a chain that one backend of a node knows during one call.

use std::sync::Arc;

use parking_lot::RwLockReadGuard;
use prost::Message;
use tonic::Status;

use super::Behaviour;
use crate::flow::history::{Execution, History};
use crate::flow::wire::{BLOCK_FINALIZED, BLOCK_SEALED, Encoding, Metadata};
use crate::flow::{Chain, Fork};

pub type Answer<T = Vec<u8>> = Result<T, Status>;

pub struct View<'a> {
    pub history: RwLockReadGuard<'a, History>,
    pub behaviour: Arc<Behaviour>,
    pub lag: u64,
    pub root: u64,
    pub finalized: u64,
    pub sealed: u64,
}

impl<'a> View<'a> {
    pub fn new(chain: &'a Chain, behaviour: Arc<Behaviour>, lag: u64) -> Self {
        let history = chain.read();
        let root = behaviour.root_height.unwrap_or(history.root());
        let head = history.finalized().min(behaviour.stuck_at.unwrap_or(u64::MAX));
        let finalized = head.saturating_sub(lag).max(root);
        let sealed = history.sealed_as_of(finalized).max(root);
        Self { history, behaviour, lag, root, finalized, sealed }
    }

    pub fn head(&self, is_sealed: bool) -> u64 {
        if is_sealed { self.sealed } else { self.finalized }
    }

    pub fn highest_data(&self) -> u64 {
        self.sealed.saturating_sub(self.behaviour.execution_data_lag).max(self.root)
    }

    pub fn known(&self, height: Option<u64>) -> Answer<u64> {
        height.filter(|height| (self.root..=self.finalized).contains(height)).ok_or_else(not_found)
    }

    pub fn block_height(&self, id: &[u8]) -> Answer<u64> {
        self.known(self.history.find_block(checked(id)?))
    }

    pub fn status(&self, height: u64) -> i32 {
        if height <= self.sealed { BLOCK_SEALED } else { BLOCK_FINALIZED }
    }

    pub fn executions(&self, height: u64) -> impl Iterator<Item = &Execution> {
        let is_current = self.finalized == self.history.finalized();
        let in_blocks = self.history.link(self.finalized).executions as usize;
        self.history.executions_of(height, if is_current { self.history.executions.len() } else { in_blocks })
    }

    /// The result whose outcomes it gives, if the block has been executed.
    pub fn executed(&self, height: u64) -> Option<Fork> {
        if height == self.root || height <= self.sealed && !self.behaviour.ignores_seals {
            return Some(Fork::Winner);
        }
        let rank = |fork: &Fork| {
            let executors = self
                .executions(height)
                .filter(|one| one.fork == *fork)
                .fold(0, |all, one| all | one.executors);
            std::cmp::Reverse((
                self.behaviour.prefers_rivals && *fork != Fork::Winner,
                executors.count_ones(),
            ))
        };
        self.executions(height).map(|one| one.fork).min_by_key(rank)
    }

    pub fn metadata(&self) -> Option<Metadata> {
        Some(Metadata {
            latest_finalized_block_id: self.history.link(self.finalized).id.to_vec(),
            latest_finalized_height: self.finalized,
            node_id: vec![0xac; 32],
        })
    }
}

pub fn not_found() -> Status {
    Status::not_found("key not found")
}

pub fn checked(id: &[u8]) -> Answer<&[u8]> {
    if id.len() == 32 { Ok(id) } else { Err(Status::invalid_argument("invalid id")) }
}

pub fn encoding(number: i32) -> Answer<Encoding> {
    let known = [Encoding::JsonCdc, Encoding::Ccf].into_iter().find(|&encoding| encoding as i32 == number);
    known.ok_or_else(|| Status::invalid_argument("invalid event encoding version"))
}

pub fn read<T: Message + Default>(request: &[u8]) -> Answer<T> {
    T::decode(request).map_err(|error| Status::internal(format!("cannot unmarshal the request: {error}")))
}
