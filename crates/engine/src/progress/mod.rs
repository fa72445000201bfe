//! How far the work is, for whoever wants to show it.

pub mod meter;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use crate::block::Point;
use crate::progress::meter::Meter;

const ROLLBACKS_KEPT: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    LookingAhead,
    ReadingKeys,
    /// A file that is no chain.
    Importing,
    /// History from files.
    Loading,
    /// History from a node.
    Fetching,
    Indexing,
    Following,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::LookingAhead => "looking ahead",
            Self::ReadingKeys => "reading keys",
            Self::Importing | Self::Loading | Self::Fetching => "loading",
            Self::Following => "following",
            Self::Indexing => "indexing",
        }
    }
}

#[derive(Clone, Debug)]
pub struct ProgressReport {
    pub phase: Phase,
    pub began: Instant,
    /// In the phase's own unit: bytes of blocks, blocks, keys, or bytes of tables to scan.
    pub done: u64,
    /// Zero when unknown.
    pub total: u64,
    /// Blocks committed in this phase.
    pub blocks: u64,
    /// Blocks committed in this run, and their bytes.
    pub committed: (u64, u64),
    /// The last block committed.
    pub tip: Option<Point>,
    pub node_height: Option<u64>,
    /// Blocks that have become rows and wait to be committed.
    pub queued: u64,
    pub rollbacks: u64,
    /// What is wrong, while we wait for it to pass.
    pub trouble: Option<String>,
    /// Who keeps the sink from writing. A source's blocks pile up then, so this comes before any other trouble.
    pub blocked: Option<String>,
    /// What is wrong with a group, and will not pass by itself.
    pub alarm: Option<String>,
}

impl ProgressReport {
    /// `None` while all is well.
    pub fn fault(&self) -> Option<&str> {
        self.waits_for().or(self.alarm.as_deref())
    }

    /// Why the work stands still, if it does.
    pub fn waits_for(&self) -> Option<&str> {
        self.blocked.as_deref().or(self.trouble.as_deref())
    }

    /// How many blocks the node is ahead.
    pub fn lag(&self) -> Option<u64> {
        Some(self.node_height?.saturating_sub(self.tip.map_or(0, |tip| tip.height)))
    }

    pub fn time_left(&self) -> Option<Duration> {
        if self.done == 0 || self.blocked.is_some() {
            return None;
        }
        let left = self.total.checked_sub(self.done)?;
        Duration::try_from_secs_f64(self.began.elapsed().as_secs_f64() * left as f64 / self.done as f64).ok()
    }
}

/// A fork that was undone.
#[derive(Clone, Copy, Debug)]
pub struct Rollback {
    pub at: SystemTime,
    pub from: Option<Point>,
    pub to: Option<Point>,
}

pub struct Progress {
    now: Mutex<ProgressReport>,
    /// With the names of its groups.
    back_fill: Mutex<Option<(String, Arc<Progress>)>>,
    rollbacks: Mutex<VecDeque<Rollback>>,
    pub(crate) meter: Meter,
}

impl Default for Progress {
    fn default() -> Self {
        let start = ProgressReport {
            phase: Phase::Starting,
            began: Instant::now(),
            done: 0,
            total: 0,
            blocks: 0,
            committed: (0, 0),
            tip: None,
            node_height: None,
            queued: 0,
            rollbacks: 0,
            trouble: None,
            blocked: None,
            alarm: None,
        };
        let (back_fill, rollbacks, meter) = Default::default();
        Self { now: Mutex::new(start), back_fill, rollbacks, meter }
    }
}

impl Progress {
    pub fn begin(&self, phase: Phase, total: u64) {
        let now = &mut *self.now.lock();
        (now.phase, now.began, now.total) = (phase, Instant::now(), total);
        (now.done, now.blocks, now.queued) = (0, 0, 0);
    }

    pub fn advance(&self, done: u64) {
        self.now.lock().done += done;
    }

    /// Says whether the trouble differs from the last one.
    pub fn set_trouble(&self, trouble: Option<String>) -> bool {
        let now = &mut *self.now.lock();
        std::mem::replace(&mut now.trouble, trouble) != now.trouble
    }

    pub fn set_blocked(&self, blocked: Option<String>) {
        self.now.lock().blocked = blocked;
    }

    pub(crate) fn set_alarm(&self, alarm: Option<String>) {
        let before = std::mem::replace(&mut self.now.lock().alarm, alarm.clone());
        if let (None, Some(alarm)) = (before, alarm) {
            tracing::error!("{alarm}");
        }
    }

    pub(crate) fn start_at(&self, tip: Option<Point>) {
        self.now.lock().tip = tip;
    }

    pub(crate) fn node_is_at(&self, height: u64) {
        self.now.lock().node_height = Some(height);
    }

    pub(crate) fn applied(&self, blocks: u64) {
        self.now.lock().queued += blocks;
    }

    /// So many blocks, which took so many bytes in their source, are committed up to `tip`.
    pub(crate) fn committed(&self, blocks: u64, bytes: u64, tip: Option<Point>) {
        let now = &mut *self.now.lock();
        // The pieces of an import are not blocks of the chain.
        now.tip = if now.phase == Phase::Importing { None } else { tip };
        now.blocks += blocks;
        now.committed = (now.committed.0 + blocks, now.committed.1 + bytes);
        now.queued = now.queued.saturating_sub(blocks);
        if matches!(now.phase, Phase::Importing | Phase::Loading) {
            now.done += bytes;
        } else {
            (now.done, now.total) = (now.blocks, now.blocks.saturating_add(now.lag().unwrap_or(0)));
        }
    }

    pub(crate) fn rolled_back(&self, tip: Option<Point>) {
        let now = &mut *self.now.lock();
        let rollbacks = &mut *self.rollbacks.lock();
        rollbacks.push_front(Rollback { at: SystemTime::now(), from: now.tip, to: tip });
        rollbacks.truncate(ROLLBACKS_KEPT);
        now.tip = tip;
        now.rollbacks += 1;
    }

    /// The newest first.
    pub fn recent_rollbacks(&self) -> Vec<Rollback> {
        self.rollbacks.lock().iter().copied().collect()
    }

    /// For how long each of [`PipelineStep::ALL`](crate::PipelineStep::ALL) has held the pipeline up: the back-fill's, if there is one.
    pub fn seconds_by_step(&self) -> [f64; 4] {
        let back_fill = self.back_fill.lock().as_ref().map(|(_, progress)| progress.meter.seconds());
        back_fill.unwrap_or_else(|| self.meter.seconds())
    }

    pub(crate) fn begin_back_fill(&self, groups: &str) -> Arc<Self> {
        self.back_fill.lock().insert((groups.to_owned(), Arc::default())).1.clone()
    }

    pub(crate) fn end_back_fill(&self) {
        *self.back_fill.lock() = None;
    }

    /// The groups that are being back-filled, and how far that is.
    pub fn back_fill(&self) -> Option<(String, ProgressReport)> {
        self.back_fill.lock().as_ref().map(|(groups, progress)| (groups.clone(), progress.report()))
    }

    pub fn report(&self) -> ProgressReport {
        self.now.lock().clone()
    }
}
