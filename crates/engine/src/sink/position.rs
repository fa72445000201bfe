//! Where a sink stands in its chain.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::block::Point;
use crate::support::error::WithHint;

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
    /// How many blocks are [pruned](crate::schema::Pruning).
    pub pruned_to: u64,
}

impl Stored {
    /// Whether some outputs that were unspent at the position are gone, so that keys cannot be read back.
    pub(crate) fn lacks_keys(&self) -> bool {
        self.pruned_to > self.position.blocks
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// History is being loaded, into tables without indexes.
    Loading,
    /// History is loaded, and some indexes may be missing.
    Indexing,
    /// The indexes are there, so readers are served and [`LiveSink::find_keys`](crate::LiveSink::find_keys) is quick.
    /// Only the [late ones](crate::LiveSink::build_late_indexes) may be missing.
    Ready,
}

/// How far a look-ahead saw. Until the load gets there, marks may point past the cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    pub blocks: u64,
    /// The first output whose row was written with its spender known.
    pub first_output: u64,
    /// The next ids at the horizon. They tell whether a resumed load sees the same blocks.
    pub next_output: u64,
    pub next_spender: u64,
}

/// Context for blocks that are applied again, by a back-fill or for their keys, and are not the stored ones.
#[derive(Debug, thiserror::Error)]
#[error("the source and the database are on different forks")]
pub struct Diverged;
