//! What a chain needs whose state is too large for the journal, and whose rows can come by the million.

use super::{Group, Table};

#[derive(Clone, Default)]
pub struct Upkeep {
    /// Tables that are no part of the chain's schema, and stand with our own bookkeeping.
    pub internal: Vec<&'static Table>,
    /// Those of them that readers need too, and so an archive has.
    pub for_readers: Vec<&'static Table>,
    /// For a table without ids: an SQL condition for the rows to undo, once the other tables' are gone.
    /// `{height}` is that of the block that stays.
    pub undo: Vec<(&'static Table, &'static str)>,
    /// An SQL condition for the rows that a table can spare once it has new ones.
    pub spare: Vec<(&'static Table, &'static str)>,
    /// The tables that [`Rows::bulk`](crate::Rows::bulk) writes.
    pub bulk: Vec<&'static Table>,
    /// Selects a `bytea` for each bulk that is due and missing.
    pub missing_bulk: Option<&'static str>,
    pub report: Option<Reporter>,
    /// A table with one generated `bigint`, and the same as its SQL, for a store without a server.
    pub generated: Vec<(&'static Table, Generate)>,
}

/// Is given a function from a column's name to its value in binary `COPY` format, which is empty for NULL.
pub type Generate = for<'a> fn(&dyn Fn(&str) -> &'a [u8]) -> i64;

/// Reads a stored [`Chain::State`](crate::Chain::State) for `status`.
pub type Reporter = fn(&[u8]) -> anyhow::Result<Report>;

/// How a group is doing.
pub struct Report {
    pub group: &'static Group,
    pub lines: Vec<String>,
    /// An object.
    pub json: String,
}

impl Upkeep {
    pub fn undo_of(&self, table: &Table) -> Option<&'static str> {
        self.undo.iter().find(|(listed, _)| *listed == table).map(|(_, condition)| *condition)
    }

    pub fn spare_of(&self, table: &Table) -> Option<&'static str> {
        self.spare.iter().find(|(listed, _)| *listed == table).map(|(_, condition)| *condition)
    }
}
