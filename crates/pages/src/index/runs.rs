//! Sorted runs of keys on disk, and their merge.
//!
//! A record has how many bytes its key shares with the one before, the rest of the key, and the key's rows, each as its
//! distance from the row before. Runs are written in the table's order. So when two runs have the same key, all rows of
//! the earlier run come first, and the merge never has to compare rows.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::files::folder::Folder;
use crate::files::spool::{Frames, Spool, take_bytes, take_number};
use crate::index::{compare, shared_bytes};
use crate::page::Tid;

/// Takes keys in order, each with some of its rows.
pub type TakeKey<'a> = dyn FnMut(&[u8], &[Tid]) -> Result<()> + 'a;

#[derive(Serialize, Deserialize)]
pub struct Runs {
    spool: Spool,
    /// Where each run ends in the spool.
    ends: Vec<u64>,
}

impl Runs {
    pub fn new(name: &str) -> Self {
        Self { spool: Spool::new(name), ends: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Adds the keys that `give` gives, as one run.
    pub fn add(&mut self, folder: &Folder, give: impl FnOnce(&mut TakeKey<'_>) -> Result<()>) -> Result<()> {
        let (spool, mut last_key) = (&mut self.spool, Vec::new());
        give(&mut |key, tids| {
            let shared = shared_bytes(key, &last_key);
            last_key.truncate(shared);
            last_key.extend_from_slice(&key[shared..]);
            spool.put_number(shared as u64);
            spool.put_bytes(&key[shared..]);
            spool.put_number(tids.len() as u64);
            let mut last = 0;
            tids.iter().for_each(|&Tid(tid)| spool.put_number(tid - std::mem::replace(&mut last, tid)));
            spool.end_record(folder)
        })?;
        self.ends.push(self.spool.end_frame(folder)?);
        Ok(())
    }

    pub fn merge(&self, folder: &Folder, mut each: impl FnMut(&[u8], &[Tid]) -> Result<()>) -> Result<()> {
        let mut readers = BinaryHeap::new();
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        for (ordinal, (start, &end)) in starts.zip(&self.ends).enumerate() {
            let frames = self.spool.frames_in(start..end, folder)?;
            let mut reader = Box::new(RunReader {
                key: Vec::new(),
                ordinal,
                tids: Vec::new(),
                frames,
                frame: Vec::new(),
                at: 0,
            });
            if reader.advance()? {
                readers.push(Reverse(reader));
            }
        }
        while let Some(mut first) = readers.peek_mut() {
            each(&first.0.key, &first.0.tids)?;
            if !first.0.advance()? {
                PeekMut::pop(first);
            }
        }
        Ok(())
    }
}

/// Readers are ordered by their present key, and then by their run.
struct RunReader<'a> {
    key: Vec<u8>,
    ordinal: usize,
    tids: Vec<Tid>,
    frames: Frames<'a>,
    frame: Vec<u8>,
    /// How much of the frame has been read.
    at: usize,
}

impl RunReader<'_> {
    /// Reads the next record, and says whether there was one.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        if self.at == self.frame.len() {
            let Some(frame) = self.frames.next() else { return Ok(false) };
            (self.frame, self.at) = (frame?, 0);
        }
        let rest = &mut &self.frame[self.at..];
        self.key.truncate(take_number(rest)? as usize);
        self.key.extend_from_slice(take_bytes(rest)?);
        self.tids.clear();
        let mut tid = 0;
        for _ in 0..take_number(rest)? {
            tid += take_number(rest)?;
            self.tids.push(Tid(tid));
        }
        self.at = self.frame.len() - rest.len();
        Ok(true)
    }
}

impl Ord for RunReader<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&self.key, &other.key).then(self.ordinal.cmp(&other.ordinal))
    }
}

impl PartialOrd for RunReader<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for RunReader<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for RunReader<'_> {}
