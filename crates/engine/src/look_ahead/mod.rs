//! A first pass over history that finds who spends each output, so that its row is written once.

mod fingerprints;
mod spenders;

use std::collections::VecDeque;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

pub(crate) use self::fingerprints::{FirstReading, SourceChanged};
use self::spenders::Spenders;
use crate::in_order::for_each_run;
use crate::journal::Marked;
use crate::keys::{KeyHasher, KeyMap, ShortKey};
use crate::load::{Doubt, Limit, MISSING_BLOCKS};
use crate::schema::Schema;
use crate::{Chain, Detail, Phase, Position, Source, Syncer, refuse};

/// How far a look-ahead saw. Until the load gets there, marks may point past the cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    pub blocks: u64,
    /// The first output whose row was written with foresight.
    pub first_output: u64,
    /// The next ids at the horizon. They tell whether a resumed load sees the same blocks.
    pub next_output: u64,
    pub next_spender: u64,
}

/// What blocks create and spend, and nothing else.
pub struct Outline {
    hasher: KeyHasher,
    events: Vec<Event>,
}

enum Event {
    Spender,
    Spend(ShortKey),
    Replace(ShortKey),
    Create(ShortKey),
    Unspendable,
}

impl Outline {
    /// Starts the next row of the spenders' table.
    pub fn spender(&mut self) {
        self.events.push(Event::Spender);
    }

    pub fn spend(&mut self, output: &[u8]) {
        self.events.push(Event::Spend(self.hasher.shorten(0, output)));
    }

    /// Spends an output if there is one.
    pub fn replace(&mut self, output: &[u8]) {
        self.events.push(Event::Replace(self.hasher.shorten(0, output)));
    }

    /// An output that has a row, but that nothing can spend.
    pub fn unspendable(&mut self) {
        self.events.push(Event::Unspendable);
    }

    pub fn create(&mut self, output: &[u8]) {
        self.events.push(Event::Create(self.hasher.shorten(0, output)));
    }
}

/// The end of a block.
#[derive(Clone, Copy)]
pub struct Milestone {
    pub blocks: u64,
    height: u64,
    pub next_spender: u64,
}

pub struct Foresight {
    pub horizon: Horizon,
    /// The size of the blocks up to the horizon.
    pub bytes: u64,
    /// The mark, by its table's place in the schema and its own in the table.
    pub table: usize,
    pub column: usize,
    /// Outputs that are spent by here get no row.
    pub pruned: Option<Milestone>,
    spenders: Spenders,
}

impl Foresight {
    /// Zero if nothing spends it before the horizon. Ask in rising order.
    #[inline]
    pub fn spender_of(&mut self, output: u64) -> Result<u64> {
        self.spenders.get(output)
    }

    /// Whether the row was written with this mark already.
    pub fn has_set(&self, marked: Marked) -> bool {
        (marked.table, marked.column) == (self.table, self.column) && marked.id >= self.horizon.first_output
    }
}

struct Pass {
    unspent: KeyMap<1>,
    seen: Foresight,
    /// Of the block being read, and of the last that has ended.
    height: Option<u64>,
    whole: Option<u64>,
    /// Whether `unspent` has every output since genesis.
    complete: bool,
    /// If outputs are pruned, the blocks within its depth.
    recent: VecDeque<Milestone>,
}

impl Pass {
    fn end_block(&mut self, height: u64, schema: &Schema) {
        let horizon = &mut self.seen.horizon;
        horizon.blocks += 1;
        self.whole = Some(height);
        if let Some(pruning) = schema.storage.pruning.filter(|_| self.complete) {
            self.recent.push_back(Milestone {
                blocks: horizon.blocks,
                height,
                next_spender: horizon.next_spender,
            });
            while self.recent.pop_front_if(|old| old.height < height.saturating_sub(pruning.depth)).is_some()
            {
            }
        }
    }

    /// `promised` is how far an earlier run of this load pruned.
    fn finish(mut self, schema: &Schema, promised: Option<u64>) -> Foresight {
        self.seen.pruned = schema.storage.pruning.and_then(|pruning| match promised {
            Some(blocks) => self.recent.into_iter().find(|recent| recent.blocks == blocks),
            None if pruning.at_once => self.recent.pop_back(),
            None => self.recent.pop_front().filter(|_| self.whole >= Some(pruning.depth)),
        });
        self.seen
    }

    fn follow(&mut self, events: &[Event], schema: &Schema) -> Result<()> {
        let Foresight { horizon, spenders, .. } = &mut self.seen;
        self.unspent.warm(events.iter().filter_map(|event| match event {
            Event::Spend(key) | Event::Create(key) => Some(*key),
            _ => None,
        }));
        for event in events {
            match *event {
                Event::Spender => horizon.next_spender += 1,
                Event::Unspendable => horizon.next_output += 1,
                Event::Create(key) => {
                    self.unspent.insert(key, [horizon.next_output])?;
                    horizon.next_output += 1;
                }
                Event::Spend(key) | Event::Replace(key) => match self.unspent.take(key)? {
                    Some([output]) => spenders.set(output, horizon.next_spender - 1)?,
                    None if self.complete && matches!(event, Event::Spend(_)) => {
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

impl<C: Chain> Syncer<'_, C> {
    /// Reads the source from `position`, or from genesis, up to the limit. `None` if no spends are written.
    pub(crate) fn look_ahead(
        &self,
        (source, bytes): (&mut dyn Source, u64),
        position: Option<&Position>,
        limit: Limit,
        pruned_to: Option<u64>,
    ) -> Result<Option<Foresight>> {
        let schema = self.chain.schema();
        let spends = schema.spends.as_ref().filter(|spends| self.sink.scope().writes(spends.mark.table));
        let Some(spends) = spends else { return Ok(None) };
        self.progress.begin(Phase::LookingAhead, bytes);
        let table = schema.place_of(spends.mark.table);
        let next_id = |place: usize| position.map_or(1, |position| position.next_ids[place]);
        let horizon = Horizon {
            blocks: position.map_or(0, |position| position.blocks),
            first_output: next_id(table),
            next_output: next_id(table),
            next_spender: next_id(schema.place_of(spends.spenders)),
        };
        let spenders = Spenders::new(horizon.first_output, self.budget);
        let height = position.and_then(|position| position.tip).map(|tip| tip.height);
        let mut pass = Pass {
            unspent: KeyMap::new(self.budget.key_bytes, &self.budget.spill_folder),
            seen: Foresight { horizon, bytes: 0, table, column: spends.mark.column, pruned: None, spenders },
            height,
            whole: height,
            complete: position.is_none(),
            recent: VecDeque::new(),
        };
        let hasher = KeyHasher::random();
        if position.is_none() {
            let mut outline = Outline { hasher, events: Vec::new() };
            self.chain.outline_genesis(&mut outline);
            pass.follow(&outline.events, schema)?;
        }

        for_each_run(
            source,
            self.budget,
            self.progress,
            self.stop,
            (&mut pass, Doubt::default()),
            |run, ticket| {
                let mut outline = Outline { hasher, events: Vec::new() };
                let (blocks, failure) =
                    run.decode(|raw, blocks| self.chain.decode(raw, Detail::Outline, blocks));
                let outlined = blocks.into_iter().map(|(block, bytes)| {
                    let first = outline.events.len();
                    self.chain.outline(&block, &mut outline);
                    (
                        self.chain.header(&block).point.height,
                        self.chain.ends_block(&block),
                        first..outline.events.len(),
                        bytes as u64,
                    )
                });
                let blocks: Vec<_> = outlined.collect();
                ticket.take(|(pass, doubt)| {
                    let at_end = blocks.is_empty();
                    for (height, ends_block, events, bytes) in blocks {
                        if limit.is_reached(pass.seen.horizon.blocks, pass.whole) {
                            break;
                        }
                        // Links are checked later, but a gap would first show as an unknown output.
                        if let Some(before) =
                            pass.height.replace(height).filter(|before| height.saturating_sub(*before) > 1)
                        {
                            refuse!("block {height} does not follow block {before}"; "{MISSING_BLOCKS}");
                        }
                        doubt.around(ends_block, || pass.follow(&outline.events[events], schema))?;
                        if ends_block {
                            pass.end_block(height, schema);
                        }
                        pass.seen.bytes += bytes;
                        self.progress.advance(bytes);
                    }
                    limit.after_run(pass.seen.horizon.blocks, pass.whole, failure, at_end)
                })
            },
        )?;
        Ok(Some(pass.finish(schema, pruned_to)))
    }
}
