//! The primitives of the binary form.

use anyhow::{Context, Result, bail};

use super::Kind;
use super::asset::Symbol;

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(rest: &'a [u8]) -> Self {
        Self { rest }
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).context("it ends too soon")
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into()?)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// A little-endian integer of up to 8 bytes.
    #[inline]
    pub fn unsigned(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    #[inline]
    pub fn signed(&mut self, width: usize) -> Result<i64> {
        let spare = 64 - 8 * width;
        Ok((self.unsigned(width)? << spare).cast_signed() >> spare)
    }

    #[inline]
    pub fn varint(&mut self) -> Result<usize> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        bail!("a length is too long")
    }

    /// Bytes after their length.
    #[inline]
    pub fn sized(&mut self) -> Result<&'a [u8]> {
        let length = self.varint()?;
        self.take(length)
    }

    #[inline]
    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.array()? != [0])
    }

    /// What has been read since `earlier`.
    #[inline]
    pub fn since(&self, earlier: Self) -> &'a [u8] {
        &earlier.rest[..earlier.rest.len() - self.rest.len()]
    }

    /// Passes over a value, and returns its bytes.
    pub fn skip(&mut self, kind: &Kind) -> Result<&'a [u8]> {
        let start = *self;
        match *kind {
            Kind::Unsigned(width) | Kind::Signed(width) | Kind::Hex(width) => _ = self.take(width)?,
            Kind::Bool => _ = self.take(1)?,
            Kind::Time | Kind::Version => _ = self.take(4)?,
            Kind::Key => _ = self.take(33)?,
            Kind::Amount(_) => _ = self.take(8)?,
            Kind::Text | Kind::Bytes | Kind::Account(_) => _ = self.sized()?,
            Kind::Asset | Kind::Fee => _ = self.take(8).and_then(|_| Symbol::read(self))?,
            Kind::Optional(inner) => {
                if self.flag()? {
                    self.skip(inner)?;
                }
            }
            Kind::List(item) => (0..self.varint()?).try_for_each(|_| self.skip(item).map(drop))?,
            Kind::Pair(first, second) => _ = self.skip(first).and_then(|_| self.skip(second))?,
            Kind::Record(fields) => fields.iter().try_for_each(|field| self.skip(&field.kind).map(drop))?,
            Kind::Variant(alternatives) => {
                let alternative = super::Alternative::read(alternatives, self)?;
                self.skip(&alternative.kind)?;
            }
        }
        Ok(self.since(start))
    }
}

pub fn write_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
