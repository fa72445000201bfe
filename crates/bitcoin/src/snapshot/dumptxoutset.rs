//! The files of Bitcoin Core's `dumptxoutset`, in all three versions.

use anyhow::Result;
use chainsink_engine::Stop;

use super::fault::{damaged, fault};
use super::files::FileParts;
use super::input::FieldReader;
use super::piece::{Cursor, Piece, PieceWriter};
use super::reader::admit_output;
use super::{Base, packed};

pub const MAGIC: &[u8] = b"utxo\xff";
const VERSION: u16 = 2;
const VERSION_2_HEAD_BYTES: u64 = 51;
/// The head's length in files without a magic: those of Core 22 to 27, and those of 0.20 and 0.21, which add a
/// count of transactions.
const BARE_HEAD_BYTES: [u64; 2] = [40, 44];

const COINS_IN_A_TRIAL: u64 = 256;
/// A reading that fails after this many coins has met damage. One that fails sooner is the wrong reading.
const CONVINCING_COINS: u64 = 4;

#[derive(Clone, Copy)]
pub struct CoreLayout {
    pub head_bytes: u64,
    pub coins: u64,
}

pub fn read_head(input: &mut FieldReader) -> Result<(Base, CoreLayout)> {
    input.array::<5>()?;
    let version = u16::from_le_bytes(input.array()?);
    if version != VERSION {
        let cause =
            format!("it is a dumptxoutset file of version {version}, and the last known is {VERSION}");
        return Err(fault(cause, "use a newer chainsink, or a snapshot from an older node"));
    }
    let base = Base { magic: Some(input.array()?), hash: input.array()?, height: None, parent: None };
    Ok((base, CoreLayout { head_bytes: VERSION_2_HEAD_BYTES, coins: input.u64()? }))
}

/// Nothing in an older file says what it is, so its first coins are read in both ways. `None` if neither holds.
pub fn read_bare_head(input: &mut FieldReader, files: &FileParts) -> Result<Option<(Base, CoreLayout)>> {
    let base = Base { hash: input.array()?, height: None, parent: None, magic: None };
    let coins = input.u64()?;
    let mut readings = Vec::new();
    for head_bytes in BARE_HEAD_BYTES {
        let layout = CoreLayout { head_bytes, coins };
        let TrialRead { holds, coins, first_index } = trial(files, layout)?;
        if holds || coins >= CONVINCING_COINS {
            // If the wrong reading falls into step by chance, its first index is made of other fields.
            readings.push(((holds, coins, std::cmp::Reverse(first_index)), layout));
        }
    }
    Ok(readings.into_iter().max_by_key(|(merit, _)| *merit).map(|(_, layout)| (base, layout)))
}

#[derive(Default)]
struct TrialRead {
    holds: bool,
    /// How many coins were read without a fault.
    coins: u64,
    first_index: Option<u32>,
}

fn trial(files: &FileParts, layout: CoreLayout) -> Result<TrialRead> {
    let (mut input, mut cursor, mut trial) =
        (FieldReader::open(files, 0)?, Cursor::default(), TrialRead::default());
    if input.skip_to(layout.head_bytes, &Stop::new()).is_err() {
        return Ok(trial);
    }
    while trial.coins < COINS_IN_A_TRIAL {
        let (before, mut bytes) = (cursor.txid, Vec::new());
        let mut piece = PieceWriter::new(&mut bytes);
        match step(&mut input, &mut cursor, &mut piece, layout) {
            Ok(false) => break,
            // Core writes in the order of txids, and no coin is of genesis.
            Ok(true) if cursor.txid >= before && cursor.code > 1 => trial.coins += 1,
            _ => return Ok(trial),
        }
        piece.finish(&cursor)?;
        let output = Piece::decode(&bytes)?.records().flat_map(|record| record.outputs()).next();
        trial.first_index = trial.first_index.or(output.map(|(index, _)| index));
    }
    Ok(TrialRead { holds: true, ..trial })
}

/// Reads one coin. `false` at the end of the file.
pub(super) fn step(
    input: &mut FieldReader,
    cursor: &mut Cursor,
    piece: &mut PieceWriter<'_>,
    layout: CoreLayout,
) -> Result<bool> {
    let coins_left = layout.coins - cursor.outputs;
    if coins_left == 0 {
        if !input.peek(1)?.is_empty() {
            return Err(damaged(format!("it goes on after the {} coins that it announces", layout.coins)));
        }
        return Ok(false);
    }
    let (grouped, continues) = (layout.head_bytes == VERSION_2_HEAD_BYTES, cursor.outputs_left > 0);
    if !(grouped && continues) {
        cursor.txid = input.array()?;
        cursor.outputs_left = if grouped { packed::compact_size(input)? } else { 1 };
        if !(1..=coins_left).contains(&cursor.outputs_left) {
            return Err(packed::impossible("count of coins", input));
        }
    }
    let index = if grouped { packed::compact_size(input)? } else { input.u32()?.into() };
    let code = u32::try_from(packed::number(input)?).map_err(|_| packed::impossible("height", input))?;
    let value = packed::amount(input)?;
    let index = admit_output(cursor, index, value)?;
    if std::mem::replace(&mut cursor.code, code) != code || !continues || piece.is_empty() {
        piece.record(cursor, continues);
    }
    cursor.records += u64::from(!continues);
    packed::script(input, |length| piece.output(index, value, length))?;
    if !grouped && coins_left > 1 && input.peek(32)? == cursor.txid {
        cursor.outputs_left = 1;
    }
    Ok(true)
}
