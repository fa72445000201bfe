//! The sealed results, one after another, as the engine takes them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail};
use chainsink_engine::{Feed, FeedEvent};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::Shared;
use super::driver::{Driver, SealedDelivery};
use super::tasks::{Arrival, TaskHandle, Tasks};
use crate::ids::Id;

pub struct SealedFeed {
    deliveries: Receiver<SealedDelivery>,
    arrivals: UnboundedSender<Arrival>,
    sealed_head: Arc<AtomicU64>,
    next_height: u64,
    /// The head at which we last said that there is no more.
    idle_at: Option<u64>,
    block: Vec<u8>,
    _driver: TaskHandle,
}

impl SealedFeed {
    /// To be called within a runtime. `root` is the block before `first`, unless the database is empty.
    pub fn start(shared: Arc<Shared>, first: u64, root: Option<Id>) -> Self {
        let ((deliver, deliveries), (arrivals, arriving)) = (mpsc::channel(), unbounded_channel());
        let sealed_head = Arc::new(AtomicU64::new(shared.nodes.heads().sealed));
        let tasks = Tasks { nodes: shared.nodes.clone(), arrivals: arrivals.clone() };
        let driver = Driver::new((shared, tasks), (first, root), deliver, sealed_head.clone());
        let _driver = TaskHandle::spawn(driver.run(arriving));
        Self {
            deliveries,
            arrivals,
            sealed_head,
            next_height: first,
            idle_at: None,
            block: Vec::new(),
            _driver,
        }
    }
}

impl Feed for SealedFeed {
    fn next(&mut self, wait: Duration) -> Result<FeedEvent<'_>> {
        let head = self.node_height();
        if self.next_height > head && self.idle_at.replace(head) != Some(head) {
            return Ok(FeedEvent::AtTip);
        }
        let header;
        (header, self.block) = match self.deliveries.recv_timeout(wait) {
            Ok(delivery) => delivery?,
            Err(RecvTimeoutError::Timeout) => return Ok(FeedEvent::Nothing),
            Err(RecvTimeoutError::Disconnected) => bail!("the forest has ended"),
        };
        // The engine commits in this order, or else connects again from what it has committed.
        _ = self.arrivals.send(Arrival::Taken);
        self.next_height += 1;
        Ok(FeedEvent::Block(header, &self.block))
    }

    fn node_height(&self) -> u64 {
        self.sealed_head.load(Ordering::Relaxed)
    }

    fn final_height(&self) -> Option<u64> {
        Some(self.node_height())
    }
}
