//! The moments at which a chain can run SQL of its own.
//!
//! Declarations cover what most tables need. A chain that also keeps a running total, say, gives one statement that adds
//! to it when blocks are added, and one that takes from it when they are undone. The chain only returns the text. The
//! sink runs it in the transaction of the event, so the chain needs no connection, and a crash cannot part the two.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::Table;
use super::scope::Scope;

/// Gives the statements for an event, which are none for most.
pub type EventSql = Arc<dyn Fn(&Event<'_>) -> Vec<String> + Send + Sync>;

pub enum Event<'a> {
    /// The tables are created, and the views come next. It happens again at a resync.
    Created,
    /// `chainsink reset` has dropped the views, and the tables come next. This is to drop what `Created` made.
    Resetting,
    /// A database with rows has taken on another [layout](super::Schema::layout).
    LayoutChanged,
    /// The table has been given rows.
    RowsAdded(&'a Table),
    /// The blocks at these heights are about to be committed.
    BlocksAdded(RangeInclusive<u64>),
    /// The blocks at these heights are to be [pruned](super::PrunedRows::OldBlocks).
    Pruning(RangeInclusive<u64>),
    /// The blocks above this height are about to be undone.
    Undoing(u64),
    /// All keys are about to be read back. The function gives how many rows a table has been given.
    ScanningKeys(&'a dyn Fn(&Table) -> u64),
    /// A back-fill or a rebuild has written the groups that this scope adds.
    BackFilled(&'a Scope),
    /// A group is being dropped, without which this empty table must have rows. The group's rows are still there.
    /// The statement is a query for the table's rows, in which the first column is `id`.
    TableNeeded(&'a Table),
}
