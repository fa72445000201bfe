//! All key spaces in one store, which is either complete or a cache in front of the sink.

use std::fmt;
use std::io::{BufReader, BufWriter, Read, Write};

use anyhow::Result;
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use crate::apply::keys::map::{KeyHasher, KeyMap, ShortKey};
use crate::progress::Progress;
use crate::schema::Schema;
use crate::schema::keys::{KeySpace, Words};
use crate::sink::live::LiveSink;
use crate::sink::position::Position;
use crate::support::budget::Budget;

pub struct KeyStore<'a> {
    hasher: KeyHasher,
    /// The addresses of the schema's key spaces. Keys are told apart by the ordinal here, which outlasts a run.
    spaces: Vec<usize>,
    /// There is a map for each size of value: one, two and four words.
    maps: (KeyMap<1>, KeyMap<2>, KeyMap<4>),
    /// The sink to ask for the keys that are not here. It is `None` while the store is complete.
    fallback: Option<&'a dyn LiveSink>,
    /// Keys that the sink is known to lack, from the last [`Self::fetch`].
    absent: HashSet<ShortKey>,
    /// For each map, the keys that are about to be used.
    expected: [Vec<ShortKey>; 3],
}

/// The keys that a run of blocks will ask for, and that are not in the store.
#[derive(Default)]
pub struct MissingKeys(HashMap<ShortKey, (&'static KeySpace, Vec<u8>)>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Get,
    /// The value is removed, since no later block will ask for it.
    Take,
}

macro_rules! with_map {
    ($store:ident, $ordinal:expr, |$map:ident| $work:expr) => {
        match ($ordinal, &mut $store.maps) {
            (0, ($map, _, _)) => $work,
            (1, (_, $map, _)) => $work,
            (_, (_, _, $map)) => $work,
        }
    };
}

#[inline]
fn resize<const FROM: usize, const TO: usize>(words: [u64; FROM]) -> [u64; TO] {
    std::array::from_fn(|at| words.get(at).copied().unwrap_or(0))
}

impl<'a> KeyStore<'a> {
    pub fn new(schema: &Schema, budget: &Budget, fallback: Option<&'a dyn LiveSink>) -> Self {
        let in_use = schema.key_spaces.iter().map(|space| space.map()).unique().count();
        let (bytes, folder) = (budget.key_bytes / in_use.max(1), &budget.spill_folder);
        Self {
            hasher: KeyHasher::random(),
            spaces: schema.key_spaces.iter().map(|space| std::ptr::from_ref(*space).addr()).collect(),
            maps: (KeyMap::new(bytes, folder), KeyMap::new(bytes, folder), KeyMap::new(bytes, folder)),
            fallback,
            absent: HashSet::new(),
            expected: Default::default(),
        }
    }

    /// Makes the store complete by reading every key back from the sink.
    pub fn fill(
        &mut self,
        schema: &Schema,
        sink: &dyn LiveSink,
        position: &Position,
        progress: &Progress,
    ) -> Result<()> {
        let scope = sink.scope();
        let spaces = schema.key_spaces.iter().copied().filter(|space| !scope.is_idle(space)).collect_vec();
        sink.scan_keys(&spaces, position, &mut |space, key, value| {
            progress.advance(1);
            self.put(space, self.shorten(space, key), value)
        })
    }

    pub fn save(&mut self, out: &mut dyn Write) -> Result<()> {
        let mut out = BufWriter::new(out);
        out.write_all(&self.hasher.secret())?;
        (0..3).try_for_each(|ordinal| with_map!(self, ordinal, |map| map.save(&mut out)))?;
        Ok(out.flush()?)
    }

    /// Fills an empty store with what [`Self::save`] wrote.
    pub fn restore(&mut self, input: &mut dyn Read, progress: &Progress) -> Result<()> {
        let (mut input, mut secret) = (BufReader::new(input), [0; 16]);
        input.read_exact(&mut secret)?;
        self.hasher = KeyHasher::with_secret(secret);
        for ordinal in 0..3 {
            progress.advance(with_map!(self, ordinal, |map| map.restore(&mut input))?);
        }
        Ok(())
    }

    #[inline]
    pub fn shorten(&self, space: &'static KeySpace, key: &[u8]) -> ShortKey {
        let address = std::ptr::from_ref(space).addr();
        self.hasher.shorten(self.spaces.iter().position(|&listed| listed == address).unwrap_or(address), key)
    }

    #[inline]
    pub fn put(&mut self, space: &KeySpace, short: ShortKey, value: Words) -> Result<()> {
        with_map!(self, space.map(), |map| map.insert(short, resize(value)))
    }

    #[inline]
    pub fn find_local(&mut self, space: &KeySpace, short: ShortKey, access: Access) -> Result<Option<Words>> {
        with_map!(self, space.map(), |map| Ok(if access == Access::Take {
            map.take(short)?
        } else {
            map.get(short)?
        }
        .map(resize)))
    }

    #[inline]
    pub fn find(
        &mut self,
        space: &KeySpace,
        key: &[u8],
        short: ShortKey,
        access: Access,
    ) -> Result<Option<Words>> {
        match (self.find_local(space, short, access)?, self.fallback) {
            // Only a key that depends on another's value escapes the dry run.
            (None, Some(sink)) if !self.absent.contains(&short) => {
                Ok(sink.find_keys(space, &[key])?.pop().map(|(_, value)| value))
            }
            (found, _) => Ok(found),
        }
    }

    #[inline]
    pub fn expect(&mut self, space: &'static KeySpace, key: &[u8]) {
        let short = self.shorten(space, key);
        self.expected[space.map()].push(short);
    }

    pub fn warm(&mut self) {
        for (ordinal, keys) in self.expected.iter_mut().enumerate() {
            with_map!(self, ordinal, |map| map.warm(keys.drain(..)));
        }
    }

    pub fn note_if_missing(
        &mut self,
        missing: &mut MissingKeys,
        space: &'static KeySpace,
        key: &[u8],
    ) -> Result<()> {
        let short = self.shorten(space, key);
        if self.find_local(space, short, Access::Get)?.is_none() {
            missing.0.entry(short).or_insert_with(|| (space, key.to_vec()));
        }
        Ok(())
    }

    /// Asks the sink once for each key space.
    pub fn fetch(&mut self, missing: MissingKeys) -> Result<()> {
        let Some(sink) = self.fallback else { return Ok(()) };
        self.absent = missing.0.keys().copied().collect();
        let mut missing: Vec<_> =
            missing.0.into_iter().map(|(short, (space, key))| (space, key, short)).collect();
        // In key order the sink's indexes are read once, from one end to the other.
        missing
            .sort_unstable_by(|a, b| (std::ptr::from_ref(a.0), &a.1).cmp(&(std::ptr::from_ref(b.0), &b.1)));
        for asked in missing.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
            let keys: Vec<&[u8]> = asked.iter().map(|(_, key, _)| &key[..]).collect();
            for (ordinal, value) in sink.find_keys(asked[0].0, &keys)? {
                self.put(asked[0].0, asked[ordinal].2, value)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for KeyStore<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (one, two, four) = &self.maps;
        let (id_bytes, output_bytes) = (one.allocated(), two.allocated() + four.allocated());
        let bytes = id_bytes + output_bytes;
        let (ids, outputs) = (one.in_memory(), two.in_memory() + four.in_memory());
        write!(f, "{ids} ids and {outputs} outputs in {}", bytesize::ByteSize(bytes as u64).display().si())?;
        match one.on_disk() + two.on_disk() + four.on_disk() {
            0 => write!(
                f,
                " ({} and {} bytes for each key), none spilled",
                id_bytes as u64 / ids.max(1),
                output_bytes as u64 / outputs.max(1)
            ),
            spilled => write!(f, ", {spilled} spilled to disk"),
        }
    }
}
