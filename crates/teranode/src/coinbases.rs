//! Finds a coinbase in the headers file by its txid, with eight bytes of memory for each.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::header_records::FIXED_BYTES;
use anyhow::{Context, Result};
use chainsink_bitcoin::tx::Tx;
use chainsink_bitcoin::wire::Reader;
use chainsink_engine::{Hash, WithHint};

const OFFSET_BITS: u32 = 40;

pub struct Coinbases {
    file: File,
    /// Sorted entries, each with the first three bytes of a txid above the offset of its record.
    entries: Vec<u64>,
}

impl Coinbases {
    pub fn entry(txid: &Hash, offset: u64) -> u64 {
        u64::from_be_bytes([txid[0], txid[1], txid[2], 0, 0, 0, 0, 0]) | offset
    }

    pub fn new(path: &Path, mut entries: Vec<u64>) -> Result<Self> {
        entries.sort_unstable();
        Ok(Self { file: File::open(path)?, entries })
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn find(&self, txid: &Hash) -> Result<Option<Vec<u8>>> {
        let lowest = Self::entry(txid, 0);
        let from_lowest = &self.entries[self.entries.partition_point(|&entry| entry < lowest)..];
        for offset in
            from_lowest.iter().map(|entry| entry - lowest).take_while(|rest| rest >> OFFSET_BITS == 0)
        {
            let bytes = self.read(offset).context("cannot read a coinbase from the headers file");
            let bytes = bytes.hint("leave the file as it is while seeding, and run again")?;
            if Tx::read(&mut Reader(&bytes)).is_ok_and(|tx| tx.txid() == *txid) {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    fn read(&self, record_offset: u64) -> std::io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.file.read_exact_at(&mut length, record_offset + FIXED_BYTES)?;
        let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
        self.file.read_exact_at(&mut bytes, record_offset + FIXED_BYTES + 4)?;
        Ok(bytes)
    }
}
