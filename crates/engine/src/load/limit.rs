//! Where a pass over a source ends.

use std::ops::ControlFlow;

use anyhow::{Error, Result};

use crate::sink::position::Position;
use crate::support::error::Stopped;

/// Where a pass over the source ends, if the source does not end first.
#[derive(Clone, Copy, Default)]
pub struct Limit {
    pub blocks: Option<u64>,
    pub height: Option<u64>,
}

impl Limit {
    pub fn is_reached_at(self, position: &Position) -> bool {
        self.is_reached(position.blocks, position.tip.map(|tip| tip.height))
    }

    pub fn is_reached(self, blocks: u64, height: Option<u64>) -> bool {
        self.blocks.is_some_and(|limit| blocks >= limit)
            || height.zip(self.height).is_some_and(|(at, limit)| at >= limit)
    }

    /// Whether a pass goes on after a run of blocks. What is wrong past the limit does not matter.
    pub fn after_run(
        self,
        blocks: u64,
        height: Option<u64>,
        failure: Option<Error>,
        at_end: bool,
    ) -> Result<ControlFlow<()>> {
        match (failure, height) {
            _ if self.is_reached(blocks, height) => Ok(ControlFlow::Break(())),
            (Some(error), Some(height)) if !error.is::<Stopped>() => {
                Err(error.context(format!("cannot go past block {height}")))
            }
            (Some(error), _) => Err(error),
            (None, _) if at_end => Ok(ControlFlow::Break(())),
            (None, _) => Ok(ControlFlow::Continue(())),
        }
    }
}
