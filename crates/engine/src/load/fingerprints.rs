//! Holds the load to the blocks that the look-ahead saw.
//!
//! Files are read twice, and a node may cut them back or repair them in between. Marks from the first reading
//! would then name rows that never come, or the wrong ones. So the first reading notes a fingerprint of each block,
//! and the second ends with an error just before the first block that differs. Up to there, only the marks that
//! point past the cursor are wrong, and those can be cleared.

use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use siphasher::sip::SipHasher13;
use tempfile::SpooledTempFile;

use crate::source::{RawBlocks, Source};
use crate::support::budget::Budget;
use crate::support::error::{Stop, Stopped};

/// A block starts with its header, which commits to the rest.
const HASHED_BYTES: usize = 1024;
const BYTES_IN_MEMORY: usize = 256 << 10;

type Fingerprint = [u8; 4];

/// Context for any failure to read again what the look-ahead has read.
#[derive(Debug, thiserror::Error)]
#[error("the files have changed since this load looked ahead in them")]
pub struct SourceChanged;

fn fingerprint(block: &[u8]) -> Fingerprint {
    let hasher = SipHasher13::new_with_keys(block.len() as u64, 0);
    (hasher.hash(&block[..block.len().min(HASHED_BYTES)]) as u32).to_le_bytes()
}

/// The source of a look-ahead.
pub struct FirstReading {
    source: Box<dyn Source>,
    fingerprints: BufWriter<SpooledTempFile>,
    count: usize,
    spill_folder: PathBuf,
}

impl FirstReading {
    pub fn new(source: Box<dyn Source>, budget: &Budget) -> Self {
        let file = tempfile::spooled_tempfile_in(BYTES_IN_MEMORY, &budget.spill_folder);
        Self {
            source,
            fingerprints: BufWriter::new(file),
            count: 0,
            spill_folder: budget.spill_folder.clone(),
        }
    }

    /// `source` must start at the same block as the first one did.
    pub fn read_again(self, source: Box<dyn Source>) -> Result<SecondReading> {
        let mut file = self.fingerprints.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        Ok(SecondReading { source, fingerprints: BufReader::new(file), left: self.count })
    }

    fn note(&mut self, block: &[u8]) -> std::io::Result<()> {
        // The folder is made only if the fingerprints outgrow their memory.
        if self.count * size_of::<Fingerprint>() == BYTES_IN_MEMORY {
            std::fs::create_dir_all(&self.spill_folder)?;
        }
        self.count += 1;
        self.fingerprints.write_all(&fingerprint(block))
    }
}

impl Source for FirstReading {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        let outcome = self.source.read(blocks, bytes, stop);
        for block in blocks.iter() {
            self.note(block).with_context(|| format!("cannot write to {}", self.spill_folder.display()))?;
        }
        outcome
    }
}

/// The source of the load that follows a look-ahead. That load ends at the horizon, and ignores an error past it.
pub struct SecondReading {
    source: Box<dyn Source>,
    fingerprints: BufReader<SpooledTempFile>,
    left: usize,
}

impl SecondReading {
    fn is_expected(&mut self, block: &[u8]) -> bool {
        let Some(left) = self.left.checked_sub(1) else { return false };
        self.left = left;
        let mut expected = Fingerprint::default();
        self.fingerprints.read_exact(&mut expected).is_ok() && expected == fingerprint(block)
    }

    fn read_same(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        let outcome = self.source.read(blocks, bytes, stop);
        let same = blocks.iter().take_while(|block| self.is_expected(block)).count();
        if same < blocks.ends.len() {
            blocks.ends.truncate(same);
            bail!("they now have other blocks");
        }
        if outcome.is_ok() && blocks.is_end() && self.left > 0 {
            bail!("they now end earlier");
        }
        outcome
    }
}

impl Source for SecondReading {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        match self.read_same(blocks, bytes, stop) {
            Err(error) if !error.is::<Stopped>() => Err(error.context(SourceChanged)),
            outcome => outcome,
        }
    }
}
