//! PostgreSQL's own compression, for a server that was built without LZ4 (`pg_lzcompress.c`).
//!
//! The output is groups of eight items. A group starts with a byte that has a bit for each: 0 for a byte that stands for
//! itself, and 1 for a match, which says how far back to copy from, and how much.

use crate::index::shared_bytes;

const SHORTEST_MATCH: usize = 3;
/// A match of this length or more takes a third byte.
const LONG_MATCH: usize = 18;
const LONGEST_MATCH: usize = LONG_MATCH + 255;
const FARTHEST_MATCH: usize = 4095;
const HASH_BITS: u32 = 12;

/// Appends the compressed form of `raw`, which must be shorter than 4 GB.
pub fn compress(raw: &[u8], out: &mut Vec<u8>) {
    // Where each hash of three bytes was last seen.
    let mut last_seen = [0u32; 1 << HASH_BITS];
    let (mut at, mut items, mut group) = (0, 0, 0);
    while at < raw.len() {
        if items % 8 == 0 {
            group = out.len();
            out.push(0);
        }
        let ahead = &raw[at..raw.len().min(at + LONGEST_MATCH)];
        let earlier = std::mem::replace(&mut last_seen[hash(ahead)], at as u32) as usize;
        let (distance, length) = (at - earlier, shared_bytes(&raw[earlier..], ahead));
        if (1..=FARTHEST_MATCH).contains(&distance) && length >= SHORTEST_MATCH {
            out[group] |= 1 << (items % 8);
            let short_length = length.min(LONG_MATCH) - SHORTEST_MATCH;
            out.extend([((distance >> 8) << 4 | short_length) as u8, distance as u8]);
            out.extend(length.checked_sub(LONG_MATCH).map(|rest| rest as u8));
            at += length;
        } else {
            out.push(raw[at]);
            at += 1;
        }
        items += 1;
    }
}

fn hash(bytes: &[u8]) -> usize {
    const GOLDEN_RATIO: u32 = 0x9e37_79b1;
    let word = bytes.iter().take(SHORTEST_MATCH).fold(0, |word, &byte| word << 8 | u32::from(byte));
    (word.wrapping_mul(GOLDEN_RATIO) >> (u32::BITS - HASH_BITS)) as usize
}
