//! Decides whether to drop a database's indexes for the blocks that are still to come.
//!
//! Rows go in several times faster without indexes, but readers need them. A database that has only the start of its
//! chain, after a trial run say, serves nobody yet, so its indexes go. One that was down for a day keeps them.

/// Less than this is quick to add whatever indexes there are.
const LARGE_BYTES: u64 = 100 * bytesize::MB;
const LARGE_BLOCKS: u64 = 50_000;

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
