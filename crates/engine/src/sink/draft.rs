//! A sink that holds a first load out of sight, until it hands all of it to a live sink.

use anyhow::Result;

use crate::sink::Sink;
use crate::sink::position::Stage;

pub trait DraftSink: Sink {
    /// Whether it takes no more blocks.
    fn is_complete(&self) -> bool;

    /// Whether it ends with a whole block, or with genesis.
    fn can_be_published(&self) -> bool;

    /// Gives the live sink all its blocks at once, and ends the draft. It adds its indexes if `stage` is
    /// [`Stage::Indexing`]. If it finds that it must not, the live sink stays empty.
    fn publish_as(&self, stage: Stage) -> Result<()>;
}
