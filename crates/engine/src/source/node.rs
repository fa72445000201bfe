//! Nodes: running programs whose newest blocks can still change.

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;

use crate::block::{Header, Point};
use crate::support::error::Stop;

/// The nodes of one network, and how to follow them.
pub struct NodeSet {
    /// Tried in turn. Of those that work, the earliest is preferred.
    pub nodes: Vec<Box<dyn Node>>,
    /// The most blocks that a fork may undo.
    pub finality: u64,
    pub tip_rule: TipRule,
    /// End at the node's tip, and do not wait there.
    pub once: bool,
}

/// Which blocks count as the tip, and are followed with indexes in place. Those before them are history.
#[derive(Clone, Copy)]
pub enum TipRule {
    /// So many of the newest blocks.
    NewestBlocks(u64),
    /// The blocks above the node's [final height](Feed::final_height). Each of them commits by itself, and so does a
    /// final block that is among the `also_newest`.
    NotFinal { also_newest: u64 },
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

/// A node's chain, block by block. A fork shows in a block's parent, or as [`FeedEvent::Back`].
pub trait Feed: Send {
    fn next(&mut self, wait: Duration) -> Result<FeedEvent<'_>>;

    /// The next piece of the last block, if it was given only in part. It must not depend on the node.
    fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        Ok(None)
    }

    /// Asked after [`FeedEvent::Nothing`]. If a block is on its way, how many bytes have come since the last call.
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

pub enum FeedEvent<'a> {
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
