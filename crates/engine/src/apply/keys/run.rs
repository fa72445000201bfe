//! Spilled keys: a nameless file of records, sorted by key.

use std::cmp::Ordering;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use itertools::Itertools;

use crate::apply::keys::map::ShortKey;

pub type Record<const N: usize> = (ShortKey, [u64; N]);

const BUFFER_BYTES: usize = 256 << 10;
const MIN_STRIDE: u64 = 64;
/// Bounds a run's memory at 2 MiB: in a longer run, a look-up reads more.
const MAX_FENCES: u64 = 1 << 18;

pub struct SortedRun<const N: usize> {
    file: File,
    len: u64,
    stride: u64,
    /// The first word of the key of every `stride`th record.
    fences: Vec<u64>,
    window: Vec<u8>,
}

impl<const N: usize> SortedRun<N> {
    const RECORD_BYTES: usize = 16 + 8 * N;

    pub fn write(
        sorted: impl Iterator<Item = io::Result<Record<N>>>,
        at_most: u64,
        folder: &Path,
    ) -> io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(folder)?);
        let stride = MIN_STRIDE.max(at_most.div_ceil(MAX_FENCES));
        let (mut len, mut fences) = (0, Vec::with_capacity(at_most.div_ceil(stride) as usize));
        for record in sorted {
            let (key, value) = record?;
            if len % stride == 0 {
                fences.push(key[0]);
            }
            out.write_all(key.map(u64::to_ne_bytes).as_flattened())?;
            out.write_all(value.map(u64::to_ne_bytes).as_flattened())?;
            len += 1;
        }
        Ok(Self { file: out.into_inner()?, len, stride, fences, window: Vec::new() })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn find(&mut self, key: ShortKey) -> io::Result<Option<[u64; N]>> {
        let first =
            self.fences.partition_point(|&fence| fence < key[0]).saturating_sub(1) as u64 * self.stride;
        let end = self.len.min(self.fences.partition_point(|&fence| fence <= key[0]) as u64 * self.stride);
        self.window.resize(end.saturating_sub(first) as usize * Self::RECORD_BYTES, 0);
        self.file.read_exact_at(&mut self.window, first * Self::RECORD_BYTES as u64)?;
        let mut records = self.window.chunks_exact(Self::RECORD_BYTES).map(Self::parse);
        Ok(records.find(|record| record.0 == key).map(|record| record.1))
    }

    /// Where both have a key, this run's value wins.
    pub fn merge(self, older: Self, keep: impl Fn(&[u64; N]) -> bool, folder: &Path) -> io::Result<Self> {
        let at_most = self.len + older.len;
        let both = self.records()?.merge_join_by(older.records()?, |new, old| match (new, old) {
            (Ok(new), Ok(old)) => new.0.cmp(&old.0),
            (Err(_), _) => Ordering::Less,
            (_, Err(_)) => Ordering::Greater,
        });
        Self::write(
            both.map(|either| either.into_left()).filter_ok(|record| keep(&record.1)),
            at_most,
            folder,
        )
    }

    pub fn each(&self, mut each: impl FnMut(&Record<N>) -> io::Result<()>) -> io::Result<()> {
        let same = Self { file: self.file.try_clone()?, fences: Vec::new(), window: Vec::new(), ..*self };
        same.records()?.try_for_each(|record| each(&record?))
    }

    fn records(mut self) -> io::Result<impl Iterator<Item = io::Result<Record<N>>>> {
        self.file.rewind()?;
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, self.file);
        let mut bytes = vec![0; Self::RECORD_BYTES];
        Ok((0..self.len).map(move |_| reader.read_exact(&mut bytes).map(|()| Self::parse(&bytes))))
    }

    #[inline]
    fn parse(bytes: &[u8]) -> Record<N> {
        let word = |at: usize| u64::from_ne_bytes(bytes.as_chunks().0[at]);
        ([word(0), word(1)], std::array::from_fn(|at| word(2 + at)))
    }
}
