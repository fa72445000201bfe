//! The one driver from blocks to committed rows. First loads, following, back-fills, archives and imports all use it,
//! and differ only in the source and the sink that they give it.
//!
//! ```text
//! source ──► decode ───────► apply ─────► stage ────────► commit
//!            in parallel     in order     in parallel     in order
//! ```
//!
//! After an error, what was applied is ahead of what is committed, and cannot be used again. The caller
//! [resumes](Loader::resume) from the sink's cursor instead.

pub mod bad_block;
pub mod checkpoint;
pub mod decode;
pub mod deferred;
pub mod fingerprints;
mod history;
pub mod limit;
pub mod look_ahead;
pub mod resume;
pub mod writers;

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use crossbeam_channel::Sender;

use crate::apply::chain::Chain;
use crate::apply::rows::Rows;
use crate::apply::rows::deferred::Deferred;
use crate::load::bad_block::{BadBlock, PendingError, check_link};
use crate::load::checkpoint::{CheckpointSchedule, Segment};
use crate::load::decode::read_in_parallel;
use crate::load::deferred::{Unwritten, with_deferred_writer};
use crate::load::limit::Limit;
use crate::load::writers::{Batches, with_writers};
use crate::progress::Progress;
use crate::sink::Sink;
use crate::source::Source;
use crate::support::budget::Budget;
use crate::support::error::{Stop, Stopped};

/// What any long piece of work is given.
#[derive(Clone, Copy)]
pub struct Resources<'a> {
    pub budget: &'a Budget,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
}

pub struct Loader<'a, C> {
    pub chain: &'a C,
    pub sink: &'a dyn Sink,
    pub budget: &'a Budget,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
}

/// All that is carried from block to block.
pub struct ApplyState<'a, C: Chain> {
    pub rows: Rows<'a>,
    pub state: C::State,
    pub checkpoints: CheckpointSchedule,
}

impl<'a, C: Chain> Loader<'a, C> {
    pub fn resources(&self) -> Resources<'a> {
        Resources { budget: self.budget, progress: self.progress, stop: self.stop }
    }

    /// Loads the source's blocks, and pauses for a checkpoint whenever the sink wants one.
    pub fn load(&self, source: &mut dyn Source, applied: &mut ApplyState<'a, C>, limit: Limit) -> Result<()> {
        loop {
            let schedule = applied.checkpoints;
            let mut segment = Segment::new(self.chain, source, || schedule.is_due(self.sink));
            self.load_segment(&mut segment, applied, limit)?;
            if !segment.is_cut || limit.is_reached_at(&applied.rows.position) {
                return Ok(());
            }
            self.take_checkpoint(applied)?;
        }
    }

    /// Every block that was applied is committed when this succeeds.
    fn load_segment(
        &self,
        source: &mut dyn Source,
        applied: &mut ApplyState<'a, C>,
        limit: Limit,
    ) -> Result<()> {
        let budget = &Budget { jobs: self.sink.decoding_threads(self.budget.jobs), ..self.budget.clone() };
        with_deferred_writer(self.chain.schema(), self.sink, self.stop, |deferred, stop| {
            with_writers(self.sink, Resources { stop, ..self.resources() }, |batches, stop| {
                let mut applier = Applier {
                    chain: self.chain,
                    pending_error: PendingError::default(),
                    applied,
                    batches,
                    deferred,
                };
                applier.send_deferred_rows()?;
                self.decode_and_apply(
                    source,
                    applier,
                    limit,
                    Resources { budget, progress: self.progress, stop },
                )
            })?;
            // A fork does not wait for rows that it may undo.
            Ok(if source.is_at_fork() { Unwritten::Abandon } else { Unwritten::Await })
        })
    }

    fn decode_and_apply(
        &self,
        source: &mut dyn Source,
        applier: Applier<'_, 'a, C>,
        limit: Limit,
        resources: Resources<'_>,
    ) -> Result<()> {
        let scope = applier.applied.rows.scope().clone();
        read_in_parallel(source, resources, applier, |run, turn| {
            let (flush, at_end) = (run.blocks.flush, run.blocks.is_end());
            let final_height = run.blocks.final_height;
            let (blocks, mut failure) = run.decode(|raw, blocks| self.chain.decode_for(raw, &scope, blocks));
            turn.take(|applier| {
                applier.applied.rows.at_tip = flush;
                applier.applied.rows.final_height = applier.applied.rows.final_height.max(final_height);
                applier.fetch_keys(&blocks)?;
                for (block, bytes) in &blocks {
                    let (count, height) = applier.reached();
                    if limit.is_reached(count, height) {
                        break;
                    }
                    let tip = applier.applied.rows.position.tip;
                    if let Err(error) = check_link(self.chain, tip, self.chain.header(block)) {
                        failure = Some(error);
                        break;
                    }
                    applier.apply(block, *bytes)?;
                }
                self.progress.set_alarm(self.chain.alarm(&applier.applied.state, &scope));
                let (count, height) = applier.reached();
                let next = limit.after_run(count, height, failure, at_end);
                if flush || !matches!(next, Ok(ControlFlow::Continue(()))) {
                    applier.batches.flush(&mut applier.applied.rows)?;
                }
                next
            })
        })
    }
}

/// The part of a load that runs in chain order.
struct Applier<'r, 'a, C: Chain> {
    chain: &'a C,
    pending_error: PendingError,
    applied: &'r mut ApplyState<'a, C>,
    batches: Batches<'r>,
    deferred: Sender<Deferred>,
}

impl<C: Chain> Applier<'_, '_, C> {
    fn reached(&self) -> (u64, Option<u64>) {
        let position = &self.applied.rows.position;
        (position.blocks, position.tip.map(|tip| tip.height))
    }

    fn fetch_keys(&mut self, blocks: &[(C::Block<'_>, usize)]) -> Result<()> {
        let ApplyState { rows, state, .. } = &mut *self.applied;
        if !rows.is_indexed() || blocks.is_empty() {
            return Ok(());
        }
        let mut state = state.clone();
        // A block that fails here fails again for real, with the true values in its error.
        rows.prefetch_keys(|rows| {
            blocks.iter().for_each(|(block, _)| _ = self.chain.apply(block, &mut state, rows))
        })
    }

    fn apply(&mut self, block: &C::Block<'_>, bytes: usize) -> Result<()> {
        let point = self.chain.header(block).point;
        let ApplyState { rows, state, .. } = &mut *self.applied;
        let partition = rows.scope().partition_of(point.height);
        if partition != rows.partition {
            self.batches.flush(rows)?;
            rows.partition = partition;
        }
        let ends_block = self.chain.ends_block(block);
        self.pending_error.around(ends_block, || {
            let applied = self.chain.apply(block, state, rows).context(BadBlock);
            rows.checked(applied.map_err(|error| self.chain.schema().doubt_network(error)))
                .with_context(|| format!("cannot apply {point}"))
        })?;
        if ends_block {
            rows.end_block(Some(point), state, bytes)?;
        } else {
            rows.end_piece(bytes);
        }
        self.batches.flush_if_full(rows)?;
        self.send_deferred_rows()
    }

    fn send_deferred_rows(&mut self) -> Result<()> {
        let rows = &mut self.applied.rows;
        if rows.deferred.is_empty() {
            return Ok(());
        }
        // Their writer waits until their block is committed, so that must not wait for a full batch.
        self.batches.flush(rows)?;
        rows.deferred.drain(..).try_for_each(|rows| self.deferred.send(rows).map_err(|_| Stopped.into()))
    }
}
