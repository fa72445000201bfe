//! A block with its virtual operations: the form in which sources hand it over, and the order of execution.

use anyhow::{Context, Result, ensure};

use crate::protocol::block::Block;
use crate::protocol::{OPERATION, Reader, type_id};

pub const OUTSIDE_TRANSACTIONS: i16 = -1;
/// Stands for the transaction of the hardforks that are due at genesis, until [`merge`] gives them hived's number,
/// which is 0.
pub const AT_GENESIS: i16 = -2;
/// An operation's id has 24 bits for its position.
const MAX_OPERATIONS: usize = 1 << 24;

/// An operation, and where it happened.
#[derive(Clone, Copy)]
pub struct PlacedOperation<'a> {
    pub trx_in_block: i16,
    pub op_in_trx: u32,
    pub bytes: &'a [u8],
    /// JSON fields that the node added and the binary form has no place for, each after a comma.
    pub extras: &'a [u8],
}

impl<'a> PlacedOperation<'a> {
    pub fn type_id(&self) -> u8 {
        self.bytes[0]
    }

    pub fn fields(&self) -> Reader<'a> {
        Reader::new(&self.bytes[1..])
    }

    /// Adds a virtual operation to what [`begin`] began.
    pub fn append(&self, out: &mut Vec<u8>) {
        out.extend(self.trx_in_block.to_le_bytes());
        out.extend(self.op_in_trx.to_le_bytes());
        out.extend_from_slice(self.bytes);
        begin(self.extras, out);
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        Ok(Self {
            trx_in_block: i16::from_le_bytes(reader.array()?),
            op_in_trx: reader.u32()?,
            bytes: reader.skip(&OPERATION)?,
            extras: take_sized(reader)?,
        })
    }
}

pub fn begin(block: &[u8], out: &mut Vec<u8>) {
    out.extend((block.len() as u32).to_le_bytes());
    out.extend_from_slice(block);
}

fn take_sized<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8]> {
    let length = reader.u32()?;
    reader.take(length as usize)
}

/// The block alone.
pub fn block_of(bytes: &[u8]) -> Result<Reader<'_>> {
    take_sized(&mut Reader::new(bytes)).map(Reader::new)
}

pub struct Execution<'a> {
    pub block: Block<'a>,
    /// Real and virtual, in the order in which they happened.
    pub operations: Vec<PlacedOperation<'a>>,
}

impl<'a> Execution<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        let mut inner = Reader::new(take_sized(&mut reader)?);
        let (block, mut virtuals) = (Block::read(&mut inner)?, Vec::new());
        ensure!(inner.rest.is_empty(), "block {} has bytes after its end", block.header.number);
        while !reader.rest.is_empty() {
            virtuals.push(PlacedOperation::read(&mut reader)?);
        }
        let operations =
            merge(&block, &virtuals).with_context(|| format!("block {}", block.header.number))?;
        Ok(Self { block, operations })
    }
}

/// In a transaction, real operations take the numbers that virtual ones have left free.
fn merge<'a>(block: &Block<'a>, virtuals: &[PlacedOperation<'a>]) -> Result<Vec<PlacedOperation<'a>>> {
    let (inside, outside): (Vec<_>, Vec<_>) =
        virtuals.iter().copied().partition(|each| each.trx_in_block >= 0);
    let (opening, closing) =
        outside.split_at(if block.header.number == 1 { count_opening(&outside) } else { 0 });
    let mut merged = Vec::with_capacity(block.operations.len() + virtuals.len());
    merged.extend_from_slice(opening);
    merged.iter_mut().filter(|each| each.trx_in_block == AT_GENESIS).for_each(|each| each.trx_in_block = 0);
    let mut inside = inside.into_iter().peekable();
    for (index, transaction) in block.transactions.iter().enumerate() {
        let trx_in_block = i16::try_from(index).context("it has too many transactions")?;
        let mut real = block.operations[transaction.operations.clone()].iter();
        for op_in_trx in 0.. {
            let caused =
                inside.next_if(|next| (next.trx_in_block, next.op_in_trx) == (trx_in_block, op_in_trx));
            let next_real =
                || real.next().map(|bytes| PlacedOperation { trx_in_block, op_in_trx, bytes, extras: &[] });
            let Some(operation) = caused.or_else(next_real) else { break };
            merged.push(operation);
        }
    }
    ensure!(
        inside.next().is_none(),
        "the numbers of a transaction's virtual operations have a gap, or repeat"
    );
    ensure!(closing.is_sorted_by(|a, b| a.op_in_trx < b.op_in_trx), "its last virtual operations repeat");
    merged.extend_from_slice(closing);
    ensure!(merged.len() <= MAX_OPERATIONS, "it has too many operations");
    Ok(merged)
}

/// The operations of genesis come with block 1, and those of its end count from 1 again.
fn count_opening(outside: &[PlacedOperation<'_>]) -> usize {
    let reward = outside.iter().position(|each| each.type_id() == type_id::PRODUCER_REWARD).unwrap_or(0);
    let restart = outside.windows(2).position(|pair| pair[1].op_in_trx <= pair[0].op_in_trx);
    restart
        .max(outside.iter().rposition(|each| each.trx_in_block == AT_GENESIS))
        .map_or(reward, |last| last + 1)
}
