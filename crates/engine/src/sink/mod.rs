//! Where rows go. A [`Sink`] appends history and resumes, and a [`LiveSink`](live::LiveSink) can also be asked and go back.
//!
//! Rows come in batches. Several batches are staged at once, since that is the slow part, and then each commits in
//! chain order together with the cursor. So every commit is a whole prefix of the chain, and a restart has nothing to
//! clean up: it reads the cursor, and goes on after it.

pub mod batch;
pub mod copy_format;
pub mod draft;
pub mod journal;
pub mod live;
pub mod position;

use std::io::{Read, Write};

use anyhow::Result;

use crate::schema::scope::Scope;
use crate::sink::batch::Batch;
use crate::sink::live::LiveSink;
use crate::sink::position::{Position, Stored};

/// Appends batches, and says where they end.
///
/// To go on after a restart, the engine needs the keys back. It reads them from the rows of a sink that is
/// [live](Self::as_live), and otherwise from its last checkpoint. Blocks that are stored after the checkpoint, or all
/// of them if there is none, are applied again without being written.
pub trait Sink: Sync {
    /// What is to be written. Ids advance for the other tables too.
    fn scope(&self) -> Scope;

    /// `None` before the first commit.
    fn stored(&self) -> Result<Option<Stored>>;

    /// Creates the tables, before the first batch.
    fn create(&self) -> Result<()> {
        Ok(())
    }

    /// Writes a batch's rows where no reader sees them yet. Several batches are staged at once.
    fn stage<'a>(&'a self, batch: &Batch) -> Result<Box<dyn StagedBatch + 'a>>;

    /// Makes all commits durable and visible, in a sink that gathers them first.
    fn publish(&self) -> Result<()> {
        Ok(())
    }

    /// Whether a restart would now have to apply many blocks again.
    fn wants_checkpoint(&self) -> bool {
        false
    }

    /// Offers what is needed to go on after the last commit. A sink that does not need it never calls `write`.
    fn keep_checkpoint(&self, _write: &mut WriteCheckpoint<'_>) -> Result<()> {
        Ok(())
    }

    /// The last checkpoint that was kept. It may be from before the stored position.
    fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        Ok(None)
    }

    /// How many of the `allowed` threads should decode. A sink whose own work needs the cores asks for fewer.
    fn decoding_threads(&self, allowed: usize) -> usize {
        allowed
    }

    fn as_live(&self) -> Option<&dyn LiveSink> {
        None
    }
}

pub type WriteCheckpoint<'a> = dyn FnMut(&mut dyn Write) -> Result<()> + 'a;

pub struct Checkpoint {
    pub position: Position,
    pub bytes: Box<dyn Read>,
    /// What to tell the user if it is damaged. It is set if blocks cannot take the checkpoint's place, because the
    /// rows began with a snapshot.
    pub way_out: Option<&'static str>,
}

/// Rows that vanish unless they are committed.
pub trait StagedBatch {
    /// Writes a further batch's rows, for a block that is too large for one.
    fn add(&mut self, batch: &Batch) -> Result<()>;

    /// Moves the cursor past the batch last written, and sets its marks on earlier rows. Every earlier batch has been
    /// committed by now.
    fn move_cursor(&mut self, batch: &Batch) -> Result<()>;

    /// Fails if somebody waits for a lock that these rows hold.
    fn ensure_nobody_waits(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()>;
}
