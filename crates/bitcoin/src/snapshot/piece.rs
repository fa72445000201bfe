//! A bounded run of a snapshot's records, in one shape whatever the file's format.
//!
//! A piece's bytes are its records, its cursor, and the cursor's length. They are never stored.

use anyhow::{Context, Result};
use chainsink_engine::Hash;
use serde::{Deserialize, Serialize};

use crate::tx::Output;

/// A piece ends with the output that takes it past this.
const PIECE_BYTES: usize = 32 << 10;

/// Offsets in a record's head, which holds the txid, the height with the coinbase flag, two more flags, and the
/// length of its outputs.
const CODE: usize = 32;
const CONTINUES: usize = 36;
const UNFINISHED: usize = 37;
const LENGTH: usize = 38;
const HEAD_BYTES: usize = 42;

/// All that is needed to go on after a piece. The default is the start of the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The offset in the uncompressed bytes.
    pub offset: u64,
    /// How many transactions have begun.
    pub records: u64,
    pub outputs: u64,
    /// The last transaction begun: its txid, twice its height plus its coinbase flag, and its outputs to come.
    pub(super) txid: Hash,
    pub(super) code: u32,
    pub(super) outputs_left: u64,
    pub(super) midstate: Vec<u8>,
    /// The file's end was reached in this piece, and its totals and digest hold.
    pub(super) is_last: bool,
}

pub struct Piece<'a> {
    records: &'a [u8],
    /// Where the file stands after this piece.
    pub cursor: Cursor,
}

/// A transaction's unspent outputs, or some of them.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// In digest order.
    pub txid: &'a Hash,
    pub height: u32,
    pub coinbase: bool,
    /// The record before this one, perhaps in the piece before, is of the same transaction.
    pub continues: bool,
    /// The record after this one is of the same transaction.
    pub unfinished: bool,
    outputs: &'a [u8],
}

impl<'a> Piece<'a> {
    /// Reads one of the pieces that a snapshot's source gives.
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let split = bytes.split_last_chunk().and_then(|(rest, &length)| {
            rest.split_at_checked(rest.len().checked_sub(u32::from_le_bytes(length) as usize)?)
        });
        let (records, cursor) = split.context("not a piece of a snapshot")?;
        Ok(Self { records, cursor: postcard::from_bytes(cursor)? })
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'a>> + use<'a> {
        let mut rest = self.records;
        std::iter::from_fn(move || {
            let head = rest.split_off(..HEAD_BYTES)?;
            let code = u32_at(head, CODE)?;
            Some(Record {
                txid: head.first_chunk()?,
                height: code >> 1,
                coinbase: code & 1 == 1,
                continues: head[CONTINUES] == 1,
                unfinished: head[UNFINISHED] == 1,
                outputs: rest.split_off(..u32_at(head, LENGTH)? as usize)?,
            })
        })
    }
}

impl<'a> Record<'a> {
    /// The outputs with their indexes. They come in the file's order, which need not be that of the indexes.
    pub fn outputs(&self) -> impl Iterator<Item = (u32, Output<'a>)> + use<'a> {
        let mut rest = self.outputs;
        std::iter::from_fn(move || {
            let head = rest.split_off(..16)?;
            let value = u64::from_le_bytes(*head[4..].first_chunk()?);
            Some((u32_at(head, 0)?, Output { value, script: rest.split_off(..u32_at(head, 12)? as usize)? }))
        })
    }
}

#[inline]
fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes[offset..].first_chunk().copied().map(u32::from_le_bytes)
}

pub(super) struct PieceWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    /// Where the last record's head is.
    head: Option<usize>,
}

impl<'a> PieceWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { start: out.len(), out, head: None }
    }

    pub fn is_empty(&self) -> bool {
        self.head.is_none()
    }

    pub fn is_full(&self) -> bool {
        self.out.len() - self.start >= PIECE_BYTES
    }

    /// Begins a record of the cursor's transaction.
    pub fn record(&mut self, cursor: &Cursor, continues: bool) {
        self.end_record(continues);
        self.head = Some(self.out.len());
        self.out.extend_from_slice(&cursor.txid);
        self.out.extend_from_slice(&cursor.code.to_le_bytes());
        self.out.extend_from_slice(&[continues.into(), 0, 0, 0, 0, 0]);
    }

    /// Begins an output. Its script is to be appended to what this returns.
    pub fn output(&mut self, index: u32, value: u64, script_bytes: u32) -> &mut Vec<u8> {
        self.out.extend_from_slice(&index.to_le_bytes());
        self.out.extend_from_slice(&value.to_le_bytes());
        self.out.extend_from_slice(&script_bytes.to_le_bytes());
        self.out
    }

    fn end_record(&mut self, unfinished: bool) {
        if let Some(head) = self.head {
            let (head, outputs) = self.out[head..].split_at_mut(HEAD_BYTES);
            head[UNFINISHED] = unfinished.into();
            head[LENGTH..].copy_from_slice(&(outputs.len() as u32).to_le_bytes());
        }
    }

    pub fn finish(mut self, cursor: &Cursor) -> Result<()> {
        self.end_record(cursor.outputs_left > 0);
        let start = self.out.len();
        postcard::to_io(cursor, &mut *self.out)?;
        self.out.extend_from_slice(&((self.out.len() - start) as u32).to_le_bytes());
        Ok(())
    }
}
