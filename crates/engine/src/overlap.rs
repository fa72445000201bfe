//! Where the chain of a node that must be asked leaves ours.

use std::collections::VecDeque;

use anyhow::Result;

use crate::{Hash, Point};

/// Counts of our blocks, from the oldest.
pub struct Overlap {
    /// At heights that the node has reached.
    pub reached: usize,
    /// On the node's chain.
    pub kept: usize,
}

/// Asks for the node's block at each height, from the newest down. `None` if its chain has become shorter meanwhile.
pub fn overlap(
    ours: &VecDeque<Point>,
    node_height: u64,
    hash_at: impl Fn(u64) -> Result<Option<Hash>>,
) -> Result<Option<Overlap>> {
    let reached = ours.partition_point(|ours| ours.height <= node_height);
    for (place, ours) in ours.range(..reached).enumerate().rev() {
        match hash_at(ours.height)? {
            Some(hash) if hash == ours.hash => return Ok(Some(Overlap { reached, kept: place + 1 })),
            Some(_) => {}
            None => return Ok(None),
        }
    }
    Ok(Some(Overlap { reached, kept: 0 }))
}
