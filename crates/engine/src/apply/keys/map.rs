//! A map that stays within a number of bytes by spilling to disk.

use std::hash::Hasher;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fastbloom::BloomFilter;
use hashbrown::HashTable;
use itertools::Itertools;
use siphasher::sip128::{Hasher128, SipHasher13};

use super::allocator::MappedMemory;
use super::run::{Record, SortedRun};
use crate::support::error::WithHint;

/// 128 bits of a keyed hash: too many to collide by chance, and nobody can aim at them.
pub type ShortKey = [u64; 2];

#[derive(Clone, Copy)]
pub struct KeyHasher(SipHasher13);

impl KeyHasher {
    pub fn random() -> Self {
        Self::with_secret(rand::random())
    }

    pub fn with_secret(secret: [u8; 16]) -> Self {
        Self(SipHasher13::new_with_key(&secret))
    }

    pub fn secret(&self) -> [u8; 16] {
        self.0.key()
    }

    #[inline]
    pub fn shorten(&self, space: usize, key: &[u8]) -> ShortKey {
        let mut hasher = self.0;
        hasher.write_u64(space as u64);
        hasher.write(key);
        let hash = hasher.finish128();
        [hash.h1, hash.h2]
    }
}

fn read_words<const N: usize>(input: &mut impl Read) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    input.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_le_bytes))
}

/// Many small tables, so that growing one never needs much more memory than the map has.
const SHARD_BITS: u32 = 6;
/// A run is merged with the newer ones when they reach this fraction of it, which keeps runs few.
const MERGE_RATIO: u64 = 3;

/// Stands for a key that has been taken, while an older value of it may lie on disk.
const GONE: u64 = u64::MAX;

#[inline]
fn unless_gone<const N: usize>(value: [u64; N]) -> Option<[u64; N]> {
    if value == [GONE; N] { None } else { Some(value) }
}

pub struct KeyMap<const N: usize> {
    shards: Vec<HashTable<Record<N>, MappedMemory>>,
    allocated: usize,
    limit: usize,
    folder: PathBuf,
    /// Oldest first.
    runs: Vec<SortedRun<N>>,
    /// Spares most look-ups of new keys a visit to disk. Its size is fixed, so it only gets less sure.
    spilled: Option<BloomFilter>,
}

impl<const N: usize> KeyMap<N> {
    pub fn new(bytes: usize, folder: &Path) -> Self {
        let shards = (0..1 << SHARD_BITS).map(|_| HashTable::new_in(MappedMemory)).collect();
        Self {
            shards,
            allocated: 0,
            limit: bytes,
            folder: folder.to_owned(),
            runs: Vec::new(),
            spilled: None,
        }
    }

    fn filter_bytes(&self) -> usize {
        self.limit / 8
    }

    /// Shards are in key order, so sorting each sorts all.
    #[inline]
    fn shard(&mut self, key: ShortKey) -> &mut HashTable<Record<N>, MappedMemory> {
        &mut self.shards[(key[0] >> (64 - SHARD_BITS)) as usize]
    }

    #[inline]
    pub fn get(&mut self, key: ShortKey) -> Result<Option<[u64; N]>> {
        if let Some((_, value)) = self.shard(key).find(key[1], |record| record.0 == key) {
            return Ok(unless_gone(*value));
        }
        let found = self.find_spilled(key)?;
        if let Some(value) = found {
            self.insert(key, value)?;
        }
        Ok(found)
    }

    /// Brings the keys' memory into the processor's cache. These look-ups do not depend on each other, so
    /// their waits for memory overlap.
    pub fn warm(&mut self, keys: impl Iterator<Item = ShortKey>) {
        let first_words =
            keys.map(|key| self.shard(key).find(key[1], |_| true).map_or(0, |record| record.0[0]));
        std::hint::black_box(first_words.fold(0, |all, word| all ^ word));
    }

    /// Gets a value that will not be asked for again.
    #[inline]
    pub fn take(&mut self, key: ShortKey) -> Result<Option<[u64; N]>> {
        let found = match self.shard(key).find_entry(key[1], |record| record.0 == key) {
            Ok(entry) => Some(entry.remove().0.1),
            Err(_) => self.find_spilled(key)?,
        };
        if found.is_some() && self.may_have_spilled(key) {
            self.insert(key, [GONE; N])?;
        }
        Ok(found.and_then(unless_gone))
    }

    #[inline]
    pub fn insert(&mut self, key: ShortKey, value: [u64; N]) -> Result<()> {
        let shard = self.shard(key);
        if shard.len() == shard.capacity() {
            self.make_room(key)?;
        }
        self.shard(key).entry(key[1], |record| record.0 == key, |record| record.0[1]).insert((key, value));
        Ok(())
    }

    #[cold]
    fn make_room(&mut self, key: ShortKey) -> Result<()> {
        let before = self.shard(key).allocation_size();
        if before > 0 && self.allocated + before > self.limit - self.filter_bytes() {
            return self
                .spill()
                .with_context(|| format!("cannot write keys to {}", self.folder.display()))
                .hint("free some disk space there, or raise --memory");
        }
        self.shard(key).reserve(1, |record| record.0[1]);
        self.allocated += self.shard(key).allocation_size() - before;
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let bits = self.filter_bytes().max(8) * 8;
        let filter = self.spilled.get_or_insert_with(|| BloomFilter::with_num_bits(bits).hashes(3));
        let count = self.shards.iter().map(|shard| shard.len() as u64).sum();
        let sorted =
            self.shards.iter_mut().flat_map(|shard| shard.drain().sorted_unstable_by_key(|record| record.0));
        let records = sorted.inspect(|record| _ = filter.insert_hash(record.0[1])).map(Ok);
        let mut run = SortedRun::write(records, count, &self.folder)?;
        while let Some(older) = self.runs.pop_if(|older| older.len() <= run.len() * MERGE_RATIO) {
            // Once nothing older is left to hide, taken keys go.
            let is_oldest = self.runs.is_empty();
            run = run.merge(older, |value| !is_oldest || *value != [GONE; N], &self.folder)?;
        }
        self.runs.push(run);
        Ok(())
    }

    #[inline]
    fn may_have_spilled(&self, key: ShortKey) -> bool {
        self.spilled.as_ref().is_some_and(|filter| filter.contains_hash(key[1]))
    }

    #[inline]
    fn find_spilled(&mut self, key: ShortKey) -> Result<Option<[u64; N]>> {
        if self.may_have_spilled(key) {
            for run in self.runs.iter_mut().rev() {
                if let Some(value) = run.find(key).context("cannot read spilled keys")? {
                    return Ok(unless_gone(value));
                }
            }
        }
        Ok(None)
    }

    /// Oldest first, so that the last record of a key counts.
    pub fn save(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&(self.on_disk() + self.in_memory()).to_le_bytes())?;
        let mut write = |(key, value): &Record<N>| {
            out.write_all(key.map(u64::to_le_bytes).as_flattened())?;
            out.write_all(value.map(u64::to_le_bytes).as_flattened())
        };
        self.runs.iter().try_for_each(|run| run.each(&mut write))?;
        self.shards.iter().flat_map(HashTable::iter).try_for_each(write)
    }

    /// Returns how many records there were.
    pub fn restore(&mut self, input: &mut impl Read) -> Result<u64> {
        let [count] = read_words(input)?;
        for _ in 0..count {
            match (read_words(input)?, read_words(input)?) {
                (key, value) if value == [GONE; N] => _ = self.take(key)?,
                (key, value) => self.insert(key, value)?,
            }
        }
        Ok(count)
    }

    pub fn in_memory(&self) -> u64 {
        self.shards.iter().map(|shard| shard.len() as u64).sum()
    }

    pub fn on_disk(&self) -> u64 {
        self.runs.iter().map(SortedRun::len).sum()
    }

    pub fn allocated(&self) -> usize {
        self.allocated
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn a_map_that_spills_answers_like_one_that_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let hasher = KeyHasher(SipHasher13::new());
        let (mut map, mut model) = (KeyMap::<2>::new(200_000, folder.path()), HashMap::new());
        for step in 0..200_000u64 {
            let key = hasher.shorten(0, &random.random_range(0..60_000u32).to_be_bytes());
            if random.random_bool(0.5) {
                map.insert(key, [step, !step]).unwrap();
                model.insert(key, [step, !step]);
            } else if random.random_bool(0.2) {
                assert_eq!(map.take(key).unwrap(), model.remove(&key));
            } else {
                assert_eq!(map.get(key).unwrap(), model.get(&key).copied());
            }
            assert!(map.allocated() <= 200_000);
        }
        assert!(map.on_disk() > 40_000 && map.runs.len() <= 5);

        let (mut saved, mut restored) = (Vec::new(), KeyMap::<2>::new(100_000, folder.path()));
        map.save(&mut saved).unwrap();
        restored.restore(&mut &saved[..]).unwrap();
        for key in (0..60_000u32).map(|number| hasher.shorten(0, &number.to_be_bytes())) {
            assert_eq!(restored.get(key).unwrap(), model.get(&key).copied());
        }
        for (key, value) in model {
            assert_eq!(map.take(key).unwrap(), Some(value));
        }
    }
}
