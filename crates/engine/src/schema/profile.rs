//! What lets databases of one chain keep different parts of it, in different forms.

use super::{Column, Group, Table, Upkeep};
use crate::keys::KeySpace;

/// What a database says that it keeps.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Those still to be back-filled too.
    pub groups: Vec<String>,
    /// See [`Storage::layout`].
    pub layout: String,
}

impl Profile {
    pub fn has(&self, group: &Group) -> bool {
        group.is_in(&self.groups)
    }
}

/// What needs a group besides its own.
#[derive(Clone, Default)]
pub struct Ties {
    pub downloads: Vec<Downloads>,
    /// A group, and one that it cannot be without.
    pub groups: Vec<(&'static Group, &'static Group)>,
    /// A group, and the one with which it is dropped.
    pub parts: Vec<(&'static Group, &'static Group)>,
    /// A table that is empty without a group.
    pub tables: Vec<(&'static Table, &'static Group)>,
    /// A table that a further group fills too, with the same rows unless it is `pooled`.
    pub shared: Vec<(&'static Table, &'static Group)>,
    /// A shared table to which each group adds what it mentions, with an SQL condition for the rows that nothing
    /// mentions. Its ids come from the rows' contents, so no group moves another's.
    pub pooled: Vec<(&'static Table, &'static str)>,
    pub stand_ins: Vec<StandIn>,
    pub columns: Vec<TiedColumn>,
    /// A table whose marks only another group sets.
    pub marks: Vec<(&'static Table, &'static Group)>,
    /// Keys that are not kept without a group. Asking for one then gives zeros.
    pub key_spaces: Vec<(&'static KeySpace, &'static Group)>,
    /// The same for keys that are kept whenever a table is.
    pub table_keys: Vec<(&'static KeySpace, &'static Table)>,
}

/// A table with what its group needs of another group's rows. It is empty while the database has that one.
#[derive(Clone)]
pub struct StandIn {
    pub table: &'static Table,
    pub instead_of: &'static Group,
    /// Each row has the id of a row of this table.
    pub ids_of: &'static Table,
    /// Selects the rows from the other group's tables, with their ids as `id`.
    pub query: String,
}

impl Ties {
    pub fn is_pooled(&self, table: &Table) -> bool {
        self.pooled.iter().any(|(pooled, _)| *pooled == table)
    }

    /// The tie of a column that can be NULL only for want of a group.
    pub fn requiring(&self, table: &Table, column: &Column) -> Option<&TiedColumn> {
        self.columns.iter().find(|tied| tied.is_required && tied.table == table && tied.name == column.name)
    }
}

/// Values that are NULL without a group. The chain passes each through [`Rows::tied`](crate::Rows::tied).
#[derive(Clone)]
pub struct TiedColumn {
    pub table: &'static Table,
    pub name: &'static str,
    pub needs: &'static Group,
    /// An SQL condition for the rows that have such a value. It may rely on the columns listed earlier.
    pub rows: &'static str,
    /// Whether the column is `NOT NULL` with the group.
    pub is_required: bool,
}

/// The form in which rows are stored.
#[derive(Clone, Default)]
pub struct Storage {
    /// The settings that the chain made this schema from, in its own words. The database remembers them.
    pub layout: String,
    /// SQL that brings stored rows in line when those settings have changed.
    pub on_change: String,
    pub json_as_text: bool,
    /// Columns that stand after the marks.
    pub last_columns: &'static [&'static str],
    pub pruning: Option<Pruning>,
    pub upkeep: Upkeep,
}

/// Spent outputs are deleted. Nothing can then be rolled back to before their spends.
#[derive(Clone, Copy)]
pub struct Pruning {
    /// A spend stays for so many blocks, in which a fork could undo it.
    pub depth: u64,
    /// Whether history, which no fork undoes, is pruned up to its last block.
    pub at_once: bool,
    /// A table whose rows are written after an output's and go with it, and its indexed column that names it.
    pub contents: (&'static Table, &'static str),
}

/// A table whose rows do not come from the chain, but name rows that do.
#[derive(Clone)]
pub struct Downloads {
    pub table: &'static Table,
    pub parent: &'static Group,
    /// Selects the rows `t` that no longer fit, once the parent has been filled again.
    pub is_stale: &'static str,
}
