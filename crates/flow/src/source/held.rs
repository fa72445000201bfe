//! What has been downloaded for a level of the forest, and the work under way for it.

use std::sync::{Arc, Weak};
use std::time::{Instant, SystemTime};

use prost::Message;

use super::contents::{Collection, ContentsRequest};
use super::tasks::TaskHandle;
use crate::Metrics;
use crate::ids::Id;
use crate::sealed::Seen;
use crate::unsealed::{Provisional, SeenReceipt};
use crate::wire::{Block, ExecutionResult};

/// Microseconds since 1970.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64)
}

pub struct LevelData {
    pub block: Arc<Block>,
    pub id: Id,
    pub results: Vec<(Id, ExecutionResult)>,
    pub receipts: Vec<SeenReceipt>,
    pub collections: Vec<Option<Collection>>,
    /// `None` while a collection is missing.
    pub collection_sizes: Vec<Option<u64>>,
    pub provisional: Option<Provisional>,
    /// The encoded [`Sealed`](crate::sealed::Sealed), until it is handed over.
    pub download: Vec<u8>,
    pub download_bytes: usize,
    /// The download that is under way. Results and receipts that arrive meanwhile are added to its evidence.
    pub request: Weak<ContentsRequest>,
    /// When each step was seen. `None` unless the block was finalized while we watched.
    pub seen: Option<Seen>,
    /// Which of the three timings have gone into the histograms.
    observed: [bool; 3],
    pub arrived: Instant,
    pub receipts_due: Instant,
    pub collections_asked: usize,
    pub preview_task: Option<TaskHandle>,
    pub receipts_task: Option<TaskHandle>,
    pub collection_tasks: Vec<TaskHandle>,
    pub tasks: Vec<TaskHandle>,
}

impl LevelData {
    pub fn new(block: Block, id: Id, seen: Option<Seen>) -> Self {
        Self {
            id,
            results: Vec::new(),
            receipts: Vec::new(),
            collections: vec![None; block.guarantees.len()],
            collection_sizes: vec![None; block.guarantees.len()],
            provisional: None,
            download: Vec::new(),
            download_bytes: 0,
            request: Weak::new(),
            seen,
            observed: [false; 3],
            arrived: Instant::now(),
            receipts_due: Instant::now(),
            collections_asked: 0,
            preview_task: None,
            receipts_task: None,
            collection_tasks: Vec::new(),
            tasks: Vec::new(),
            block: block.into(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.collection_sizes.iter().all(Option::is_some)
    }

    /// The size of what was downloaded ahead of the seal.
    pub fn early_bytes(&self) -> usize {
        let bodies = self.collections.iter().flatten().flat_map(|collection| collection.iter());
        let outcomes = self.provisional.iter().flat_map(|outcomes| outcomes.0.iter());
        bodies.map(Message::encoded_len).chain(outcomes.map(Message::encoded_len)).sum()
    }

    /// Takes a sample for each transaction, as soon as both the instant and their number are known.
    pub fn observe(&mut self, metrics: &Metrics) {
        let Some((seen, count)) =
            self.seen.as_ref().zip(self.collection_sizes.iter().copied().sum::<Option<u64>>())
        else {
            return;
        };
        let instants = [Some(seen.finalized), seen.executed, seen.sealed];
        for (instant, observed, histogram) in itertools::izip!(instants, &mut self.observed, &metrics.timings)
        {
            if let Some(instant) = instant
                && !*observed
            {
                let seconds = (instant - self.block.micros()).max(0) as f64 / 1e6;
                (0..count).for_each(|_| histogram.observe(seconds));
                *observed = true;
            }
        }
    }
}
