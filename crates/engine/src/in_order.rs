//! Work that is done in parallel and finished in order.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::load::BadBlock;
use crate::source::LARGE_RUN_BYTES;
use crate::{Budget, Progress, RawBlocks, Source, Step, Stop, check_stop};

/// Lets numbered turns at a shared value happen one at a time, in order, until one ends the series.
pub struct Turnstile<T> {
    /// It is never locked for the length of a turn, so that those who wait can look at it.
    order: Mutex<Order>,
    moved: Condvar,
    shared: Mutex<T>,
}

struct Order {
    next: u64,
    outcome: Option<Result<()>>,
}

impl Order {
    fn is_before(&self, number: u64) -> bool {
        self.next != number && self.outcome.is_none()
    }
}

/// The right to one turn.
pub struct Ticket<'a, T> {
    turnstile: &'a Turnstile<T>,
    number: u64,
}

impl<T> Turnstile<T> {
    pub fn new(shared: T) -> Self {
        let order = Mutex::new(Order { next: 0, outcome: None });
        Self { order, moved: Condvar::new(), shared: Mutex::new(shared) }
    }

    pub fn ticket(&self, number: u64) -> Ticket<'_, T> {
        Ticket { turnstile: self, number }
    }

    /// The error that ended the series, if one did.
    pub fn finish(self) -> Result<()> {
        self.order.into_inner().outcome.unwrap_or(Ok(()))
    }
}

impl<T> Ticket<'_, T> {
    /// Waits for at most `patience`. Says whether [`take`](Self::take) would now go ahead without waiting.
    pub fn is_due_within(&self, patience: Duration) -> bool {
        let Turnstile { order, moved, .. } = self.turnstile;
        !moved.wait_while_for(&mut order.lock(), |order| order.is_before(self.number), patience).timed_out()
    }

    /// Waits for the turn and takes it, unless the series has ended. Says whether it goes on.
    pub fn take(self, turn: impl FnOnce(&mut T) -> Result<ControlFlow<()>>) -> ControlFlow<()> {
        let Turnstile { order, moved, shared } = self.turnstile;
        let mut waiting = order.lock();
        moved.wait_while(&mut waiting, |order| order.is_before(self.number));
        if waiting.outcome.is_some() {
            return ControlFlow::Break(());
        }
        drop(waiting);
        let taken = turn(&mut shared.lock());
        match taken {
            Ok(ControlFlow::Continue(())) => {
                order.lock().next += 1;
                ControlFlow::Continue(())
            }
            ended => {
                order.lock().outcome = Some(ended.map(|_| ()));
                ControlFlow::Break(())
            }
        }
    }
}

impl<T> Drop for Ticket<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.turnstile.order.lock().outcome.get_or_insert(Ok(()));
        }
        self.turnstile.moved.notify_all();
    }
}

/// A run's ticket for the work in chain order.
pub struct Turn<'a, T>(Ticket<'a, T>, &'a Progress);

impl<T> Turn<'_, T> {
    pub fn take(self, turn: impl FnOnce(&mut T) -> Result<ControlFlow<()>>) -> ControlFlow<()> {
        self.0.take(|shared| self.1.meter.time(Step::Apply, 1, || turn(shared)))
    }
}

/// What a job read from the source.
pub struct Run<'a> {
    pub blocks: &'a RawBlocks,
    /// What went wrong after the last of them. It counts only if the work gets that far.
    pub failure: Option<Error>,
    progress: &'a Progress,
    jobs: usize,
}

impl<'a> Run<'a> {
    pub fn timed<T>(&self, decode: impl FnOnce() -> T) -> T {
        self.progress.meter.time(Step::Decode, self.jobs, decode)
    }

    /// The blocks that can be decoded, each with its size, and what went wrong after them.
    pub fn decode<B>(
        self,
        decode: impl FnOnce(&'a RawBlocks, &mut Vec<B>) -> Result<()>,
    ) -> (Vec<(B, usize)>, Option<Error>) {
        let mut blocks = Vec::with_capacity(self.blocks.ends.len());
        let decoded = self.timed(|| decode(self.blocks, &mut blocks));
        let failure = decoded.context(BadBlock).err().or(self.failure);
        let share = self.blocks.source_bytes.map(|bytes| bytes / self.blocks.ends.len().max(1));
        let sizes = self.blocks.iter().map(|block| share.unwrap_or(block.len()));
        (blocks.into_iter().zip(sizes).collect(), failure)
    }
}

/// Gives each run of the source's blocks to `work` on one of the budget's threads, with a ticket for its
/// turn at `shared`. Ends with the source, or when a turn says so.
pub fn for_each_run<T: Send>(
    source: &mut dyn Source,
    budget: &Budget,
    progress: &Progress,
    stop: &Stop,
    shared: T,
    work: impl Fn(Run<'_>, Turn<'_, T>) -> ControlFlow<()> + Sync,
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
                progress.meter.time(Step::Read, 1, || source.read(&mut blocks, budget.read_bytes, &finished))
            });
            if read.is_err() || blocks.is_end() {
                *reader = None;
            }
            // Memory is not shared out for several of these at once.
            let _held = Some(reader).filter(|_| blocks.bytes.len() > LARGE_RUN_BYTES);
            let run = Run { blocks: &blocks, failure: read.err(), progress, jobs: budget.jobs };
            if work(run, Turn(ticket, progress)).is_break() {
                return;
            }
        }
    };
    std::thread::scope(|scope| (0..budget.jobs).for_each(|_| _ = scope.spawn(job)));
    turnstile.finish()
}
