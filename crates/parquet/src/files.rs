//! The files that are being written, one for each table. Rows wait until they fill a row group, which is
//! encoded on a thread of its own and appended in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;
use chainsink_engine::Budget;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use crate::encode::{self, RowGroup};
use crate::shape::Shape;
use crate::storage::{Draft, Storage};

/// The most bytes in a row group, before compression.
const LARGEST_ROW_GROUP: usize = 32 << 20;
/// Besides its rows, a thread has pages and a compressor for each column.
const SHARE_FOR_A_THREAD: usize = 4 << 20;
/// Smaller pieces of rows are joined.
const PIECE_BYTES: usize = 64 << 10;
/// About what a column's description takes in memory, for each row group, until its file is closed.
const FOOTER_BYTES: usize = 1 << 10;

struct TableFile {
    shape: Arc<Shape>,
    waiting: Vec<Vec<u8>>,
    waiting_bytes: usize,
    file: Option<SerializedFileWriter<Draft>>,
}

pub struct Closed {
    pub table: String,
    pub rows: u64,
    pub bytes: u64,
    pub draft: Draft,
}

pub struct OpenFiles {
    storage: Arc<dyn Storage>,
    tables: Vec<TableFile>,
    /// The row groups that are being encoded, oldest first, each with the index of its table.
    encoding: VecDeque<(usize, JoinHandle<Result<RowGroup>>)>,
    threads: usize,
    /// The memory that each of three things may take: rows that wait, row groups being encoded, and footers.
    share: usize,
    footer_bytes: usize,
}

impl OpenFiles {
    pub fn new(storage: Arc<dyn Storage>, shapes: &[Arc<Shape>], budget: &Budget) -> Self {
        let table = |shape: &Arc<Shape>| TableFile {
            shape: shape.clone(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            file: None,
        };
        Self {
            storage,
            tables: shapes.iter().map(table).collect(),
            encoding: VecDeque::new(),
            threads: (budget.mark_bytes / SHARE_FOR_A_THREAD).clamp(1, budget.jobs + 1),
            // The budget for marks is free here, since this sink has no look-ahead.
            share: budget.mark_bytes,
            footer_bytes: 0,
        }
    }

    pub fn add(&mut self, index: usize, piece: Vec<u8>) -> Result<()> {
        let table = &mut self.tables[index];
        table.waiting_bytes += piece.len();
        match table.waiting.last_mut() {
            Some(last) if last.len() + piece.len() <= PIECE_BYTES => last.extend(piece),
            _ => table.waiting.push(piece),
        }
        if table.waiting_bytes >= LARGEST_ROW_GROUP.min(self.share / self.threads) {
            self.encode(index)?;
        } else if self.tables.iter().map(|table| table.waiting_bytes).sum::<usize>() > self.share {
            self.encode_fullest()?;
        }
        Ok(())
    }

    /// False if no rows wait.
    fn encode_fullest(&mut self) -> Result<bool> {
        let waiting = (0..self.tables.len()).filter(|&index| !self.tables[index].waiting.is_empty());
        let Some(fullest) = waiting.max_by_key(|&index| self.tables[index].waiting_bytes) else {
            return Ok(false);
        };
        self.encode(fullest)?;
        Ok(true)
    }

    fn encode(&mut self, index: usize) -> Result<()> {
        while self.encoding.len() >= self.threads
            || self.encoding.front().is_some_and(|(_, job)| job.is_finished())
        {
            self.append_oldest()?;
        }
        let table = &mut self.tables[index];
        let (shape, pieces) = (table.shape.clone(), std::mem::take(&mut table.waiting));
        table.waiting_bytes = 0;
        self.encoding.push_back((
            index,
            std::thread::Builder::new().spawn(move || encode::row_group(&shape, pieces))?,
        ));
        Ok(())
    }

    fn append_oldest(&mut self) -> Result<()> {
        let Some((index, job)) = self.encoding.pop_front() else { return Ok(()) };
        let columns = job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        self.footer_bytes += FOOTER_BYTES * columns.len();
        let mut group = self.open(index)?.next_row_group()?;
        columns.into_iter().try_for_each(|(pages, closed)| group.append_column(&pages, closed))?;
        group.close()?;
        Ok(())
    }

    fn open(&mut self, index: usize) -> Result<&mut SerializedFileWriter<Draft>> {
        let TableFile { shape, file, .. } = &mut self.tables[index];
        Ok(match file {
            Some(file) => file,
            None => {
                let properties =
                    Arc::new(WriterProperties::builder().set_offset_index_disabled(true).build());
                file.insert(SerializedFileWriter::new(
                    self.storage.draft()?,
                    shape.descriptor.root_schema_ptr(),
                    properties,
                )?)
            }
        })
    }

    pub fn are_full(&self, file_bytes: u64) -> bool {
        let mut files = self.tables.iter().filter_map(|table| table.file.as_ref());
        self.footer_bytes > self.share || files.any(|file| file.bytes_written() as u64 >= file_bytes)
    }

    /// A table without rows gets a file only `with_empty`.
    pub fn close(&mut self, with_empty: bool) -> Result<Vec<Closed>> {
        while self.encode_fullest()? {}
        while !self.encoding.is_empty() {
            self.append_oldest()?;
        }
        self.footer_bytes = 0;
        let mut closed = Vec::new();
        for index in 0..self.tables.len() {
            if with_empty {
                self.open(index)?;
            }
            let TableFile { shape, file, .. } = &mut self.tables[index];
            let Some(file) = file.take() else { continue };
            let rows = file.flushed_row_groups().iter().map(|group| group.num_rows() as u64).sum();
            let draft = file.into_inner()?;
            closed.push(Closed {
                table: shape.name.clone(),
                rows,
                bytes: draft.file.metadata()?.len(),
                draft,
            });
        }
        Ok(closed)
    }
}
