//! One batch on one connection: copy, wait for the turn, mark, move the cursor, commit.

use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result, ensure};
use chainsink_engine::schema::Schema;
use chainsink_engine::{Batch, Staged};

use crate::books;
use crate::connection::{Connection, args};
use crate::ddl::{self, quote};
use crate::pool::{Lease, Pool};

/// A transaction with rows in it, which ends with its connection unless it is committed.
pub struct Copied<'a> {
    connection: Lease<'a>,
    committed: bool,
}

impl<'a> Copied<'a> {
    pub fn begin(pool: &'a Pool) -> Result<Self> {
        let mut copied = Self { connection: pool.lease()?, committed: false };
        copied.run("BEGIN")?;
        Ok(copied)
    }

    pub fn copy(&mut self, batch: &Batch) -> Result<()> {
        for rows in batch.tables.iter().filter(|rows| rows.count > 0) {
            let name = rows.table.name;
            let copy = self.connection.copy(&ddl::copy_into(rows.table), rows.pieces());
            let count = copy.with_context(|| format!("cannot write to the table {name}"))?;
            ensure!(
                count == rows.count,
                "the table {name} took {count} of {} rows; a trigger drops rows",
                rows.count
            );
        }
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
    pub copied: Copied<'a>,
    pub schema: &'a Schema,
}

impl Blocks<'_> {
    /// Only now are the rows of all earlier batches visible.
    fn set_marks(&mut self, batch: &Batch) -> Result<()> {
        let mut marks = batch.marks.clone();
        marks.sort_unstable();
        for marks in marks.chunk_by(|(a, _), (b, _)| (a.table, a.column) == (b.table, b.column)) {
            let table = self.schema.tables[marks[0].0.table];
            let column = table.marks[marks[0].0.column].name;
            let (ids, values): (Vec<i64>, Vec<i64>) =
                marks.iter().map(|(row, value)| (row.id as i64, *value as i64)).unzip();
            let set = self.copied.execute(
                &format!(
                    "UPDATE {} AS t SET {column} = m.value FROM unnest($1::bigint[], $2::bigint[]) AS m (id, value)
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
        self.copied.copy(batch)?;
        books::write_journal(&mut self.copied, &batch.journal)
    }

    fn settle(&mut self, batch: &Batch) -> Result<()> {
        self.set_marks(batch)?;
        let Batch { follows, blocks, first, tip, horizon, node_height, .. } = *batch;
        // A piece of a block moves nothing.
        if batch.journal.is_empty() {
            return Ok(());
        }
        books::move_cursor(&mut self.copied, follows, (blocks, tip), horizon)?;
        if node_height.is_some() {
            books::note_node_height(&mut self.copied, node_height)?;
        }
        if first.is_some() {
            books::add_event(&mut self.copied, first, tip)?;
        }
        Ok(())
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
