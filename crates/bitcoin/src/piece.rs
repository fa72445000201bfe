//! A block as it travels through the engine: in pieces of whole transactions, each with its txid.
//!
//! A Bitcoin SV block can take 4 GB, which is more than a run may hold in memory. A [`Cutter`] therefore streams it
//! into pieces of about 64 KiB, each of which repeats the header: a block of 1 MB becomes some twenty. The last
//! piece is given only if the merkle root holds, and the engine commits no block without its last piece, so a
//! damaged block leaves no rows.

use std::io::Read;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use chainsink_engine::Hint;

use crate::hash::{Hash, Merkle, double_sha256, to_hex};
use crate::header::{HEADER_BYTES, Header};
use crate::tx::Tx;
use crate::wire::{Reader, Short};

const PIECE_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 128 << 10;
/// What an input or output adds to the memory that its transaction takes.
const BYTES_FOR_A_ROW: u64 = 64;
const COMMITMENT_START: [u8; 6] = [0x6a, 0x24, 0xaa, 0x21, 0xa9, 0xed];

pub struct Piece<'a> {
    pub header: Header,
    pub height: u64,
    /// How many transactions the whole block has.
    pub tx_count: u64,
    /// The index in the block of this piece's first transaction.
    pub first: u64,
    pub txs: Vec<(&'a Hash, Tx<'a>)>,
}

impl<'a> Piece<'a> {
    /// Reads what a [`Cutter`] wrote.
    pub fn read(bytes: &'a [u8]) -> Result<Self, Short> {
        let reader = &mut Reader(bytes);
        let header = Header::new(reader.array()?);
        let mut piece = Self {
            header,
            height: reader.u64()?,
            tx_count: reader.u64()?,
            first: reader.u64()?,
            txs: Vec::new(),
        };
        while !reader.0.is_empty() {
            piece.txs.push((reader.array()?, Tx::read(reader)?));
        }
        Ok(piece)
    }

    pub fn is_last(&self) -> bool {
        self.first + self.txs.len() as u64 == self.tx_count
    }
}

/// Context for a transaction that memory has no room for.
#[derive(Debug, thiserror::Error)]
#[error("a transaction is too large")]
pub struct TooLarge;

/// Cuts a stream of one block into pieces. The last comes only if the merkle root holds.
pub struct Cutter<R> {
    input: R,
    buffer: Vec<u8>,
    /// How much of the buffer has been used.
    used: usize,
    pub header: Header,
    height: u64,
    tx_count: u64,
    next: u64,
    max_tx_bytes: usize,
    txids: Merkle,
    witnesses: Option<Commitment>,
}

/// The merkle root leaves witnesses out, and the coinbase vouches for them.
struct Commitment {
    stated: Hash,
    nonce: Hash,
    wtxids: Merkle,
}

impl Commitment {
    fn of(coinbase: &Tx<'_>) -> Option<Self> {
        let nonce = coinbase.inputs().next()?.witness?.items().next()?.try_into().ok()?;
        let stated = coinbase
            .outputs()
            .filter_map(|output| output.script.strip_prefix(&COMMITMENT_START)?.first_chunk());
        Some(Self { stated: *stated.last()?, nonce, wtxids: Merkle::default() })
    }
}

impl<R: Read> Cutter<R> {
    pub fn new(mut input: R, height: u64, max_tx_bytes: usize) -> Result<Self> {
        let mut buffer = Vec::new();
        input.by_ref().take(HEADER_BYTES as u64 + 9).read_to_end(&mut buffer)?;
        let mut reader = Reader(&buffer);
        let (header, tx_count) = (Header::new(reader.array()?), reader.compact_size()?);
        ensure!(tx_count > 0, "it has no transactions");
        let used = buffer.len() - reader.0.len();
        Ok(Self {
            input,
            buffer,
            used,
            header,
            height,
            tx_count,
            next: 0,
            max_tx_bytes,
            txids: Merkle::default(),
            witnesses: None,
        })
    }

    /// Appends the next piece, and returns `false` if there is none. After an error, `out` is as it was.
    pub fn cut(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        if self.next == self.tx_count {
            return Ok(false);
        }
        let start = out.len();
        out.extend_from_slice(&self.header.bytes);
        out.extend_from_slice([self.height, self.tx_count, self.next].map(u64::to_le_bytes).as_flattened());
        let mut cut = Ok(());
        while cut.is_ok() && self.next < self.tx_count && out.len() - start < PIECE_BYTES {
            cut = self.move_tx(out);
        }
        cut.and_then(|()| self.check_roots()).inspect_err(|_| out.truncate(start)).map(|()| true)
    }

    /// Reads the whole block, only to check it.
    pub fn check(mut self) -> Result<()> {
        let mut piece = Vec::new();
        while self.cut(&mut piece)? {
            piece.clear();
        }
        Ok(())
    }

    fn move_tx(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let Ok(tx) = Tx::read(&mut Reader(&self.buffer[self.used..])) else { return self.read_more() };
        self.check_size(tx.bytes.len() as u64 + BYTES_FOR_A_ROW * (tx.input_count + tx.output_count))?;
        let txid = tx.txid();
        self.txids.push(txid);
        if self.next == 0 {
            self.witnesses = Commitment::of(&tx);
        }
        if let Some(Commitment { wtxids, .. }) = &mut self.witnesses {
            wtxids.push(match self.next {
                0 => [0; 32],
                _ if tx.has_witnesses() => double_sha256(&[tx.bytes]),
                _ => txid,
            });
        }
        out.extend_from_slice(&txid);
        out.extend_from_slice(tx.bytes);
        self.used += tx.bytes.len();
        self.next += 1;
        Ok(())
    }

    /// Doubles the buffered bytes, so that a large transaction is parsed only a few times.
    fn read_more(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        let held = self.buffer.len();
        self.check_size(held as u64)?;
        let more = held.min(self.max_tx_bytes - held).max(READ_BYTES);
        self.buffer.shrink_to(held + more);
        if self.input.by_ref().take(more as u64).read_to_end(&mut self.buffer)? == 0 {
            return Err(Short.into());
        }
        Ok(())
    }

    fn check_size(&self, bytes: u64) -> Result<()> {
        if bytes <= self.max_tx_bytes as u64 {
            return Ok(());
        }
        let limit = ByteSize(self.max_tx_bytes as u64).display().si();
        Err(anyhow!("number {} in the block needs over {limit}, an eighth of --memory", self.next))
            .context(TooLarge)
            .context(Hint("raise --memory".to_owned()))
    }

    fn check_roots(&self) -> Result<()> {
        if self.next < self.tx_count {
            return Ok(());
        }
        let root = self.header.merkle_root();
        ensure!(
            self.txids.root() == Some(root),
            "its transactions do not have the merkle root {}",
            to_hex(&root)
        );
        if let Some(Commitment { stated, nonce, wtxids }) = &self.witnesses {
            let found = wtxids.root().map(|root| double_sha256(&[&root, nonce]));
            ensure!(found == Some(*stated), "its witnesses do not match the coinbase's commitment");
        }
        Ok(())
    }
}
