//! What the forest knows ahead of the seals, for a writer beside the sync. Nothing waits for that writer.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::EventFilter;
use crate::cadence::Json;
use crate::forest::Pipeline;
use crate::ids::Id;
use crate::tables::unsealed::{UnsealedEvent, UnsealedResult, UnsealedTx};
use crate::tables::{event, text};
use crate::wire::Outcome;

#[derive(Clone, PartialEq)]
pub struct Unsealed {
    pub height: u64,
    pub hash: Id,
    pub parent_hash: Id,
    /// Microseconds since 1970.
    pub time: i64,
    /// Each collection's id, and its number of transactions unless the collection is still missing.
    pub collections: Vec<(Id, Option<u64>)>,
    pub receipts: Vec<SeenReceipt>,
    pub(crate) results: Vec<(Id, Id, usize, Pipeline)>,
    pub outcomes: Option<Provisional>,
}

#[derive(Clone, PartialEq)]
pub struct SeenReceipt {
    pub result: Id,
    pub executor: Id,
    pub source: &'static str,
}

/// One reading of a block's outcomes. It equals only itself.
#[derive(Clone)]
pub struct Provisional(pub(crate) Arc<[Outcome]>);

impl PartialEq for Provisional {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Unsealed {
    fn outcomes(&self) -> &[Outcome] {
        self.outcomes.as_ref().map_or(&[], |outcomes| &outcomes.0)
    }

    pub fn result_rows(&self, mut each: impl FnMut(UnsealedResult<'_>)) {
        for (hash, previous_hash, executors, pipeline) in &self.results {
            let (executors, pipeline) = (*executors as u64, pipeline.name());
            each(UnsealedResult { height: self.height, hash, previous_hash, executors, pipeline });
        }
    }

    pub fn tx_rows(&self, mut each: impl FnMut(UnsealedTx<'_>)) {
        for (outcome, index) in self.outcomes().iter().zip(0..) {
            each(UnsealedTx {
                height: self.height,
                index,
                hash: &outcome.transaction_id,
                failed: outcome.has_failed(),
                error_message: outcome.has_failed().then_some(&text(&outcome.error_message)),
                computation_used: outcome.computation,
            });
        }
    }

    pub fn event_rows(&self, filter: &EventFilter, mut each: impl FnMut(UnsealedEvent<'_>)) {
        let (outcomes, mut json) = (self.outcomes(), Json::default());
        for kept in event::convert(outcomes, filter, &mut json) {
            let event = kept.event(outcomes);
            each(UnsealedEvent {
                height: self.height,
                tx_index: kept.tx as u64,
                tx_hash: &outcomes[kept.tx].transaction_id,
                index: event.event_index.into(),
                r#type: &event::type_of(event),
                payload: &json.text[kept.payload.clone()],
            });
        }
    }
}

/// The latest state of the unsealed blocks, lowest first and without a gap.
#[derive(Default)]
pub struct Board {
    latest: Mutex<Arc<[Unsealed]>>,
    changed: Condvar,
}

impl Board {
    pub(crate) fn post(&self, blocks: Vec<Unsealed>) {
        let mut latest = self.latest.lock();
        if **latest != blocks {
            *latest = blocks.into();
            self.changed.notify_all();
        }
    }

    /// Returns the latest state, after waiting up to `wait` for it to differ from `known`.
    pub fn read(&self, known: &Arc<[Unsealed]>, wait: Duration) -> Arc<[Unsealed]> {
        let mut latest = self.latest.lock();
        self.changed.wait_while_for(&mut latest, |latest| **latest == **known, wait);
        latest.clone()
    }
}
