//! Writes one batch of blocks on one connection: copy, wait for the turn, move the cursor, commit.
//!
//! Several connections copy at once, and none sees another's rows. So all that touches earlier rows waits for the batch's
//! turn. The cursor moves only from where the batch expects it, so a batch can never commit twice, or after a gap.

use std::sync::Arc;

use anyhow::{Result, ensure};
use chainsink_engine::journal::Marked;
use chainsink_engine::schema::{Event, Schema, Table};
use chainsink_engine::{Batch, StagedBatch};
use parking_lot::Mutex;

use crate::args;
use crate::bookkeeping::lanes::{Lane, LaneContext};
use crate::bookkeeping::{journal_pages, metadata};
use crate::server::connection::Connection;
use crate::server::locks;
use crate::server::pool::Pool;
use crate::tables::ddl::quote;
use crate::write::copy::CopyTransaction;
use crate::write::{amend, prune};

pub struct Blocks<'a> {
    transaction: CopyTransaction<'a>,
    context: Arc<LaneContext<'a>>,
    /// Where the blocks come from, until a batch has noted that.
    source: Option<&'a Mutex<Option<String>>>,
}

impl<'a> Blocks<'a> {
    /// Begins a transaction, and writes the batch's rows.
    pub fn stage(pool: &'a Pool, context: Arc<LaneContext<'a>>, batch: &Batch) -> Result<Self> {
        let mut is_changed: Vec<bool> = batch.tables.iter().map(|rows| rows.count > 0).collect();
        batch.marks.iter().for_each(|(marked, _)| is_changed[marked.table] = true);
        let changed = batch.tables.iter().zip(is_changed).filter(|(_, is_changed)| *is_changed);
        let tables: Vec<&Table> = changed.map(|(rows, _)| rows.table).collect();
        let mut blocks = Self { transaction: CopyTransaction::begin(pool, &tables)?, context, source: None };
        blocks.add(batch)?;
        Ok(blocks)
    }

    pub fn noting(self, source: &'a Mutex<Option<String>>) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Does what only the main lane does once it has more blocks.
    fn announce_blocks(&mut self, context: &LaneContext<'_>, batch: &Batch) -> Result<()> {
        let connection = &mut *self.transaction;
        if let Some(source) = self.source.and_then(|source| source.lock().take()) {
            metadata::note_source(connection, &source)?;
        }
        if let Some((first, tip)) = batch.first.zip(batch.tip) {
            connection.run_at(context.schema, &Event::BlocksAdded(first.height..=tip.height))?;
            metadata::add_event(connection, batch.first, batch.tip)?;
        }
        // The follower notes these heights too, and must not wait for a commit that waits for the follower's pieces.
        if batch.ends_in_block {
            return Ok(());
        }
        if batch.node_height.is_some() {
            metadata::note_node_height(connection, batch.node_height)?;
        }
        let Some(height) = batch.final_height else { return Ok(()) };
        prune::note_final(connection, context, height)
    }
}

/// Sets marks on the rows of earlier batches, which are visible only now that those have committed.
pub fn set_marks(connection: &mut Connection, schema: &Schema, marks: &[(Marked, u64)]) -> Result<()> {
    let mut marks = marks.to_vec();
    marks.sort_unstable();
    for marks in marks.chunk_by(|(a, _), (b, _)| (a.table, a.column) == (b.table, b.column)) {
        let table = schema.tables[marks[0].0.table];
        let column = table.marks[marks[0].0.column].name;
        let (ids, values): (Vec<i64>, Vec<i64>) =
            marks.iter().map(|(row, value)| (row.id as i64, *value as i64)).unzip();
        let set = connection.execute(
                &format!(
                    "UPDATE ONLY {} AS t SET {column} = m.value FROM unnest($1::bigint[], $2::bigint[]) AS m (id, value)
                 WHERE t.id = m.id AND t.{column} IS NULL",
                    quote(table.name),
                    column = quote(column),
                ),
                args![ids, values],
            )?;
        let missed = marks.len() as u64 - set;
        ensure!(missed == 0, "{missed} rows of {} are missing, or have their {column} already", table.name);
    }
    Ok(())
}

impl StagedBatch for Blocks<'_> {
    fn add(&mut self, batch: &Batch) -> Result<()> {
        for rows in batch.tables.iter().filter(|rows| rows.count > 0) {
            // The rows of a table that is not written are put aside, to amend it.
            let target = if self.context.copies(rows.table) {
                quote(rows.table.name)
            } else {
                amend::begin(&mut self.transaction, &self.context, rows.table)?
            };
            self.transaction.copy_into(&target, rows)?;
        }
        journal_pages::write(&mut self.transaction, self.context.lane, &batch.journal)
    }

    fn move_cursor(&mut self, batch: &Batch) -> Result<()> {
        let context = &*self.context.clone();
        context.take_turn(&mut self.transaction)?;
        // A batch with only a piece of a block moves no cursor.
        let has_blocks = !batch.journal.is_empty();
        if has_blocks {
            metadata::move_cursor(
                &mut self.transaction,
                context.lane,
                batch.follows,
                (batch.blocks, batch.tip),
                batch.horizon,
            )?;
        }
        if has_blocks && context.lane != Lane::Main {
            amend::check_chain(&mut self.transaction, context, batch)?;
        }
        set_marks(&mut self.transaction, context.schema, &batch.marks)?;
        amend::apply(&mut self.transaction, context, batch)?;
        self.transaction.announce_rows(context.schema, &batch.tables)?;
        prune::after_batch(&mut self.transaction, context, batch)?;
        if has_blocks && context.lane == Lane::Main {
            self.announce_blocks(context, batch)?;
        }
        Ok(())
    }

    fn ensure_nobody_waits(&mut self) -> Result<()> {
        locks::ensure_nobody_waits(&mut self.transaction)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.transaction.commit()
    }
}
