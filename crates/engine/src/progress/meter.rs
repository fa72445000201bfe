//! Where the pipeline's time goes.

use std::time::Instant;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PipelineStep {
    /// Waiting for the source's next blocks.
    Read,
    Decode,
    /// The work in chain order.
    Apply,
    /// Waiting for a writer to take a batch.
    Write,
}

impl PipelineStep {
    pub const ALL: [Self; 4] = [Self::Read, Self::Decode, Self::Apply, Self::Write];

    pub fn name(self) -> &'static str {
        ["read", "decode", "apply", "write"][self as usize]
    }
}

/// For each step, the seconds for which it held the pipeline up. What is still under way counts too.
pub(crate) struct Meter(Mutex<Reading>);

struct Reading {
    at: Instant,
    /// The share of each step's threads that are in it now.
    busy: [f64; 4],
    seconds: [f64; 4],
}

impl Default for Meter {
    fn default() -> Self {
        Self(Mutex::new(Reading { at: Instant::now(), busy: [0.0; 4], seconds: [0.0; 4] }))
    }
}

impl Meter {
    /// `threads` can be in this step at once.
    pub fn time<T>(&self, step: PipelineStep, threads: usize, work: impl FnOnce() -> T) -> T {
        let share = 1.0 / threads as f64;
        self.change(step, share);
        let outcome = work();
        self.change(step, -share);
        outcome
    }

    /// In the order of [`PipelineStep::ALL`].
    pub fn seconds(&self) -> [f64; 4] {
        let [read, decode, apply, write] = self.change(PipelineStep::Read, 0.0);
        // It is from within a turn that a batch is handed over.
        [read, decode, (apply - write).max(0.0), write]
    }

    fn change(&self, step: PipelineStep, share: f64) -> [f64; 4] {
        let Reading { at, busy, seconds } = &mut *self.0.lock();
        let elapsed = std::mem::replace(at, Instant::now()).elapsed().as_secs_f64();
        seconds.iter_mut().zip(*busy).for_each(|(seconds, busy)| *seconds += busy * elapsed);
        busy[step as usize] += share;
        *seconds
    }
}
