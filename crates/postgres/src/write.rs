//! One batch on one connection: copy, wait for the turn, mark, move the cursor, commit.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use chainsink_engine::schema::{Table, with_heights};
use chainsink_engine::{Batch, Staged, TableRows};
use parking_lot::Mutex;

use crate::connection::{Connection, args};
use crate::ddl::{self, quote};
use crate::pool::{Lease, Pool};
use crate::roster::{Course, Lane};
use crate::{amend, books, bulk, finality, locks, pages, prune};

/// A transaction with rows in it, which ends with its connection unless it is committed.
pub struct Copied<'a> {
    connection: Lease<'a>,
    committed: bool,
}

impl<'a> Copied<'a> {
    /// Waits until it may write to all of `tables`.
    pub fn begin(pool: &'a Pool, tables: &[&Table]) -> Result<Self> {
        let mut copied = Self { connection: pool.lease()?, committed: false };
        locks::begin_writing(&mut copied, tables)?;
        Ok(copied)
    }

    pub fn copy(&mut self, tables: &[TableRows]) -> Result<()> {
        let mut with_rows = tables.iter().filter(|rows| rows.count > 0);
        with_rows.try_for_each(|rows| self.copy_into(&quote(rows.table.name), rows))
    }

    fn copy_into(&mut self, target: &str, rows: &TableRows) -> Result<()> {
        let name = rows.table.name;
        let copy = self.connection.copy(&ddl::copy_into(target, rows.table), rows.pieces());
        let count = copy.with_context(|| format!("cannot write to the table {name}"))?;
        ensure!(
            count == rows.count,
            "the table {name} took {count} of {} rows; a trigger drops rows",
            rows.count
        );
        Ok(())
    }

    pub fn commit(mut self) -> Result<()> {
        self.run("COMMIT")?;
        self.committed = true;
        Ok(())
    }
}

impl Deref for Copied<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Copied<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

pub struct Blocks<'a> {
    copied: Copied<'a>,
    course: Arc<Course<'a>>,
    /// Where the blocks come from, until a batch has noted that.
    source: Option<&'a Mutex<Option<String>>>,
}

impl<'a> Blocks<'a> {
    /// Begins a transaction, and writes the batch's rows.
    pub fn stage(pool: &'a Pool, course: Arc<Course<'a>>, batch: &Batch) -> Result<Self> {
        let mut is_changed: Vec<bool> = batch.tables.iter().map(|rows| rows.count > 0).collect();
        batch.marks.iter().for_each(|(marked, _)| is_changed[marked.table] = true);
        let changed = batch.tables.iter().zip(is_changed).filter(|(_, is_changed)| *is_changed);
        let tables: Vec<&Table> = changed.map(|(rows, _)| rows.table).collect();
        let mut blocks = Self { copied: Copied::begin(pool, &tables)?, course, source: None };
        blocks.add(batch)?;
        Ok(blocks)
    }

    pub fn noting(self, source: &'a Mutex<Option<String>>) -> Self {
        Self { source: Some(source), ..self }
    }

    /// Only now are the rows of all earlier batches visible.
    fn set_marks(&mut self, batch: &Batch) -> Result<()> {
        let mut marks = batch.marks.clone();
        marks.sort_unstable();
        for marks in marks.chunk_by(|(a, _), (b, _)| (a.table, a.column) == (b.table, b.column)) {
            let table = self.course.schema.tables[marks[0].0.table];
            let column = table.marks[marks[0].0.column].name;
            let (ids, values): (Vec<i64>, Vec<i64>) =
                marks.iter().map(|(row, value)| (row.id as i64, *value as i64)).unzip();
            let set = self.copied.execute(
                &format!(
                    "UPDATE ONLY {} AS t SET {column} = m.value FROM unnest($1::bigint[], $2::bigint[]) AS m (id, value)
                     WHERE t.id = m.id AND t.{column} IS NULL",
                    quote(table.name),
                    column = quote(column),
                ),
                args![ids, values],
            )?;
            let missed = marks.len() as u64 - set;
            ensure!(
                missed == 0,
                "{missed} rows of {} are missing, or have their {column} already",
                table.name
            );
        }
        Ok(())
    }
}

impl Staged for Blocks<'_> {
    fn add(&mut self, batch: &Batch) -> Result<()> {
        for rows in batch.tables.iter().filter(|rows| rows.count > 0) {
            // The rows of a table that is not written are put aside, to amend it.
            let target = if self.course.copies(rows.table) {
                quote(rows.table.name)
            } else {
                amend::begin(&mut self.copied, &self.course, rows.table)?
            };
            self.copied.copy_into(&target, rows)?;
        }
        pages::write(&mut self.copied, self.course.lane, &batch.journal)
    }

    fn settle(&mut self, batch: &Batch) -> Result<()> {
        let course = &*self.course.clone();
        let Batch { follows, blocks, first, tip, horizon, node_height, .. } = *batch;
        course.take_turn(&mut self.copied)?;
        // A piece of a block moves nothing.
        let moves = !batch.journal.is_empty();
        if moves {
            books::move_cursor(&mut self.copied, course.lane, follows, (blocks, tip), horizon)?;
        }
        if moves && course.lane != Lane::Main {
            amend::check_chain(&mut self.copied, course, batch)?;
        }
        self.set_marks(batch)?;
        amend::apply(&mut self.copied, course, batch)?;
        bulk::delete_spare(&mut self.copied, course.schema, &batch.tables)?;
        prune::after(&mut self.copied, course, batch)?;
        if !moves || course.lane != Lane::Main {
            return Ok(());
        }
        if let Some(source) = self.source.and_then(|source| source.lock().take()) {
            books::note_source(&mut self.copied, &source)?;
        }
        // The reader notes it too, and must not wait for a commit that waits for its pieces.
        if node_height.is_some() && !batch.ends_in_block {
            books::note_node_height(&mut self.copied, node_height)?;
        }
        if let Some((first, tip)) = first.zip(tip).filter(|_| !course.schema.scripts.after_blocks.is_empty())
        {
            self.copied.run(&with_heights(course.schema.scripts.after_blocks, first.height, tip.height))?;
        }
        if let Some(height) = batch.final_height.filter(|_| !batch.ends_in_block) {
            finality::raise(&mut self.copied, course.schema, height)?;
        }
        if first.is_some() {
            books::add_event(&mut self.copied, first, tip)?;
        }
        Ok(())
    }

    fn ensure_nobody_waits(&mut self) -> Result<()> {
        locks::ensure_nobody_waits(&mut self.copied)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.copied.commit()
    }
}

impl Drop for Copied<'_> {
    fn drop(&mut self) {
        if !self.committed {
            self.connection.abandon();
        }
    }
}
