//! All key spaces in one store, which is either complete or a cache in front of the sink.

use std::fmt;

use anyhow::Result;
use hashbrown::{HashMap, HashSet};

use super::{KeyHasher, KeyMap, KeySpace, ShortKey, Words};
use crate::schema::Schema;
use crate::{Budget, Position, Progress, Sink};

pub struct KeyStore<'a> {
    hasher: KeyHasher,
    /// Values of one word.
    narrow: KeyMap<1>,
    wide: KeyMap<4>,
    /// Who knows the keys that are not here. `None` while the store is complete.
    behind: Option<&'a dyn Sink>,
    /// Keys that the sink is known to lack, from the last [`Self::fetch`].
    absent: HashSet<ShortKey>,
    /// Narrow and wide keys that are about to be used.
    expected: [Vec<ShortKey>; 2],
}

/// The keys that a run of blocks will ask for.
#[derive(Default)]
pub struct Wanted(HashMap<ShortKey, (&'static KeySpace, Vec<u8>)>);

impl<'a> KeyStore<'a> {
    pub fn new(budget: &Budget, behind: Option<&'a dyn Sink>) -> Self {
        Self {
            hasher: KeyHasher::random(),
            narrow: KeyMap::new(budget.key_bytes / 2, &budget.spill_folder),
            wide: KeyMap::new(budget.key_bytes / 2, &budget.spill_folder),
            behind,
            absent: HashSet::new(),
            expected: Default::default(),
        }
    }

    /// Makes the store complete by reading every key back from the sink.
    pub fn fill(
        &mut self,
        schema: &Schema,
        sink: &dyn Sink,
        position: &Position,
        progress: &Progress,
    ) -> Result<()> {
        for space in &schema.key_spaces {
            sink.scan_keys(space, position, &mut |key, value| {
                progress.advance(1);
                self.put(space, self.shorten(space, key), value)
            })?;
        }
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.behind.is_none()
    }

    #[inline]
    pub fn shorten(&self, space: &'static KeySpace, key: &[u8]) -> ShortKey {
        self.hasher.shorten(std::ptr::from_ref(space).addr(), key)
    }

    #[inline]
    pub fn put(&mut self, space: &KeySpace, short: ShortKey, value: Words) -> Result<()> {
        if space.is_narrow() { self.narrow.insert(short, [value[0]]) } else { self.wide.insert(short, value) }
    }

    #[inline]
    pub fn local(&mut self, space: &KeySpace, short: ShortKey, take: bool) -> Result<Option<Words>> {
        let widen = |[word]: [u64; 1]| [word, 0, 0, 0];
        match (space.is_narrow(), take) {
            (true, false) => Ok(self.narrow.get(short)?.map(widen)),
            (true, true) => Ok(self.narrow.take(short)?.map(widen)),
            (false, false) => self.wide.get(short),
            (false, true) => self.wide.take(short),
        }
    }

    #[inline]
    pub fn find(
        &mut self,
        space: &KeySpace,
        key: &[u8],
        short: ShortKey,
        take: bool,
    ) -> Result<Option<Words>> {
        match (self.local(space, short, take)?, self.behind) {
            // Only a key that depends on another's value escapes the rehearsal.
            (None, Some(sink)) if !self.absent.contains(&short) => {
                Ok(sink.find_keys(space, &[key])?.pop().map(|(_, value)| value))
            }
            (found, _) => Ok(found),
        }
    }

    #[inline]
    pub fn expect(&mut self, space: &'static KeySpace, key: &[u8]) {
        let short = self.shorten(space, key);
        self.expected[usize::from(!space.is_narrow())].push(short);
    }

    pub fn warm(&mut self) {
        self.narrow.warm(self.expected[0].drain(..));
        self.wide.warm(self.expected[1].drain(..));
    }

    pub fn want(&mut self, wanted: &mut Wanted, space: &'static KeySpace, key: &[u8]) -> Result<()> {
        let short = self.shorten(space, key);
        if self.local(space, short, false)?.is_none() {
            wanted.0.entry(short).or_insert_with(|| (space, key.to_vec()));
        }
        Ok(())
    }

    /// Asks the sink once for each key space.
    pub fn fetch(&mut self, wanted: Wanted) -> Result<()> {
        let Some(sink) = self.behind else { return Ok(()) };
        self.absent = wanted.0.keys().copied().collect();
        let mut wanted: Vec<_> =
            wanted.0.into_iter().map(|(short, (space, key))| (space, key, short)).collect();
        // In key order the sink's indexes are read once, from one end to the other.
        wanted.sort_unstable_by(|a, b| (std::ptr::from_ref(a.0), &a.1).cmp(&(std::ptr::from_ref(b.0), &b.1)));
        for asked in wanted.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
            let keys: Vec<&[u8]> = asked.iter().map(|(_, key, _)| &key[..]).collect();
            for (place, value) in sink.find_keys(asked[0].0, &keys)? {
                self.put(asked[0].0, asked[place].2, value)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for KeyStore<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.narrow.allocated() + self.wide.allocated();
        let (ids, outputs) = (self.narrow.in_memory(), self.wide.in_memory());
        write!(f, "{ids} ids and {outputs} outputs in {}", bytesize::ByteSize(bytes as u64).display().si())?;
        match self.narrow.on_disk() + self.wide.on_disk() {
            0 => write!(
                f,
                " ({} and {} bytes for each key), none spilled",
                self.narrow.allocated() as u64 / ids.max(1),
                self.wide.allocated() as u64 / outputs.max(1)
            ),
            spilled => write!(f, ", {spilled} spilled to disk"),
        }
    }
}
