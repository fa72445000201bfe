//! Cuts a snapshot into pieces, from any cursor on.

use anyhow::{Context, Result};
use chainsink_engine::{RawBlocks, Source, Stop};

use super::fault::damaged;
use super::input::FieldReader;
use super::piece::{Cursor, PieceWriter};
use super::{Format, Snapshot, dumptxoutset, utxo_set};
use crate::hash::to_hex;

/// Consensus allows no larger transaction on any of the networks.
pub const LARGEST_TX_BYTES: u32 = 1_000_000_000;
/// An output takes 9 bytes at least.
const HIGHEST_INDEX: u32 = LARGEST_TX_BYTES / 9;

pub struct PieceReader {
    snapshot: Snapshot,
    input: FieldReader,
    cursor: Cursor,
    started: bool,
    ended: bool,
}

impl PieceReader {
    pub fn new(snapshot: &Snapshot, cursor: &Cursor) -> Result<Self> {
        let input = FieldReader::open(&snapshot.files, cursor.offset)?;
        Ok(Self {
            snapshot: snapshot.clone(),
            input,
            cursor: cursor.clone(),
            started: false,
            ended: cursor.is_last,
        })
    }

    fn start(&mut self, stop: &Stop) -> Result<()> {
        self.input.skip_to(self.cursor.offset, stop)?;
        self.input.expect_digest(self.snapshot.digest, &self.cursor.midstate)?;
        self.input.skip_to(self.snapshot.format.head_bytes(), stop)
    }

    fn fill(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        if !self.ended && !std::mem::replace(&mut self.started, true) {
            self.start(stop)?;
        }
        while !self.ended && blocks.bytes.len() < bytes {
            let mut piece = PieceWriter::new(&mut blocks.bytes);
            while !self.ended && !piece.is_full() {
                let Self { input, cursor, snapshot, .. } = self;
                self.ended = !match snapshot.format {
                    Format::Teranode => {
                        utxo_set::step(input, cursor, &mut piece, snapshot.longest_script, stop)?
                    }
                    Format::Core(layout) => dumptxoutset::step(input, cursor, &mut piece, layout)?,
                };
            }
            if self.ended {
                self.input.verify_digest()?;
            }
            if self.ended || !piece.is_empty() {
                self.cursor.offset = self.input.offset();
                self.cursor.midstate = self.input.midstate();
                self.cursor.is_last = self.ended;
                piece.finish(&self.cursor)?;
                blocks.ends.push(blocks.bytes.len());
            }
        }
        Ok(())
    }
}

impl Source for PieceReader {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        self.fill(blocks, bytes, stop)
            .with_context(|| format!("cannot load {}", self.snapshot.files.path.display()))
    }
}

/// Refuses an output that no valid transaction can have, and counts any other.
#[inline]
pub fn admit_output(cursor: &mut Cursor, index: u64, value: u64) -> Result<u32> {
    if index > HIGHEST_INDEX.into() {
        let txid = to_hex(&cursor.txid);
        return Err(damaged(format!("transaction {txid} has the impossible output index {index}")));
    }
    if i64::try_from(value).is_err() {
        let txid = to_hex(&cursor.txid);
        return Err(damaged(format!(
            "output {index} of transaction {txid} has the impossible value {value}"
        )));
    }
    cursor.outputs += 1;
    cursor.outputs_left -= 1;
    Ok(index as u32)
}
