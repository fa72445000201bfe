//! Going back to an earlier block.

use std::time::Instant;

use anyhow::Result;
use tracing::info;

use crate::{Position, Sink, name_of};

/// Which block becomes the tip.
#[derive(Clone, Copy, Debug)]
pub enum Back {
    ToHeight(u64),
    /// The first block at or after the slot.
    ToSlot(u64),
    /// The block that this many blocks lead to.
    ToBlocks(u64),
}

/// `None` if the sink has no such block.
pub fn roll_back(sink: &dyn Sink, to: Back) -> Result<Option<Position>> {
    let began = Instant::now();
    let Some((undone, position)) = sink.rewind(to)? else { return Ok(None) };
    let millis = began.elapsed().as_secs_f64() * 1000.0;
    info!("rolled back {undone} blocks to {} in {millis:.1}ms", name_of(position.tip));
    Ok(Some(position))
}
