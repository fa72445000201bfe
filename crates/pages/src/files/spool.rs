//! A file of records that are needed later, in the order in which they were written.
//!
//! A record is a row of numbers and byte strings, in postcard's encoding. Records are gathered into frames, and each
//! frame follows its length and its CRC-32. The last frame stays in memory, so a short spool never touches the disk.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::files::folder::{Folder, Write};

/// A merge holds one frame of each run in memory.
const FRAME_BYTES: usize = 64 << 10;
const FRAME_HEADER_BYTES: usize = 12;

/// A spool's file does not hold what was written to it.
#[derive(Debug, thiserror::Error)]
#[error("{} is damaged", .0.display())]
pub struct Damaged(PathBuf);

#[derive(Serialize, Deserialize)]
pub struct Spool {
    name: String,
    /// The length of the frames in the file.
    written: u64,
    frame: Vec<u8>,
}

impl Spool {
    pub fn new(name: &str) -> Self {
        Self { name: format!("{name}.spool"), written: 0, frame: Vec::new() }
    }

    #[inline]
    pub fn put_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.frame.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.frame.push(number as u8);
    }

    #[inline]
    pub fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_number(bytes.len() as u64);
        self.frame.extend_from_slice(bytes);
    }

    #[inline]
    pub fn end_record(&mut self, folder: &Folder) -> Result<()> {
        if self.frame.len() >= FRAME_BYTES { self.end_frame(folder).map(drop) } else { Ok(()) }
    }

    /// Returns the offset at which the next frame will start.
    pub(crate) fn end_frame(&mut self, folder: &Folder) -> Result<u64> {
        if !self.frame.is_empty() {
            let (length, crc) = (self.frame.len() as u64, crc32fast::hash(&self.frame));
            let bytes = [&length.to_le_bytes()[..], &crc.to_le_bytes(), &self.frame].concat();
            let offset = self.written;
            self.written += bytes.len() as u64;
            self.frame.clear();
            self.frame.shrink_to(2 * FRAME_BYTES);
            folder.write(Write { file: self.name.clone(), offset, bytes, first_block: None })?;
        }
        Ok(self.written)
    }

    pub fn is_empty(&self) -> bool {
        self.written == 0 && self.frame.is_empty()
    }

    /// `each` is to take one record from the start of what it is given.
    pub fn for_each(&self, folder: &Folder, mut each: impl FnMut(&mut &[u8]) -> Result<()>) -> Result<()> {
        let mut read = |mut frame: &[u8]| {
            while !frame.is_empty() {
                each(&mut frame)?;
            }
            Ok(())
        };
        self.frames_in(0..self.written, folder)?.try_for_each(|frame| read(&frame?))?;
        read(&self.frame)
    }

    /// The frames between two offsets that [`end_frame`](Self::end_frame) gave.
    pub(crate) fn frames_in<'a>(&'a self, range: Range<u64>, folder: &'a Folder) -> Result<Frames<'a>> {
        if !range.is_empty() {
            folder.wait()?;
        }
        Ok(Frames { folder, name: &self.name, range })
    }
}

/// Each frame holds whole records.
pub struct Frames<'a> {
    folder: &'a Folder,
    name: &'a str,
    range: Range<u64>,
}

impl Frames<'_> {
    fn read(&mut self) -> Result<Vec<u8>> {
        let (mut length, mut crc) = ([0; 8], [0; 4]);
        self.folder.read(self.name, self.range.start, &mut length)?;
        self.folder.read(self.name, self.range.start + 8, &mut crc)?;
        let (start, length) = (self.range.start + FRAME_HEADER_BYTES as u64, u64::from_le_bytes(length));
        let damaged = || Damaged(self.folder.path().join(self.name));
        ensure!(length > 0 && length <= self.range.end.saturating_sub(start), damaged());
        let mut frame = vec![0; length as usize];
        self.folder.read(self.name, start, &mut frame)?;
        ensure!(crc32fast::hash(&frame) == u32::from_le_bytes(crc), damaged());
        self.range.start = start + length;
        Ok(frame)
    }
}

impl Iterator for Frames<'_> {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.range.is_empty()).then(|| self.read())
    }
}

#[inline]
fn take<'a, T: Deserialize<'a>>(frame: &mut &'a [u8]) -> Result<T> {
    let value;
    (value, *frame) = postcard::take_from_bytes(frame).context("a record of a spool is cut short")?;
    Ok(value)
}

#[inline]
pub fn take_number(frame: &mut &[u8]) -> Result<u64> {
    take(frame)
}

#[inline]
pub fn take_bytes<'a>(frame: &mut &'a [u8]) -> Result<&'a [u8]> {
    take(frame)
}
