//! Block logs as hived writes them.

use std::borrow::Borrow;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use super::Block;

const IS_COMPRESSED: u64 = 1 << 63;
const HAS_DICTIONARY: u64 = 1 << 56;
const ZSTD_MAGIC_BYTES: usize = 4;
const ARTIFACTS_VERSION: [u8; 2] = [1, 1];

/// The default is one uncompressed file, without artifacts.
#[derive(Clone, Default)]
pub struct BlockLog {
    /// Blocks in each part: a million on mainnet, and 400 on a testnet.
    pub split: Option<u32>,
    pub compressed: bool,
    /// The number and the contents of a dictionary to compress with.
    pub dictionary: Option<(u8, Vec<u8>)>,
    pub artifacts: bool,
}

impl BlockLog {
    /// Replaces the files in the folder. Returns the single log, or the folder of a split one.
    pub fn write(
        &self,
        folder: &Path,
        blocks: impl IntoIterator<Item = impl Borrow<Block>>,
    ) -> Result<PathBuf> {
        fs::create_dir_all(folder)?;
        let single = folder.join("block_log");
        let mut blocks = blocks.into_iter().peekable();
        while let Some(first) = blocks.peek().map(|block| block.borrow().number) {
            let Some(size) = self.split else {
                self.write_file(&single, first, blocks)?;
                return Ok(single);
            };
            let part = first.div_ceil(size);
            let path = folder.join(format!("block_log_part.{part:04}"));
            self.write_file(&path, first, blocks.by_ref().take((part * size - first + 1) as usize))?;
        }
        Ok(folder.to_owned())
    }

    fn write_file(
        &self,
        path: &Path,
        first: u32,
        blocks: impl Iterator<Item = impl Borrow<Block>>,
    ) -> Result<()> {
        let dictionary = self.dictionary.as_ref().map_or(&[][..], |(_, contents)| contents);
        let mut compressor = Compressor::with_dictionary(3, dictionary)?;
        compressor.set_parameter(CParameter::ContentSizeFlag(false))?;
        compressor.set_parameter(CParameter::DictIdFlag(false))?;
        let flags = match self.dictionary {
            Some((number, _)) => IS_COMPRESSED | HAS_DICTIONARY | u64::from(number) << 48,
            None if self.compressed => IS_COMPRESSED,
            None => 0,
        };
        let (mut file, mut offset, mut last, mut index) =
            (BufWriter::new(File::create(path)?), 0, first, Vec::new());
        for block in blocks {
            let block: &Block = block.borrow();
            let frame = if flags == 0 { None } else { Some(compressor.compress(&block.bytes)?) };
            let stored = frame.as_ref().map_or(&block.bytes[..], |frame| &frame[ZSTD_MAGIC_BYTES..]);
            let trailer = (flags | offset).to_le_bytes();
            file.write_all(stored)?;
            file.write_all(&trailer)?;
            index.extend(trailer.iter().chain(&block.id[4..]));
            (offset, last) = (offset + (stored.len() + trailer.len()) as u64, block.number);
        }
        file.flush()?;
        if self.artifacts {
            let (revision, is_dirty, interrupted_at) = ([0; 41], [0], [0; 4]);
            let parts: [&[u8]; _] = [
                &last.to_le_bytes(),
                &revision,
                &ARTIFACTS_VERSION,
                &is_dirty,
                &first.to_le_bytes(),
                &interrupted_at,
                &index,
            ];
            fs::write(path.with_added_extension("artifacts"), parts.concat())?;
        }
        Ok(())
    }
}
