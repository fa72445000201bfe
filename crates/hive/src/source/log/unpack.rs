//! Decompression, with the dictionaries that hived has built in and does not leave beside its log.

use std::path::PathBuf;

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};
use zstd::bulk::Decompressor;

use super::record::{LogRecord, MAX_RECORD_BYTES};

const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const MAX_DICTIONARY_BYTES: usize = 4 << 20;
const WAY_OUT: &str = "get it from https://github.com/openhive-network/compression_dictionaries, \
                       and name its folder with --dictionaries";

pub struct Unpacker {
    dictionaries: PathBuf,
    /// The last record's dictionary, and a decompressor that has it loaded.
    decompressor: Option<(Option<u8>, Decompressor<'static>)>,
    frame: Vec<u8>,
    block: Vec<u8>,
}

impl Unpacker {
    pub fn new(dictionaries: PathBuf) -> Self {
        Self { dictionaries, decompressor: None, frame: Vec::new(), block: Vec::new() }
    }

    pub fn unpack<'a>(&'a mut self, record: &LogRecord<'a>) -> Result<&'a [u8]> {
        if !record.trailer.is_compressed() {
            return Ok(record.stored);
        }
        let number = record.trailer.dictionary();
        let decompressor = match (self.decompressor.take(), number) {
            (Some((loaded, decompressor)), _) if loaded == number => decompressor,
            (_, Some(number)) => self.load(number)?,
            (_, None) => Decompressor::new()?,
        };
        let (_, decompressor) = self.decompressor.insert((number, decompressor));
        self.frame.clear();
        self.frame.extend(MAGIC);
        self.frame.extend_from_slice(record.stored);
        self.block.clear();
        self.block.reserve(MAX_RECORD_BYTES);
        decompressor
            .decompress_to_buffer(&self.frame, &mut self.block)
            .context("it cannot be decompressed")?;
        Ok(&self.block)
    }

    fn load(&self, number: u8) -> Result<Decompressor<'static>> {
        let name = format!("{number:03}M.dict.zst");
        let path = self.dictionaries.join(&name);
        if !path.exists() {
            refuse!(
                "it needs the dictionary {name}, which is not in {}", self.dictionaries.display();
                "{WAY_OUT}"
            );
        }
        std::fs::read(&path)
            .and_then(|packed| zstd::bulk::decompress(&packed, MAX_DICTIONARY_BYTES))
            .and_then(|dictionary| Decompressor::with_dictionary(&dictionary))
            .with_context(|| format!("cannot read the dictionary {}", path.display()))
            .hint(WAY_OUT)
    }
}
