//! One chunk of an ImmutableDB: a file of blocks, and its secondary index of offsets and checksums.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_engine::{Detail, RawBlocks, WithHint, refuse};
use tracing::info;

use crate::block::{Block, body_matches_header};
use crate::cbor::Reader;
use crate::hash::Hash32;

const ENTRY_BYTES: usize = 56;
/// No public network has allowed blocks over 2 MB.
const MAX_BLOCK_BYTES: u64 = 16 << 20;
pub const RESTORE: &str =
    "let cardano-node repair its database, or restore the files from a Mithril snapshot";

pub struct IndexEntry {
    start: u64,
    end: u64,
    /// `None` for a block that the node has not indexed yet.
    checksum: Option<u32>,
    pub hash: Hash32,
    /// For a boundary block, its epoch, which is also the chunk's number.
    pub slot: u64,
}

impl IndexEntry {
    pub fn is_indexed(&self) -> bool {
        self.checksum.is_some()
    }
}

pub struct Chunk {
    path: PathBuf,
    file: File,
    pub entries: Vec<IndexEntry>,
    /// The first entry not yet read.
    pub next: usize,
}

pub fn chunk_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:05}.chunk"))
}

impl Chunk {
    /// The node may be appending to the last chunk, or may have died while it did.
    pub fn open(folder: &Path, number: u64, is_last: bool, slots: u64) -> Result<Self> {
        let path = chunk_path(folder, number);
        let index_path = path.with_extension("secondary");
        let cannot_read = |path: &Path| format!("cannot read {}", path.display());
        // The node writes a block before its entry, so read in the other order.
        let index = std::fs::read(&index_path);
        let file = File::open(&path).with_context(|| cannot_read(&path)).hint(RESTORE)?;
        let index = match index {
            Err(error) if is_last && error.kind() == ErrorKind::NotFound => Vec::new(),
            index => index.with_context(|| cannot_read(&index_path)).hint(RESTORE)?,
        };
        let size = file.metadata().with_context(|| cannot_read(&path))?.len();
        let (entries, torn) = index.as_chunks::<ENTRY_BYTES>();
        let mut chunk = Self { path, file, entries: parse_entries(entries, size), next: 0 };
        if is_last {
            chunk.find_end(size, slots).with_context(|| cannot_read(&chunk.path))?;
        } else if !torn.is_empty() || (entries.is_empty() && size > 0) {
            refuse!("{} is cut short", index_path.display(); "{RESTORE}");
        }
        let first_is_first = chunk.entries.first().is_none_or(|first| first.start == 0);
        if !first_is_first
            || chunk.entries.iter().any(|entry| {
                entry.start >= entry.end || entry.end - entry.start > MAX_BLOCK_BYTES || entry.end > size
            })
        {
            refuse!(
                "{} is damaged or cut short: it does not fit its index", chunk.path.display();
                "{RESTORE}"
            );
        }
        Ok(chunk)
    }

    /// The index may run ahead of the blocks or behind them, so the end is found from the blocks themselves.
    fn find_end(&mut self, size: u64, epoch_slots: u64) -> Result<()> {
        while self.entries.pop_if(|entry| entry.start >= size).is_some() {}
        let mut indexed = self.entries.pop();
        let mut start = indexed.as_ref().map_or(0, |entry| entry.start);
        while let Some(bytes) = self.item_at(start, size)? {
            let end = start + bytes.len() as u64;
            let entry = match indexed.take() {
                Some(entry) => IndexEntry { end, ..entry },
                None if !body_matches_header(&bytes) => break,
                None => {
                    let mut decoded = Vec::new();
                    // If the block cannot be decoded, the load reports why when it gets there.
                    _ = Block::decode_all(
                        [&bytes[..]].into_iter(),
                        epoch_slots,
                        Detail::Full.into(),
                        &mut decoded,
                    );
                    let (hash, slot) =
                        decoded.pop().map(|block| (block.hash, block.slot)).unwrap_or_default();
                    IndexEntry { start, end, checksum: None, hash, slot }
                }
            };
            self.entries.push(entry);
            start = end;
        }
        if start < size {
            info!("leaving out an incomplete block at the end of {}", self.path.display());
        }
        Ok(())
    }

    /// The whole CBOR item that starts here, if there is one.
    fn item_at(&self, start: u64, size: u64) -> Result<Option<Vec<u8>>> {
        let most = (size - start).min(MAX_BLOCK_BYTES);
        let mut window = most.min(8 << 10);
        loop {
            let mut bytes = vec![0; window as usize];
            self.file.read_exact_at(&mut bytes, start)?;
            match Reader::new(&bytes).raw() {
                Ok(item) => return Ok(Some(item.to_vec())),
                Err(error) if error.is_end_of_input() && window < most => window = most.min(window * 4),
                Err(_) => return Ok(None),
            }
        }
    }

    pub fn bytes_left(&self) -> u64 {
        self.entries.get(self.next).zip(self.entries.last()).map_or(0, |(next, last)| last.end - next.start)
    }

    /// Adds blocks until `blocks` has about `bytes`, or the chunk ends.
    pub fn read(&mut self, blocks: &mut RawBlocks, bytes: usize) -> Result<()> {
        let rest = &self.entries[self.next..];
        let Some(first) = rest.first() else { return Ok(()) };
        let room = bytes.saturating_sub(blocks.bytes.len()) as u64;
        let taken = &rest[..rest.partition_point(|entry| entry.start <= first.start + room)];
        let base = blocks.bytes.len();
        let in_buffer = |offset: u64| base + (offset - first.start) as usize;
        blocks.bytes.resize(in_buffer(taken[taken.len() - 1].end), 0);
        self.file
            .read_exact_at(&mut blocks.bytes[base..], first.start)
            .with_context(|| format!("cannot read {}", self.path.display()))
            .hint(RESTORE)?;
        for entry in taken {
            let block = &blocks.bytes[in_buffer(entry.start)..in_buffer(entry.end)];
            if entry.checksum.is_some_and(|checksum| checksum != crc32fast::hash(block)) {
                refuse!(
                    "{} is damaged: the block at byte {} fails its checksum",
                    self.path.display(), entry.start;
                    "{RESTORE}"
                );
            }
            blocks.ends.push(in_buffer(entry.end));
        }
        self.next += taken.len();
        Ok(())
    }
}

/// An entry is the block's offset, its header's offset and size, its CRC-32, its hash and its slot.
fn parse_entries(entries: &[[u8; ENTRY_BYTES]], chunk_size: u64) -> Vec<IndexEntry> {
    fn field<const N: usize>(entry: &[u8; ENTRY_BYTES], at: usize) -> [u8; N] {
        std::array::from_fn(|index| entry[at + index])
    }
    let start = |entry| u64::from_be_bytes(field(entry, 0));
    let ends = entries.iter().skip(1).map(start).chain([chunk_size]);
    let parsed = entries.iter().zip(ends).map(|(entry, end)| IndexEntry {
        start: start(entry),
        end,
        checksum: Some(u32::from_be_bytes(field(entry, 12))),
        hash: field(entry, 16),
        slot: u64::from_be_bytes(field(entry, 48)),
    });
    parsed.collect()
}
