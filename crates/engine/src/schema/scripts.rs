//! SQL that a chain adds to what its declarations make. In it, `{first}` and `{height}` stand for heights.

use super::Table;
use crate::keys::KeySpace;

#[derive(Clone, Default)]
pub struct Scripts {
    /// The SQL schema of the views, if it is not that of the tables.
    pub view_namespace: Option<&'static str>,
    /// Runs after the tables are made and before the views, and again at a resync.
    pub definitions: String,
    /// The statements that drop what the definitions make. They run after the views are dropped.
    pub removal: &'static [&'static str],
    /// Another `FROM` clause for a key space, which gives all its keys without an index.
    pub scans: Vec<(&'static KeySpace, &'static str)>,
    /// Runs before those scans. In it, `{rows}` stands for how many rows the table has been given.
    pub before_scans: Option<(&'static Table, &'static str)>,
    /// Runs now and then beside a first load, on a connection of its own. Nothing may depend on that.
    pub chore: &'static str,
    /// Tables that have their indexes from the first row, because the scripts below need them.
    pub indexed_early: Vec<&'static Table>,
    /// Runs in the commit of the blocks from `{first}` to `{height}`.
    pub after_blocks: &'static str,
    /// Runs before the blocks above `{height}` are undone.
    pub before_undo: &'static str,
    pub retention: Option<Retention>,
}

/// Old blocks are deleted, and no rollback can then go below them. For a chain whose first block is 1.
#[derive(Clone)]
pub struct Retention {
    /// How many final blocks stay.
    pub blocks: u64,
    /// The tables that lose rows.
    pub tables: Vec<&'static Table>,
    /// Deletes the blocks from `{first}` to `{height}`.
    pub delete: &'static str,
}

pub fn with_heights(sql: &str, first: u64, height: u64) -> String {
    sql.replace("{first}", &first.to_string()).replace("{height}", &height.to_string())
}
