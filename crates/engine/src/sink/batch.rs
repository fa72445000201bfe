//! A run of blocks as rows: the unit that commits. Rows are in PostgreSQL's binary `COPY` format, for every sink.

use std::borrow::Cow;

use crate::block::Point;
use crate::schema::{Column, ColumnType, Id, Integer, JsonStorage, Row, Table, turn_json_into_text};
use crate::sink::journal::{Marked, Page};
use crate::sink::position::Horizon;

pub struct Batch {
    /// How many blocks the sink must hold before this batch, and the last of them. `None` before genesis.
    pub follows: Option<(u64, Option<Point>)>,
    /// How many it holds afterwards.
    pub blocks: u64,
    pub first: Option<Point>,
    pub tip: Option<Point>,
    /// For an archive, the height at which the blocks' partition starts.
    pub partition: u64,
    /// Set if the rows' marks may point past `tip`.
    pub horizon: Option<Horizon>,
    /// Set if outputs that the first so many blocks spend were left out.
    pub pruned_to: Option<u64>,
    /// In the schema's order. Those of a table that is not written are the rows to amend.
    pub tables: Vec<TableRows>,
    /// Marks on rows of earlier batches, and their values.
    pub marks: Vec<(Marked, u64)>,
    pub journal: Vec<Page>,
    /// How far the node was, if the blocks come from one.
    pub node_height: Option<u64>,
    /// Up to where the blocks are final, if their source can tell.
    pub final_height: Option<u64>,
    /// Whether the last rows are of a block that goes on in the next batch.
    pub ends_in_block: bool,
    /// See [`Rows::after_commit`](crate::Rows::after_commit).
    pub(crate) after_commit: Vec<Box<dyn FnOnce() + Send>>,
    /// The size of the blocks, for progress.
    pub(crate) raw_bytes: u64,
    /// About how much memory the rows take.
    pub(crate) row_bytes: usize,
}

impl Batch {
    pub(crate) fn added_blocks(&self) -> u64 {
        self.blocks - self.follows.map_or(0, |(blocks, _)| blocks)
    }

    /// Merges the counts of the next batch of the same commit into this one, for the report on their commit. Both are
    /// written by now, so the rows are dropped.
    pub(crate) fn stand_for(&mut self, mut next: Self) {
        next.follows = self.follows;
        next.raw_bytes += self.raw_bytes;
        next.after_commit.splice(..0, self.after_commit.drain(..));
        (next.tables, next.marks) = Default::default();
        *self = next;
    }
}

pub struct TableRows {
    pub table: &'static Table,
    pub count: u64,
    /// No row has a lower id.
    pub first_id: u64,
    json_as_text: bool,
    /// Whole rows without their marks, which a later block of the batch may still set.
    buffers: Vec<Vec<u8>>,
    /// Where each row ends in its buffer, for a table with marks.
    ends: Vec<usize>,
    /// Each row's marks, 0 where unset.
    marks: Vec<u64>,
}

/// Buffers of one size are reused by the allocator, never copied to grow, and stay in the processor's cache
/// on both ends of the connection.
const BUFFER_BYTES: usize = 64 << 10;
const ROOM_FOR_A_ROW: usize = 4 << 10;

impl TableRows {
    pub(crate) fn new(table: &'static Table, first_id: u64, json: JsonStorage) -> Self {
        let json_as_text = json == JsonStorage::Text && table.columns.iter().any(Column::is_json);
        Self {
            table,
            count: 0,
            first_id,
            json_as_text,
            buffers: Vec::new(),
            ends: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// Returns the bytes that the row takes.
    #[inline]
    pub(crate) fn push<R: Row>(&mut self, id: u64, row: &R) -> usize {
        let table = R::table();
        let buffer = match self.buffers.last_mut() {
            Some(buffer) if buffer.len() < BUFFER_BYTES - ROOM_FOR_A_ROW => buffer,
            // Most tables get only a few rows in a batch.
            last => {
                let capacity = if last.is_some() { BUFFER_BYTES } else { ROOM_FOR_A_ROW };
                self.buffers.push_mut(Vec::with_capacity(capacity))
            }
        };
        let start = buffer.len();
        let counted = table.ids.are_in_rows();
        let fields = usize::from(counted) + table.columns.len() + table.marks.len();
        buffer.extend_from_slice(&(fields as u16).to_be_bytes());
        if counted {
            Id::encode(&id, buffer);
        }
        let columns = buffer.len();
        row.encode(buffer);
        if self.json_as_text {
            turn_json_into_text(table.columns, buffer, columns);
        }
        self.count += 1;
        if !table.marks.is_empty() {
            self.ends.push(buffer.len());
            self.marks.resize(self.marks.len() + table.marks.len(), 0);
        }
        buffer.len() - start
    }

    #[inline]
    pub(crate) fn mark_last(&mut self, column: usize, value: u64) {
        let row = self.marks.len() - self.table.marks.len();
        self.marks[row + column] = value;
    }

    /// The mark of the row with this id, unless the row is of an earlier batch. No id may have been left out.
    #[inline]
    pub(crate) fn mark_mut(&mut self, id: u64, column: usize) -> Option<&mut u64> {
        self.marks.get_mut(id.checked_sub(self.first_id)? as usize * self.table.marks.len() + column)
    }

    /// The rows as [`buffers`](Self::buffers) gives them, but without the marks. Each row's count of fields still
    /// includes the marks.
    pub fn unmarked(&self) -> &[Vec<u8>] {
        &self.buffers
    }

    /// The rows in binary `COPY` format, without its header and trailer.
    pub fn buffers(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let mut rows = self.ends.iter().zip(self.marks.chunks(self.table.marks.len().max(1)));
        self.buffers.iter().map(move |buffer| {
            if self.table.marks.is_empty() {
                return Cow::from(buffer);
            }
            let (mut marked, mut start) = (Vec::with_capacity(2 * BUFFER_BYTES), 0);
            while start < buffer.len()
                && let Some((&end, marks)) = rows.next()
            {
                marked.extend_from_slice(&buffer[std::mem::replace(&mut start, end)..end]);
                for (&mark, column) in marks.iter().zip(self.table.marks) {
                    let mark = (mark != 0).then_some(mark);
                    // A mark that is no id is an integer.
                    match column.references {
                        Some(_) => Option::<Id>::encode(&mark, &mut marked),
                        None => Option::<Integer>::encode(&mark, &mut marked),
                    }
                }
            }
            Cow::from(marked)
        })
    }
}
