//! One batch on one connection: copy, wait for the turn, mark, move the cursor, commit.

use anyhow::{Context, Result, ensure};
use chainsink_engine::schema::Schema;
use chainsink_engine::{Batch, Staged};

use crate::books;
use crate::connection::args;
use crate::ddl::{self, quote};
use crate::pool::Lease;

pub struct Copied<'a> {
    connection: Lease<'a>,
    schema: &'a Schema,
    batch: &'a Batch,
    committed: bool,
}

impl<'a> Copied<'a> {
    pub fn new(connection: Lease<'a>, schema: &'a Schema, batch: &'a Batch) -> Result<Self> {
        let mut copied = Self { connection, schema, batch, committed: false };
        copied.connection.run("BEGIN")?;
        for rows in batch.tables.iter().filter(|rows| rows.count > 0) {
            let name = rows.table.name;
            let copy = copied.connection.copy(&ddl::copy_into(rows.table), rows.pieces());
            let count = copy.with_context(|| format!("cannot write to the table {name}"))?;
            ensure!(
                count == rows.count,
                "the table {name} took {count} of {} rows; a trigger drops rows",
                rows.count
            );
        }
        books::write_journal(&mut copied.connection, &batch.journal)?;
        Ok(copied)
    }

    /// Only now are the rows of all earlier batches visible.
    fn set_marks(&mut self) -> Result<()> {
        let mut marks = self.batch.marks.clone();
        marks.sort_unstable();
        for marks in marks.chunk_by(|(a, _), (b, _)| (a.table, a.column) == (b.table, b.column)) {
            let table = self.schema.tables[marks[0].0.table];
            let column = table.marks[marks[0].0.column].name;
            let (ids, values): (Vec<i64>, Vec<i64>) =
                marks.iter().map(|(row, value)| (row.id as i64, *value as i64)).unzip();
            let set = self.connection.execute(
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

impl Staged for Copied<'_> {
    fn commit(mut self: Box<Self>) -> Result<()> {
        self.set_marks()?;
        let Batch { follows, blocks, first, tip, horizon, node_height, .. } = *self.batch;
        books::move_cursor(&mut self.connection, follows, (blocks, tip), horizon)?;
        if node_height.is_some() {
            books::note_node_height(&mut self.connection, node_height)?;
        }
        if first.is_some() {
            books::add_event(&mut self.connection, first, tip)?;
        }
        self.connection.run("COMMIT")?;
        self.committed = true;
        Ok(())
    }
}

impl Drop for Copied<'_> {
    fn drop(&mut self) {
        if !self.committed {
            self.connection.abandon();
        }
    }
}
