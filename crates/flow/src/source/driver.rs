//! The driver owns the forest: it tells the forest what arrives, and starts the work that the forest asks for.
//!
//! Over a hundred calls may be in flight, and they finish in any order. Each runs as a task that sends one
//! [`Arrival`] back, and the driver takes those in turns. When a seal arrives, for example, the same turn starts
//! the download of its result. Only the driver changes the forest, which therefore needs no lock, and `held` has an
//! entry for exactly the forest's levels.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use chainsink_engine::Header;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Shared;
use super::blocks::Finalized;
use super::held::LevelData;
use super::tasks::{Arrival, TaskHandle, Tasks};
use crate::forest::Forest;
use crate::ids::Id;

const TICK: Duration = Duration::from_millis(100);
const ARRIVALS_AT_ONCE: usize = 256;

/// A sealed block for the engine, or why no more will come.
pub type SealedDelivery = Result<(Header, Vec<u8>)>;

pub struct Driver {
    pub(super) shared: Arc<Shared>,
    pub(super) tasks: Tasks,
    pub(super) forest: Forest,
    pub(super) held: BTreeMap<u64, LevelData>,
    /// The height of each held block, and of the root's block, by id.
    pub(super) heights: HashMap<Id, u64>,
    /// The root's block. `None` in an empty database.
    pub(super) root: Option<Id>,
    /// The database's first block, if that is still to come.
    pub(super) starts_at: Option<u64>,
    pub(super) loading: BTreeMap<u64, TaskHandle>,
    /// Blocks that came before their parents, and when.
    pub(super) early: BTreeMap<u64, (Box<Finalized>, i64)>,
    pub(super) stream: Option<TaskHandle>,
    /// Only blocks above this height were seen as they were finalized, and so have timings.
    pub(super) watched_from: u64,
    pub(super) downloads: Downloads,
    /// See [`LevelData::early_bytes`].
    pub(super) early_bytes: usize,
    pub(super) troubles: BTreeMap<u64, Error>,
    /// The trouble that was last reported.
    pub(super) said_trouble: String,
    pub(super) waiting_since: Instant,
    pub(super) sporks: Vec<u64>,
    pub(super) deliveries: Sender<SealedDelivery>,
    sealed_head: Arc<AtomicU64>,
}

#[derive(Default)]
pub struct Downloads {
    pub running: usize,
    pub held_bytes: usize,
    /// The size of the largest recent download, which stands in for the size of those that are running.
    pub usual_bytes: usize,
}

impl Driver {
    pub fn new(
        (shared, tasks): (Arc<Shared>, Tasks),
        (first, root): (u64, Option<Id>),
        deliveries: Sender<SealedDelivery>,
        sealed_head: Arc<AtomicU64>,
    ) -> Self {
        let mut forest = Forest::new(first, shared.settings.forest_blocks, shared.settings.agreement.clone());
        forest.raise_heads(shared.nodes.heads());
        Self {
            held: BTreeMap::new(),
            heights: root.into_iter().map(|root| (root, first - 1)).collect(),
            root,
            starts_at: root.is_none().then_some(first),
            loading: BTreeMap::new(),
            early: BTreeMap::new(),
            stream: None,
            watched_from: forest.heads().finalized,
            downloads: Downloads::default(),
            early_bytes: 0,
            troubles: BTreeMap::new(),
            said_trouble: String::new(),
            waiting_since: Instant::now(),
            sporks: shared.nodes.sporks(),
            deliveries,
            sealed_head,
            forest,
            shared,
            tasks,
        }
    }

    pub async fn run(mut self, mut arrivals: UnboundedReceiver<Arrival>) {
        let _watchers: Vec<TaskHandle> =
            (0..self.tasks.nodes.access.len()).map(|node| self.tasks.watch(node)).collect();
        let (mut batch, mut ticked) = (Vec::new(), Instant::now());
        let error = loop {
            let is_tick = ticked.elapsed() >= TICK;
            ticked = if is_tick { Instant::now() } else { ticked };
            if let Err(error) = self.turn(&mut batch, is_tick) {
                break error;
            }
            _ = tokio::time::timeout(TICK, arrivals.recv_many(&mut batch, ARRIVALS_AT_ONCE)).await;
        };
        _ = self.deliveries.send(Err(error));
    }

    fn turn(&mut self, arrivals: &mut Vec<Arrival>, is_tick: bool) -> Result<()> {
        arrivals.drain(..).try_for_each(|arrival| self.take(arrival))?;
        self.sealed_head.store(self.forest.heads().sealed, Ordering::Relaxed);
        self.work_on_sealed()?;
        self.work_ahead_of_seals(is_tick);
        self.report(is_tick);
        if is_tick { self.check_progress() } else { Ok(()) }
    }
}
