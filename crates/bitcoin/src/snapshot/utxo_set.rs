//! Teranode's `.utxo-set` files.

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::{Hash, Stop, refuse};

use super::Base;
use super::fault::damaged;
use super::input::FieldReader;
use super::piece::{Cursor, PieceWriter};
use super::reader::{LARGEST_TX_BYTES, admit_output};
use crate::hash::to_hex;

pub const HEAD_BYTES: u64 = 76;
const FOOTER_BYTES: usize = 16;
/// Files from before June 2025 have this between the last record and the footer.
pub const END_MARKER: Hash = [0; 32];

/// A Teranode file opens with seven characters and a space, or in older files a NUL.
pub fn has_magic(start: &[u8], magic: &str) -> bool {
    matches!(start.strip_prefix(magic.as_bytes()), Some([b' ' | 0, ..]))
}

pub fn read_head(input: &mut FieldReader) -> Result<Base> {
    input.array::<8>()?;
    Ok(Base { hash: input.array()?, height: Some(input.u32()?), parent: Some(input.array()?), magic: None })
}

/// Reads a record's head or one output. `false` at the end of the file.
#[inline]
pub(super) fn step(
    input: &mut FieldReader,
    cursor: &mut Cursor,
    piece: &mut PieceWriter<'_>,
    longest_script: u64,
    stop: &Stop,
) -> Result<bool> {
    let continues = cursor.outputs_left > 0;
    if !continues {
        if is_at_footer(input)? {
            return check_footer(input, cursor).map(|()| false);
        }
        (cursor.txid, cursor.code, cursor.outputs_left) = (input.array()?, input.u32()?, input.u32()?.into());
        cursor.records += 1;
        piece.record(cursor, continues);
        if cursor.outputs_left == 0 {
            return Ok(true);
        }
    } else if piece.is_empty() {
        piece.record(cursor, continues);
    }
    let (index, value, length) = (input.u32()?, input.u64()?, input.u32()?);
    admit_output(cursor, index.into(), value)?;
    if u64::from(length) > longest_script.min(LARGEST_TX_BYTES.into()) {
        refuse_script(input, cursor, length, stop)?;
    }
    input.append(length.into(), piece.output(index, value, length))?;
    Ok(true)
}

#[inline]
fn is_at_footer(input: &mut FieldReader) -> Result<bool> {
    let next = input.peek(END_MARKER.len())?;
    if next != END_MARKER {
        return Ok(next.len() == FOOTER_BYTES);
    }
    input.array::<32>()?;
    if input.peek(FOOTER_BYTES + 1)?.len() > FOOTER_BYTES {
        return Err(damaged(format!("it has zeros in place of a txid, before byte {}", input.offset())));
    }
    Ok(true)
}

fn check_footer(input: &mut FieldReader, cursor: &Cursor) -> Result<()> {
    let (records, outputs) = (input.u64()?, input.u64()?);
    if (records, outputs) == (cursor.records, cursor.outputs) {
        return Ok(());
    }
    Err(damaged(format!(
        "it is truncated or damaged: its footer says {records} transactions and {outputs} outputs, \
         but it holds {} and {}",
        cursor.records, cursor.outputs
    )))
}

#[cold]
fn refuse_script(input: &mut FieldReader, cursor: &Cursor, length: u32, stop: &Stop) -> Result<()> {
    let (txid, size) = (to_hex(&cursor.txid), ByteSize(length.into()).display().si());
    if length > LARGEST_TX_BYTES {
        return Err(damaged(format!("transaction {txid} has a script of the impossible length {length}")));
    }
    // More memory is no way out if the file does not hold that many bytes.
    input.skip_to(input.offset() + u64::from(length), stop)?;
    refuse!(
        "transaction {txid} has a script of {size}, which does not fit in --memory";
        "run again with a --memory of eight times that or more: the load resumes"
    )
}
