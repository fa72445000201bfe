//! A transaction that rows are copied into.

use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result, ensure};
use chainsink_engine::TableRows;
use chainsink_engine::schema::{Event, Schema, Table};

use crate::server::connection::Connection;
use crate::server::locks;
use crate::server::pool::{Lease, Pool};
use crate::tables::ddl;
use crate::tables::ddl::quote;

/// A transaction with rows in it, which ends with its connection unless it is committed.
pub struct CopyTransaction<'a> {
    connection: Lease<'a>,
    committed: bool,
}

impl<'a> CopyTransaction<'a> {
    /// Waits until it may write to all of `tables`.
    pub fn begin(pool: &'a Pool, tables: &[&Table]) -> Result<Self> {
        let mut transaction = Self { connection: pool.lease()?, committed: false };
        locks::begin_writing(&mut transaction, tables)?;
        Ok(transaction)
    }

    pub fn copy(&mut self, tables: &[TableRows]) -> Result<()> {
        let mut with_rows = tables.iter().filter(|rows| rows.count > 0);
        with_rows.try_for_each(|rows| self.copy_into(&quote(rows.table.name), rows))
    }

    pub fn copy_into(&mut self, target: &str, rows: &TableRows) -> Result<()> {
        let name = rows.table.name;
        let copy = self.connection.copy(&ddl::copy_into(target, rows.table), rows.buffers());
        let count = copy.with_context(|| format!("cannot write to the table {name}"))?;
        ensure!(
            count == rows.count,
            "the table {name} took {count} of {} rows; a trigger drops rows",
            rows.count
        );
        Ok(())
    }

    /// Runs the chain's own SQL for each table that has been given rows.
    pub fn announce_rows(&mut self, schema: &Schema, tables: &[TableRows]) -> Result<()> {
        let mut with_rows = tables.iter().filter(|rows| rows.count > 0);
        with_rows.try_for_each(|rows| self.run_at(schema, &Event::RowsAdded(rows.table)))
    }

    pub fn commit(mut self) -> Result<()> {
        self.run("COMMIT")?;
        self.committed = true;
        Ok(())
    }
}

impl Deref for CopyTransaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for CopyTransaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

impl Drop for CopyTransaction<'_> {
    fn drop(&mut self) {
        if !self.committed {
            self.connection.abandon();
        }
    }
}

/// The server needs most of the processor for `COPY`, and fewer threads of ours lose less to switching.
pub fn threads_beside_server(allowed: usize) -> usize {
    allowed.div_ceil(2)
}
