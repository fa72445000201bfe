//! Live sources: nodes whose newest blocks can still change.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;

use crate::{Header, Point, Stop};

pub struct Live {
    /// Tried in turn. Of those that work, the earliest is preferred.
    pub nodes: Vec<Box<dyn Node>>,
    /// The most blocks that a fork may undo.
    pub finality: u64,
    /// How many of the newest blocks are followed with indexes in place. Those before them are history.
    pub tip_blocks: u64,
    /// End at the node's tip, and do not wait there.
    pub once: bool,
    pub thresholds: Option<Thresholds>,
}

/// For feeds with a [`final_height`](Feed::final_height): final blocks go in batches, and any other commits by
/// itself. This takes the place of `tip_blocks`.
#[derive(Clone, Copy)]
pub struct Thresholds {
    /// With more final blocks than this to come, indexes are dropped.
    pub index: u64,
    /// So near to the node's tip, final blocks commit by themselves too.
    pub live: u64,
}

pub trait Node: Display + Sync {
    /// Starts a feed after the first of `known`, our last blocks from the newest down, that the node has. `None` is genesis.
    /// It must return soon after `stop` fires. The feed may outlive `stop`.
    fn connect(&self, known: &[Option<Point>], stop: &Stop) -> Result<Box<dyn Feed>>;

    /// Whether to take its word on which of two equally long chains is better.
    fn is_trusted(&self) -> bool;

    /// Whether the first block of an empty database may be at any height.
    fn starts_anywhere(&self) -> bool {
        false
    }
}

/// A node's chain, block by block. A fork shows in a block's parent, or as [`News::Back`].
pub trait Feed: Send {
    fn next(&mut self, wait: Duration) -> Result<News<'_>>;

    /// The next piece of the last block, if it was given only in part. It must not depend on the node.
    fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        Ok(None)
    }

    /// Asked after [`News::Nothing`]. If a block is on its way, how many bytes have come since the last call.
    /// Without this, the wait for a large block would look like a stall.
    fn bytes_arriving(&mut self) -> Option<u64> {
        None
    }

    /// The height that the node last claimed.
    fn node_height(&self) -> u64;

    /// The height up to which the node says that no fork can reach, on a chain where it can tell.
    fn final_height(&self) -> Option<u64> {
        None
    }
}

pub enum News<'a> {
    /// A block that matches its header.
    Block(Header, &'a [u8]),
    /// The node has rejected the blocks after this one, and its word is final.
    Back(Point),
    /// The node has sent all that it has.
    AtTip,
    /// The node has none of the known points.
    NoCommonPoint,
    Nothing,
}

/// Context for a node's error that trying again will not cure.
#[derive(Debug, thiserror::Error)]
#[error("it cannot be followed")]
pub struct Unusable;
