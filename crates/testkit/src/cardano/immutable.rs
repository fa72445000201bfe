//! Writes blocks the way a node's ImmutableDB stores them.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::block::Block;
use super::hash::Hash32;

const PRIMARY_INDEX_VERSION: u8 = 1;
/// Ahead of a header come the era wrapper's two bytes and the head of the block's array.
const HEADER_OFFSET: u16 = 3;

/// Appends to `db/immutable`. Nothing is complete on disk until [`finish`](Self::finish).
pub struct ImmutableWriter {
    folder: PathBuf,
    slots_per_chunk: u64,
    chunk: Chunk,
}

impl ImmutableWriter {
    /// In every era a chunk spans one Byron epoch: ten times the security parameter, in slots.
    pub fn create(db: &Path, security_parameter: u64) -> Result<Self> {
        ensure!(security_parameter > 0, "the security parameter must be positive");
        let folder = db.join("immutable");
        fs::create_dir_all(&folder).with_context(|| format!("creating {}", folder.display()))?;
        // Chunks left by a longer chain would read as a continuation of this one.
        ensure!(fs::read_dir(&folder)?.next().is_none(), "{} is not empty", folder.display());
        let chunk = Chunk::create(&folder, 0)?;
        Ok(ImmutableWriter { folder, slots_per_chunk: 10 * security_parameter, chunk })
    }

    pub fn append(&mut self, block: &Block) -> Result<()> {
        self.append_raw(&block.bytes, block.slot, block.hash, block.is_boundary)
    }

    /// Appends a block in its era wrapper. The bytes need not be well formed, but slots must ascend.
    pub fn append_raw(&mut self, bytes: &[u8], slot: u64, hash: Hash32, is_boundary: bool) -> Result<()> {
        let number = slot / self.slots_per_chunk;
        // Position 0 of each chunk is kept for an epoch boundary block.
        let position = if is_boundary { 0 } else { slot % self.slots_per_chunk + 1 };
        ensure!(
            (number, position) >= (self.chunk.number, self.chunk.positions),
            "the block at slot {slot} does not come after the one before it"
        );
        while self.chunk.number < number {
            self.chunk.skip_to(self.slots_per_chunk + 1);
            self.chunk.save(&self.folder)?;
            self.chunk = Chunk::create(&self.folder, self.chunk.number + 1)?;
        }
        self.chunk.skip_to(position);
        self.chunk
            .push(bytes, hash, if is_boundary { number } else { slot })
            .with_context(|| format!("writing the block at slot {slot} in {}", self.folder.display()))
    }

    /// Like a node, leaves the last chunk open: its primary index stops at the tip.
    pub fn finish(mut self) -> Result<()> {
        self.chunk.save(&self.folder)
    }
}

struct Chunk {
    number: u64,
    blocks: BufWriter<File>,
    length: u64,
    /// How many positions the primary index covers.
    positions: u64,
    primary: Vec<u8>,
    secondary: Vec<u8>,
}

impl Chunk {
    fn create(folder: &Path, number: u64) -> Result<Self> {
        let path = folder.join(format!("{number:05}.chunk"));
        let file = File::create(&path).with_context(|| format!("creating {}", path.display()))?;
        Ok(Chunk {
            number,
            blocks: BufWriter::with_capacity(1 << 16, file),
            length: 0,
            positions: 0,
            primary: vec![PRIMARY_INDEX_VERSION, 0, 0, 0, 0],
            secondary: Vec::new(),
        })
    }

    fn skip_to(&mut self, position: u64) {
        while self.positions < position {
            self.primary.extend((self.secondary.len() as u32).to_be_bytes());
            self.positions += 1;
        }
    }

    fn push(&mut self, block: &[u8], hash: Hash32, slot_or_epoch: u64) -> Result<()> {
        self.blocks.write_all(block)?;
        self.secondary.extend(self.length.to_be_bytes());
        self.secondary.extend(HEADER_OFFSET.to_be_bytes());
        self.secondary.extend(header_size(block).unwrap_or(0).to_be_bytes());
        self.secondary.extend(crc32fast::hash(block).to_be_bytes());
        self.secondary.extend(hash);
        self.secondary.extend(slot_or_epoch.to_be_bytes());
        self.length += block.len() as u64;
        self.skip_to(self.positions + 1);
        Ok(())
    }

    fn save(&mut self, folder: &Path) -> Result<()> {
        let stem = folder.join(format!("{:05}", self.number));
        self.blocks
            .flush()
            .and_then(|()| fs::write(stem.with_extension("secondary"), &self.secondary))
            .and_then(|()| fs::write(stem.with_extension("primary"), &self.primary))
            .with_context(|| format!("writing chunk {}", stem.display()))
    }
}

fn header_size(block: &[u8]) -> Option<u16> {
    let mut decoder = minicbor::Decoder::new(block.get(HEADER_OFFSET.into()..)?);
    decoder.skip().ok()?;
    decoder.position().try_into().ok()
}
