//! How the machine's memory and cores are shared out.

use std::path::PathBuf;

use anyhow::Result;
use bytesize::{ByteSize, KIB, MB, MIB};

use crate::refuse;

/// What the program needs whatever it does: code, stacks, genesis, connections.
const BASELINE: u64 = 24 * MIB;
const BYTES_FOR_A_THREAD: u64 = 4 * MIB;
const MIN_MEMORY: u64 = 64 * MB;

#[derive(Clone, Debug)]
pub struct Budget {
    /// Threads that decode.
    pub jobs: usize,
    /// Batches being written at once.
    pub writers: usize,
    /// Raw bytes that a job decodes at once.
    pub read_bytes: usize,
    /// Bytes of rows in a full batch.
    pub batch_bytes: usize,
    pub key_bytes: usize,
    pub mark_bytes: usize,
    /// For a sink that sorts the keys of its indexes itself.
    pub sort_bytes: usize,
    /// The most that one transaction or record may take. It is in memory several times over.
    pub item_bytes: usize,
    /// Where keys and marks go that outgrow their share. The files have no names, so none is ever left behind.
    pub spill_folder: PathBuf,
}

impl Budget {
    /// How many jobs and writers together fit in this much memory.
    pub fn threads_for(memory: u64) -> usize {
        ((memory.max(MIN_MEMORY) - BASELINE) / BYTES_FOR_A_THREAD) as usize
    }

    /// Shares for following the tip and for a back-fill beside it.
    pub(crate) fn split(&self) -> (Self, Self) {
        let eighths = |eighths: usize| Self {
            batch_bytes: self.batch_bytes / 2,
            key_bytes: self.key_bytes / 8 * eighths,
            ..self.clone()
        };
        (eighths(1), eighths(7))
    }

    pub fn new(memory: u64, jobs: usize, writers: usize, spill_folder: PathBuf) -> Result<Self> {
        let least = MIN_MEMORY.max(
            BASELINE.saturating_add(BYTES_FOR_A_THREAD.saturating_mul(jobs.saturating_add(writers) as u64)),
        );
        if memory < least {
            refuse!(
                "{} of memory is too little for {jobs} jobs and {writers} connections", ByteSize(memory).display().si();
                "pass --memory {}MB or more, or lower --jobs and --connections", least.div_ceil(MB)
            );
        }
        let free = memory - BASELINE;
        let share = |parts: usize, least: u64, most: u64| (free / parts as u64).clamp(least, most) as usize;
        Ok(Self {
            jobs,
            writers,
            // A sixteenth in all, and a decoded block can be several times its raw size. More than this
            // would not stay in the processor's cache.
            read_bytes: share(16 * 8 * jobs, 32 * KIB, 192 * KIB),
            // An eighth in all: besides the writers' batches, one fills and one waits.
            batch_bytes: share(8 * (writers + 2), 128 * KIB, 8 * MIB),
            key_bytes: (free / 2) as usize,
            mark_bytes: (free / 16) as usize,
            sort_bytes: (free / 6) as usize,
            item_bytes: (memory / 8) as usize,
            spill_folder,
        })
    }
}
