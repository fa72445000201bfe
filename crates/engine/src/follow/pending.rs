//! Blocks that have arrived from a node and are not final yet.
//!
//! They are one unbroken chain that follows the archive's tip. A thousand large ones would not fit in memory, so
//! their bytes lie in nameless files. A file goes with the last of its blocks.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::block::{Hash, Header, Point};
use crate::support::error::WithHint;

const BLOCKS_IN_A_FILE: usize = 128;

pub struct Pending {
    /// The last block that was final. `None` is genesis.
    base: Option<Point>,
    /// Oldest first.
    blocks: VecDeque<Block>,
    spill_folder: PathBuf,
    /// How many blocks have been put in the newest file.
    blocks_in_file: usize,
}

/// Its pieces lie from `start` to `end` in the file, each after its length.
pub struct Block {
    pub header: Header,
    file: Arc<File>,
    start: u64,
    end: u64,
}

impl Block {
    pub fn bytes(&self) -> u64 {
        self.end - self.start
    }

    pub fn add_piece(&mut self, piece: &[u8]) -> Result<()> {
        for bytes in [&(piece.len() as u64).to_le_bytes(), piece] {
            self.file.write_all_at(bytes, self.end).context("cannot put a block aside until it is final")?;
            self.end += bytes.len() as u64;
        }
        Ok(())
    }

    /// Moves the next piece into `piece`. False if there is none.
    pub fn take_piece(&mut self, piece: &mut Vec<u8>) -> io::Result<bool> {
        if self.start == self.end {
            return Ok(false);
        }
        let mut length = [0; size_of::<u64>()];
        self.file.read_exact_at(&mut length, self.start)?;
        self.start += length.len() as u64;
        piece.resize(u64::from_le_bytes(length) as usize, 0);
        self.file.read_exact_at(piece, self.start)?;
        self.start += piece.len() as u64;
        Ok(true)
    }
}

impl Pending {
    pub fn new(spill_folder: &Path) -> Self {
        Self { base: None, blocks: VecDeque::new(), spill_folder: spill_folder.to_owned(), blocks_in_file: 0 }
    }

    /// Keeps the blocks only if they follow `tip`.
    pub fn start_after(&mut self, tip: Option<Point>) {
        if self.base != tip {
            self.base = tip;
            self.blocks.clear();
        }
    }

    /// Newest first.
    pub fn points(&self) -> impl Iterator<Item = Point> {
        self.blocks.iter().rev().map(|block| block.header.point)
    }

    /// The newest block that has arrived, final or not.
    pub fn tip(&self) -> Option<Point> {
        self.points().next().or(self.base)
    }

    /// Drops the blocks after this one. False, with nothing dropped, if that would undo a final block.
    pub fn go_back(&mut self, to: Option<Hash>) -> bool {
        let kept = match self.blocks.iter().rposition(|block| Some(block.header.point.hash) == to) {
            Some(ordinal) => ordinal + 1,
            None if to == self.base.map(|base| base.hash) => 0,
            None => return false,
        };
        self.blocks.truncate(kept);
        true
    }

    /// A block without pieces, to be filled and then [pushed](Self::push).
    pub fn begin(&mut self, header: Header) -> Result<Block> {
        if self.blocks_in_file < BLOCKS_IN_A_FILE
            && let Some(last) = self.blocks.back()
        {
            self.blocks_in_file += 1;
            return Ok(Block { header, file: last.file.clone(), start: last.end, end: last.end });
        }
        let file = fs::create_dir_all(&self.spill_folder)
            .and_then(|()| tempfile::tempfile_in(&self.spill_folder))
            .with_context(|| format!("cannot write to {}", self.spill_folder.display()))
            .hint("pass a --data-dir that this user may write to")?;
        self.blocks_in_file = 1;
        Ok(Block { header, file: file.into(), start: 0, end: 0 })
    }

    pub fn push(&mut self, block: Block) {
        self.blocks.push_back(block);
    }

    /// The oldest block, if it is no higher than `final_height`.
    pub fn pop_final(&mut self, final_height: u64) -> Option<Block> {
        let block = self.blocks.pop_front_if(|block| block.header.point.height <= final_height)?;
        self.base = Some(block.header.point);
        Some(block)
    }
}
