//! A sink that can be asked and can go back, which following a chain's tip and back-filling need.

use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::info;

use crate::block::{Point, name_of};
use crate::progress::Progress;
use crate::schema::keys::{KeySpace, Words};
use crate::sink::Sink;
use crate::sink::batch::TableRows;
use crate::sink::position::Position;
use crate::support::error::Stop;

pub type TakeKey<'a> = dyn FnMut(&'static KeySpace, &[u8], Words) -> Result<()> + 'a;

/// An implementor also returns itself from [`Sink::as_live`].
pub trait LiveSink: Sink {
    /// Gives every key of these spaces that a block after `position` may ask for.
    fn scan_keys(
        &self,
        spaces: &[&'static KeySpace],
        position: &Position,
        each: &mut TakeKey<'_>,
    ) -> Result<()>;

    /// Looks keys up among committed rows. Each answer has the key's ordinal in `keys`.
    fn find_keys(&self, space: &KeySpace, keys: &[&[u8]]) -> Result<Vec<(usize, Words)>>;

    /// Gives the rows of a chain's own query for one `bytea`, once no deferred rows are being written.
    fn read(&self, sql: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;

    /// The last blocks, oldest first, from this height or earlier. `None` is genesis.
    fn points_from(&self, height: Option<u64>) -> Result<Vec<Option<Point>>>;

    /// Undoes the blocks after one, all at once, and says how many they were. `None` if there is no such block.
    fn undo_blocks(&self, to: RollbackTarget) -> Result<Option<(u64, Position)>>;

    /// Clears the marks that point past the stored position, and the horizon with them.
    fn drop_horizon(&self, position: &Position) -> Result<()>;

    /// Builds the few indexes that a load needs to change stored rows, such as to mark them. No batch is in flight.
    fn build_early_indexes(&self) -> Result<()>;

    /// Builds whatever indexes and statistics are missing, and so reaches [`Stage::Ready`](crate::Stage::Ready). It may
    /// leave those that only readers need to [`build_late_indexes`](Self::build_late_indexes).
    fn build_indexes(&self, progress: &Progress) -> Result<()>;

    /// Builds the indexes that were put off, and replaces outdated ones, while batches are written. It ends soon after
    /// `stop`. Following does not depend on it, so it reports its own failures.
    fn build_late_indexes(&self, stop: &Stop);

    /// Goes back to [`Stage::Loading`](crate::Stage::Loading), without the indexes that can be spared.
    fn drop_indexes(&self) -> Result<()>;

    /// How long ago the last stored block was made, if that can be told. Without indexes, this reads all blocks.
    fn tip_age(&self) -> Result<Option<Duration>>;

    /// About how many bytes the stored blocks had in their source.
    fn block_bytes(&self) -> Result<u64>;

    /// Whether a stored block lacks its [deferred rows](crate::Rows::defer).
    fn lacks_deferred_rows(&self) -> Result<bool>;

    /// Commits deferred rows of stored blocks all at once, on a connection of its own, which `stop` ends.
    fn write_deferred_rows(&self, stop: &Stop, fill: Box<FillDeferred<'_>>) -> Result<()>;

    /// Fails if the sink has been lost. It also notes how far the node is.
    fn heartbeat(&self, node_height: Option<u64>) -> Result<()>;

    /// Up to where the stored blocks are known to be final.
    fn final_height(&self) -> Result<Option<u64>>;

    /// Notes that stored blocks have become final up to this height.
    fn note_final(&self, height: u64) -> Result<()>;
}

/// Takes deferred rows, some at a time.
pub type TakeRows<'a> = dyn FnMut(&[TableRows]) -> Result<()> + 'a;

/// Hands a block's deferred rows to a sink.
pub type FillDeferred<'a> = dyn FnOnce(&mut TakeRows<'_>) -> Result<()> + 'a;

/// Which block becomes the tip.
#[derive(Clone, Copy, Debug)]
pub enum RollbackTarget {
    Height(u64),
    /// The first block at or after the slot.
    Slot(u64),
    /// The block that this many blocks lead to.
    Blocks(u64),
}

/// Undoes the blocks after one, and logs that. `None` if the sink has no such block.
pub fn roll_back(sink: &dyn LiveSink, to: RollbackTarget) -> Result<Option<Position>> {
    let began = Instant::now();
    let Some((undone, position)) = sink.undo_blocks(to)? else { return Ok(None) };
    let millis = began.elapsed().as_secs_f64() * 1000.0;
    info!("rolled back {undone} blocks to {} in {millis:.1}ms", name_of(position.tip));
    Ok(Some(position))
}
