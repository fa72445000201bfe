//! How far the work is, for whoever wants to show it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Point;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    LookingAhead,
    ReadingKeys,
    Loading,
    Indexing,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::LookingAhead => "looking ahead",
            Self::ReadingKeys => "reading keys",
            Self::Loading => "loading",
            Self::Indexing => "indexing",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    pub phase: Phase,
    pub began: Instant,
    /// In the phase's own unit: bytes of blocks, keys, or bytes of tables to scan.
    pub done: u64,
    /// Zero when unknown.
    pub total: u64,
    /// Blocks committed in this phase.
    pub blocks: u64,
    /// The last block committed.
    pub tip: Option<Point>,
}

impl Snapshot {
    pub fn time_left(&self) -> Option<Duration> {
        let left = self.total.checked_sub(self.done).filter(|_| self.done > 0)?;
        Some(self.began.elapsed().mul_f64(left as f64 / self.done as f64))
    }
}

pub struct Progress(Mutex<Snapshot>);

impl Default for Progress {
    fn default() -> Self {
        let began = Instant::now();
        Self(Mutex::new(Snapshot { phase: Phase::Starting, began, done: 0, total: 0, blocks: 0, tip: None }))
    }
}

impl Progress {
    pub fn begin(&self, phase: Phase, total: u64) {
        let mut now = self.0.lock();
        *now = Snapshot { phase, began: Instant::now(), done: 0, total, blocks: 0, ..*now };
    }

    pub fn advance(&self, done: u64) {
        self.0.lock().done += done;
    }

    pub(crate) fn committed(&self, tip: Option<Point>, blocks: u64) {
        let mut now = self.0.lock();
        now.tip = tip;
        now.blocks += blocks;
    }

    pub fn snapshot(&self) -> Snapshot {
        *self.0.lock()
    }
}
