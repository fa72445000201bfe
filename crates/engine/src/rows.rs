//! What a chain writes to: rows get their ids here, and keys their values.

use std::time::Instant;

use anyhow::{Error, Result};
use hashbrown::HashMap;

use crate::journal::{self, Entry, Marked};
use crate::keys::{KeySpace, KeyStore, Wanted, Words};
use crate::look_ahead::Foresight;
use crate::schema::{Mark, Row, Schema, Table};
use crate::{Batch, Point, Position, Store, TableRows};

/// How the loading of one of the chain's periods, such as an epoch, went.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    pub number: u64,
    /// Since the period or this run began.
    pub seconds: f64,
    /// Whether it ended at the node's tip.
    pub at_tip: bool,
}

pub struct Rows<'a> {
    schema: &'a Schema,
    /// Each table's place in the schema, by its address.
    places: HashMap<usize, usize>,
    wanted_tables: Vec<bool>,
    next_ids: Vec<u64>,
    pub(crate) keys: KeyStore<'a>,
    pub(crate) foresight: Option<Foresight>,
    /// Where the chain stood after the last whole block.
    pub(crate) position: Position,
    /// Whether pieces of a further block have been written.
    pub(crate) in_block: bool,
    batch: Batch,
    entry: Entry,
    lap_began: Instant,
    pub(crate) at_tip: bool,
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
        Self {
            schema,
            places: schema.tables.iter().enumerate().map(|(place, table)| (address(table), place)).collect(),
            wanted_tables: schema.tables.iter().map(|table| store.wants(table)).collect(),
            next_ids: position.next_ids.clone(),
            keys,
            foresight: None,
            in_block: false,
            batch: empty_batch(schema, follows, &position.next_ids),
            position,
            entry: Entry::default(),
            lap_began: Instant::now(),
            at_tip: false,
            rehearsal: None,
            failure: None,
        }
    }

    #[inline]
    fn place(&self, table: &'static Table) -> usize {
        self.places.get(&address(table)).copied().unwrap_or_else(|| self.schema.place_of(table))
    }

    /// The id that the table's next row will get.
    #[inline]
    pub fn next_id<R: Row>(&self) -> u64 {
        self.next_ids[self.place(R::table())]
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
        if self.wanted_tables[place] {
            self.batch.row_bytes += self.batch.tables[place].push(id, &row);
            if !R::table().marks.is_empty() {
                self.foresee_mark(place, id);
            }
        }
        id
    }

    fn foresee_mark(&mut self, place: usize, id: u64) {
        let Some(foresight) = self.foresight.as_mut().filter(|foresight| foresight.table == place) else {
            return;
        };
        match (foresight.spender_of(id), self.batch.tables[place].mark_mut(id, foresight.column)) {
            (Ok(spender), Some(mark)) => *mark = spender,
            (spender, _) => _ = self.keep_failure(spender),
        }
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
        if self.rehearsal.is_some() || !self.wanted_tables[table] {
            return;
        }
        let marked = Marked { table, column: mark.column, id };
        if in_journal {
            self.entry.marked.push(marked);
        }
        if let Some(in_batch) = self.batch.tables[table].mark_mut(id, mark.column) {
            *in_batch = value;
        } else if !self.foresight.as_ref().is_some_and(|foresight| foresight.has_set(marked)) {
            self.batch.marks.push((marked, value));
        }
    }

    /// The id of the row for `key`, which `add` writes at the key's first mention.
    #[inline]
    pub fn intern(
        &mut self,
        space: &'static KeySpace,
        key: &[u8],
        add: impl FnOnce(&mut Self) -> u64,
    ) -> u64 {
        if let Some([id, ..]) = self.get(space, key) {
            return id;
        }
        let id = add(self);
        self.put(space, key, [id, 0, 0, 0]);
        id
    }

    #[inline]
    pub fn get(&mut self, space: &'static KeySpace, key: &[u8]) -> Option<Words> {
        self.find(space, key, false)
    }

    /// Gets a value that no later block will ask for.
    #[inline]
    pub fn take(&mut self, space: &'static KeySpace, key: &[u8]) -> Option<Words> {
        self.find(space, key, true)
    }

    /// Frees the memory of a value that no later block will ask for.
    pub fn forget(&mut self, space: &'static KeySpace, key: &[u8]) {
        if self.rehearsal.is_none() {
            let taken = self.keys.local(space, self.keys.shorten(space, key), true);
            self.keep_failure(taken);
        }
    }

    /// Names keys that are about to be used. That changes no result, but they are then found sooner.
    pub fn expect(&mut self, list: impl FnOnce(&mut dyn FnMut(&'static KeySpace, &[u8]))) {
        if self.rehearsal.is_none() {
            list(&mut |space, key| self.keys.expect(space, key));
            self.keys.warm();
        }
    }

    /// The rows must say the same: the store is only a cache of them.
    #[inline]
    pub fn put(&mut self, space: &'static KeySpace, key: &[u8], value: Words) {
        if self.rehearsal.is_none() {
            let put = self.keys.put(space, self.keys.shorten(space, key), value);
            self.keep_failure(put);
        }
    }

    #[inline]
    fn find(&mut self, space: &'static KeySpace, key: &[u8], take: bool) -> Option<Words> {
        let found = match &mut self.rehearsal {
            Some(wanted) => self.keys.want(wanted, space, key).map(|()| Some(Words::default())),
            None => self.keys.find(space, key, self.keys.shorten(space, key), take),
        };
        self.keep_failure(found).flatten()
    }

    #[inline]
    fn keep_failure<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| _ = self.failure.get_or_insert(error)).ok()
    }

    /// Whether keys are answered with zeros, and nothing is written.
    pub fn is_rehearsal(&self) -> bool {
        self.rehearsal.is_some()
    }

    /// Ends a period. The summary is logged when its last block is committed.
    pub fn end_lap(&mut self, number: u64, summary: String) -> Lap {
        let lap = Lap { number, seconds: self.lap_began.elapsed().as_secs_f64(), at_tip: self.at_tip };
        if self.rehearsal.is_none() {
            self.batch.laps.push((lap, summary));
            self.lap_began = Instant::now();
        }
        lap
    }

    /// Runs `apply` without effect, then fetches all the keys that it asked for at once.
    pub(crate) fn rehearse(&mut self, apply: impl FnOnce(&mut Self)) -> Result<()> {
        self.rehearsal = Some(Wanted::default());
        apply(self);
        let wanted = self.rehearsal.take().unwrap_or_default();
        self.checked(Ok(()))?;
        self.keys.fetch(wanted)
    }

    /// A failure of the store comes before whatever the chain made of the missing value.
    pub(crate) fn checked<T>(&mut self, result: Result<T>) -> Result<T> {
        self.failure.take().map_or(result, Err)
    }

    pub(crate) fn end_piece(&mut self, bytes: usize) {
        self.in_block = true;
        self.batch.raw_bytes += bytes as u64;
    }

    /// Ends a block, or genesis if `tip` is `None`.
    pub(crate) fn end_block(
        &mut self,
        tip: Option<Point>,
        state: &impl serde::Serialize,
        bytes: usize,
    ) -> Result<()> {
        let (position, entry) = (&mut self.position, &mut self.entry);
        position.blocks += u64::from(tip.is_some());
        position.tip = tip;
        self.in_block = false;
        self.batch.first = self.batch.first.or(tip);
        position.state.clear();
        postcard::to_io(state, &mut position.state)?;

        let moves = self.next_ids.iter().zip(&position.next_ids).map(|(now, before)| now - before);
        entry.added.extend(moves.enumerate().filter(|(_, added)| *added > 0));
        entry.tip = tip;
        entry.state.clone_from(&position.state);
        journal::append(&mut self.batch.journal, &position.next_ids, position.blocks, entry)?;
        entry.added.clear();
        entry.marked.clear();
        position.next_ids.copy_from_slice(&self.next_ids);
        self.batch.raw_bytes += bytes as u64;
        Ok(())
    }

    pub(crate) fn batch_bytes(&self) -> usize {
        let journal: usize = self.batch.journal.iter().map(|page| page.bytes.capacity()).sum();
        self.batch.row_bytes + journal + size_of_val(&self.batch.marks[..])
    }

    /// Hands over what has been written, if any.
    pub(crate) fn take_batch(&mut self) -> Option<Batch> {
        if self.batch.journal.is_empty() && !self.in_block {
            return None;
        }
        let Position { blocks, tip, .. } = self.position;
        let next = empty_batch(self.schema, Some((blocks, tip)), &self.next_ids);
        let horizon =
            self.foresight.as_ref().map(|foresight| foresight.horizon).filter(|end| end.blocks > blocks);
        Some(Batch {
            blocks,
            tip,
            horizon,
            ends_in_block: self.in_block,
            ..std::mem::replace(&mut self.batch, next)
        })
    }
}

fn address(table: &'static Table) -> usize {
    std::ptr::from_ref(table).addr()
}

fn empty_batch(schema: &Schema, follows: Option<(u64, Option<Point>)>, next_ids: &[u64]) -> Batch {
    Batch {
        follows,
        blocks: 0,
        first: None,
        tip: None,
        horizon: None,
        tables: schema.tables.iter().zip(next_ids).map(|(table, &id)| TableRows::new(table, id)).collect(),
        marks: Vec::new(),
        journal: Vec::new(),
        node_height: None,
        ends_in_block: false,
        laps: Vec::new(),
        raw_bytes: 0,
        row_bytes: 0,
    }
}
