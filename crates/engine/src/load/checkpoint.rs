//! Checkpoints, for a sink whose rows cannot give back the keys and the large part of the chain's state.
//!
//! A Parquet folder may end at block 1,000 and have a checkpoint from block 900. A restart then reads the checkpoint,
//! and applies the blocks 901 to 1,000 again without writing them. So a checkpoint is only a short cut: it is taken
//! between two blocks, after a commit, and may be old or missing.
//!
//! It holds a description of the key spaces, what [`Chain::save`] gave, and the keys. The first two follow their
//! lengths, as eight little-endian bytes.

use std::io::{Read, Write};
use std::time::Instant;

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::apply::chain::{Chain, Detail};
use crate::apply::keys::store::KeyStore;
use crate::load::{ApplyState, Loader};
use crate::schema::Schema;
use crate::schema::keys::{KeySpace, Part};
use crate::sink::Sink;
use crate::sink::position::{Position, Stage};
use crate::source::{RawBlocks, Source};
use crate::support::error::Stop;

/// Checkpoints take no more than one part in so many of a run's time.
const WORK_FOR_A_CHECKPOINT: u32 = 20;

#[derive(Clone, Copy)]
pub struct CheckpointSchedule {
    /// How many blocks lead to the last checkpoint.
    blocks: u64,
    earliest_next: Instant,
}

impl CheckpointSchedule {
    pub fn after(blocks: u64) -> Self {
        Self { blocks, earliest_next: Instant::now() }
    }

    pub fn is_due(self, sink: &dyn Sink) -> bool {
        sink.wants_checkpoint() && Instant::now() >= self.earliest_next
    }
}

impl<'a, C: Chain> Loader<'a, C> {
    /// To be called when every block that was applied is committed.
    pub fn take_checkpoint(
        &self,
        ApplyState { rows, state, checkpoints }: &mut ApplyState<'a, C>,
    ) -> Result<()> {
        if rows.replay_end().is_some() || rows.position.blocks == checkpoints.blocks {
            return Ok(());
        }
        let began = Instant::now();
        self.sink.keep_checkpoint(&mut |out| {
            write_part(describe_keys(self.chain.schema()).as_bytes(), out)?;
            write_part(&self.chain.save(state)?, out)?;
            rows.keys.save(out)
        })?;
        let earliest_next = Instant::now() + WORK_FOR_A_CHECKPOINT * began.elapsed();
        *checkpoints = CheckpointSchedule { blocks: rows.position.blocks, earliest_next };
        Ok(())
    }

    pub(super) fn read_checkpoint(
        &self,
        position: Position,
        input: &mut dyn Read,
    ) -> Result<ApplyState<'a, C>> {
        let schema = self.chain.schema();
        // A snapshot's checkpoint has only the chain's own key spaces, which come first.
        ensure!(
            describe_keys(schema).as_bytes().starts_with(&read_part(input)?),
            "it is of a release with other keys"
        );
        let saved = read_part(input)?;
        let mut keys = KeyStore::new(schema, self.budget, None);
        keys.restore(input, self.progress)?;
        // A sink that keeps a checksum checks it at the end.
        ensure!(input.read(&mut [0])? == 0, "it is too long");
        let mut applied = self.at(position, Stage::Loading, keys)?;
        self.chain.restore(&mut applied.state, &saved)?;
        Ok(applied)
    }
}

/// Each key space's first table, and the forms of its parts. Released checkpoints hold this text, so it must not change.
fn describe_keys(schema: &Schema) -> String {
    let form = |part: &Part| match part {
        Part::Number(_) => "Nu",
        Part::Amount(_) => "Am",
        Part::Bytes(..) => "By",
        Part::Rest(_) => "Re",
        Part::Name(_) => "Na",
    };
    let forms = |parts: &[Part]| parts.iter().map(form).join("");
    let table = |space: &KeySpace| space.from.split_whitespace().next().unwrap_or_default();
    let spaces = schema.key_spaces.iter();
    spaces.map(|space| format!("{} {} {};", table(space), forms(space.key), forms(space.value))).join("")
}

fn write_part(part: &[u8], out: &mut dyn Write) -> Result<()> {
    out.write_all(&(part.len() as u64).to_le_bytes())?;
    Ok(out.write_all(part)?)
}

fn read_part(input: &mut dyn Read) -> Result<Vec<u8>> {
    let (mut length, mut part) = ([0; 8], Vec::new());
    input.read_exact(&mut length)?;
    input.take(u64::from_le_bytes(length)).read_to_end(&mut part)?;
    Ok(part)
}

/// A source that ends early, between two blocks, so that a checkpoint can be taken.
pub struct Segment<'a, C, F> {
    chain: &'a C,
    source: &'a mut dyn Source,
    should_end: F,
    /// Whether it has ended before its source.
    pub is_cut: bool,
}

impl<'a, C: Chain, F> Segment<'a, C, F> {
    pub fn new(chain: &'a C, source: &'a mut dyn Source, should_end: F) -> Self {
        Self { chain, source, should_end, is_cut: false }
    }

    /// A piece that cannot be decoded is left for the load to report.
    fn ends_block(&self, blocks: &RawBlocks) -> bool {
        let mut decoded = Vec::new();
        self.chain.decode(blocks, Detail::Outline, &mut decoded).is_ok()
            && decoded.last().is_some_and(|piece| self.chain.ends_block(piece))
    }
}

impl<C: Chain, F: Fn() -> bool + Send> Source for Segment<'_, C, F> {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        if !self.is_cut {
            self.source.read(blocks, bytes, stop)?;
            self.is_cut = (self.should_end)() && self.ends_block(blocks);
        }
        Ok(())
    }

    fn is_at_fork(&self) -> bool {
        self.source.is_at_fork()
    }
}
