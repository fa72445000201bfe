//! Where rows go.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use crate::keys::{KeySpace, Words};
use crate::{Back, Batch, Horizon, Point, Progress, Scope, Stop, TakeRows, WithHint};

/// Everything needed to go on after a block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// How many blocks lead here.
    pub blocks: u64,
    /// `None` at genesis.
    pub tip: Option<Point>,
    /// The next id of each table, in the schema's order.
    pub next_ids: Vec<u64>,
    /// The chain's state, serialised.
    pub state: Vec<u8>,
}

/// Reads a [`Position::state`]. Bytes that are left over are damage too, since one wrong byte can make a state end early.
pub fn decode_state<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((state, [])) => Ok(state),
        _ => Err(anyhow!("the stored chain state is damaged"))
            .hint("restore a backup, or load the chain again"),
    }
}

/// What a sink holds.
#[derive(Clone, Debug)]
pub struct Stored {
    pub position: Position,
    /// Set while marks may point past the position.
    pub horizon: Option<Horizon>,
    pub stage: Stage,
    /// Outputs that the first so many blocks spent are gone.
    pub pruned_to: u64,
}

impl Stored {
    /// Whether some outputs that were unspent at the position are gone, so that keys cannot be read back.
    pub(crate) fn lacks_keys(&self) -> bool {
        self.pruned_to > self.position.blocks
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Loading,
    /// History is loaded, and some indexes may be missing.
    Indexing,
    /// [`Sink::find_keys`] is quick.
    Ready,
}

/// Takes batches, and remembers where they end.
pub trait Store: Sync {
    /// `None` before the first commit.
    fn stored(&self) -> Result<Option<Stored>>;

    /// What is to be written. Ids advance for the other tables too.
    fn scope(&self) -> Scope;

    /// Creates the tables, before the first batch.
    fn create(&self) -> Result<()>;

    /// Writes a batch's rows where no reader sees them yet. Several batches are staged at once.
    fn stage<'a>(&'a self, batch: &Batch) -> Result<Box<dyn Staged + 'a>>;

    /// Offers what is needed to go on after the last commit, for a store whose rows cannot give it back.
    fn keep_checkpoint(&self, _write: &mut WriteCheckpoint<'_>) -> Result<()> {
        Ok(())
    }
}

pub type WriteCheckpoint<'a> = dyn FnMut(&mut dyn std::io::Write) -> Result<()> + 'a;

/// A store that can also answer for keys, and go back.
pub trait Sink: Store {
    /// Makes ready for marks on rows that are already stored. No batch is in flight.
    fn expect_marks(&self) -> Result<()>;

    /// Clears the marks that point past the stored position, and the horizon with them.
    fn drop_horizon(&self, position: &Position) -> Result<()>;

    /// Gives every key that a block after `position` may ask for.
    fn scan_keys(
        &self,
        space: &KeySpace,
        position: &Position,
        each: &mut dyn FnMut(&[u8], Words) -> Result<()>,
    ) -> Result<()>;

    /// Looks keys up among committed rows. Each answer has the key's place in `keys`.
    fn find_keys(&self, space: &KeySpace, keys: &[&[u8]]) -> Result<Vec<(usize, Words)>>;

    /// Gives the rows of a query for one `bytea`, once no bulk is under way.
    fn read(&self, sql: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    /// Whether a stored block lacks its bulk.
    fn lacks_bulk(&self) -> Result<bool>;

    /// Commits rows of stored blocks all at once, on a connection of its own, which `stop` ends.
    fn write_bulk(&self, stop: &Stop, fill: Box<FillBulk<'_>>) -> Result<()>;

    /// Builds whatever indexes and statistics are missing.
    fn prepare(&self, progress: &Progress) -> Result<()>;

    /// Goes back to loading, without the indexes that can be spared.
    fn unprepare(&self) -> Result<()>;

    /// The last blocks, oldest first, from this height or earlier. `None` is genesis.
    fn points_from(&self, height: Option<u64>) -> Result<Vec<Option<Point>>>;

    /// Undoes the blocks after one, all at once, and says how many they were. `None` if there is no such block.
    fn rewind(&self, to: Back) -> Result<Option<(u64, Position)>>;

    /// Fails if the sink has been lost. Also notes how far the node is.
    fn heartbeat(&self, node_height: Option<u64>) -> Result<()>;

    /// Up to where the stored blocks are known to be final.
    fn final_height(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Notes that stored blocks have become final up to this height.
    fn note_final(&self, _height: u64) -> Result<()> {
        Ok(())
    }
}

/// Hands a bulk's rows to a sink.
pub type FillBulk<'a> = dyn FnOnce(&mut TakeRows<'_>) -> Result<()> + 'a;

/// Rows that vanish unless they are committed.
pub trait Staged {
    /// Writes a further batch's rows, for a block that is too large for one.
    fn add(&mut self, batch: &Batch) -> Result<()>;

    /// Sets the marks of the batch last written, and moves the cursor. Every earlier commit has been made.
    fn settle(&mut self, batch: &Batch) -> Result<()>;

    /// Fails if somebody waits for a lock that these rows hold.
    fn ensure_nobody_waits(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()>;
}
