//! What waits in spools until the draft is published: the tables that cannot be drafted, their marks, and the journal.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use chainsink_engine::journal::{Marked, Page};
use chainsink_engine::schema::Event;
use chainsink_engine::{Batch, Point};
use chainsink_pages::{Folder, Spool, take_bytes, take_number};
use serde::{Deserialize, Serialize};

use crate::bookkeeping::journal_pages;
use crate::bookkeeping::lanes::{Lane, LaneContext};
use crate::server::connection::Connection;
use crate::tables::ddl;
use crate::tables::ddl::quote;
use crate::write::blocks::set_marks;

/// Journal pages are inserted in statements of about this size.
const JOURNAL_BYTES_AT_ONCE: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    /// A record is a table's ordinal, a count of rows, and those rows.
    rows: Spool,
    /// A record is one batch's marks.
    marks: Spool,
    /// A record is a page's count of blocks, its tip and its bytes.
    journal: Spool,
    pub first_block: Option<Point>,
}

impl Waiting {
    pub fn new() -> Self {
        Self {
            rows: Spool::new("rows"),
            marks: Spool::new("marks"),
            journal: Spool::new("journal"),
            first_block: None,
        }
    }

    /// `waits` is given a table's ordinal.
    pub fn add(&mut self, batch: &Batch, waits: impl Fn(usize) -> bool, files: &Folder) -> Result<()> {
        self.first_block = self.first_block.or(batch.first);
        for (ordinal, rows) in batch.tables.iter().enumerate() {
            if rows.count > 0 && waits(ordinal) {
                self.rows.put_number(ordinal as u64);
                self.rows.put_number(rows.count);
                self.rows.put_bytes(&rows.buffers().collect::<Vec<_>>().concat());
                self.rows.end_record(files)?;
            }
        }
        if !batch.marks.is_empty() {
            self.marks.put_bytes(&postcard::to_stdvec(&batch.marks)?);
            self.marks.end_record(files)?;
        }
        for page in &batch.journal {
            self.journal.put_number(page.blocks);
            self.journal.put_bytes(&postcard::to_stdvec(&page.tip)?);
            self.journal.put_bytes(&page.bytes);
            self.journal.end_record(files)?;
        }
        Ok(())
    }

    /// Writes it all, as the batches would have. Part of a transaction.
    pub fn write(
        &self,
        connection: &mut Connection,
        context: &LaneContext<'_>,
        files: &Folder,
    ) -> Result<()> {
        let (schema, mut tables) = (context.schema, BTreeSet::new());
        self.rows.for_each(files, |record| {
            let (ordinal, count) = (take_number(record)? as usize, take_number(record)?);
            let table = schema.tables[ordinal];
            let copied =
                connection.copy(&ddl::copy_into(&quote(table.name), table), [take_bytes(record)?].iter())?;
            ensure!(
                copied == count,
                "the table {} took {copied} of {count} rows; a trigger drops rows",
                table.name
            );
            tables.insert(ordinal);
            Ok(())
        })?;
        self.marks.for_each(files, |record| {
            set_marks(connection, schema, &postcard::from_bytes::<Vec<(Marked, u64)>>(take_bytes(record)?)?)
        })?;
        for ordinal in tables {
            connection.run_at(schema, &Event::RowsAdded(schema.tables[ordinal]))?;
        }
        self.write_journal(connection, files)
    }

    fn write_journal(&self, connection: &mut Connection, files: &Folder) -> Result<()> {
        let (mut pages, mut bytes) = (Vec::new(), 0);
        self.journal.for_each(files, |record| {
            let (blocks, tip) = (take_number(record)?, postcard::from_bytes(take_bytes(record)?)?);
            bytes += pages.push_mut(Page { blocks, tip, bytes: take_bytes(record)?.to_vec() }).bytes.len();
            if bytes >= JOURNAL_BYTES_AT_ONCE {
                journal_pages::write(connection, Lane::Main, &std::mem::take(&mut pages))?;
                bytes = 0;
            }
            Ok(())
        })?;
        journal_pages::write(connection, Lane::Main, &pages)
    }
}
