//! UTXO snapshots, Teranode's and Bitcoin Core's, as a series of bounded [`Piece`]s.
//!
//! A snapshot may take hundreds of gigabytes and hours to load, so a load must be able to resume. Both formats are
//! cut into pieces of one shape, and each piece ends with a [`Cursor`]: the offset, the counts and the state of the
//! checksum. A load that is killed at 80% goes on from its last committed cursor, and the checksum still covers
//! every byte. The last piece is given only if the file's totals and digest hold.

mod dumptxoutset;
pub mod fault;
pub mod files;
mod input;
mod packed;
mod piece;
mod reader;
mod sidecar;
mod start;
#[cfg(test)]
mod tests;
mod utxo_set;

use std::path::Path;

use anyhow::{Context, Result};
use chainsink_engine::{Hash, Source};
use sha2::{Digest, Sha256};

pub use fault::BadSnapshot;
use files::FileParts;
pub use input::FieldReader;
pub use piece::{Cursor, Piece, Record};
pub use sidecar::Checksum;
pub use start::SnapshotImport;
pub use utxo_set::{END_MARKER, has_magic};

/// The block at which a snapshot is complete. Hashes are in digest order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Base {
    pub hash: Hash,
    /// Only Teranode's sets tell the height and the parent.
    pub height: Option<u32>,
    pub parent: Option<Hash>,
    /// The network's magic, which only version 2 of `dumptxoutset` tells.
    pub magic: Option<[u8; 4]>,
}

#[derive(Clone, Copy)]
enum Format {
    Teranode,
    Core(dumptxoutset::CoreLayout),
}

impl Format {
    fn head_bytes(self) -> u64 {
        match self {
            Self::Teranode => utxo_set::HEAD_BYTES,
            Self::Core(layout) => layout.head_bytes,
        }
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub base: Base,
    files: FileParts,
    format: Format,
    /// What the SHA-256 of the uncompressed bytes must be.
    digest: Option<Hash>,
    longest_script: u64,
}

impl Snapshot {
    /// Reads the head of a plain file, a zstd file or a folder of zstd parts, and a Teranode set's sidecar.
    /// A script longer than the budget's `item_bytes` will be refused.
    pub fn open(path: &Path, checksum: Checksum, item_bytes: usize) -> Result<Self> {
        let files = FileParts::at(path)?;
        let (base, format) = read_head(&files).with_context(|| format!("cannot load {}", path.display()))?;
        let digest = match format {
            Format::Teranode => checksum.expected_of(&files.plain_path())?,
            Format::Core(_) => None,
        };
        Ok(Self { base, files, format, digest, longest_script: item_bytes as u64 })
    }

    /// Changes whenever a saved cursor may no longer fit the file. With a digest to check at the end, the
    /// file may be moved, copied or compressed between runs.
    pub fn fingerprint(&self) -> Hash {
        self.digest.unwrap_or_else(|| Sha256::digest(format!("{:?}", (self.base, &self.files.stamps))).into())
    }

    /// Gives the pieces after `cursor`, for [`Piece::decode`]. It ends without an error only if the file's
    /// totals and digest hold.
    pub fn source(&self, cursor: &Cursor) -> Result<Box<dyn Source>> {
        Ok(Box::new(reader::PieceReader::new(self, cursor)?))
    }

    /// How many bytes are behind `cursor`, and how many there are, or 0 if the file does not tell.
    pub fn extent(&self, cursor: &Cursor) -> (u64, u64) {
        (cursor.offset, self.files.bytes.unwrap_or(0))
    }
}

fn read_head(files: &FileParts) -> Result<(Base, Format)> {
    let mut input = FieldReader::open(files, 0)?;
    let start = input.peek(8)?;
    if utxo_set::has_magic(start, "U-S-1.0") {
        return Ok((utxo_set::read_head(&mut input)?, Format::Teranode));
    }
    let head = match start.starts_with(dumptxoutset::MAGIC) {
        true => Some(dumptxoutset::read_head(&mut input)?),
        false => dumptxoutset::read_bare_head(&mut input, files)?,
    };
    head.map(|(base, layout)| (base, Format::Core(layout))).ok_or_else(|| {
        fault::fault(
            "it has neither the magic of a UTXO set nor the coins of an older dumptxoutset file",
            "name Teranode's .utxo-set file, or a file that dumptxoutset wrote",
        )
    })
}
