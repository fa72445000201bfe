//! Turns values from binary `COPY` format into the form that the server stores, and refuses what the server would.

mod jsonb;
mod numeric;

use anyhow::{Context, Result, ensure};
use chainsink_engine::copy_format::items;

use crate::page::{aligned, put_u32};

/// A column's type, as far as its stored form depends on it.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Bool,
    /// It has so many bytes.
    Integer(usize),
    Double,
    Timestamp,
    Numeric {
        precision: u16,
        scale: u16,
    },
    Text,
    Bytea,
    Jsonb,
    /// Each label is stored as its OID.
    Enum(Vec<(String, u32)>),
    /// An array of `bytea`, in one dimension.
    ByteaArray,
}

/// A value that is not NULL.
#[derive(Clone, Copy)]
pub enum Datum<'a> {
    /// The lowest bytes of a number, aligned to their count.
    Fixed(u64, usize),
    /// A value of varying length, without its header.
    Varlena(&'a [u8]),
    /// The same, compressed. It starts with the size that it had.
    Compressed(&'a [u8]),
    /// A pointer into the TOAST table, with its own header.
    External(&'a [u8]),
}

pub const LONG_HEADER_BYTES: usize = 4;
const LONGEST_WITH_SHORT_HEADER: usize = 126;
const LONGEST_VALUE: usize = (1 << 30) - 1 - LONG_HEADER_BYTES;
/// From 4714 BC to the end of 294276 AD, in microseconds since 2000 (`timestamp.h`).
const TIMESTAMPS: std::ops::Range<i64> = -211_813_488_000_000_000..9_223_371_331_200_000_000;
const BYTEA_OID: u32 = 17;

/// The four bytes before a value that is long, or that must stay aligned (`varatt.h`).
pub fn long_header(body_bytes: usize) -> u32 {
    ((LONG_HEADER_BYTES + body_bytes) as u32) << 2
}

impl Datum<'_> {
    /// Where the value ends if it comes after `offset` bytes of a tuple.
    #[inline]
    pub fn end_after(self, offset: usize) -> usize {
        match self {
            Self::Fixed(_, bytes) => ((offset + bytes - 1) & !(bytes - 1)) + bytes,
            Self::Varlena(body) if body.len() <= LONGEST_WITH_SHORT_HEADER => offset + 1 + body.len(),
            Self::Varlena(body) | Self::Compressed(body) => {
                offset.next_multiple_of(4) + LONG_HEADER_BYTES + body.len()
            }
            Self::External(pointer) => offset + pointer.len(),
        }
    }

    /// Adds the value to a tuple that started at a multiple of 8 in `out`.
    #[inline(always)]
    pub fn append_to(self, out: &mut Vec<u8>) {
        const IS_COMPRESSED: u32 = 2;
        let end = self.end_after(out.len());
        match self {
            Self::Fixed(number, bytes) => {
                pad_to(out, end - bytes);
                out.extend_from_slice(&number.to_le_bytes());
                out.truncate(end);
            }
            Self::Varlena(body) if body.len() <= LONGEST_WITH_SHORT_HEADER => {
                out.push((body.len() as u8 + 1) << 1 | 1);
                out.extend_from_slice(body);
            }
            Self::Varlena(body) | Self::Compressed(body) => {
                let flag = if matches!(self, Self::Compressed(_)) { IS_COMPRESSED } else { 0 };
                pad_to(out, end - body.len() - LONG_HEADER_BYTES);
                out.extend_from_slice(&(long_header(body.len()) | flag).to_le_bytes());
                out.extend_from_slice(body);
            }
            Self::External(pointer) => out.extend_from_slice(pointer),
        }
    }
}

/// Adds up to eight zeros. To add all eight and take some back is quicker than a call that fills memory.
#[inline(always)]
pub fn pad_to(out: &mut Vec<u8>, length: usize) {
    out.extend_from_slice(&[0; 8]);
    out.truncate(length);
}

/// Holds the buffers that converting needs, so that no value allocates.
#[derive(Default)]
pub struct Converter {
    body: Vec<u8>,
    digits: Vec<u16>,
    json: jsonb::Encoder,
}

impl Converter {
    #[inline(always)]
    pub fn convert<'a>(&'a mut self, kind: &Kind, field: &'a [u8]) -> Result<Datum<'a>> {
        let body = match *kind {
            Kind::Bool => return Ok(Datum::Fixed((integer(field, 1)? != 0).into(), 1)),
            Kind::Integer(bytes) => return Ok(Datum::Fixed(integer(field, bytes)? as u64, bytes)),
            Kind::Double => return Ok(Datum::Fixed(integer(field, 8)? as u64, 8)),
            Kind::Timestamp => return timestamp(field),
            Kind::Enum(ref labels) => return label(labels, field),
            Kind::Bytea => field,
            Kind::Text => checked_text(field)?,
            Kind::Numeric { precision, scale } => {
                self.body.clear();
                numeric::from_field(field, precision, scale, &mut self.digits, &mut self.body)?;
                &self.body
            }
            Kind::Jsonb => {
                let text = field.strip_prefix(&[1]).context("the JSON has an unknown version")?;
                self.json.encode(checked_text(text)?, &mut self.body)?;
                &self.body
            }
            Kind::ByteaArray => {
                bytea_array(field, &mut self.body)?;
                &self.body[LONG_HEADER_BYTES..]
            }
        };
        ensure!(body.len() <= LONGEST_VALUE, "the value is longer than 1 GB");
        Ok(Datum::Varlena(body))
    }
}

/// Reads a field that must be a number of so many bytes.
#[inline(always)]
pub fn integer(field: &[u8], bytes: usize) -> Result<i64> {
    ensure!(field.len() == bytes, "the value has {} bytes in place of {bytes}", field.len());
    Ok(match *field {
        [a] => (a as i8).into(),
        [a, b] => i16::from_be_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_be_bytes([a, b, c, d]).into(),
        _ => i64::from_be_bytes(field.try_into()?),
    })
}

fn timestamp(field: &[u8]) -> Result<Datum<'static>> {
    let micros = integer(field, 8)?;
    let is_infinite = micros == i64::MIN || micros == i64::MAX;
    ensure!(is_infinite || TIMESTAMPS.contains(&micros), "the timestamp is out of range");
    Ok(Datum::Fixed(micros as u64, 8))
}

fn label(labels: &[(String, u32)], field: &[u8]) -> Result<Datum<'static>> {
    let (_, oid) = labels
        .iter()
        .find(|(label, _)| label.as_bytes() == field)
        .with_context(|| format!("the enum has no label {:?}", String::from_utf8_lossy(field)))?;
    Ok(Datum::Fixed((*oid).into(), 4))
}

#[inline]
fn checked_text(text: &[u8]) -> Result<&[u8]> {
    ensure!(memchr::memchr(0, text).is_none(), "the text has a NUL");
    ensure!(simdutf8::basic::from_utf8(text).is_ok(), "the text is not UTF-8");
    Ok(text)
}

/// Writes an array with room for a long header, since its offsets count one even if it is stored without (`array.h`).
fn bytea_array(field: &[u8], out: &mut Vec<u8>) -> Result<()> {
    const HEADER_BYTES: usize = 16;
    const DIMENSION_BYTES: usize = 8;
    let elements: Vec<_> = items(field)?.collect::<Result<_>>()?;
    out.clear();
    out.resize(HEADER_BYTES, 0);
    put_u32(out, 12, BYTEA_OID);
    if elements.is_empty() {
        return Ok(());
    }
    let lower_bound = integer(&field[16..20], 4)? as u32;
    put_u32(out, 4, 1);
    out.extend([elements.len() as u32, lower_bound].into_iter().flat_map(u32::to_le_bytes));
    if elements.contains(&None) {
        let bitmap = HEADER_BYTES + DIMENSION_BYTES;
        let data = aligned(bitmap + elements.len().div_ceil(8));
        out.resize(data, 0);
        put_u32(out, 8, data as u32);
        for (ordinal, element) in elements.iter().enumerate() {
            out[bitmap + ordinal / 8] |= u8::from(element.is_some()) << (ordinal % 8);
        }
    }
    for element in elements.into_iter().flatten() {
        out.extend_from_slice(&long_header(element.len()).to_le_bytes());
        out.extend_from_slice(element);
        pad_to(out, out.len().next_multiple_of(4));
    }
    Ok(())
}
