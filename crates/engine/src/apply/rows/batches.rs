//! Ending blocks, and cutting what they wrote into batches.

use anyhow::{Result, anyhow};

use super::Rows;
use crate::apply::rows::Mode;
use crate::block::{Point, name_of};
use crate::refuse;
use crate::schema::Schema;
use crate::sink::batch::{Batch, TableRows};
use crate::sink::journal;
use crate::sink::position::{Diverged, Position};

impl Rows<'_> {
    pub(crate) fn end_piece(&mut self, bytes: usize) {
        self.in_block = true;
        self.batch.raw_bytes += bytes as u64;
    }

    /// Ends a block, or genesis if `tip` is `None`.
    pub(crate) fn end_block(
        &mut self,
        tip: Option<Point>,
        state: &impl serde::Serialize,
        bytes: usize,
    ) -> Result<()> {
        let (position, entry) = (&mut self.position, &mut self.entry);
        position.blocks += u64::from(tip.is_some());
        position.tip = tip;
        self.in_block = false;
        self.batch.first = self.batch.first.or(tip);
        position.state.clear();
        postcard::to_io(state, &mut position.state)?;

        let moves = self.next_ids.iter().zip(&position.next_ids).map(|(now, before)| now - before);
        entry.added.extend(moves.enumerate().filter(|(_, added)| *added > 0));
        entry.tip = tip;
        entry.state.clone_from(&position.state);
        journal::append(&mut self.batch.journal, &position.next_ids, position.blocks, entry)?;
        entry.added.clear();
        entry.marked.clear();
        position.next_ids.copy_from_slice(&self.next_ids);
        self.batch.raw_bytes += bytes as u64;
        self.end_replayed_block()
    }

    fn end_replayed_block(&mut self) -> Result<()> {
        let Mode::Replay(stored) = &self.mode else { return Ok(()) };
        let raw_bytes = self.batch.raw_bytes;
        self.batch = Batch {
            raw_bytes,
            ..empty_batch(self.schema, Some((stored.blocks, stored.tip)), &self.next_ids)
        };
        if stored.blocks != self.position.blocks {
            return Ok(());
        } else if stored.tip != self.position.tip {
            return Err(anyhow!("the source lacks {}", name_of(stored.tip)).context(Diverged));
        }
        self.check_ids(stored)?;
        self.mode = Mode::Write;
        Ok(())
    }

    /// Counts bytes of the source that are not the block's own, for progress.
    pub(crate) fn count_source_bytes(&mut self, bytes: u64) {
        self.batch.raw_bytes += bytes;
    }

    fn check_ids(&self, stored: &Position) -> Result<()> {
        let mut counters = self.schema.tables.iter().zip(self.next_ids.iter().zip(&stored.next_ids));
        match counters.find(|(table, (now, then))| now != then && self.scope.writes(table)) {
            Some((table, _)) => refuse!(
                "the stored blocks now give other rows of {} than they did", table.name;
                "go on with the program that wrote them, or load the chain again somewhere else"
            ),
            _ => Ok(()),
        }
    }

    /// Where the sink stands once every batch is committed.
    pub(crate) fn stored_position(&self) -> &Position {
        self.replay_end().unwrap_or(&self.position)
    }

    /// Where the sink stands, while its blocks are being applied again.
    pub(crate) fn replay_end(&self) -> Option<&Position> {
        match &self.mode {
            Mode::Replay(stored) => Some(stored),
            _ => None,
        }
    }

    pub(crate) fn batch_bytes(&self) -> usize {
        let journal: usize = self.batch.journal.iter().map(|page| page.bytes.capacity()).sum();
        self.batch.row_bytes + journal + size_of_val(&self.batch.marks[..])
    }

    /// Hands over what has been written, if any.
    pub(crate) fn take_batch(&mut self) -> Option<Batch> {
        // In a replay, the sink has the rows already, even those of a block that is only half applied.
        if self.replay_end().is_some() || (self.batch.journal.is_empty() && !self.in_block) {
            return None;
        }
        let Position { blocks, tip, .. } = self.position;
        let next = empty_batch(self.schema, Some((blocks, tip)), &self.next_ids);
        let spend_index = self.spend_index.as_ref();
        let horizon = spend_index.map(|index| index.horizon).filter(|horizon| horizon.blocks > blocks);
        let pruned_to = spend_index.and_then(|index| index.pruned).map(|pruned| pruned.blocks);
        Some(Batch {
            blocks,
            tip,
            partition: self.partition,
            horizon,
            pruned_to,
            final_height: self.final_height.min(tip.map(|tip| tip.height)),
            ends_in_block: self.in_block,
            ..std::mem::replace(&mut self.batch, next)
        })
    }
}

pub fn empty_batch(schema: &Schema, follows: Option<(u64, Option<Point>)>, next_ids: &[u64]) -> Batch {
    Batch {
        follows,
        blocks: 0,
        first: None,
        tip: None,
        partition: 0,
        horizon: None,
        pruned_to: None,
        tables: schema
            .tables
            .iter()
            .zip(next_ids)
            .map(|(table, &id)| TableRows::new(table, id, schema.json))
            .collect(),
        marks: Vec::new(),
        journal: Vec::new(),
        node_height: None,
        final_height: None,
        ends_in_block: false,
        after_commit: Vec::new(),
        raw_bytes: 0,
        row_bytes: 0,
    }
}
