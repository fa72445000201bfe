//! Reads an undamaged ImmutableDB, without chainsink's own reader, so that the two check each other.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use minicbor::Decoder;

use super::stored::{Files, Layout, Place, Stored};
use crate::cardano::{Block, Era};

const ENTRY_BYTES: usize = 56;

/// Every block under `db`, in memory.
pub fn read_blocks(db: &Path) -> Result<Vec<Block>> {
    let mut files = Files::default();
    let load = |stored: Stored| {
        let (Stored { slot, height, hash, .. }, tag) = (&stored, stored.layout.wrapper_tag);
        let era = *Era::ALL.get(usize::from(tag.saturating_sub(1))).context("an unknown era")?;
        let bytes = stored.bytes(&mut files)?;
        Ok(Block { era, slot: *slot, height: *height, hash: *hash, is_boundary: tag == 0, bytes })
    };
    index(db)?.into_iter().map(load).collect()
}

pub(super) fn index(db: &Path) -> Result<Vec<Stored>> {
    let folder = db.join("immutable");
    let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    // A full primary index has a version byte, then offsets for a boundary block, each slot, and the end.
    let slots_per_chunk = (read(&folder.join("00000.primary"))?.len() as u64 / 4).saturating_sub(2);
    let paths = (0..).map(|number| folder.join(format!("{number:05}.chunk")));
    let mut blocks = Vec::new();
    for path in paths.take_while(|path| path.exists()).map(Arc::<Path>::from) {
        let (chunk, secondary) = (read(&path)?, read(&path.with_extension("secondary"))?);
        let entries = secondary.as_chunks::<ENTRY_BYTES>().0;
        let number = |entry: &[u8; ENTRY_BYTES], word: usize| u64::from_be_bytes(entry.as_chunks().0[word]);
        for (at, entry) in entries.iter().enumerate() {
            let offset = number(entry, 0);
            let end = entries.get(at + 1).map_or(chunk.len(), |next| number(next, 0) as usize);
            let bytes = &chunk[offset as usize..end];
            let layout = Layout::of(bytes)?;
            blocks.push(Stored {
                // A boundary block is listed by its epoch.
                slot: number(entry, 6) * if layout.wrapper_tag == 0 { slots_per_chunk } else { 1 },
                height: height(layout.wrapper_tag, &bytes[layout.header.clone()])?,
                hash: entry[16..48].try_into()?,
                layout,
                place: Place::File { path: Arc::clone(&path), offset },
            });
        }
    }
    Ok(blocks)
}

fn height(wrapper_tag: u8, header: &[u8]) -> Result<u64> {
    // The position to take in each of the nested arrays.
    let path: &[usize] = match wrapper_tag {
        0 => &[3, 1, 0],
        1 => &[3, 2, 0],
        _ => &[0, 0],
    };
    let mut decoder = Decoder::new(header);
    for &position in path {
        decoder.array()?;
        (0..position).try_for_each(|_| decoder.skip())?;
    }
    Ok(decoder.u64()?)
}
