//! One `blkNNNNN.dat`: its bytes without the XOR key, and the blocks among them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::header::{HEADER_BYTES, Header};
use crate::network::Network;
use crate::piece::Cutter;
use crate::wire::Reader;

pub type XorKey = [u8; 8];

/// SV Node's length for a block whose real length follows.
const LONG_LENGTH: u32 = u32::MAX;
const LONGEST_HEAD: u64 = 16 + HEADER_BYTES as u64;
const SEARCH_BYTES: u64 = 64 << 10;

/// A range of a file's bytes, which are read without the XOR key.
#[derive(Clone)]
pub struct FileSlice {
    file: Arc<File>,
    key: XorKey,
    pub start: u64,
    pub end: u64,
}

pub struct Frame {
    pub header: Header,
    pub block: FileSlice,
    /// The block is known to be damaged, and is used only if the files have no other copy.
    pub is_damaged: bool,
}

/// What a scan went past.
#[derive(Clone, Copy, Default)]
pub struct Skipped {
    pub torn: u64,
    pub without_work: u64,
}

impl Read for FileSlice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.end - self.start).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.start)?;
        let key = self.key_at(self.start);
        let (words, rest) = buffer[..count].as_chunks_mut();
        words
            .iter_mut()
            .for_each(|word| *word = (u64::from_le_bytes(*word) ^ u64::from_le_bytes(key)).to_le_bytes());
        rest.iter_mut().zip(key).for_each(|(byte, key)| *byte ^= key);
        self.start += count as u64;
        Ok(count)
    }
}

impl FileSlice {
    pub fn whole(path: &Path, key: XorKey) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { end: file.metadata()?.len(), file: Arc::new(file), key, start: 0 })
    }

    pub fn part(&self, start: u64, length: u64) -> Self {
        Self { start: start.min(self.end), end: start.saturating_add(length).min(self.end), ..self.clone() }
    }

    pub fn bytes(&self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut part = self.part(start, length);
        let mut bytes = vec![0; (part.end - part.start) as usize];
        part.read_exact(&mut bytes).map(|()| bytes)
    }

    fn key_at(&self, offset: u64) -> XorKey {
        u64::from_le_bytes(self.key).rotate_right(8 * (offset % 8) as u32).to_le_bytes()
    }

    /// Space that the node has set aside holds zeros that the key has not touched.
    fn is_unused(&self, start: u64) -> io::Result<bool> {
        Ok(self.bytes(start, 4)? == self.key_at(start)[..4])
    }

    /// The offset of the next magic, or the end of the file.
    fn search(&self, magic: [u8; 4], from: u64) -> io::Result<u64> {
        for start in (from..self.end).step_by(SEARCH_BYTES as usize) {
            if let Some(at) = memchr::memmem::find(&self.bytes(start, SEARCH_BYTES + 3)?, &magic) {
                return Ok(start + at as u64);
            }
        }
        Ok(self.end)
    }

    /// Lists the blocks by their headers. A block's body is checked only if what follows it suggests a torn write.
    pub fn scan(
        &self,
        network: &Network,
        max_tx_bytes: usize,
        mut each: impl FnMut(Frame),
    ) -> Result<Skipped> {
        let (mut at, mut skipped) = (0, Skipped::default());
        let mut head = self.bytes(at, LONGEST_HEAD)?;
        while at < self.end {
            let mut next = None;
            match self.frame_at(at, &head, network) {
                None => {}
                Some((header, _)) if header.parent() != [0; 32] && !network.has_work(&header) => {
                    skipped.without_work += 1
                }
                Some((_, None)) => skipped.torn += 1,
                Some((header, Some(block))) => {
                    head = self.bytes(block.end, LONGEST_HEAD)?;
                    let is_last = head.is_empty() || self.is_unused(block.end)?;
                    let may_be_torn = is_last && !head.is_empty() && self.is_unused(block.end - 4)?;
                    let is_damaged = !head.starts_with(&network.magic)
                        && (may_be_torn || !is_last)
                        && Cutter::new(block.clone(), 0, max_tx_bytes)
                            .and_then(Cutter::check)
                            .is_err_and(|error| !error.is::<crate::piece::TooLarge>());
                    if is_damaged && (may_be_torn || block.search(network.magic, block.start)? < block.end) {
                        skipped.torn += 1;
                    } else {
                        next = Some(block.end);
                        each(Frame { header, block, is_damaged });
                    }
                }
            }
            if let Some(next) = next {
                at = next;
            } else {
                at = self.search(network.magic, at + 1)?;
                head = self.bytes(at, LONGEST_HEAD)?;
            }
        }
        Ok(skipped)
    }

    /// A header, and its block unless the file ends first.
    fn frame_at(&self, at: u64, head: &[u8], network: &Network) -> Option<(Header, Option<Self>)> {
        let mut reader = Reader(head.strip_prefix(&network.magic)?);
        let length = match reader.u32().ok()? {
            LONG_LENGTH => reader.u64().ok()?,
            length => length.into(),
        };
        let block = self.part(at + (head.len() - reader.0.len()) as u64, length);
        if length <= HEADER_BYTES as u64 {
            return None;
        }
        let is_whole = block.end - block.start == length;
        Some((Header::new(reader.array().ok()?), is_whole.then_some(block)))
    }
}
