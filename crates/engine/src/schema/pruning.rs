//! Deleting rows that a user does not want to keep, once no fork can bring them back into use.
//!
//! With a depth of 100 and the tip at 1,000, the rows that blocks up to 900 made obsolete are deleted. The sink notes
//! how many blocks it has pruned, and no rollback goes below that floor.

use super::Table;

#[derive(Clone)]
pub struct Pruning {
    /// How many of the newest blocks are not pruned.
    pub depth: u64,
    pub rows: PrunedRows,
    /// The tables that lose rows.
    pub tables: Vec<&'static Table>,
    /// The flag that asks for pruning, for messages.
    pub flag: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PrunedRows {
    /// The outputs that a block has spent, as [`Spends`](super::Spends) declares them. The depth counts from the tip.
    /// A first load that looks ahead never writes them.
    SpentOutputs {
        /// A table whose rows are written after an output's and go with it, and its indexed column that names it.
        contents: (&'static Table, &'static str),
        /// The depth for a first load. History is final, so it may be zero.
        first_load_depth: u64,
    },
    /// A block's own rows, which the chain deletes at [`Event::Pruning`](super::Event::Pruning). The depth counts from
    /// the last final block. It is for a chain whose first block has the height 1.
    OldBlocks,
}
