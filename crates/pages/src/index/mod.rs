//! Gathers an index's keys while its table is written, and then writes the index.
//!
//! Ids, and most references to them, come in order. Such keys go straight into a B-tree's leaves. Nothing has to declare
//! that: an index of integers is streamed until a key comes out of order, and then its leaves are read back as the
//! first sorted run. Other keys wait in memory, and become a run on disk when their memory is needed.

pub mod btree;
pub mod key;
mod runs;
mod sort;
mod spgist;

use std::cmp::Ordering;

use anyhow::{Context, Result};
use chainsink_engine::{Stop, check_stop};
use serde::{Deserialize, Serialize};

use self::btree::Btree;
use self::key::{KeyFormat, KeyList, Method};
use self::runs::Runs;
use self::sort::SortBuffer;
use self::spgist::SpGist;
use crate::files::folder::Folder;
use crate::files::relation::Relation;
use crate::layout::{IndexLayout, Row};
use crate::page::Tid;

/// How many keys are written between two looks at whether to stop.
const KEYS_BETWEEN_LOOKS: u32 = 1 << 16;

/// Compares two keys. Most differ in their first eight bytes, which needs no call into the C library.
#[inline(always)]
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(&first), Some(&other)) if first != other => {
            u64::from_be_bytes(first).cmp(&u64::from_be_bytes(other))
        }
        (Some(_), Some(_)) if a.len() == 8 => a.len().cmp(&b.len()),
        _ => a.cmp(b),
    }
}

/// How many bytes two keys share at their start.
#[inline]
pub(crate) fn shared_bytes(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// One index's keys for some rows, which have no place in the table yet.
#[derive(Default)]
pub struct FormedKeys {
    keys: KeyList,
    /// The ordinal of each key's row.
    rows: Vec<u32>,
    has_overlong_key: bool,
}

impl FormedKeys {
    /// Most keys are ids.
    pub fn reserve(&mut self, rows: usize) {
        self.keys.bytes.reserve(rows * size_of::<u64>());
        self.keys.ends.reserve(rows);
        self.rows.reserve(rows);
    }

    #[inline]
    pub fn form(&mut self, format: &KeyFormat, row: Row<'_>, ordinal: usize) -> Result<()> {
        let start = self.keys.bytes.len();
        if format.push(row, &mut self.keys.bytes)? {
            self.keys.ends.push(self.keys.bytes.len());
            self.rows.push(ordinal as u32);
            self.has_overlong_key |= !format.can_store(&self.keys.bytes[start..]);
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
enum State {
    Streaming(Box<Btree>),
    /// The buffer is not part of a checkpoint, so it must be [spilled](IndexWriter::spill) before one.
    Sorting(Runs, #[serde(skip)] SortBuffer),
    LeftToServer,
}

#[derive(Serialize, Deserialize)]
pub struct IndexWriter {
    name: String,
    state: State,
    rows: u64,
}

impl IndexWriter {
    pub(crate) fn new(name: String, format: &KeyFormat) -> Self {
        let state = match format.fixed_bytes {
            Some(_) => State::Streaming(Box::new(Btree::new(format!("{name}.streamed")))),
            None => State::Sorting(Runs::new(&name), SortBuffer::default()),
        };
        Self { name, state, rows: 0 }
    }

    /// `tids` are the places of the rows for which the keys were formed.
    pub(crate) fn add(
        &mut self,
        layout: &IndexLayout,
        formed: &FormedKeys,
        tids: &[Tid],
        folder: &Folder,
    ) -> Result<()> {
        if formed.has_overlong_key {
            self.state = State::LeftToServer;
        }
        self.rows += formed.rows.len() as u64;
        let format = &layout.key;
        let keys = formed.rows.iter().enumerate();
        let mut keys = keys.map(|(ordinal, &row)| (formed.keys.get(ordinal), tids[row as usize])).peekable();
        if let State::Streaming(tree) = &mut self.state {
            while let Some((key, tid)) = keys.next_if(|(key, _)| tree.can_add(key)) {
                tree.add(format, key, &[tid], folder).with_context(|| cannot_write(layout))?;
            }
            if keys.peek().is_some() {
                self.stop_streaming(format, folder)?;
            }
        }
        if let State::Sorting(_, buffer) = &mut self.state {
            keys.for_each(|(key, tid)| buffer.push(format, key, tid));
        }
        Ok(())
    }

    fn stop_streaming(&mut self, format: &KeyFormat, folder: &Folder) -> Result<()> {
        let State::Streaming(tree) = std::mem::replace(&mut self.state, State::LeftToServer) else {
            return Ok(());
        };
        let (mut runs, mut buffer) = (Runs::new(&self.name), SortBuffer::default());
        // Most such indexes show it in their first rows, and need no run unless their memory fills.
        if tree.is_small() {
            tree.take_apart(format, folder, |key, tids| {
                tids.iter().for_each(|&tid| buffer.push(format, key, tid));
                Ok(())
            })?;
        } else {
            runs.add(folder, |take| tree.take_apart(format, folder, take))?;
        }
        self.state = State::Sorting(runs, buffer);
        Ok(())
    }

    /// How much memory a [spill](Self::spill) would free.
    pub fn memory(&self) -> usize {
        match &self.state {
            State::Sorting(_, buffer) => buffer.memory(),
            _ => 0,
        }
    }

    /// About how much work is left for [`finish`](Self::finish), in no particular unit.
    pub fn work_left(&self, layout: &IndexLayout) -> u64 {
        match (&self.state, layout.key.fixed_bytes) {
            (State::Sorting(..), Some(_)) => self.rows + 1,
            (State::Sorting(..), None) => 4 * self.rows + 1,
            _ => 1,
        }
    }

    /// Writes the keys that are in memory as a sorted run.
    pub fn spill(&mut self, layout: &IndexLayout, folder: &Folder) -> Result<()> {
        match &mut self.state {
            State::Sorting(runs, buffer) if buffer.rows() > 0 => {
                runs.add(folder, |take| std::mem::take(buffer).drain(&layout.key, take))
            }
            _ => Ok(()),
        }
    }

    /// `None` if the server must build the index, because one of its keys is too long.
    pub fn finish(self, layout: &IndexLayout, folder: &Folder, stop: &Stop) -> Result<Option<Relation>> {
        let format = &layout.key;
        let finished = match self.state {
            State::LeftToServer => return Ok(None),
            State::Streaming(tree) => tree.finish(format, folder),
            State::Sorting(runs, buffer) if format.method == Method::SpGist => {
                let mut tree = SpGist::new(self.name, folder)?;
                in_order(runs, buffer, format, folder, stop, |key, tids| tree.add(key, tids))?;
                tree.finish()
            }
            State::Sorting(runs, buffer) => {
                let mut tree = Btree::new(self.name);
                in_order(runs, buffer, format, folder, stop, |key, tids| tree.add(format, key, tids, folder))
                    .and_then(|()| tree.finish(format, folder))
            }
        };
        finished.map(Some).with_context(|| cannot_write(layout))
    }
}

fn cannot_write(layout: &IndexLayout) -> String {
    format!("cannot write the index {}", layout.index.name)
}

fn in_order(
    mut runs: Runs,
    buffer: SortBuffer,
    format: &KeyFormat,
    folder: &Folder,
    stop: &Stop,
    mut each: impl FnMut(&[u8], &[Tid]) -> Result<()>,
) -> Result<()> {
    let mut keys = 0u32;
    let each = |key: &[u8], tids: &[Tid]| {
        keys = keys.wrapping_add(1);
        if keys.is_multiple_of(KEYS_BETWEEN_LOOKS) {
            check_stop(stop)?;
        }
        each(key, tids)
    };
    if runs.is_empty() {
        return buffer.drain(format, each);
    }
    runs.add(folder, |take| buffer.drain(format, take))?;
    runs.merge(folder, each)
}
