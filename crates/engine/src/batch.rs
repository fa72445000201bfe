//! A run of blocks as rows: the unit that commits.

use std::borrow::Cow;

use crate::journal::{Marked, Page};
use crate::schema::{ColumnType, Id, Table};
use crate::{Horizon, Point};

pub struct Batch {
    /// How many blocks the sink must hold before this batch, or `None` if the batch starts with genesis.
    pub follows: Option<u64>,
    /// How many it holds afterwards.
    pub blocks: u64,
    pub tip: Option<Point>,
    /// Set if the rows' marks may point past `tip`.
    pub horizon: Option<Horizon>,
    /// In the schema's order.
    pub tables: Vec<TableRows>,
    /// Marks on rows of earlier batches, and their values.
    pub marks: Vec<(Marked, u64)>,
    pub journal: Vec<Page>,
    /// The size of the blocks, for progress.
    pub(crate) raw_bytes: u64,
}

pub struct TableRows {
    pub table: &'static Table,
    pub count: u64,
    /// The id of the first row, for a table with marks.
    pub(crate) first_id: u64,
    /// Rows without their marks, which a later block of the batch may still set.
    pub(crate) bytes: Vec<u8>,
    /// Where each row ends, for a table with marks.
    pub(crate) ends: Vec<usize>,
    /// Each row's marks, 0 where unset.
    pub(crate) marks: Vec<u64>,
}

/// Small enough to stay in the processor's cache on both ends of the connection.
const PIECE_BYTES: usize = 128 << 10;
const MARKED_ROWS_IN_A_PIECE: usize = 512;

impl TableRows {
    pub(crate) fn new(table: &'static Table, first_id: u64) -> Self {
        Self { table, count: 0, first_id, bytes: Vec::new(), ends: Vec::new(), marks: Vec::new() }
    }

    /// The rows in binary `COPY` format, without its header and trailer. A piece may end inside a row.
    pub fn pieces(&self) -> Box<dyn Iterator<Item = Cow<'_, [u8]>> + '_> {
        if self.table.marks.is_empty() {
            return Box::new(self.bytes.chunks(PIECE_BYTES).map(Cow::Borrowed));
        }
        let mut marks = self.marks.chunks(self.table.marks.len());
        let mut start = 0;
        Box::new(self.ends.chunks(MARKED_ROWS_IN_A_PIECE).map(move |ends| {
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            for (&end, marks) in ends.iter().zip(&mut marks) {
                piece.extend_from_slice(&self.bytes[std::mem::replace(&mut start, end)..end]);
                for &mark in marks {
                    Option::<Id>::encode(&(mark != 0).then_some(mark), &mut piece);
                }
            }
            Cow::Owned(piece)
        }))
    }
}
