//! Teranode's seed files: headers, a UTXO set, and a sidecar for each.

use std::borrow::Borrow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use bitcoin::consensus::serialize;
use bitcoin::hashes::{Hash, sha256};
use bitcoin::{Block, BlockHash};

use super::Record;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    /// Until June 2025: the magic ends in NUL, and 32 zero bytes come before a footer, in both files.
    Old,
    Current,
}

#[derive(Clone, Copy, Debug)]
pub struct SeedFormat {
    pub framing: Framing,
    /// Version 2 of the headers.
    pub with_coinbases: bool,
    pub with_genesis: bool,
}

impl Default for SeedFormat {
    /// What a current Teranode writes.
    fn default() -> Self {
        Self { framing: Framing::Current, with_coinbases: true, with_genesis: true }
    }
}

pub struct SeedFiles {
    pub hash: BlockHash,
    pub headers: PathBuf,
    pub set: PathBuf,
}

impl SeedFormat {
    /// Writes both files and their sidecars. The blocks start at genesis, and the set is at the last of them.
    pub fn write(
        self,
        folder: &Path,
        blocks: &[Block],
        records: impl IntoIterator<Item = impl Borrow<Record>>,
    ) -> io::Result<SeedFiles> {
        let (height, tip) = (blocks.len() as u32 - 1, &blocks[blocks.len() - 1].header);
        let hash = tip.block_hash();
        let [headers, set] = ["headers", "set"].map(|kind| folder.join(format!("{hash}.utxo-{kind}")));
        self.write_headers(BufWriter::new(File::create(&headers)?), blocks)?;
        self.write_set(BufWriter::new(File::create(&set)?), (hash, height, tip.prev_blockhash), records)?;
        write_sidecar(&headers)?;
        write_sidecar(&set)?;
        Ok(SeedFiles { hash, headers, set })
    }

    /// The blocks start at genesis.
    pub fn write_headers(self, mut out: impl Write, blocks: &[Block]) -> io::Result<()> {
        self.write_magic(&mut out, if self.with_coinbases { "U-H-2.0" } else { "U-H-1.0" })?;
        out.write_all(&serialize(&(blocks[blocks.len() - 1].block_hash(), blocks.len() as u32 - 1)))?;
        let mut counts = (0, 0);
        for (height, block) in (0u32..).zip(blocks).skip(usize::from(!self.with_genesis)) {
            let transactions = block.txdata.len() as u64;
            out.write_all(&serialize(&(block.block_hash(), height, transactions, block.header)))?;
            if self.with_coinbases {
                write_counted(&mut out, &block.txdata.first().map(serialize).unwrap_or_default())?;
            }
            counts = (counts.0 + 1, counts.1 + transactions);
        }
        if self.framing == Framing::Old {
            self.write_footer(&mut out, counts)?;
        }
        out.flush()
    }

    /// `base` is the hash and height of the block that the set is at, and its parent's hash.
    pub fn write_set(
        self,
        mut out: impl Write,
        base: (BlockHash, u32, BlockHash),
        records: impl IntoIterator<Item = impl Borrow<Record>>,
    ) -> io::Result<()> {
        self.write_magic(&mut out, "U-S-1.0")?;
        out.write_all(&serialize(&base))?;
        let mut counts = (0, 0);
        for record in records {
            let record = record.borrow();
            out.write_all(&serialize(&(record.txid, record.height_code(), record.outputs.len() as u32)))?;
            for (index, output) in &record.outputs {
                out.write_all(&index.to_le_bytes())?;
                out.write_all(&output.value.to_sat().to_le_bytes())?;
                write_counted(&mut out, output.script_pubkey.as_bytes())?;
            }
            counts = (counts.0 + 1, counts.1 + record.outputs.len() as u64);
        }
        self.write_footer(&mut out, counts)?;
        out.flush()
    }

    fn write_magic(self, out: &mut impl Write, magic: &str) -> io::Result<()> {
        write!(out, "{magic}{}", if self.framing == Framing::Old { '\0' } else { ' ' })
    }

    fn write_footer(self, out: &mut impl Write, counts: (u64, u64)) -> io::Result<()> {
        if self.framing == Framing::Old {
            out.write_all(&[0; 32])?;
        }
        out.write_all(&serialize(&counts))
    }
}

fn write_counted(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u32).to_le_bytes())?;
    out.write_all(bytes)
}

/// Writes `FILE.sha256` for the file as it is now, and returns that path.
pub fn write_sidecar(file: &Path) -> io::Result<PathBuf> {
    let mut engine = sha256::Hash::engine();
    io::copy(&mut File::open(file)?, &mut engine)?;
    let (sidecar, name) = (file.with_added_extension("sha256"), file.file_name().unwrap_or_default());
    fs::write(&sidecar, format!("{}  {}\n", sha256::Hash::from_engine(engine), name.display()))?;
    Ok(sidecar)
}
