//! What a chain writes to: rows get their ids here, and keys their values.

mod batches;
mod bulk;
mod keys;

use std::time::Instant;

use anyhow::Error;
use hashbrown::HashMap;

use self::batches::empty_batch;
use crate::bulk::Deferred;
use crate::journal::{Entry, Marked};
use crate::keys::{KeyStore, Wanted};
use crate::look_ahead::Foresight;
use crate::schema::{Group, Mark, Row, Schema, Table};
use crate::{Batch, Position, Scope, Store};

/// How the loading of one of the chain's periods, such as an epoch, went.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    pub number: u64,
    /// Since the period or this run began.
    pub seconds: f64,
    /// Whether it ended at the node's tip.
    pub at_tip: bool,
}

/// What becomes of a table's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Lost,
    /// The table has them already.
    Held,
    /// The same, but the next one has a value to add.
    Amended,
    Written,
    /// Written, unless their output was left out.
    WithOutput,
}

/// Amending a row costs the server as much as writing several, and the tip waits for it.
const AMENDING_WEIGHT: usize = 4;

pub struct Rows<'a> {
    schema: &'a Schema,
    /// Each table's place in the schema, by its address.
    places: HashMap<usize, usize>,
    scope: Scope,
    fates: Vec<Fate>,
    /// Whether the last output was left out, because its spend is foreseen and final.
    is_output_pruned: bool,
    /// Set while blocks that the store has are applied again, only for their keys: where the store stands.
    pub(crate) replay_to: Option<Position>,
    next_ids: Vec<u64>,
    pub(crate) keys: KeyStore<'a>,
    pub(crate) foresight: Option<Foresight>,
    /// Where the chain stood after the last whole block.
    pub(crate) position: Position,
    /// Whether pieces of a further block have been written.
    pub(crate) in_block: bool,
    /// See [`Batch::partition`].
    pub(crate) partition: u64,
    batch: Batch,
    pub(crate) deferred: Vec<Deferred>,
    entry: Entry,
    lap_began: Instant,
    pub(crate) at_tip: bool,
    pub(crate) final_height: Option<u64>,
    /// Set while blocks are only rehearsed.
    rehearsal: Option<Wanted>,
    /// Kept until the block ends, so that chains need not handle the store's errors.
    failure: Option<Error>,
}

impl<'a> Rows<'a> {
    /// Starts after `position`, or before genesis.
    pub(crate) fn new(
        schema: &'a Schema,
        store: &dyn Store,
        keys: KeyStore<'a>,
        position: Option<Position>,
    ) -> Self {
        let follows = position.as_ref().map(|position| (position.blocks, position.tip));
        let mut position = position.unwrap_or_default();
        // A table that a migration added has no counter yet.
        position.next_ids.resize(schema.tables.len(), 1);
        let scope = store.scope();
        let fate = |table: &&Table| match schema.storage.pruning {
            Some(pruning) if scope.writes(table) && pruning.contents.0 == *table => Fate::WithOutput,
            _ if scope.writes(table) => Fate::Written,
            _ if scope.keeps(table) => Fate::Held,
            _ => Fate::Lost,
        };
        Self {
            schema,
            places: schema.tables.iter().enumerate().map(|(place, table)| (address(table), place)).collect(),
            fates: schema.tables.iter().map(fate).collect(),
            scope,
            is_output_pruned: false,
            replay_to: None,
            next_ids: position.next_ids.clone(),
            keys,
            foresight: None,
            in_block: false,
            partition: 0,
            batch: empty_batch(schema, follows, &position.next_ids),
            position,
            deferred: Vec::new(),
            entry: Entry::default(),
            lap_began: Instant::now(),
            at_tip: false,
            final_height: None,
            rehearsal: None,
            failure: None,
        }
    }

    #[inline]
    fn place(&self, table: &'static Table) -> usize {
        self.places.get(&address(table)).copied().unwrap_or_else(|| self.schema.place_of(table))
    }

    #[inline]
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// A value for the table's next row that is NULL without the group.
    #[inline]
    pub fn tied<T>(&mut self, table: &'static Table, needs: &Group, value: Option<T>) -> Option<T> {
        let value = value.filter(|_| self.scope.has(needs))?;
        if self.scope.adds(needs) && self.rehearsal.is_none() {
            let place = self.place(table);
            if self.fates[place] == Fate::Held {
                self.fates[place] = Fate::Amended;
            }
        }
        Some(value)
    }

    /// The id that the table's next row will get.
    #[inline]
    pub fn next_id<R: Row>(&self) -> u64 {
        self.next_ids[self.place(R::table())]
    }

    pub(crate) fn next_ids(&self) -> &[u64] {
        &self.next_ids
    }

    /// Leaves a gap, so that the table's next row gets this id. Ids never fall.
    pub fn skip_to<R: Row>(&mut self, id: u64) {
        if self.rehearsal.is_none() {
            let place = self.place(R::table());
            self.next_ids[place] = self.next_ids[place].max(id);
        }
    }

    /// Adds a row and returns its id.
    #[inline]
    pub fn push<R: Row>(&mut self, row: R) -> u64 {
        if self.rehearsal.is_some() {
            return 0;
        }
        let place = self.place(R::table());
        let id = self.next_ids[place];
        self.next_ids[place] += 1;
        let (mut weight, mut foreseen) = (1, None);
        match self.fates[place] {
            Fate::Lost | Fate::Held => return id,
            Fate::Amended => (self.fates[place], weight) = (Fate::Held, AMENDING_WEIGHT),
            Fate::WithOutput if self.is_output_pruned => return id,
            Fate::Written if !R::table().marks.is_empty() => {
                foreseen = self.foresee_mark(place, id);
                if self.is_output_pruned {
                    return id;
                }
            }
            Fate::Written | Fate::WithOutput => {}
        }
        if self.replay_to.is_none() {
            self.batch.row_bytes += weight * self.batch.tables[place].push(id, &row);
            if let Some((column, spender)) = foreseen {
                self.batch.tables[place].mark_last(column, spender);
            }
        }
        id
    }

    /// Adds a row to a table that counts no ids: a stand-in, or one that is pooled.
    pub fn push_as<R: Row>(&mut self, id: u64, row: R) {
        let place = self.place(R::table());
        let is_pooled = self.fates[place] == Fate::Held && self.schema.ties.is_pooled(R::table());
        let is_taken = self.fates[place] == Fate::Written || is_pooled;
        if is_taken && self.rehearsal.is_none() && self.replay_to.is_none() {
            self.batch.row_bytes += self.batch.tables[place].push(id, &row);
        }
    }

    /// The mark's column and value, for a row that the look-ahead saw.
    fn foresee_mark(&mut self, place: usize, id: u64) -> Option<(usize, u64)> {
        self.is_output_pruned = false;
        let foresight = self.foresight.as_mut().filter(|foresight| foresight.table == place)?;
        let (column, pruned, spender) = (foresight.column, foresight.pruned, foresight.spender_of(id));
        let spender = self.keep_failure(spender)?;
        self.is_output_pruned = pruned.is_some_and(|pruned| (1..pruned.next_spender).contains(&spender));
        Some((column, spender))
    }

    /// Sets a mark on the row with this id.
    #[inline]
    pub fn mark(&mut self, mark: Mark, id: u64, value: u64) {
        self.set_mark(mark, id, value, true);
    }

    /// The same for a spend that also gets a row in [`Spends::inputs`](crate::schema::Spends::inputs).
    #[inline]
    pub fn mark_input(&mut self, mark: Mark, id: u64, value: u64) {
        self.set_mark(mark, id, value, false);
    }

    #[inline]
    fn set_mark(&mut self, mark: Mark, id: u64, value: u64, in_journal: bool) {
        let table = self.place(mark.table);
        if self.rehearsal.is_some() || self.fates[table] == Fate::Lost {
            return;
        }
        let marked = Marked { table, column: mark.column, id };
        if self.scope.is_archived() {
            // A spend has a row of its own already.
            let is_spend = self.schema.spends.as_ref().is_some_and(|spends| spends.mark == mark);
            return self.batch.marks.extend((!is_spend).then_some((marked, value)));
        }
        if in_journal {
            self.entry.marked.push(marked);
        }
        let is_foreseen = self.foresight.as_ref().is_some_and(|foresight| foresight.has_set(marked));
        if is_foreseen {
            return;
        }
        if self.fates[table] != Fate::Written {
            return self.batch.marks.extend(self.scope.sets_marks(mark.table).then_some((marked, value)));
        }
        match self.batch.tables[table].mark_mut(id, mark.column) {
            Some(in_batch) => *in_batch = value,
            None => self.batch.marks.push((marked, value)),
        }
    }

    /// Ends a period. The summary is logged when its last block is committed.
    pub fn end_lap(&mut self, number: u64, summary: String) -> Lap {
        let lap = Lap { number, seconds: self.lap_began.elapsed().as_secs_f64(), at_tip: self.at_tip };
        if self.rehearsal.is_none() && self.scope.added().is_empty() {
            self.batch.laps.push((lap, summary));
            self.lap_began = Instant::now();
        }
        lap
    }
}

fn address(table: &'static Table) -> usize {
    std::ptr::from_ref(table).addr()
}
