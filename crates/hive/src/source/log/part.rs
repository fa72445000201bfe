//! One file of a block log.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};

use super::record::{LogRecord, MAX_RECORD_BYTES, TRAILER_BYTES, Trailer};
use super::unpack::Unpacker;
use crate::protocol::Reader;
use crate::protocol::block::Header;

const RESTORE: &str = "restore the file, or have hived write it again";
const SMALL_READ: usize = 64 << 10;
const NEAR_BYTES: u64 = 4 << 10;
const ARTIFACT_BYTES: u64 = 24;

pub struct LogPart {
    path: PathBuf,
    file: File,
    /// Where the last whole record ends. hived may be writing another, or have died doing so.
    pub end: u64,
    /// Where the next record starts.
    pub at: u64,
    /// Some of the file, and where that starts.
    window: (u64, Vec<u8>),
    unpacker: Unpacker,
}

impl LogPart {
    /// For reading from the start. [`find_end`](Self::find_end) leaves out a torn tail.
    pub fn open(path: &Path, dictionaries: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let (end, unpacker) = (file.metadata()?.len(), Unpacker::new(dictionaries.to_owned()));
        Ok(Self { path: path.to_owned(), file, end, at: 0, window: (0, Vec::new()), unpacker })
    }

    fn load(&mut self, start: u64, bytes: usize) -> Result<()> {
        self.window.0 = start;
        self.window.1.resize(self.end.saturating_sub(start).min(bytes as u64) as usize, 0);
        self.file
            .read_exact_at(&mut self.window.1, start)
            .with_context(|| format!("cannot read {}", self.path.display()))
    }

    fn in_window((first, bytes): &(u64, Vec<u8>), start: u64) -> Option<LogRecord<'_>> {
        LogRecord::at(bytes.get(start.checked_sub(*first)? as usize..)?, start)
    }

    /// Returns how many bytes are torn.
    pub fn find_end(&mut self) -> Result<u64> {
        let length = self.end;
        for reach in [SMALL_READ, 2 * MAX_RECORD_BYTES] {
            let first = length.saturating_sub(reach as u64);
            self.load(first, reach)?;
            let mut tried = (u64::MAX, None);
            let mut ends_record = |&end: &u64| {
                let trailer = Trailer::read(&self.window.1[(end - first) as usize - TRAILER_BYTES..]);
                let Some(start) = trailer.map(Trailer::start) else { return false };
                // A tail of zeros names one start over and over.
                if tried.0 != start {
                    tried = (start, Self::in_window(&self.window, start).map(|record| record.end()));
                }
                tried.1 == Some(end)
            };
            if let Some(end) = (first + TRAILER_BYTES as u64..=length).rev().find(&mut ends_record) {
                self.end = end;
                return Ok(length - end);
            }
        }
        self.end = 0;
        if length > MAX_RECORD_BYTES as u64 {
            refuse!("{} does not end as a block log does", self.path.display(); "{RESTORE}");
        }
        Ok(length)
    }

    /// The length of the next record, and its block.
    fn record(&mut self) -> Result<(u64, &[u8])> {
        for reach in [SMALL_READ, 2 * MAX_RECORD_BYTES, 0] {
            match Self::in_window(&self.window, self.at) {
                Some(record) => {
                    let (length, trailer) = (record.stored.len(), record.trailer);
                    let stored = &self.window.1[(self.at - self.window.0) as usize..][..length];
                    return Ok((
                        (length + TRAILER_BYTES) as u64,
                        self.unpacker.unpack(&LogRecord { stored, trailer })?,
                    ));
                }
                None => self.load(self.at, reach)?,
            }
        }
        anyhow::bail!("it is damaged, or has an operation that this release does not know")
    }

    /// Gives the next block to `take`, and moves past it.
    pub fn next<T>(&mut self, take: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let taken = self.record().and_then(|(length, block)| Ok((length, take(block)?)));
        let context = || format!("cannot read the block at byte {} of {}", self.at, self.path.display());
        let (length, taken) = taken.with_context(context).hint(RESTORE)?;
        self.at += length;
        Ok(taken)
    }

    pub fn next_header<T>(&mut self, take: impl FnOnce(&Header<'_>) -> T) -> Result<T> {
        self.next(|block| Ok(take(&Header::read(&mut Reader::new(block))?)))
    }

    fn step_back(&mut self) -> Result<()> {
        let (mut word, end) = ([0; TRAILER_BYTES], self.at.saturating_sub(TRAILER_BYTES as u64));
        self.file.read_exact_at(&mut word, end)?;
        let start = Trailer::read(&word).map(Trailer::start).filter(|&start| start < end);
        self.at = start
            .with_context(|| format!("{} is damaged at byte {end}", self.path.display()))
            .hint(RESTORE)?;
        Ok(())
    }

    pub fn last_header<T>(&mut self, take: impl FnOnce(&Header<'_>) -> T) -> Result<T> {
        self.at = self.end;
        self.step_back()?;
        self.next_header(take)
    }

    pub fn last_number(&mut self) -> Result<u32> {
        self.last_header(|header| header.number)
    }

    /// Goes to a block of the file, which has those from `first` to `last`.
    pub fn seek(&mut self, number: u32, first: u32, last: u32) -> Result<()> {
        if let Some(start) = self.artifact(number.saturating_sub(first)) {
            self.at = start;
            if self.is_at(number) {
                return Ok(());
            }
        }
        let end = self.end;
        let (near_end, near_last) = self.narrow(number, last);
        self.end = end;
        // Part of a block can look like a record, so the result is checked.
        self.at = near_end;
        if (number..=near_last).try_for_each(|_| self.step_back()).is_ok() && self.is_at(number) {
            return Ok(());
        }
        self.at = end;
        (number..=last).try_for_each(|_| self.step_back())
    }

    fn is_at(&mut self, number: u32) -> bool {
        let start = self.at;
        let found = self.next_header(|header| header.number);
        self.at = start;
        found.is_ok_and(|found| found == number)
    }

    /// The end and the number of a block that is at `number` or soon after it, by halving. It moves `end`.
    fn narrow(&mut self, number: u32, last: u32) -> (u64, u32) {
        let (mut low, mut high) = (0, (self.end, last));
        while high.0.saturating_sub(low) > NEAR_BYTES {
            let middle = low.midpoint(high.0);
            self.end = middle;
            match self.find_end().and_then(|_| self.last_number()) {
                Ok(found) if found >= number => high = (self.end, found),
                _ => low = middle,
            }
        }
        high
    }

    /// Where hived's index says that a block starts. It may be missing, unfinished or stale.
    fn artifact(&self, ordinal: u32) -> Option<u64> {
        const MINOR_VERSION: usize = 46;
        let (file, mut bytes) = (File::open(self.path.with_added_extension("artifacts")).ok()?, [0; 48]);
        file.read_exact_at(&mut bytes, 0).ok()?;
        let header_bytes = if bytes[MINOR_VERSION] == 0 { 48 } else { 56 };
        file.read_exact_at(&mut bytes[..TRAILER_BYTES], header_bytes + u64::from(ordinal) * ARTIFACT_BYTES)
            .ok()?;
        Trailer::read(&bytes).map(Trailer::start)
    }
}
