//! What a chain asks for rows that come by the million.

use anyhow::Result;

use super::Rows;
use crate::Bulk;
use crate::bulk::{Deferred, FEW_ROWS};
use crate::schema::Row;

impl Rows<'_> {
    /// Sets the table's next ids aside, for a [`bulk`](Self::bulk).
    pub fn reserve<R: Row>(&mut self, count: u64) {
        self.skip_to::<R>(self.next_id::<R>() + count);
    }

    /// Adds about `count` rows to the tables in [`Upkeep::bulk`](crate::schema::Upkeep::bulk). They appear all
    /// at once: with this block, or, if they are many and the tables have indexes, soon after it.
    pub fn bulk(&mut self, count: u64, fill: impl FnOnce(&mut Bulk<'_>) -> Result<()> + Send + 'static) {
        if !self.writes_bulk() {
            return;
        }
        if count > FEW_ROWS && !self.keys.is_complete() {
            return self.deferred.push(Deferred { blocks: self.position.blocks + 1, fill: Box::new(fill) });
        }
        let mut bulk = Bulk { schema: self.schema, tables: &mut self.batch.tables, bytes: 0, take: None };
        let filled = fill(&mut bulk);
        self.batch.row_bytes += bulk.bytes;
        self.keep_failure(filled);
    }

    /// The same for a stored block whose bulk is missing.
    pub fn missing_bulk(&mut self, fill: impl FnOnce(&mut Bulk<'_>) -> Result<()> + Send + 'static) {
        if self.writes_bulk() {
            self.deferred.push(Deferred { blocks: self.position.blocks, fill: Box::new(fill) });
        }
    }

    pub fn writes_bulk(&self) -> bool {
        let is_written = self.schema.storage.upkeep.bulk.iter().any(|table| self.scope.writes(table));
        is_written && self.rehearsal.is_none() && self.replay_to.is_none()
    }

    /// Whether the tables have their indexes, so that blocks may come from a node's tip and be undone.
    pub fn is_indexed(&self) -> bool {
        !self.keys.is_complete()
    }
}
