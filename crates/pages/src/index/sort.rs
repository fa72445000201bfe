//! Sorts the keys that are in memory.
//!
//! Each row is two numbers, and those are radix-sorted. That sort is stable, so a key's rows stay in the table's order.
//! A key of up to eight bytes is its own number. Longer keys are kept aside, each distinct one once, and are sorted on
//! their own. An address with a million outputs thus takes little more memory than a million ids.

use std::hash::BuildHasher;

use anyhow::Result;
use hashbrown::HashTable;

use crate::index::key::{KeyFormat, KeyList, leading_word};
use crate::page::Tid;

/// A key's rows are handed on in lists of up to so many.
pub const ROWS_AT_ONCE: usize = 1024;
/// Fewer keys are quicker to sort by comparing them whole.
const FEW_KEYS: usize = 16;

#[derive(Clone, Copy)]
struct Entry {
    /// The key itself, or its ordinal among the long keys.
    key: u64,
    tid: Tid,
}

#[derive(Default)]
pub struct SortBuffer {
    entries: Vec<Entry>,
    long_keys: KeyList,
    /// The ordinals of the long keys, each with its hash. A unique index does without, since it has no repeats to find.
    ordinals: HashTable<(u32, u32)>,
    hasher: foldhash::fast::RandomState,
}

fn short_key_bytes(format: &KeyFormat) -> Option<usize> {
    format.fixed_bytes.filter(|&bytes| bytes <= 8)
}

/// The table wants its hashes to differ in their highest bits and in their lowest.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl SortBuffer {
    pub fn rows(&self) -> usize {
        self.entries.len()
    }

    /// How much memory it takes, with what sorting it will need.
    pub fn memory(&self) -> usize {
        let for_each_long_key = size_of::<usize>() + size_of::<(u64, u32)>() + size_of::<u32>();
        size_of_val(&self.entries[..])
            + self.long_keys.bytes.len()
            + self.long_keys.ends.len() * for_each_long_key
            + self.ordinals.allocation_size()
    }

    #[inline]
    pub fn push(&mut self, format: &KeyFormat, key: &[u8], tid: Tid) {
        let key = match short_key_bytes(format) {
            Some(_) => leading_word(key),
            None => self.ordinal_of(format, key).into(),
        };
        self.entries.push(Entry { key, tid });
    }

    #[inline]
    fn ordinal_of(&mut self, format: &KeyFormat, key: &[u8]) -> u32 {
        let next = self.long_keys.ends.len() as u32;
        if !format.is_unique {
            let hash = self.hasher.hash_one(key) as u32;
            let is_key =
                |&(ordinal, other): &(u32, u32)| other == hash && self.long_keys.get(ordinal as usize) == key;
            let entry = self.ordinals.entry(widen(hash), is_key, |&(_, hash)| widen(hash));
            let &(ordinal, _) = entry.or_insert((next, hash)).get();
            if ordinal != next {
                return ordinal;
            }
        }
        self.long_keys.push(key);
        next
    }

    /// Gives the keys in order. One key may take several calls.
    pub fn drain(self, format: &KeyFormat, mut each: impl FnMut(&[u8], &[Tid]) -> Result<()>) -> Result<()> {
        let Self { mut entries, long_keys, ordinals, .. } = self;
        drop(ordinals);
        let order = order_of(&long_keys);
        if order.len() == entries.len() {
            // Each row has a long key of its own, so the order of the keys is that of the rows.
            let mut rows = order.iter().map(|&(_, ordinal)| ordinal as usize);
            return rows.try_for_each(|row| each(long_keys.get(row), &[entries[row].tid]));
        }
        if !order.is_empty() {
            let mut ranks = vec![0; order.len()];
            order.iter().zip(0u32..).for_each(|(&(_, ordinal), rank)| ranks[ordinal as usize] = rank);
            entries.iter_mut().for_each(|entry| entry.key = ranks[entry.key as usize].into());
        }
        if !entries.is_sorted_by_key(|entry| entry.key) {
            radsort::sort_by_key(&mut entries, |entry| entry.key);
        }
        let mut tids = Vec::new();
        for rows in entries.chunk_by(|a, b| a.key == b.key).flat_map(|rows| rows.chunks(ROWS_AT_ONCE)) {
            tids.clear();
            tids.extend(rows.iter().map(|row| row.tid));
            match short_key_bytes(format) {
                Some(bytes) => each(&rows[0].key.to_be_bytes()[..bytes], &tids)?,
                None => each(long_keys.get(order[rows[0].key as usize].1 as usize), &tids)?,
            }
        }
        Ok(())
    }
}

/// The keys' ordinals in the order of the keys, each after a number that was used to sort it. Equal keys keep their order.
///
/// To compare whole keys would miss the processor's cache at every step. So they are sorted by their first seven bytes,
/// and only those that share them by the next seven.
fn order_of(keys: &KeyList) -> Vec<(u64, u32)> {
    const BYTES_AT_ONCE: usize = 7;
    let mut order: Vec<(u64, u32)> = (0..keys.ends.len() as u32).map(|ordinal| (0, ordinal)).collect();
    let mut unsorted = vec![(0..order.len(), 0)];
    while let Some((range, depth)) = unsorted.pop() {
        let (mut start, part) = (range.start, &mut order[range]);
        let rest = |ordinal: u32| &keys.get(ordinal as usize)[depth..];
        if part.len() < FEW_KEYS {
            part.sort_unstable_by_key(|&(_, ordinal)| (rest(ordinal), ordinal));
            continue;
        }
        for (word, ordinal) in part.iter_mut() {
            // The last byte says how much is left, which parts a key that has ended from one that goes on with zeros.
            *word = leading_word(rest(*ordinal)) & !0xff | rest(*ordinal).len().min(BYTES_AT_ONCE + 1) as u64;
        }
        part.sort_unstable();
        for equal in part.chunk_by(|a, b| a.0 == b.0) {
            if equal.len() > 1 && (equal[0].0 & 0xff) as usize > BYTES_AT_ONCE {
                unsorted.push((start..start + equal.len(), depth + BYTES_AT_ONCE));
            }
            start += equal.len();
        }
    }
    order
}
