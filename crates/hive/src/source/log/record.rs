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
        Some(Self(u64::from_le_bytes(*bytes.first_chunk()?))).filter(|trailer| trailer.0 >> 57 & 0x3f == 0)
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

pub struct Record<'a> {
    pub stored: &'a [u8],
    pub trailer: Trailer,
}

impl<'a> Record<'a> {
    /// The whole record with which `bytes` begin, which are at `start` in their file. Nothing gives its length,
    /// but both a zstd frame and a block show where they end, and the trailer must be there.
    pub fn at(bytes: &'a [u8], start: u64) -> Option<Self> {
        let ending = |length: usize, is_compressed: bool| {
            let (stored, rest) = bytes.split_at_checked(length)?;
            let trailer = Trailer::read(rest)?;
            (trailer.start() == start && trailer.is_compressed() == is_compressed)
                .then_some(Self { stored, trailer })
        };
        frame_length(bytes).and_then(|length| ending(length, true)).or_else(|| {
            let mut reader = Reader::new(bytes);
            Block::read(&mut reader).ok().and_then(|_| ending(bytes.len() - reader.rest.len(), false))
        })
    }

    pub fn end(&self) -> u64 {
        self.trailer.start() + (self.stored.len() + TRAILER_BYTES) as u64
    }
}

/// Of a zstd frame without its magic number.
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
