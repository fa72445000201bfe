//! The end of the pipeline: batches are staged in parallel, and committed in order.
//!
//! A staged batch holds locks in the sink while it waits here for its turn, and the sink cannot see that wait.
//! Say that batch 8 has written to a table, a user asks to index that table, and batch 7 then queues behind the
//! user: each of the three waits for the next, for ever. So a writer never goes on waiting with a lock that somebody
//! wants. It lets its rows go, and stages them again when its turn has come.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::apply::rows::Rows;
use crate::load::Resources;
use crate::progress::Progress;
use crate::progress::meter::PipelineStep;
use crate::sink::batch::Batch;
use crate::sink::{Sink, StagedBatch};
use crate::source::LARGE_RUN_BYTES;
use crate::support::error::{Stop, Stopped};
use crate::support::turnstile::{Ticket, Turnstile};

/// The first batch is small, so that the sink has work at once; each next one is twice as large.
const FIRST_BATCH_BYTES: usize = 256 << 10;
/// How often a writer that waits for its turn looks whether it is in somebody's way.
const TURN_PATIENCE: Duration = Duration::from_millis(200);
/// How often a writer looks while it waits for the rest of a block. It is longer, since giving way then ends the whole load.
const PIECE_PATIENCE: Duration = Duration::from_secs(5);

struct Commit {
    number: u64,
    batch: Batch,
    /// If the batch ends inside a block, those that follow it up to the end of a block.
    rest: Option<Receiver<Batch>>,
    /// Hangs up when the batch is freed.
    _alive: Sender<()>,
}

/// Cuts rows into batches, and hands them to the writers.
pub struct Batches<'a> {
    progress: &'a Progress,
    commits: Sender<Commit>,
    /// The writer that has the start of an unfinished block.
    open: Option<Sender<Batch>>,
    sent: u64,
    bytes: usize,
    max_bytes: usize,
}

impl Batches<'_> {
    pub fn flush_if_full(&mut self, rows: &mut Rows) -> Result<()> {
        // A commit of several batches takes one connection, so only a huge block is cut.
        // Once a block has been cut, its end is handed over at once.
        let full = match (rows.in_block, &self.open) {
            (true, None) => 2 * self.max_bytes,
            (false, Some(_)) => 0,
            _ => self.bytes,
        };
        if rows.batch_bytes() < full {
            return Ok(());
        }
        self.bytes = self.max_bytes.min(2 * self.bytes);
        self.flush(rows)
    }

    pub fn flush(&mut self, rows: &mut Rows) -> Result<()> {
        let Some(batch) = rows.take_batch() else { return Ok(()) };
        self.progress.applied(batch.added_blocks());
        self.progress.meter.time(PipelineStep::Write, 1, || self.hand_over(batch, rows.in_block))
    }

    fn hand_over(&mut self, batch: Batch, in_block: bool) -> Result<()> {
        // The writers hang up only when they have failed, and then theirs is the error that counts.
        if let Some(open) = self.open.take() {
            open.send(batch).map_err(|_| Stopped)?;
            self.open = in_block.then_some(open);
        } else {
            let rest;
            (self.open, rest) = in_block.then(|| crossbeam_channel::bounded(0)).unzip();
            let is_outsize = rest.is_none() && batch.row_bytes > 2 * self.max_bytes + LARGE_RUN_BYTES;
            let (_alive, freed) = crossbeam_channel::bounded(0);
            self.commits.send(Commit { number: self.sent, batch, rest, _alive }).map_err(|_| Stopped)?;
            self.sent += 1;
            if is_outsize {
                // Memory is not shared out for several outsize batches at once.
                _ = freed.recv();
            }
        }
        Ok(())
    }
}

/// Commits what `produce` flushes. Its stop fires when a writer fails.
pub fn with_writers(
    sink: &dyn Sink,
    Resources { budget, progress, stop }: Resources<'_>,
    produce: impl FnOnce(Batches<'_>, &Stop) -> Result<()>,
) -> Result<()> {
    // One batch waits while every writer is busy; beyond that the source is held back.
    let (commits, queue) = crossbeam_channel::bounded(1);
    let turns = Turnstile::new(());
    let stop = stop.child_token();
    let produced = std::thread::scope(|scope| {
        for queue in std::iter::repeat_n(queue, budget.writers) {
            let (turns, stop) = (&turns, &stop);
            scope.spawn(move || write(sink, progress, queue, turns, stop));
        }
        let (max_bytes, bytes) = (budget.batch_bytes, budget.batch_bytes.min(FIRST_BATCH_BYTES));
        produce(Batches { progress, commits, open: None, sent: 0, bytes, max_bytes }, &stop)
    });
    turns.finish().and(produced)
}

fn write(sink: &dyn Sink, progress: &Progress, queue: Receiver<Commit>, turns: &Turnstile<()>, stop: &Stop) {
    let _stop_reading = stop.clone().drop_guard();
    for Commit { number, mut batch, rest, _alive } in &queue {
        batch.node_height = progress.report().node_height;
        let ticket = turns.ticket(number);
        let staged = sink.stage(&batch).map(|staged| keep_until_due(staged, &ticket));
        let next = ticket.take(|()| {
            let mut staged = match staged? {
                Some(staged) => staged,
                None => sink.stage(&batch)?,
            };
            staged.move_cursor(&batch)?;
            while let Some(next) = next_of_block(rest.as_ref(), &mut *staged)? {
                staged.add(&next)?;
                staged.move_cursor(&next)?;
                batch.stand_for(next);
            }
            if batch.ends_in_block {
                // The block's end will not come, and the reader has the reason.
                return Ok(ControlFlow::Break(()));
            }
            staged.commit()?;
            progress.committed(batch.added_blocks(), batch.raw_bytes, batch.tip);
            batch.after_commit.drain(..).for_each(|report| report());
            Ok(ControlFlow::Continue(()))
        });
        drop(rest);
        if next.is_break() {
            break;
        }
    }
    // A commit that stayed in the queue would keep the reader waiting to hand over the rest of its block.
    stop.cancel();
    queue.iter().for_each(drop);
}

/// Gives the staged rows back when their turn has come, or lets them go as soon as they are in somebody's way.
fn keep_until_due<'a>(
    mut staged: Box<dyn StagedBatch + 'a>,
    ticket: &Ticket<'_, ()>,
) -> Option<Box<dyn StagedBatch + 'a>> {
    while !ticket.is_due_within(TURN_PATIENCE) {
        if staged.ensure_nobody_waits().is_err() {
            return None;
        }
    }
    Some(staged)
}

/// The next batch of a block that is too large for one. To make it, the reader may have to ask the sink for keys,
/// and that question can queue behind a user who waits for the staged rows.
fn next_of_block(rest: Option<&Receiver<Batch>>, staged: &mut dyn StagedBatch) -> Result<Option<Batch>> {
    let Some(rest) = rest else { return Ok(None) };
    loop {
        match rest.recv_timeout(PIECE_PATIENCE) {
            Ok(batch) => return Ok(Some(batch)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => staged.ensure_nobody_waits()?,
        }
    }
}
