//! A record of a block log: the block as stored, then a trailer that says where it starts and how it is packed.

use crate::protocol::Reader;
use crate::protocol::block::{Block, MAX_BLOCK_BYTES};

pub const TRAILER_BYTES: usize = 8;
/// Compression can make a block a little larger.
pub const MAX_RECORD_BYTES: usize = MAX_BLOCK_BYTES + (64 << 10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Trailer(u64);

impl Trailer {
    /// `None` if it has bits that no trailer has.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let word = u64::from_le_bytes(*bytes.first_chunk()?);
        (word >> 57 & 0x3f == 0).then_some(Self(word))
    }

    pub fn start(self) -> u64 {
        self.0 & ((1 << 48) - 1)
    }

    pub fn is_compressed(self) -> bool {
        self.0 >> 63 == 1
    }

    pub fn dictionary(self) -> Option<u8> {
        (self.0 >> 56 & 1 == 1).then_some((self.0 >> 48) as u8)
    }
}

pub struct LogRecord<'a> {
    pub stored: &'a [u8],
    pub trailer: Trailer,
}

impl<'a> LogRecord<'a> {
    /// The whole record with which `bytes` begin, which are at `start` in their file. Nothing gives its length,
    /// but both a zstd frame and a block show where they end, and the trailer must be there.
    pub fn at(bytes: &'a [u8], start: u64) -> Option<Self> {
        let ending_at = |length: usize| {
            let (stored, rest) = bytes.split_at_checked(length)?;
            let trailer = Trailer::read(rest)?;
            (trailer.start() == start).then_some(Self { stored, trailer })
        };
        if let Some(record) = frame_length(bytes).and_then(ending_at)
            && record.trailer.is_compressed()
        {
            return Some(record);
        }
        let mut reader = Reader::new(bytes);
        Block::read(&mut reader).ok()?;
        ending_at(bytes.len() - reader.rest.len()).filter(|record| !record.trailer.is_compressed())
    }

    pub fn end(&self) -> u64 {
        self.trailer.start() + (self.stored.len() + TRAILER_BYTES) as u64
    }
}

/// The length of a zstd frame that lacks its magic number.
fn frame_length(bytes: &[u8]) -> Option<usize> {
    let flags = usize::from(*bytes.first()?);
    let is_one_segment = flags >> 5 & 1;
    let mut length = 2 - is_one_segment + [0, 1, 2, 4][flags & 3] + [is_one_segment, 2, 4, 8][flags >> 6];
    loop {
        let &[low, middle, high] = bytes.get(length..)?.first_chunk()?;
        let head = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let is_one_byte_repeated = head >> 1 & 3 == 1;
        length += 3 + if is_one_byte_repeated { 1 } else { head >> 3 };
        if head & 1 == 1 {
            return Some(length + (flags & 4));
        }
    }
}
