//! Ending blocks, and cutting what they wrote into batches.

use anyhow::{Result, anyhow};

use super::Rows;
use crate::schema::Schema;
use crate::{Batch, Diverged, Point, Position, TableRows, journal, name_of, refuse};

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
        let Some(stored) = &self.replay_to else { return Ok(()) };
        let raw_bytes = self.batch.raw_bytes;
        self.batch = Batch {
            raw_bytes,
            ..empty_batch(self.schema, Some((stored.blocks, stored.tip)), &self.next_ids)
        };
        match self.replay_to.take_if(|stored| stored.blocks == self.position.blocks) {
            Some(stored) if stored.tip != self.position.tip => {
                Err(anyhow!("the source lacks {}", name_of(stored.tip)).context(Diverged))
            }
            Some(stored) if self.scope.is_archived() => self.check_ids(&stored),
            _ => Ok(()),
        }
    }

    fn check_ids(&self, stored: &Position) -> Result<()> {
        let mut counters = self.schema.tables.iter().zip(self.next_ids.iter().zip(&stored.next_ids));
        match counters.find(|(table, (now, then))| now != then && self.scope.writes(table)) {
            Some((table, _)) => refuse!(
                "the stored blocks now give other rows of {} than they did", table.name;
                "go on with the program that wrote them, or write to a new folder"
            ),
            _ => Ok(()),
        }
    }

    /// Where the store stands once every batch is committed.
    pub(crate) fn stored_position(&self) -> &Position {
        self.replay_to.as_ref().unwrap_or(&self.position)
    }

    pub(crate) fn batch_bytes(&self) -> usize {
        let journal: usize = self.batch.journal.iter().map(|page| page.bytes.capacity()).sum();
        self.batch.row_bytes + journal + size_of_val(&self.batch.marks[..])
    }

    /// Hands over what has been written, if any.
    pub(crate) fn take_batch(&mut self) -> Option<Batch> {
        if self.batch.journal.is_empty() && !self.in_block {
            return None;
        }
        let Position { blocks, tip, .. } = self.position;
        let next = empty_batch(self.schema, Some((blocks, tip)), &self.next_ids);
        let horizon =
            self.foresight.as_ref().map(|foresight| foresight.horizon).filter(|end| end.blocks > blocks);
        Some(Batch {
            blocks,
            tip,
            partition: self.partition,
            horizon,
            pruned_to: self.foresight.as_ref().and_then(|foresight| foresight.pruned).map(|to| to.blocks),
            final_height: self.final_height.min(tip.map(|tip| tip.height)),
            ends_in_block: self.in_block,
            ..std::mem::replace(&mut self.batch, next)
        })
    }
}

pub(super) fn empty_batch(schema: &Schema, follows: Option<(u64, Option<Point>)>, next_ids: &[u64]) -> Batch {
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
            .map(|(table, &id)| TableRows::new(table, id, schema.storage.json_as_text))
            .collect(),
        marks: Vec::new(),
        journal: Vec::new(),
        node_height: None,
        final_height: None,
        ends_in_block: false,
        laps: Vec::new(),
        raw_bytes: 0,
        row_bytes: 0,
    }
}
