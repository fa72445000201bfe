//! A node's ImmutableDB, read in place, also while the node runs.
//!
//! Reading these files is much quicker than asking the node for its history. The blocks lie in numbered
//! [chunks](super::chunk) of equally many slots. For example, mainnet's chunks have 21,600 slots, so a sync whose
//! tip is at slot 50,000 resumes in `00002.chunk`, after the block with the tip's hash.
//!
//! The files are never written. Only the last chunk may be incomplete, since the node may be appending to it; in any
//! other chunk, a fault is an error.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_engine::{History, Located, Point, RawBlocks, Source, Stop, WithHint, refuse};

use super::chunk::{Chunk, RESTORE, chunk_path};
use crate::config::Genesis;

const WHICH_FOLDER: &str = "--node-db takes a node's database folder or an unpacked Mithril snapshot";
const WHICH_CONFIG: &str = "pass the --node-config of the node that wrote these blocks";

#[derive(Clone)]
pub struct ImmutableDb {
    folder: PathBuf,
    chunk_slots: u64,
    security: u64,
}

impl ImmutableDb {
    /// Takes a node's database folder, or the `immutable` folder in it.
    pub fn open(path: &Path, genesis: &Genesis) -> Result<Self> {
        let inner = path.join("immutable");
        let folder = if inner.is_dir() { inner } else { path.to_owned() };
        let database =
            Self { folder, chunk_slots: genesis.byron.epoch_slots, security: genesis.shelley.security };
        database.last_chunk()?;
        let magic = std::fs::read_to_string(database.folder.join("../protocolMagicId")).ok();
        match magic.and_then(|magic| magic.trim().parse::<u32>().ok()) {
            Some(magic) if magic != genesis.byron.magic => refuse!(
                "{} is of the network with magic {magic}, but the config is for {} (magic {})",
                path.display(), genesis.network, genesis.byron.magic;
                "{WHICH_CONFIG}"
            ),
            _ => Ok(database),
        }
    }

    /// An index counts as well, so that a missing last chunk is noticed.
    fn last_chunk(&self) -> Result<u64> {
        let cannot_read = || format!("cannot read the folder {}", self.folder.display());
        let mut last = None;
        for entry in std::fs::read_dir(&self.folder).with_context(cannot_read).hint(WHICH_FOLDER)? {
            let entry = entry.with_context(cannot_read)?;
            let name = entry.file_name();
            let Some((number, kind)) = name.to_str().and_then(|name| name.split_once('.')) else { continue };
            let number = number.parse::<u32>().ok().map(u64::from);
            if number > last && (kind == "chunk" || (kind == "secondary" && entry.metadata()?.len() > 0)) {
                last = number;
            }
        }
        last.with_context(|| format!("{} has no chunk files", self.folder.display())).hint(WHICH_FOLDER)
    }

    fn chunk(&self, number: u64, last: u64) -> Result<Chunk> {
        let chunk = Chunk::open(&self.folder, number, number == last, self.chunk_slots)?;
        // Chunks are as long as Byron's epochs, which differ between networks.
        let misplaced = |slot: u64| slot != number && slot / self.chunk_slots != number;
        if chunk.entries.iter().any(|entry| entry.is_indexed() && misplaced(entry.slot)) {
            refuse!(
                "the slots in the index of {} do not fit chunks of {} slots: the config is for another network, \
                 or the index is damaged",
                chunk_path(&self.folder, number).display(), self.chunk_slots;
                "{WHICH_CONFIG}; or {RESTORE}"
            );
        }
        Ok(chunk)
    }
}

impl History for ImmutableDb {
    fn finality(&self) -> u64 {
        self.security
    }

    fn after(&self, tip: Option<&Point>) -> Result<Located> {
        let last = self.last_chunk()?;
        let number = tip.map_or(0, |tip| tip.slot / self.chunk_slots);
        if number > last {
            return Ok(Located::Behind);
        }
        let mut chunk = self.chunk(number, last)?;
        let size = |number| std::fs::metadata(chunk_path(&self.folder, number)).map(|file| file.len());
        // A missing chunk is reported when it is reached, so it counts as one byte still to read.
        let later_bytes = (number + 1..=last).map(|number| size(number).unwrap_or(1)).sum::<u64>();
        if let Some(tip) = tip {
            match chunk.entries.iter().position(|entry| entry.hash == tip.hash) {
                Some(index) => chunk.next = index + 1,
                None if later_bytes == 0 && chunk.entries.iter().all(|entry| entry.slot < tip.slot) => {
                    return Ok(Located::Behind);
                }
                None => return Ok(Located::Forked),
            }
        }
        let bytes = chunk.bytes_left() + later_bytes;
        Ok(Located::Found { source: Box::new(Chunks { database: self.clone(), chunk, number, last }), bytes })
    }
}

struct Chunks {
    database: ImmutableDb,
    chunk: Chunk,
    number: u64,
    last: u64,
}

impl Source for Chunks {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, _: &Stop) -> Result<()> {
        loop {
            self.chunk.read(blocks, bytes)?;
            if blocks.bytes.len() >= bytes || self.number == self.last {
                return Ok(());
            }
            self.number += 1;
            self.chunk = self.database.chunk(self.number, self.last)?;
        }
    }
}
