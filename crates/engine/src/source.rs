//! Where blocks come from.

use anyhow::Result;

use crate::{Point, Sink, Stop};

/// A run is this large only if one of its blocks or pieces is.
pub(crate) const LARGE_RUN_BYTES: usize = 1 << 20;

/// Undecoded blocks, end to end in chain order.
#[derive(Default)]
pub struct RawBlocks {
    pub bytes: Vec<u8>,
    /// Where each block ends in `bytes`.
    pub ends: Vec<usize>,
    /// No further block is at hand, so all so far should be committed without waiting for a full batch.
    pub flush: bool,
    /// These blocks and those before them are final up to this height.
    pub final_height: Option<u64>,
    /// What the blocks took in the source, if that is not their size here. For progress.
    pub source_bytes: Option<usize>,
}

impl RawBlocks {
    pub fn push(&mut self, block: &[u8]) {
        self.bytes.extend_from_slice(block);
        self.ends.push(self.bytes.len());
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }

    pub(crate) fn is_end(&self) -> bool {
        self.ends.is_empty() && !self.flush
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(LARGE_RUN_BYTES);
        self.ends.clear();
        (self.flush, self.final_height, self.source_bytes) = (false, None, None);
    }
}

pub trait Source: Send {
    /// Adds about `bytes` of blocks to the empty `blocks`, and at the end neither blocks nor `flush`.
    /// Blocks added before an error are still used.
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()>;

    /// Whether it has ended only because blocks must be undone.
    fn is_at_fork(&self) -> bool {
        false
    }
}

/// Final blocks that can be read more than once, which lets the engine look ahead.
pub trait History {
    /// Finds the blocks that follow `tip`, or all of them for `None`.
    fn after(&self, tip: Option<&Point>) -> Result<Located>;

    /// For a history that is [`Located::Behind`] the database's `tip`: whether its last block is one of the stored
    /// ones. `None` if that cannot be told, or does not matter.
    fn is_stored(&self, _sink: &dyn Sink, _tip: &Point) -> Result<Option<bool>> {
        Ok(None)
    }

    /// How many blocks may be undone when the database ends on a fork that this history has left behind.
    fn finality(&self) -> u64 {
        0
    }

    /// Whether what follows `tip` is worth dropping indexes for. `None` leaves that to the engine.
    fn is_large_backlog(&self, _tip: Option<Point>) -> Option<bool> {
        None
    }

    /// How many blocks follow `tip`, if a fork may undo the newest of them. `None` if all are final.
    fn count_after(&self, _tip: Option<&Point>) -> Option<u64> {
        None
    }
}

/// Syncing with it only finishes what is stored.
pub struct NoHistory;

impl History for NoHistory {
    fn after(&self, _: Option<&Point>) -> Result<Located> {
        Ok(Located::Behind)
    }
}

pub enum Located {
    /// `bytes` is about how much the source will give.
    Found { source: Box<dyn Source>, bytes: u64 },
    /// The history ends before that point, on its chain or on another.
    Behind,
    /// The history passes that point by.
    Forked,
}
