//! What a [look-ahead](crate::load::look_ahead) learns from a chain, and what it gives the load that follows.

use anyhow::Result;

use crate::apply::keys::map::{KeyHasher, ShortKey};
use crate::apply::spenders::Spenders;
use crate::sink::journal::Marked;
use crate::sink::position::Horizon;

/// What blocks create and spend, and nothing else.
pub struct Outline {
    pub(crate) hasher: KeyHasher,
    pub(crate) entries: Vec<OutlineEntry>,
}

pub(crate) enum OutlineEntry {
    Spender,
    Spend(ShortKey),
    Replace(ShortKey),
    Create(ShortKey),
    Unspendable,
}

impl Outline {
    /// Starts the next row of the spenders' table.
    pub fn spender(&mut self) {
        self.entries.push(OutlineEntry::Spender);
    }

    pub fn spend(&mut self, output: &[u8]) {
        self.entries.push(OutlineEntry::Spend(self.hasher.shorten(0, output)));
    }

    /// Spends an output if there is one.
    pub fn replace(&mut self, output: &[u8]) {
        self.entries.push(OutlineEntry::Replace(self.hasher.shorten(0, output)));
    }

    /// An output that has a row, but that nothing can spend.
    pub fn unspendable(&mut self) {
        self.entries.push(OutlineEntry::Unspendable);
    }

    pub fn create(&mut self, output: &[u8]) {
        self.entries.push(OutlineEntry::Create(self.hasher.shorten(0, output)));
    }
}

/// The end of a block.
#[derive(Clone, Copy)]
pub struct Milestone {
    pub blocks: u64,
    pub height: u64,
    pub next_spender: u64,
}

/// Who spends each output, up to a horizon.
pub struct SpendIndex {
    pub horizon: Horizon,
    /// The size of the blocks up to the horizon.
    pub bytes: u64,
    /// The mark, by its table's ordinal in the schema and its own in the table.
    pub table: usize,
    pub column: usize,
    /// Outputs that are spent by here get no row.
    pub pruned: Option<Milestone>,
    pub spenders: Spenders,
}

impl SpendIndex {
    /// Zero if nothing spends it before the horizon. Ask in rising order.
    #[inline]
    pub fn spender_of(&mut self, output: u64) -> Result<u64> {
        self.spenders.get(output)
    }

    /// Whether the row was written with this mark already.
    pub fn has_set(&self, marked: Marked) -> bool {
        (marked.table, marked.column) == (self.table, self.column) && marked.id >= self.horizon.first_output
    }
}
