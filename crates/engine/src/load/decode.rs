//! Reads a source on several threads. Each job reads a run of blocks, decodes it, and waits for its turn to apply it.
//!
//! Decoded blocks borrow from the job's buffer, so they never leave its thread. Instead the jobs take turns at the
//! shared state, in the order in which they read.

use std::ops::ControlFlow;

use anyhow::{Context, Error, Result};
use parking_lot::Mutex;

use crate::load::Resources;
use crate::load::bad_block::BadBlock;
use crate::progress::Progress;
use crate::progress::meter::PipelineStep;
use crate::source::{LARGE_RUN_BYTES, RawBlocks, Source};
use crate::support::error::check_stop;
use crate::support::turnstile::{Ticket, Turnstile};

/// A run's ticket for the work in chain order.
pub struct Turn<'a, T>(Ticket<'a, T>, &'a Progress);

impl<T> Turn<'_, T> {
    pub fn take(self, turn: impl FnOnce(&mut T) -> Result<ControlFlow<()>>) -> ControlFlow<()> {
        self.0.take(|shared| self.1.meter.time(PipelineStep::Apply, 1, || turn(shared)))
    }
}

/// What a job read from the source.
pub struct BlockRun<'a> {
    pub blocks: &'a RawBlocks,
    /// What went wrong after the last of them. It counts only if the work gets that far.
    pub failure: Option<Error>,
    progress: &'a Progress,
    jobs: usize,
}

impl<'a> BlockRun<'a> {
    /// The blocks that can be decoded, each with its size, and what went wrong after them.
    pub fn decode<B>(
        self,
        decode: impl FnOnce(&'a RawBlocks, &mut Vec<B>) -> Result<()>,
    ) -> (Vec<(B, usize)>, Option<Error>) {
        let mut blocks = Vec::with_capacity(self.blocks.ends.len());
        let decoded =
            self.progress.meter.time(PipelineStep::Decode, self.jobs, || decode(self.blocks, &mut blocks));
        let failure = decoded.context(BadBlock).err().or(self.failure);
        let share = self.blocks.source_bytes.map(|bytes| bytes / self.blocks.ends.len().max(1));
        let sizes = self.blocks.iter().map(|block| share.unwrap_or(block.len()));
        (blocks.into_iter().zip(sizes).collect(), failure)
    }
}

/// Gives each run of the source's blocks to `work` on one of the budget's threads, with a ticket for its
/// turn at `shared`. Ends with the source, or when a turn says so.
pub fn read_in_parallel<T: Send>(
    source: &mut dyn Source,
    Resources { budget, progress, stop }: Resources<'_>,
    shared: T,
    work: impl Fn(BlockRun<'_>, Turn<'_, T>) -> ControlFlow<()> + Sync,
) -> Result<()> {
    let turnstile = Turnstile::new(shared);
    let reader = Mutex::new(Some((source, 0..)));
    let finished = stop.child_token();
    let job = || {
        // Wakes a job that waits for the source.
        let _finish = finished.clone().drop_guard();
        let mut blocks = RawBlocks::default();
        loop {
            blocks.clear();
            let mut reader = reader.lock();
            let Some((source, numbers)) = reader.as_mut() else { return };
            let ticket = turnstile.ticket(numbers.next().unwrap_or_default());
            let read = check_stop(&finished).and_then(|()| {
                progress
                    .meter
                    .time(PipelineStep::Read, 1, || source.read(&mut blocks, budget.read_bytes, &finished))
            });
            if read.is_err() || blocks.is_end() {
                *reader = None;
            }
            // Memory is not shared out for several large runs at once, so a job that has one keeps the others from reading.
            if blocks.bytes.len() <= LARGE_RUN_BYTES {
                drop(reader);
            }
            let run = BlockRun { blocks: &blocks, failure: read.err(), progress, jobs: budget.jobs };
            if work(run, Turn(ticket, progress)).is_break() {
                return;
            }
        }
    };
    std::thread::scope(|scope| (0..budget.jobs).for_each(|_| _ = scope.spawn(job)));
    turnstile.finish()
}
