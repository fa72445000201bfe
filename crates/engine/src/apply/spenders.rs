//! An array from output id to spender id, set in any order and read in rising order, in bounded memory.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::support::budget::Budget;
use crate::support::error::WithHint;

/// An output's ordinal in its bucket, and its spender.
type Pair = [u8; 12];

#[derive(Default)]
struct Bucket {
    pairs: Vec<Pair>,
    /// The offset and count of pairs that went to the file.
    spilled: Vec<(u64, usize)>,
}

pub struct Spenders {
    first_output: u64,
    /// A bucket covers 2^bits outputs.
    bits: u32,
    buckets: Vec<Bucket>,
    pairs_in_memory: usize,
    max_pairs: usize,
    folder: PathBuf,
    file: Option<File>,
    /// The bucket being read, as an array.
    open: Option<(usize, Vec<u64>)>,
}

impl Spenders {
    pub fn new(first_output: u64, budget: &Budget) -> Self {
        Self {
            first_output,
            bits: (budget.mark_bytes / 32).clamp(1, 1 << 20).ilog2(),
            buckets: Vec::new(),
            pairs_in_memory: 0,
            max_pairs: budget.mark_bytes / 2 / size_of::<Pair>(),
            folder: budget.spill_folder.clone(),
            file: None,
            open: None,
        }
    }

    fn locate(&self, output: u64) -> (usize, u32) {
        let offset = output - self.first_output;
        ((offset >> self.bits) as usize, (offset & ((1 << self.bits) - 1)) as u32)
    }

    pub fn set(&mut self, output: u64, spender: u64) -> Result<()> {
        let (bucket, ordinal) = self.locate(output);
        if bucket >= self.buckets.len() {
            self.buckets.resize_with(bucket + 1, Bucket::default);
        }
        let mut pair = Pair::default();
        pair[..4].copy_from_slice(&ordinal.to_ne_bytes());
        pair[4..].copy_from_slice(&spender.to_ne_bytes());
        self.buckets[bucket].pairs.push(pair);
        self.pairs_in_memory += 1;
        if self.pairs_in_memory > self.max_pairs {
            self.spill()
                .with_context(|| format!("cannot write spent marks to {}", self.folder.display()))
                .hint("free some disk space there, or raise --memory")?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        std::fs::create_dir_all(&self.folder)?;
        let mut file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok)?;
        for bucket in self.buckets.iter_mut().filter(|bucket| !bucket.pairs.is_empty()) {
            bucket.spilled.push((file.stream_position()?, bucket.pairs.len()));
            file.write_all(std::mem::take(&mut bucket.pairs).as_flattened())?;
        }
        self.file = Some(file);
        self.pairs_in_memory = 0;
        Ok(())
    }

    #[inline]
    pub fn get(&mut self, output: u64) -> Result<u64> {
        let (bucket, ordinal) = self.locate(output);
        match &self.open {
            Some((open, spenders)) if *open == bucket => Ok(spenders[ordinal as usize]),
            _ => {
                self.open = None;
                let spenders = self.read(bucket).context("cannot read spilled spent marks")?;
                Ok(self.open.insert((bucket, spenders)).1[ordinal as usize])
            }
        }
    }

    fn read(&mut self, bucket: usize) -> io::Result<Vec<u64>> {
        let mut spenders = vec![0; 1 << self.bits];
        let mut fill = |pairs: &[Pair]| {
            for &[a, b, c, d, spender @ ..] in pairs {
                spenders[u32::from_ne_bytes([a, b, c, d]) as usize] = u64::from_ne_bytes(spender);
            }
        };
        let Bucket { mut pairs, spilled } =
            self.buckets.get_mut(bucket).map(std::mem::take).unwrap_or_default();
        fill(&pairs);
        if let Some(file) = &self.file {
            for (offset, count) in spilled {
                pairs.resize(count, Pair::default());
                file.read_exact_at(pairs.as_flattened_mut(), offset)?;
                fill(&pairs);
            }
        }
        Ok(spenders)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::seq::SliceRandom;

    use super::*;

    #[test]
    fn spenders_set_in_any_order_come_back_from_disk() {
        let folder = tempfile::tempdir().unwrap();
        let budget = Budget { mark_bytes: 4096, ..Budget::new(1 << 30, 1, 1, folder.path().into()).unwrap() };
        let mut spenders = Spenders::new(100, &budget);
        let mut spent: Vec<u64> = (100..9000).filter(|output| output % 7 != 0).collect();
        spent.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(2));
        for output in spent {
            spenders.set(output, output << 30).unwrap();
        }
        assert!(spenders.file.is_some());
        for output in 100..10_000 {
            let expected = if output % 7 != 0 && output < 9000 { output << 30 } else { 0 };
            assert_eq!(spenders.get(output).unwrap(), expected);
        }
    }
}
