//! The one path from blocks to committed rows: decode in parallel, apply in order, stage in parallel,
//! commit in order.

use std::ops::ControlFlow;

use anyhow::{Context, Error, Result};
use crossbeam_channel::Sender;

use crate::bulk::{self, Deferred};
use crate::in_order::for_each_run;
use crate::writers::{Batches, with_writers};
use crate::{Budget, Chain, Header, Point, Rows, Source, Stop, Stopped, Syncer, refuse};

pub const MISSING_BLOCKS: &str =
    "blocks are missing from the source, or it is damaged: restore it and run again";

/// Context for an error that lies in a block, not in the machine.
#[derive(Debug, thiserror::Error)]
#[error("bad block")]
pub struct BadBlock;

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

/// A piece may fail only because its block is damaged, which the source finds at the block's end. So its
/// error waits until then.
#[derive(Default)]
pub struct Doubt(Option<Error>);

impl Doubt {
    pub fn around(&mut self, ends_block: bool, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.0 = self.0.take().or_else(|| work().err());
        self.0.take_if(|_| ends_block).map_or(Ok(()), Err)
    }
}

/// Fails unless the block follows `tip`, or this network's genesis if that is `None`.
pub fn check_link(chain: &impl Chain, tip: Option<Point>, Header { point, parent }: Header) -> Result<()> {
    match tip {
        _ if parent == tip.map(|tip| tip.hash) => Ok(()),
        Some(tip) => refuse!("{point} does not follow {tip}"; "{MISSING_BLOCKS}"),
        None => refuse!(
            "{point} does not follow the genesis of {}", chain.identity().network;
            "check that {} is for these blocks' network, and that they start at genesis", chain.schema().network_named_by
        ),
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
    doubt: Doubt,
    resolver: &'r mut Resolver<'a, C>,
    batches: Batches<'r>,
    bulks: Sender<Deferred>,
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

    fn apply(&mut self, block: &C::Block<'_>, bytes: usize) -> Result<()> {
        let point = self.chain.header(block).point;
        let Resolver { rows, state } = &mut *self.resolver;
        let partition = rows.scope().partition_of(point.height);
        if partition != rows.partition {
            self.batches.flush(rows)?;
            rows.partition = partition;
        }
        let ends_block = self.chain.ends_block(block);
        self.doubt.around(ends_block, || {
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
        self.send_bulks()
    }

    fn send_bulks(&mut self) -> Result<()> {
        let rows = &mut self.resolver.rows;
        if rows.deferred.is_empty() {
            return Ok(());
        }
        // Their writer waits for their block.
        self.batches.flush(rows)?;
        rows.deferred.drain(..).try_for_each(|bulk| self.bulks.send(bulk).map_err(|_| Stopped.into()))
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
        bulk::beside(self.chain.schema(), self.sink, self.stop, |bulks, stop| {
            with_writers(self.sink, self.budget, self.progress, stop, |batches, budget, stop| {
                let mut applier =
                    Applier { chain: self.chain, doubt: Doubt::default(), resolver, batches, bulks };
                applier.send_bulks()?;
                self.decode_and_apply(source, applier, limit, budget, stop)
            })?;
            // A fork does not wait for rows that it may undo.
            Ok(!source.is_at_fork())
        })
    }

    fn decode_and_apply(
        &self,
        source: &mut dyn Source,
        applier: Applier<'_, 'a, C>,
        limit: Limit,
        budget: &Budget,
        stop: &Stop,
    ) -> Result<()> {
        let scope = applier.resolver.rows.scope().clone();
        for_each_run(source, budget, self.progress, stop, applier, |run, ticket| {
            let (flush, at_end) = (run.blocks.flush, run.blocks.is_end());
            let final_height = run.blocks.final_height;
            let (blocks, mut failure) = run.decode(|raw, blocks| self.chain.decode_for(raw, &scope, blocks));
            ticket.take(|applier| {
                applier.resolver.rows.at_tip = flush;
                applier.resolver.rows.final_height = applier.resolver.rows.final_height.max(final_height);
                applier.fetch_keys(&blocks)?;
                for (block, bytes) in &blocks {
                    let (count, height) = applier.reached();
                    if limit.is_reached(count, height) {
                        break;
                    }
                    let tip = applier.resolver.rows.position.tip;
                    if let Err(error) = check_link(self.chain, tip, self.chain.header(block)) {
                        failure = Some(error);
                        break;
                    }
                    applier.apply(block, *bytes)?;
                }
                self.progress.set_alarm(self.chain.alarm(&applier.resolver.state, &scope));
                let (count, height) = applier.reached();
                let next = limit.after_run(count, height, failure, at_end);
                if flush || !matches!(next, Ok(ControlFlow::Continue(()))) {
                    applier.batches.flush(&mut applier.resolver.rows)?;
                }
                next
            })
        })
    }
}
