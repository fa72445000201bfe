//! Decides whether to drop a database's indexes for the blocks that are still to come.
//!
//! Rows go in several times faster without indexes, but readers need them. A database that has only the start of its
//! chain, after a trial run say, serves nobody yet, so its indexes go. One that was down for a day keeps them.
//!
//! Blocks are weighed in bytes, since a chain's first millions may be nearly empty. Files tell their size. A node tells only
//! its height, and not even that if it is still syncing itself, so an [`Intake`] judges from what it has sent.

use std::time::Duration;

use anyhow::Result;

/// Less than this is quick to add whatever indexes there are.
const LARGE_BYTES: u64 = 100 * bytesize::MB;
const LARGE_BLOCKS: u64 = 50_000;
/// A block of this age is not near the tip of a living chain, even by the depth of a fork.
pub(crate) const OLD: Duration = Duration::from_secs(2 * 24 * 3600);
/// The blocks that a node has yet to send are taken to be as large as so many of its last ones.
const SAMPLE_BLOCKS: u64 = 100;

/// How much of the chain is ahead of a database, and how much it has, in the unit that the source can tell.
#[derive(Clone, Copy, Debug)]
pub enum Backlog {
    Bytes { ahead: u64, stored: u64 },
    Blocks { ahead: u64, stored: u64 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IndexPolicy {
    /// Drop the indexes if the backlog is large, and more than three quarters of the chain.
    #[default]
    WhenMostIsAhead,
    /// Drop them if more blocks than this are ahead. The user has chosen the number, so it also decides for the blocks
    /// that nodes have after the files: indexes are not built between the two.
    AboveBlocks(u64),
}

impl IndexPolicy {
    pub(crate) fn drops_indexes(self, backlog: Backlog) -> bool {
        let (ahead, stored, large) = match backlog {
            Backlog::Bytes { ahead, stored } => (ahead, stored, LARGE_BYTES),
            Backlog::Blocks { ahead, stored } => (ahead, stored, LARGE_BLOCKS),
        };
        match (self, backlog) {
            (Self::AboveBlocks(most), Backlog::Blocks { .. }) => ahead > most,
            _ => ahead >= large && ahead / 3 > stored,
        }
    }
}

/// What nodes have sent to a sink that has its indexes.
#[derive(Default)]
pub(crate) struct Intake {
    /// The bytes that the sink had when it began to follow, or was last seen to be up to date.
    stored: u64,
    /// The bytes that have come since then. They count as backlog, since a node that is syncing announces none.
    old: u64,
    /// The bytes that have come since the tip's age was last asked for.
    undated: u64,
    sample_blocks: u64,
    sample_bytes: u64,
}

impl Intake {
    pub fn after(stored: u64) -> Self {
        Self { stored, ..Self::default() }
    }

    pub fn add(&mut self, blocks: u64, bytes: u64) {
        self.sample_blocks += blocks;
        self.sample_bytes += bytes;
    }

    /// Gives the backlog each time that a sample is full. `is_tip_old` is seldom asked.
    pub fn weigh(
        &mut self,
        blocks_ahead: u64,
        is_tip_old: impl FnOnce() -> Result<bool>,
    ) -> Result<Option<Backlog>> {
        if self.sample_blocks < SAMPLE_BLOCKS {
            return Ok(None);
        }
        let announced = blocks_ahead.saturating_mul(self.sample_bytes / self.sample_blocks);
        self.undated += self.sample_bytes;
        (self.sample_blocks, self.sample_bytes) = (0, 0);
        if self.undated >= LARGE_BYTES {
            self.old += std::mem::take(&mut self.undated);
            if !is_tip_old()? {
                *self = Self::after(self.stored.saturating_add(self.old));
            }
        }
        Ok(Some(Backlog::Bytes { ahead: announced.saturating_add(self.old), stored: self.stored }))
    }
}

#[cfg(test)]
mod tests {
    use bytesize::{GB, KB};

    use super::*;

    /// Takes a gigabyte in blocks of 10 KB, and says whether the indexes go.
    fn drops_indexes(intake: &mut Intake, blocks_ahead: u64, is_tip_old: bool) -> bool {
        intake.add(GB / (10 * KB), GB);
        let backlog = intake.weigh(blocks_ahead, || Ok(is_tip_old)).unwrap().unwrap();
        IndexPolicy::default().drops_indexes(backlog)
    }

    #[test]
    fn millions_of_small_blocks_do_not_outweigh_fewer_large_ones() {
        assert!(drops_indexes(&mut Intake::after(4 * GB), 2_000_000, false));
        assert!(!drops_indexes(&mut Intake::after(40 * GB), 2_000_000, false));
    }

    #[test]
    fn old_blocks_from_a_node_that_announces_none_count_until_the_tip_is_young() {
        let mut syncing = Intake::after(GB);
        assert_eq!([(); 4].map(|()| drops_indexes(&mut syncing, 0, true)), [false, false, false, true]);
        let mut after_an_outage = Intake::after(GB);
        for is_tip_old in [true, true, true, false, true, true] {
            assert!(!drops_indexes(&mut after_an_outage, 0, is_tip_old));
        }
    }
}
