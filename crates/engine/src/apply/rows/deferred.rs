//! Rows that one block brings by the million.
//!
//! The first block of an epoch may pay a reward to every account. Into indexed tables, that would hold the next blocks
//! up for many seconds. So there the block only reserves the ids, and its rows commit on their own: all at once, after
//! the block, and in order. This is an exception to "every commit is a whole prefix". After a crash between the two,
//! [`Chain::resume`](crate::Chain::resume) finds the rows that are missing, and passes them again.

use anyhow::Result;

use crate::apply::rows::Rows;
use crate::schema::{Row, Schema};
use crate::sink::batch::TableRows;
use crate::sink::live::TakeRows;

/// Fewer go into indexed tables in a fraction of a second.
pub const FEW_ROWS: u64 = 10_000;
const BYTES_AT_ONCE: usize = 4 << 20;

type Fill = dyn FnOnce(&mut DeferredRows<'_>) -> Result<()> + Send;

/// A block's rows that are still to be written.
pub(crate) struct Deferred {
    /// They are due once the sink holds so many blocks.
    pub blocks: u64,
    fill: Box<Fill>,
}

impl Deferred {
    pub fn hand_to(self, schema: &Schema, take: &mut TakeRows<'_>) -> Result<()> {
        let take = &mut |rows: &[TableRows]| take(rows);
        let mut rows = DeferredRows { schema, tables: &mut no_rows(schema), bytes: 0, take: Some(take) };
        (self.fill)(&mut rows)?;
        rows.hand_on()
    }
}

pub struct DeferredRows<'a> {
    schema: &'a Schema,
    tables: &'a mut Vec<TableRows>,
    bytes: usize,
    /// `None` if the rows stay in their block's batch.
    take: Option<&'a mut TakeRows<'a>>,
}

impl DeferredRows<'_> {
    /// Adds rows with their ids, which [`Rows::reserve`](crate::Rows::reserve) has set aside.
    pub fn extend<R: Row>(&mut self, rows: impl IntoIterator<Item = (u64, R)>) -> Result<()> {
        let ordinal = self.schema.ordinal_of(R::table());
        for (id, row) in rows {
            self.bytes += self.tables[ordinal].push(id, &row);
            if self.bytes >= BYTES_AT_ONCE {
                self.hand_on()?;
            }
        }
        Ok(())
    }

    #[inline]
    fn hand_on(&mut self) -> Result<()> {
        let Some(take) = &mut self.take else { return Ok(()) };
        take(self.tables)?;
        (*self.tables, self.bytes) = (no_rows(self.schema), 0);
        Ok(())
    }
}

fn no_rows(schema: &Schema) -> Vec<TableRows> {
    schema.tables.iter().map(|table| TableRows::new(table, 0, schema.json)).collect()
}

impl Rows<'_> {
    /// Sets the table's next ids aside, for rows that are [deferred](Self::defer).
    pub fn reserve<R: Row>(&mut self, count: u64) {
        self.skip_to::<R>(self.next_id::<R>() + count);
    }

    /// Adds about `count` rows to the schema's [deferred tables](crate::schema::DeferredTables). They appear all at
    /// once: with this block, or, if they are many and the tables have indexes, soon after it.
    pub fn defer(
        &mut self,
        count: u64,
        fill: impl FnOnce(&mut DeferredRows<'_>) -> Result<()> + Send + 'static,
    ) {
        if !self.writes_deferred_rows() {
            return;
        }
        if count > FEW_ROWS && self.is_indexed() {
            return self.deferred.push(Deferred { blocks: self.position.blocks + 1, fill: Box::new(fill) });
        }
        let mut rows =
            DeferredRows { schema: self.schema, tables: &mut self.batch.tables, bytes: 0, take: None };
        let filled = fill(&mut rows);
        self.batch.row_bytes += rows.bytes;
        self.keep_failure(filled);
    }

    /// Adds the deferred rows that a stored block lacks.
    pub fn defer_missing(&mut self, fill: impl FnOnce(&mut DeferredRows<'_>) -> Result<()> + Send + 'static) {
        if self.writes_deferred_rows() {
            self.deferred.push(Deferred { blocks: self.position.blocks, fill: Box::new(fill) });
        }
    }

    pub fn writes_deferred_rows(&self) -> bool {
        self.is_writing() && self.schema.deferred_tables().iter().any(|table| self.scope.writes(table))
    }
}
