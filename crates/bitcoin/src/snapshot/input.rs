//! Reads a file's fields in order, and hashes its bytes as they pass.

use std::io::{ErrorKind, Read};

use anyhow::{Context, Error, Result};
use chainsink_engine::{Hash, Stop, WithHint, check_stop};
use sha2::digest::common::hazmat::SerializableState;
use sha2::{Digest, Sha256};

use super::fault::damaged;
use super::files::FileParts;
use super::sidecar;

const BUFFER_BYTES: usize = 128 << 10;

pub struct FieldReader {
    reader: Box<dyn Read + Send>,
    buffer: Box<[u8]>,
    /// The offset in the file of the buffer's first byte.
    buffer_offset: u64,
    /// Offsets in the buffer: `hashed <= taken <= filled`.
    hashed: usize,
    taken: usize,
    filled: usize,
    /// The hash so far, and what it must come to.
    check: Option<(Sha256, Hash)>,
}

impl FieldReader {
    /// Starts at `offset`, or before it in a compressed file: see [`skip_to`](Self::skip_to).
    pub fn open(files: &FileParts, offset: u64) -> Result<Self> {
        let (reader, buffer_offset) =
            files.open_towards(offset).hint("check that the file is still there")?;
        let buffer = vec![0; BUFFER_BYTES].into();
        Ok(Self { reader, buffer, buffer_offset, hashed: 0, taken: 0, filled: 0, check: None })
    }

    /// Hashes from here on. `midstate` covers the bytes before, and is empty if there are none.
    pub fn expect_digest(&mut self, digest: Option<Hash>, midstate: &[u8]) -> Result<()> {
        let hasher = match midstate {
            [] => Some(Sha256::new()),
            _ => midstate.try_into().ok().and_then(|state| Sha256::deserialize(state).ok()),
        };
        let hasher = hasher.context("the saved state of the checksum is not valid")?;
        (self.check, self.hashed) = (digest.map(|digest| (hasher, digest)), self.taken);
        Ok(())
    }

    pub fn midstate(&mut self) -> Vec<u8> {
        self.hash_taken();
        self.check.as_ref().map_or_else(Vec::new, |(hasher, _)| hasher.serialize().to_vec())
    }

    /// To be called at the end of the file.
    pub fn verify_digest(&mut self) -> Result<()> {
        self.hash_taken();
        let Some((hasher, digest)) = self.check.take() else { return Ok(()) };
        sidecar::compare(digest, hasher.finalize().into())
    }

    fn hash_taken(&mut self) {
        if let Some((hasher, _)) = &mut self.check {
            hasher.update(&self.buffer[self.hashed..self.taken]);
        }
        self.hashed = self.taken;
    }

    pub fn offset(&self) -> u64 {
        self.buffer_offset + self.taken as u64
    }

    /// The next few bytes, or fewer if the file ends.
    #[inline]
    pub fn peek(&mut self, bytes: usize) -> Result<&[u8]> {
        if self.filled - self.taken < bytes {
            self.fill(bytes)?;
        }
        Ok(&self.buffer[self.taken..self.filled.min(self.taken + bytes)])
    }

    #[cold]
    fn fill(&mut self, bytes: usize) -> Result<()> {
        self.hash_taken();
        self.buffer.copy_within(self.taken..self.filled, 0);
        (self.buffer_offset, self.filled) = (self.offset(), self.filled - self.taken);
        (self.hashed, self.taken) = (0, 0);
        while self.filled < bytes {
            match self.reader.read(&mut self.buffer[self.filled..]) {
                Ok(0) => break,
                Ok(read) => self.filled += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.raw_os_error().is_some() => {
                    return Err(error).hint("check the disk and run again: the load resumes");
                }
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(self.truncated()),
                Err(error) => return Err(damaged(format!("its zstd data is damaged: {error}"))),
            }
        }
        Ok(())
    }

    #[cold]
    pub fn truncated(&self) -> Error {
        damaged(format!("it is truncated, after {} bytes", self.buffer_offset + self.filled as u64))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let Some(&array) = self.peek(N)?.first_chunk() else { return Err(self.truncated()) };
        self.taken += N;
        Ok(array)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Takes at least one byte, and at most so many.
    #[inline]
    fn some(&mut self, most: u64) -> Result<&[u8]> {
        if self.peek(1)?.is_empty() {
            return Err(self.truncated());
        }
        let start = self.taken;
        self.taken += most.min((self.filled - start) as u64) as usize;
        Ok(&self.buffer[start..self.taken])
    }

    /// `out` grows only as bytes arrive, so a false length costs nothing.
    #[inline]
    pub fn append(&mut self, length: u64, out: &mut Vec<u8>) -> Result<()> {
        let end = self.offset().saturating_add(length);
        while self.offset() < end {
            out.extend_from_slice(self.some(end - self.offset())?);
        }
        Ok(())
    }

    pub fn skip_to(&mut self, offset: u64, stop: &Stop) -> Result<()> {
        while self.offset() < offset {
            check_stop(stop)?;
            self.some(offset - self.offset())?;
        }
        Ok(())
    }
}
