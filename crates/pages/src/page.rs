//! A page: a header, then line pointers that grow up, and items that grow down to meet them (`bufpage.h`).

use serde::{Deserialize, Serialize};

pub const PAGE_BYTES: usize = 8192;
pub const HEADER_BYTES: usize = 24;
pub const LINE_POINTER_BYTES: usize = 4;
const LAYOUT_VERSION: u16 = 4;
const LINE_POINTER_IN_USE: u32 = 1 << 15;

/// Items start at multiples of 8.
#[inline]
pub fn aligned(bytes: usize) -> usize {
    bytes.next_multiple_of(8)
}

#[inline]
pub fn put_u16(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_le_bytes());
}

#[inline]
pub fn put_u32(bytes: &mut [u8], at: usize, value: u32) {
    bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
}

#[inline]
pub fn u16_at(bytes: &[u8], at: usize) -> u16 {
    u16::from_le_bytes([bytes[at], bytes[at + 1]])
}

/// Where an item is: its block, and its line pointer there, counted from 1. TIDs sort in that order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tid(pub u64);

impl Tid {
    pub const BYTES: usize = 6;

    #[inline]
    pub fn new(block: u32, line: u16) -> Self {
        Self(u64::from(block) << 16 | u64::from(line))
    }

    pub fn block(self) -> u32 {
        (self.0 >> 16) as u32
    }

    pub fn line(self) -> u16 {
        self.0 as u16
    }

    /// The high half of the block comes first (`itemptr.h`).
    #[inline]
    pub fn put(self, bytes: &mut [u8], at: usize) {
        put_u32(bytes, at, self.block().rotate_left(16));
        put_u16(bytes, at + 4, self.line());
    }

    pub fn at(bytes: &[u8], at: usize) -> Self {
        let block = u32::from(u16_at(bytes, at)) << 16 | u32::from(u16_at(bytes, at + 2));
        Self::new(block, u16_at(bytes, at + 4))
    }
}

/// A page that is being filled.
#[derive(Serialize, Deserialize)]
pub struct Page {
    bytes: Vec<u8>,
    /// Where the line pointers end.
    lower: usize,
    /// Where the items begin.
    upper: usize,
    /// Where the access method's own trailer begins.
    special: usize,
}

impl Page {
    pub fn new(special_bytes: usize) -> Self {
        let special = PAGE_BYTES - special_bytes;
        Self { bytes: vec![0; PAGE_BYTES], lower: HEADER_BYTES, upper: special, special }
    }

    pub fn clear(&mut self) {
        self.bytes.fill(0);
        (self.lower, self.upper) = (HEADER_BYTES, self.special);
    }

    #[inline]
    pub fn count(&self) -> u16 {
        ((self.lower - HEADER_BYTES) / LINE_POINTER_BYTES) as u16
    }

    #[inline]
    pub fn free_bytes(&self) -> usize {
        self.upper - self.lower
    }

    /// Whether an item of this size would still leave `spare` bytes free.
    #[inline]
    pub fn has_room(&self, bytes: usize, spare: usize) -> bool {
        aligned(bytes) + LINE_POINTER_BYTES + spare <= self.free_bytes()
    }

    /// Adds an item of zeros, for the caller to fill.
    #[inline]
    pub fn add(&mut self, bytes: usize) -> &mut [u8] {
        assert!(self.has_room(bytes, 0), "an item was added to a full page");
        self.upper -= aligned(bytes);
        put_u32(&mut self.bytes, self.lower, self.upper as u32 | LINE_POINTER_IN_USE | (bytes as u32) << 17);
        self.lower += LINE_POINTER_BYTES;
        &mut self.bytes[self.upper..self.upper + bytes]
    }

    /// Adds an item before all others.
    pub fn add_first(&mut self, item: &[u8]) {
        self.add(item.len()).copy_from_slice(item);
        self.bytes[HEADER_BYTES..self.lower].rotate_right(LINE_POINTER_BYTES);
    }

    /// The room after the header, for a page that has no items.
    pub fn contents(&mut self) -> &mut [u8] {
        &mut self.bytes[HEADER_BYTES..self.special]
    }

    /// Makes a metapage, whose contents count as used so that a logged image of the page keeps them.
    pub fn set_metadata(&mut self, metadata: &[u8]) {
        self.contents()[..metadata.len()].copy_from_slice(metadata);
        self.lower = HEADER_BYTES + metadata.len();
    }

    pub fn special(&mut self) -> &mut [u8] {
        &mut self.bytes[self.special..]
    }

    /// Fills in the header. The LSN stays 0, as it does when the server loads a table without logging it.
    pub fn finish(&mut self, flags: u16) -> &[u8] {
        let size_and_version = PAGE_BYTES as u16 | LAYOUT_VERSION;
        let fields = [flags, self.lower as u16, self.upper as u16, self.special as u16, size_and_version];
        for (field, value) in fields.into_iter().enumerate() {
            put_u16(&mut self.bytes, 10 + 2 * field, value);
        }
        &self.bytes
    }
}

/// The items of a finished page.
pub fn items(page: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (line_pointers, _) = page[HEADER_BYTES..usize::from(u16_at(page, 12))].as_chunks();
    line_pointers.iter().map(|&pointer| {
        let pointer = u32::from_le_bytes(pointer) as usize;
        &page[pointer & 0x7fff..][..pointer >> 17]
    })
}

/// Where each of the checksum's 32 lanes starts (`checksum_impl.h`).
const CHECKSUM_SEEDS: [u32; 32] = [
    0x5B1F36E9, 0xB8525960, 0x02AB50AA, 0x1DE66D2A, 0x79FF467A, 0x9BB9F8A3, 0x217E7CD2, 0x83E13D2C,
    0xF8D4474F, 0xE39EB970, 0x42C6AE16, 0x993216FA, 0x7B093B5D, 0x98DAFF3C, 0xF718902A, 0x0B1C9CDB,
    0xE58F764B, 0x187636BC, 0x5D7B3BB1, 0xE73DE7DE, 0x92BEC979, 0xCCA6C0B2, 0x304A0979, 0x85AA43D4,
    0x783125BB, 0x6CA8EAA2, 0xE407EAC6, 0x4B5CFC3E, 0x9FBF8C76, 0x15CA20BE, 0xF2CA9FD3, 0x959BD756,
];

/// Gives a finished page its checksum, which also depends on where the page stands.
pub fn set_checksum(page: &mut [u8], block: u32) {
    const FNV_PRIME: u32 = 16_777_619;
    const ROUND_BYTES: usize = size_of_val(&CHECKSUM_SEEDS);
    let mut lanes = CHECKSUM_SEEDS;
    let (rounds, _) = page.as_chunks::<ROUND_BYTES>();
    // Two rounds of zeros at the end mix the last words in.
    for round in rounds.iter().chain(&[[0; ROUND_BYTES]; 2]) {
        for (lane, &word) in lanes.iter_mut().zip(round.as_chunks().0) {
            let mixed = *lane ^ u32::from_le_bytes(word);
            *lane = mixed.wrapping_mul(FNV_PRIME) ^ (mixed >> 17);
        }
    }
    let sum = lanes.into_iter().fold(block, |sum, lane| sum ^ lane);
    put_u16(page, 8, (sum % 65_535 + 1) as u16);
}
