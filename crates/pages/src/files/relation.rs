//! The files of a relation. Its blocks are numbered through segments of 1 GB, each in a file of its own (`md.c`).

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::files::folder::{Folder, Write};
use crate::page::PAGE_BYTES;

const SEGMENT_BLOCKS: u32 = 131_072;

/// A table or an index that has been written whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relation {
    pub blocks: u32,
    pub rows: u64,
    /// Each file's name in the folder, and what must follow the relation's number in its name on the server.
    pub files: Vec<(String, String)>,
}

/// One of a relation's forks: its main one, or its visibility map.
#[derive(Serialize, Deserialize)]
pub struct Fork {
    name: String,
    /// How many blocks have been given out.
    blocks: u32,
    /// Pages of consecutive blocks in one segment, which are not yet written.
    buffer: Vec<u8>,
    first_in_buffer: u32,
}

fn segment_suffix(segment: u32) -> String {
    if segment == 0 { String::new() } else { format!(".{segment}") }
}

impl Fork {
    pub fn new(name: String) -> Self {
        Self { name, blocks: 0, buffer: Vec::new(), first_in_buffer: 0 }
    }

    #[inline]
    pub fn blocks(&self) -> u32 {
        self.blocks
    }

    /// Gives out the next block. Each must be written exactly once, in any order.
    pub fn allocate(&mut self) -> Result<u32> {
        let block = self.blocks;
        self.blocks = block.checked_add(1).context("a relation has outgrown PostgreSQL's limit of 32 TB")?;
        Ok(block)
    }

    pub fn append(&mut self, page: &[u8], folder: &Folder) -> Result<()> {
        let block = self.allocate()?;
        self.write(block, page, folder)
    }

    pub fn write(&mut self, block: u32, page: &[u8], folder: &Folder) -> Result<()> {
        let follows_buffer = block == self.first_in_buffer + (self.buffer.len() / PAGE_BYTES) as u32;
        let is_full = self.buffer.len() >= folder.buffer_bytes();
        if is_full || !follows_buffer || block.is_multiple_of(SEGMENT_BLOCKS) {
            self.flush(folder)?;
            self.first_in_buffer = block;
        }
        if is_full {
            self.buffer.reserve_exact(folder.buffer_bytes());
        }
        self.buffer.extend_from_slice(page);
        Ok(())
    }

    fn file_and_offset(&self, block: u32) -> (String, u64) {
        let file = format!("{}{}", self.name, segment_suffix(block / SEGMENT_BLOCKS));
        (file, u64::from(block % SEGMENT_BLOCKS) * PAGE_BYTES as u64)
    }

    fn flush(&mut self, folder: &Folder) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let (file, offset) = self.file_and_offset(self.first_in_buffer);
        let bytes = std::mem::take(&mut self.buffer);
        folder.write(Write { file, offset, bytes, first_block: Some(self.first_in_buffer) })
    }

    /// Gives the pages from this block on. All of them must have been written.
    pub fn read_from(
        mut self,
        first: u32,
        folder: &Folder,
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.flush(folder)?;
        folder.wait()?;
        let mut page = vec![0; PAGE_BYTES];
        (first..self.blocks).try_for_each(|block| {
            let (file, offset) = self.file_and_offset(block);
            folder.read(&file, offset, &mut page)?;
            each(&page)
        })
    }

    /// `fork_suffix` is what PostgreSQL puts in the names of this fork's files. There must be a block.
    pub fn finish(mut self, fork_suffix: &str, rows: u64, folder: &Folder) -> Result<Relation> {
        self.flush(folder)?;
        let suffixes = (0..self.blocks.div_ceil(SEGMENT_BLOCKS)).map(segment_suffix);
        let files =
            suffixes.map(|suffix| (format!("{}{suffix}", self.name), format!("{fork_suffix}{suffix}")));
        Ok(Relation { blocks: self.blocks, rows, files: files.collect() })
    }
}
