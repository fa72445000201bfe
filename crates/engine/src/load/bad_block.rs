//! Errors that lie in the blocks.

use anyhow::{Error, Result};

use crate::apply::chain::Chain;
use crate::block::{Header, Point};
use crate::refuse;

pub const MISSING_BLOCKS: &str =
    "blocks are missing from the source, or it is damaged: restore it and run again";

/// Context for an error that lies in a block, not in the machine.
#[derive(Debug, thiserror::Error)]
#[error("bad block")]
pub struct BadBlock;

/// A piece may fail only because its block is damaged, which the source finds at the block's end, and says better. So
/// the piece's error waits until then.
#[derive(Default)]
pub struct PendingError(Option<Error>);

impl PendingError {
    /// Does the work for one piece, unless an earlier piece of the block has failed.
    pub fn around(&mut self, ends_block: bool, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.0.is_none() {
            self.0 = work().err();
        }
        if ends_block && let Some(error) = self.0.take() {
            return Err(error);
        }
        Ok(())
    }
}

/// Fails unless the block follows `tip`, or this network's genesis if that is `None`.
pub fn check_link(chain: &impl Chain, tip: Option<Point>, Header { point, parent }: Header) -> Result<()> {
    match tip {
        _ if parent == tip.map(|tip| tip.hash) => Ok(()),
        Some(tip) => refuse!("{point} does not follow {tip}"; "{MISSING_BLOCKS}"),
        None => refuse!(
            "{point} does not follow the genesis of {}", chain.identity().network;
            "check that {} is for these blocks' network, and that they start at genesis", chain.schema().flags.network
        ),
    }
}
