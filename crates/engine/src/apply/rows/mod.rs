//! What a chain writes to: rows get their ids here, and keys their values.
//!
//! A chain pushes every row of a block, whatever the sink keeps, and gets its id back at once. So it can write a
//! transaction and then an output that refers to it, with no round trip. [`Rows`] decides by the scope whether a row is
//! written, only counted, or used to amend a stored one. Ids count up in every case, which is why they depend on the chain
//! alone.

pub mod batches;
pub mod deferred;
mod keys;

use anyhow::Error;
use hashbrown::HashMap;

use crate::apply::keys::store::{KeyStore, MissingKeys};
use crate::apply::rows::batches::empty_batch;
use crate::apply::rows::deferred::Deferred;
use crate::apply::spend_index::SpendIndex;
use crate::schema::scope::{Marks, Scope};
use crate::schema::{Group, Ids, Mark, PrunedRows, Pruning, Row, Schema, Table};
use crate::sink::batch::Batch;
use crate::sink::journal::{Entry, Marked};
use crate::sink::position::{Position, Stage};

/// Why blocks are being applied.
pub(crate) enum Mode {
    Write,
    /// Only to learn which keys they ask for. Nothing changes, and every key and id is zero.
    DryRun(MissingKeys),
    /// Only to get their keys back. The sink has their rows, up to this position.
    Replay(Position),
}

/// What [`Rows::push`] does with a table's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    /// The sink does not keep the table.
    Skip,
    /// The sink has the rows already, and this pass only counts them.
    AlreadyStored,
    /// The sink has the rows, but the next one has a [dependent](Rows::dependent) value that the stored row lacks.
    AmendNext,
    Write,
    /// They belong to the last output, and are written unless that was pruned.
    WriteWithOutput,
}

/// Amending a row costs the server as much as writing several, and the tip waits for it.
const AMENDING_WEIGHT: usize = 4;

pub struct Rows<'a> {
    schema: &'a Schema,
    /// Each table's ordinal in the schema, by its address.
    ordinals: HashMap<usize, usize>,
    scope: Scope,
    stage: Stage,
    pub(crate) mode: Mode,
    /// What to do with each table's rows, in the schema's order.
    actions: Vec<Action>,
    /// Whether the last output was left out, because the look-ahead saw a final block spend it.
    is_output_pruned: bool,
    next_ids: Vec<u64>,
    pub(crate) keys: KeyStore<'a>,
    pub(crate) spend_index: Option<SpendIndex>,
    /// Where the chain stood after the last whole block.
    pub(crate) position: Position,
    /// Whether pieces of a further block have been written.
    pub(crate) in_block: bool,
    /// See [`Batch::partition`].
    pub(crate) partition: u64,
    batch: Batch,
    pub(crate) deferred: Vec<Deferred>,
    /// The journal's entry for the block being applied.
    entry: Entry,
    pub(crate) at_tip: bool,
    pub(crate) final_height: Option<u64>,
    /// A failure of the key store. It is kept until the block ends, so that chains need not handle it.
    failure: Option<Error>,
}

impl<'a> Rows<'a> {
    /// Starts after `position`, or before genesis.
    pub(crate) fn new(
        schema: &'a Schema,
        scope: Scope,
        stage: Stage,
        keys: KeyStore<'a>,
        position: Option<Position>,
    ) -> Self {
        let follows = position.as_ref().map(|position| (position.blocks, position.tip));
        let mut position = position.unwrap_or_default();
        // A table that a later release has added has no counter yet.
        position.next_ids.resize(schema.tables.len(), 1);
        let goes_with_outputs = match schema.pruning {
            Some(Pruning { rows: PrunedRows::SpentOutputs { contents: (table, _), .. }, .. }) => Some(table),
            _ => None,
        };
        let action = |&table: &&Table| match (scope.writes(table), scope.keeps(table)) {
            (true, _) if goes_with_outputs == Some(table) => Action::WriteWithOutput,
            (true, _) => Action::Write,
            (false, true) => Action::AlreadyStored,
            (false, false) => Action::Skip,
        };
        Self {
            schema,
            ordinals: schema
                .tables
                .iter()
                .enumerate()
                .map(|(ordinal, table)| (address(table), ordinal))
                .collect(),
            actions: schema.tables.iter().map(action).collect(),
            scope,
            stage,
            mode: Mode::Write,
            is_output_pruned: false,
            next_ids: position.next_ids.clone(),
            keys,
            spend_index: None,
            in_block: false,
            partition: 0,
            batch: empty_batch(schema, follows, &position.next_ids),
            position,
            deferred: Vec::new(),
            entry: Entry::default(),
            at_tip: false,
            final_height: None,
            failure: None,
        }
    }

    /// Whether keys are answered with zeros, and nothing is written.
    #[inline]
    pub fn is_dry_run(&self) -> bool {
        matches!(self.mode, Mode::DryRun(_))
    }

    #[inline]
    fn is_writing(&self) -> bool {
        matches!(self.mode, Mode::Write)
    }

    /// Whether the tables have their indexes, so that blocks may come from a node's tip and be undone.
    pub fn is_indexed(&self) -> bool {
        self.stage == Stage::Ready
    }

    /// How many blocks this load is known to have before it. Without a look-ahead, none are known.
    pub fn blocks_ahead(&self) -> u64 {
        let horizon = self.spend_index.as_ref().map_or(0, |spend_index| spend_index.horizon.blocks);
        horizon.saturating_sub(self.position.blocks)
    }

    /// Whether the source had no further block at hand.
    pub fn is_at_tip(&self) -> bool {
        self.at_tip
    }

    #[inline]
    fn ordinal(&self, table: &'static Table) -> usize {
        self.ordinals.get(&address(table)).copied().unwrap_or_else(|| self.schema.ordinal_of(table))
    }

    #[inline]
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Gives the value of a [dependent column](crate::schema::DependentColumn) for the table's next row: NULL without
    /// the group. A back-fill of that group then amends the stored row with it.
    #[inline]
    pub fn dependent<T>(&mut self, table: &'static Table, needs: &Group, value: Option<T>) -> Option<T> {
        if !self.scope.has(needs) {
            return None;
        }
        if value.is_some() && self.scope.adds(needs) && !self.is_dry_run() {
            let ordinal = self.ordinal(table);
            if self.actions[ordinal] == Action::AlreadyStored {
                self.actions[ordinal] = Action::AmendNext;
            }
        }
        value
    }

    /// The id that the table's next row will get.
    #[inline]
    pub fn next_id<R: Row>(&self) -> u64 {
        self.next_ids[self.ordinal(R::table())]
    }

    pub(crate) fn next_ids(&self) -> &[u64] {
        &self.next_ids
    }

    /// Leaves a gap, so that the table's next row gets this id. Ids never fall.
    pub fn skip_to<R: Row>(&mut self, id: u64) {
        if !self.is_dry_run() {
            let ordinal = self.ordinal(R::table());
            self.next_ids[ordinal] = self.next_ids[ordinal].max(id);
        }
    }

    /// Adds a row and returns its id.
    #[inline]
    pub fn push<R: Row>(&mut self, row: R) -> u64 {
        if self.is_dry_run() {
            return 0;
        }
        let ordinal = self.ordinal(R::table());
        let id = self.next_ids[ordinal];
        self.next_ids[ordinal] += 1;
        let (mut weight, mut spent_mark) = (1, None);
        match self.actions[ordinal] {
            Action::Skip | Action::AlreadyStored => return id,
            Action::AmendNext => (self.actions[ordinal], weight) = (Action::AlreadyStored, AMENDING_WEIGHT),
            Action::WriteWithOutput if self.is_output_pruned => return id,
            Action::Write if !R::table().marks.is_empty() => {
                spent_mark = self.look_up_spender(ordinal, id);
                if self.is_output_pruned {
                    return id;
                }
            }
            Action::Write | Action::WriteWithOutput => {}
        }
        if self.is_writing() {
            self.batch.row_bytes += weight * self.batch.tables[ordinal].push(id, &row);
            if let Some((column, spender)) = spent_mark {
                self.batch.tables[ordinal].mark_last(column, spender);
            }
        }
        id
    }

    /// Adds a row whose id is [another table's](Ids::SameAs) or [comes from its content](Ids::FromContent).
    pub fn push_as<R: Row>(&mut self, id: u64, row: R) {
        let ordinal = self.ordinal(R::table());
        let is_wanted = match self.actions[ordinal] {
            Action::Write => true,
            // A back-fill may have rows that the other groups had no use for.
            Action::AlreadyStored => R::table().ids == Ids::FromContent,
            _ => false,
        };
        if is_wanted && self.is_writing() {
            self.batch.row_bytes += self.batch.tables[ordinal].push(id, &row);
        }
    }

    /// The mark's column and value, for a row that the look-ahead saw.
    fn look_up_spender(&mut self, ordinal: usize, id: u64) -> Option<(usize, u64)> {
        self.is_output_pruned = false;
        let spend_index = self.spend_index.as_mut().filter(|spend_index| spend_index.table == ordinal)?;
        let (column, pruned, spender) = (spend_index.column, spend_index.pruned, spend_index.spender_of(id));
        let spender = self.keep_failure(spender)?;
        self.is_output_pruned = pruned.is_some_and(|pruned| (1..pruned.next_spender).contains(&spender));
        Some((column, spender))
    }

    /// Sets a mark on the row with this id.
    #[inline]
    pub fn mark(&mut self, mark: Mark, id: u64, value: u64) {
        if let Some(marked) = self.set_mark(mark, id, value) {
            self.entry.marked.push(marked);
        }
    }

    /// Sets the mark of a spend that also gets a row in [`Spends::inputs`](crate::schema::Spends::inputs).
    #[inline]
    pub fn mark_input(&mut self, mark: Mark, id: u64, value: u64) {
        self.set_mark(mark, id, value);
    }

    /// Returns the mark if a rollback would have to clear it.
    #[inline]
    fn set_mark(&mut self, mark: Mark, id: u64, value: u64) -> Option<Marked> {
        let table = self.ordinal(mark.table);
        if self.is_dry_run() || self.actions[table] == Action::Skip {
            return None;
        }
        let marked = Marked { table, column: mark.column, id };
        if self.scope.marks() == Marks::Listed {
            if self.schema.spends.as_ref().is_none_or(|spends| spends.mark != mark) {
                self.batch.marks.push((marked, value));
            }
            return None;
        }
        if self.spend_index.as_ref().is_some_and(|spend_index| spend_index.has_set(marked)) {
            return Some(marked);
        }
        if self.actions[table] == Action::Write {
            match self.batch.tables[table].mark_mut(id, mark.column) {
                Some(in_batch) => *in_batch = value,
                None => self.batch.marks.push((marked, value)),
            }
        } else if self.scope.sets_marks(mark.table) {
            self.batch.marks.push((marked, value));
        }
        Some(marked)
    }

    /// Calls `report` once the block is committed, to log it say. That is never in a dry run or a replay.
    pub fn after_commit(&mut self, report: impl FnOnce() + Send + 'static) {
        if self.is_writing() {
            self.batch.after_commit.push(Box::new(report));
        }
    }
}

fn address(table: &'static Table) -> usize {
    std::ptr::from_ref(table).addr()
}
