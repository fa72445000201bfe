//! Where blocks come from. A [`History`] is files, which can be read twice, and a [`Node`](node::Node) is a running
//! program whose newest blocks can still change. Both reach the pipeline as a [`Source`] of undecoded blocks.

pub mod backlog;
pub mod failover;
pub mod node;
pub mod node_url;
pub mod pace;
pub mod polling;
pub mod preference;
pub mod watchdog;

use anyhow::Result;

use crate::block::Point;
use crate::sink::live::LiveSink;
use crate::source::backlog::{Backlog, IndexPolicy};
use crate::source::node::NodeSet;
use crate::support::error::Stop;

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
pub trait History: Sync {
    /// Finds the blocks that follow `tip`, or all of them for `None`.
    fn after(&self, tip: Option<&Point>) -> Result<Located>;

    /// For a history that is [`Located::Behind`] the database's `tip`: whether its last block is one of the stored
    /// ones. `None` if that cannot be told, or does not matter.
    fn is_stored(&self, _sink: &dyn LiveSink, _tip: &Point) -> Result<Option<bool>> {
        Ok(None)
    }

    /// How many blocks may be undone when the database ends on a fork that this history has left behind.
    fn finality(&self) -> u64 {
        0
    }

    /// How much follows `tip`, compared with how much leads to it.
    fn backlog(&self, tip: Option<Point>) -> Result<Backlog> {
        let bytes_after = |tip: Option<Point>| match self.after(tip.as_ref())? {
            Located::Found { bytes, .. } => anyhow::Ok(bytes),
            Located::Behind | Located::Forked => Ok(0),
        };
        let ahead = bytes_after(tip)?;
        // Files that begin late, after a snapshot say, cannot tell how much is stored.
        let stored = bytes_after(None).map_or(u64::MAX, |all| all.saturating_sub(ahead));
        Ok(Backlog::Bytes { ahead, stored })
    }

    /// How many blocks follow `tip`, if a fork may undo the newest of them. `None` if all are final.
    fn count_after(&self, _tip: Option<&Point>) -> Option<u64> {
        None
    }
}

/// All that blocks can be had from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub history: Option<&'a dyn History>,
    pub nodes: Option<&'a NodeSet>,
    pub index_policy: IndexPolicy,
}

pub enum Located {
    /// `bytes` is about how much the source will give.
    Found { source: Box<dyn Source>, bytes: u64 },
    /// The history ends before that point, on its chain or on another.
    Behind,
    /// The history passes that point by.
    Forked,
}

/// A source and a history without blocks. Syncing with it only finishes what is stored.
pub(crate) struct NoBlocks;

impl Source for NoBlocks {
    fn read(&mut self, _: &mut RawBlocks, _: usize, _: &Stop) -> Result<()> {
        Ok(())
    }
}

impl History for NoBlocks {
    fn after(&self, _: Option<&Point>) -> Result<Located> {
        Ok(Located::Behind)
    }
}

/// The blocks after `tip`, and their size. There are none if the history does not reach it.
pub(crate) fn open_after(history: &dyn History, tip: Option<Point>) -> Result<(Box<dyn Source>, u64)> {
    Ok(match history.after(tip.as_ref())? {
        Located::Found { source, bytes } => (source, bytes),
        Located::Behind | Located::Forked => (Box::new(NoBlocks), 0),
    })
}
