//! The one path from blocks to committed rows: decode in parallel, apply in order, stage in parallel,
//! commit in order.

use std::ops::ControlFlow;

use anyhow::{Context, Error, Result};
use crossbeam_channel::{Receiver, Sender};

use crate::in_order::{Turnstile, for_each_run};
use crate::{
    Batch, Budget, Chain, Detail, Header, Progress, Rows, Source, Stop, Stopped, Syncer, WithHint, refuse,
};

/// The first batch is small, so that the sink has work at once; each next one is twice as large.
const FIRST_BATCH_BYTES: usize = 256 << 10;

pub const MISSING_BLOCKS: &str =
    "blocks are missing from the source, or it is damaged: restore it and run again";

/// Context for an error that lies in a block, not in the machine.
#[derive(Debug)]
pub struct BadBlock;

impl std::fmt::Display for BadBlock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("bad block")
    }
}

/// Where a pass over the source ends, if the source does not end first.
#[derive(Clone, Copy, Default)]
pub struct Limit {
    pub blocks: Option<u64>,
    pub height: Option<u64>,
}

impl Limit {
    pub fn is_reached(self, blocks: u64, height: Option<u64>) -> bool {
        self.blocks.is_some_and(|limit| blocks >= limit)
            || height.zip(self.height).is_some_and(|(at, limit)| at >= limit)
    }

    /// Whether a pass goes on after a run of blocks. What is wrong past the limit does not matter.
    pub fn after_run(
        self,
        blocks: u64,
        height: Option<u64>,
        failure: Option<Error>,
        at_end: bool,
    ) -> Result<ControlFlow<()>> {
        match (failure, height) {
            _ if self.is_reached(blocks, height) => Ok(ControlFlow::Break(())),
            (Some(error), Some(height)) if !error.is::<Stopped>() => {
                Err(error.context(format!("cannot go past block {height}")))
            }
            (Some(error), _) => Err(error),
            (None, _) if at_end => Ok(ControlFlow::Break(())),
            (None, _) => Ok(ControlFlow::Continue(())),
        }
    }
}

/// All that is carried from block to block.
pub struct Resolver<'a, C: Chain> {
    pub rows: Rows<'a>,
    pub state: C::State,
}

/// The part of a load that runs in chain order.
struct Applier<'r, 'a, C: Chain> {
    chain: &'a C,
    progress: &'a Progress,
    resolver: &'r mut Resolver<'a, C>,
    batches: Sender<(u64, Batch)>,
    sent: u64,
    batch_bytes: usize,
    max_batch_bytes: usize,
}

impl<C: Chain> Applier<'_, '_, C> {
    fn reached(&self) -> (u64, Option<u64>) {
        let position = &self.resolver.rows.position;
        (position.blocks, position.tip.map(|tip| tip.height))
    }

    fn fetch_keys(&mut self, blocks: &[(C::Block<'_>, usize)]) -> Result<()> {
        let Resolver { rows, state } = &mut *self.resolver;
        if rows.keys.is_complete() || blocks.is_empty() {
            return Ok(());
        }
        let mut state = state.clone();
        // A block that fails here fails again for real, with the true values in its error.
        rows.rehearse(|rows| {
            blocks.iter().for_each(|(block, _)| _ = self.chain.apply(block, &mut state, rows))
        })
    }

    fn check_link(&self, Header { point, parent }: Header) -> Result<()> {
        match self.resolver.rows.position.tip {
            tip if parent == tip.map(|tip| tip.hash) => Ok(()),
            Some(tip) => refuse!(
                "{point} does not follow {tip}";
                "{MISSING_BLOCKS}"
            ),
            None => refuse!(
                "{point} does not follow the genesis of {}", self.chain.identity().network;
                "check that the config is for these blocks' network, and that they start at genesis"
            ),
        }
    }

    fn apply(&mut self, block: &C::Block<'_>, bytes: usize) -> Result<()> {
        let point = self.chain.header(block).point;
        let Resolver { rows, state } = &mut *self.resolver;
        let applied = self
            .chain
            .apply(block, state, rows)
            .context(BadBlock)
            .hint("check that the config is for these blocks' network");
        rows.checked(applied).with_context(|| format!("cannot apply {point}"))?;
        rows.end_block(Some(point), state, bytes)?;
        if rows.batch_bytes() >= self.batch_bytes {
            self.batch_bytes = self.max_batch_bytes.min(2 * self.batch_bytes);
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if let Some(batch) = self.resolver.rows.take_batch() {
            self.progress.applied(batch.blocks - batch.follows.map_or(0, |(blocks, _)| blocks));
            // The writers hang up only when they have failed, and then theirs is the error that counts.
            self.batches.send((self.sent, batch)).map_err(|_| Stopped)?;
            self.sent += 1;
        }
        Ok(())
    }
}

impl<'a, C: Chain> Syncer<'a, C> {
    /// Loads the source's blocks. After an error the resolver is ahead of the sink, and of no more use.
    pub(crate) fn load(
        &self,
        source: &mut dyn Source,
        resolver: &mut Resolver<'a, C>,
        limit: Limit,
    ) -> Result<()> {
        // One batch waits while every writer is busy; beyond that the source is held back.
        let (batches, queue) = crossbeam_channel::bounded(1);
        let commits = Turnstile::new(());
        let stop = self.stop.child_token();
        let applied = std::thread::scope(|scope| {
            for queue in std::iter::repeat_n(queue, self.budget.writers) {
                let (commits, stop) = (&commits, &stop);
                scope.spawn(move || self.write(queue, commits, stop));
            }
            let max_batch_bytes = self.budget.batch_bytes;
            let batch_bytes = max_batch_bytes.min(FIRST_BATCH_BYTES);
            let applier = Applier {
                chain: self.chain,
                progress: self.progress,
                resolver,
                batches,
                sent: 0,
                batch_bytes,
                max_batch_bytes,
            };
            self.decode_and_apply(source, applier, limit, &stop)
        });
        commits.finish().and(applied)
    }

    fn decode_and_apply(
        &self,
        source: &mut dyn Source,
        applier: Applier<'_, 'a, C>,
        limit: Limit,
        stop: &Stop,
    ) -> Result<()> {
        // From here on the server needs most of the processor, and fewer threads lose less to switching.
        let budget = Budget { jobs: self.budget.jobs.div_ceil(2), ..self.budget.clone() };
        for_each_run(source, &budget, stop, applier, |run, ticket| {
            let (flush, at_end) = (run.blocks.flush, run.blocks.is_end());
            let (blocks, mut failure) = run.decode(self.chain, Detail::Full);
            ticket.take(|applier| {
                applier.resolver.rows.at_tip = flush;
                applier.fetch_keys(&blocks)?;
                for (block, bytes) in &blocks {
                    let (count, height) = applier.reached();
                    if limit.is_reached(count, height) {
                        break;
                    }
                    if let Err(error) = applier.check_link(self.chain.header(block)) {
                        failure = Some(error);
                        break;
                    }
                    applier.apply(block, *bytes)?;
                }
                let (count, height) = applier.reached();
                let next = limit.after_run(count, height, failure, at_end);
                if flush || !matches!(next, Ok(ControlFlow::Continue(()))) {
                    applier.flush()?;
                }
                next
            })
        })
    }

    fn write(&self, queue: Receiver<(u64, Batch)>, commits: &Turnstile<()>, stop: &Stop) {
        let _stop_reading = stop.clone().drop_guard();
        for (number, mut batch) in queue {
            batch.node_height = self.progress.snapshot().node_height;
            let ticket = commits.ticket(number);
            let staged = self.sink.stage(&batch);
            let next = ticket.take(|()| {
                staged?.commit()?;
                self.progress.committed(&batch);
                batch
                    .laps
                    .iter()
                    .for_each(|(lap, summary)| tracing::info!("{summary}, in {:.1}s", lap.seconds));
                Ok(ControlFlow::Continue(()))
            });
            if next.is_break() {
                return;
            }
        }
    }
}
