//! A first pass over history that finds who spends each output, so that its row is written once.
//!
//! An output of block 10 may be spent in block 900,000, and its row has a column that says by whom. To update every row
//! later would cost more than the whole load. So the files are first read for their inputs and outputs alone, up to a
//! horizon, and the load then writes each output with its spender.
//!
//! Until the load reaches the horizon, marks may therefore point past the cursor. The horizon is stored with the cursor,
//! and a load that will never reach it clears those marks.

use std::collections::VecDeque;

use anyhow::{Result, anyhow};

use crate::apply::chain::{Chain, Detail};
use crate::apply::keys::map::{KeyHasher, KeyMap};
use crate::apply::spend_index::{Milestone, Outline, OutlineEntry, SpendIndex};
use crate::apply::spenders::Spenders;
use crate::load::Loader;
use crate::load::bad_block::{MISSING_BLOCKS, PendingError};
use crate::load::decode::read_in_parallel;
use crate::load::limit::Limit;
use crate::progress::Phase;
use crate::refuse;
use crate::schema::scope::Marks;
use crate::schema::{PrunedRows, Pruning, Schema};
use crate::sink::position::{Horizon, Position};
use crate::source::Source;

/// The part of a look-ahead that runs in chain order.
struct LookAhead {
    unspent: KeyMap<1>,
    seen: SpendIndex,
    /// The height of the block that is being read, which may come in pieces.
    height: Option<u64>,
    /// The height of the last block that has ended.
    ended_height: Option<u64>,
    /// Whether `unspent` has every output since genesis.
    is_complete: bool,
    /// If outputs are pruned, the blocks within its depth.
    recent: VecDeque<Milestone>,
}

impl LookAhead {
    fn end_block(&mut self, height: u64, schema: &Schema) {
        let horizon = &mut self.seen.horizon;
        horizon.blocks += 1;
        self.ended_height = Some(height);
        if self.is_complete
            && let Some(pruning) = &schema.pruning
        {
            self.recent.push_back(Milestone {
                blocks: horizon.blocks,
                height,
                next_spender: horizon.next_spender,
            });
            let oldest = height.saturating_sub(pruning.depth);
            self.recent.drain(..self.recent.partition_point(|recent| recent.height < oldest));
        }
    }

    /// `promised` is how far an earlier run of this load pruned.
    fn finish(mut self, schema: &Schema, promised: Option<u64>) -> SpendIndex {
        let Some(Pruning { rows: PrunedRows::SpentOutputs { first_load_depth, .. }, .. }) = schema.pruning
        else {
            return self.seen;
        };
        self.seen.pruned =
            match (promised, self.ended_height.and_then(|tip| tip.checked_sub(first_load_depth))) {
                (Some(blocks), _) => self.recent.into_iter().find(|recent| recent.blocks == blocks),
                (None, Some(_)) if first_load_depth == 0 => self.recent.pop_back(),
                (None, Some(height)) => self.recent.into_iter().find(|recent| recent.height >= height),
                (None, None) => None,
            };
        self.seen
    }

    fn add_outline(&mut self, entries: &[OutlineEntry], schema: &Schema) -> Result<()> {
        let SpendIndex { horizon, spenders, .. } = &mut self.seen;
        self.unspent.warm(entries.iter().filter_map(|entry| match entry {
            OutlineEntry::Spend(key) | OutlineEntry::Create(key) => Some(*key),
            _ => None,
        }));
        for entry in entries {
            match *entry {
                OutlineEntry::Spender => horizon.next_spender += 1,
                OutlineEntry::Unspendable => horizon.next_output += 1,
                OutlineEntry::Create(key) => {
                    self.unspent.insert(key, [horizon.next_output])?;
                    horizon.next_output += 1;
                }
                OutlineEntry::Spend(key) | OutlineEntry::Replace(key) => match self.unspent.take(key)? {
                    Some([output]) => spenders.set(output, horizon.next_spender - 1)?,
                    None if self.is_complete && matches!(entry, OutlineEntry::Spend(_)) => {
                        let height = self.height.unwrap_or_default();
                        let error =
                            anyhow!("block {height} spends an output that neither genesis nor a block made");
                        return Err(schema.doubt_network(error));
                    }
                    None => {}
                },
            }
        }
        Ok(())
    }
}

impl<C: Chain> Loader<'_, C> {
    /// Reads the source from `position`, or from genesis, up to the limit. `None` if the sink has no use for spends.
    pub(crate) fn look_ahead(
        &self,
        (source, bytes): (&mut dyn Source, u64),
        position: Option<&Position>,
        limit: Limit,
        pruned_to: Option<u64>,
    ) -> Result<Option<SpendIndex>> {
        let (schema, scope) = (self.chain.schema(), self.sink.scope());
        let Some(spends) = &schema.spends else { return Ok(None) };
        if !scope.writes(spends.mark.table) || scope.marks() == Marks::Listed {
            return Ok(None);
        }
        self.progress.begin(Phase::LookingAhead, bytes);
        let table = schema.ordinal_of(spends.mark.table);
        let next_id = |ordinal: usize| position.map_or(1, |position| position.next_ids[ordinal]);
        let horizon = Horizon {
            blocks: position.map_or(0, |position| position.blocks),
            first_output: next_id(table),
            next_output: next_id(table),
            next_spender: next_id(schema.ordinal_of(spends.spenders)),
        };
        let spenders = Spenders::new(horizon.first_output, self.budget);
        let height = position.and_then(|position| position.tip).map(|tip| tip.height);
        let mut pass = LookAhead {
            unspent: KeyMap::new(self.budget.key_bytes, &self.budget.spill_folder),
            seen: SpendIndex { horizon, bytes: 0, table, column: spends.mark.column, pruned: None, spenders },
            height,
            ended_height: height,
            is_complete: position.is_none(),
            recent: VecDeque::new(),
        };
        let hasher = KeyHasher::random();
        if position.is_none() {
            let mut outline = Outline { hasher, entries: Vec::new() };
            self.chain.outline_genesis(&mut outline);
            pass.add_outline(&outline.entries, schema)?;
        }

        read_in_parallel(source, self.resources(), (&mut pass, PendingError::default()), |run, turn| {
            let mut outline = Outline { hasher, entries: Vec::new() };
            let (blocks, failure) = run.decode(|raw, blocks| self.chain.decode(raw, Detail::Outline, blocks));
            let outlined = blocks.into_iter().map(|(block, bytes)| {
                let first = outline.entries.len();
                self.chain.outline(&block, &mut outline);
                (
                    self.chain.header(&block).point.height,
                    self.chain.ends_block(&block),
                    first..outline.entries.len(),
                    bytes as u64,
                )
            });
            let blocks: Vec<_> = outlined.collect();
            turn.take(|(pass, pending_error)| {
                let at_end = blocks.is_empty();
                for (height, ends_block, entries, bytes) in blocks {
                    if limit.is_reached(pass.seen.horizon.blocks, pass.ended_height) {
                        break;
                    }
                    // Links are checked later, but a gap would first show as an unknown output.
                    if let Some(before) = pass.height.replace(height)
                        && height.saturating_sub(before) > 1
                    {
                        refuse!("block {height} does not follow block {before}"; "{MISSING_BLOCKS}");
                    }
                    pending_error
                        .around(ends_block, || pass.add_outline(&outline.entries[entries], schema))?;
                    if ends_block {
                        pass.end_block(height, schema);
                    }
                    pass.seen.bytes += bytes;
                    self.progress.advance(bytes);
                }
                limit.after_run(pass.seen.horizon.blocks, pass.ended_height, failure, at_end)
            })
        })?;
        Ok(Some(pass.finish(schema, pruned_to)))
    }
}
