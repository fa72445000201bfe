//! Tables, declared once. DDL, row encoding, rollback and the schema reference all derive from this.

mod column;
mod declare;
mod own;
mod profile;
mod reference;
mod scripts;
mod table;
mod upkeep;

use anyhow::{Error, Result};
pub use column::*;
pub use own::{OwnGroup, OwnPlace, OwnTable};
pub use profile::{Downloads, Profile, Pruning, StandIn, Storage, TiedColumn, Ties};
pub use scripts::{Retention, Scripts, with_heights};
pub use table::{Column, Group, Ids, Index, IndexKind, Mark, Row, Table, plain_name};
pub use upkeep::{Generate, Report, Reporter, Upkeep};

use crate::keys::KeySpace;
use crate::{Hint, Point};

pub struct View {
    pub name: &'static str,
    pub about: &'static str,
    pub query: &'static str,
}

/// A rule that the rows obey, if every table that its query names is filled.
pub struct Check {
    /// What is wrong with a row that breaks it.
    pub fault: &'static str,
    /// The table of such rows.
    pub table: &'static str,
    /// Selects their ids.
    pub query: &'static str,
}

/// Facts about the chain's state at its tip, in a form that a node gives too.
#[derive(Clone)]
pub struct Summary {
    pub query: fn() -> String,
    pub start: fn(Point) -> Box<dyn Summing>,
}

pub trait Summing {
    /// Takes a row of the query, in PostgreSQL's binary form.
    fn add(&mut self, row: &[&[u8]]) -> Result<()>;

    fn facts(self: Box<Self>) -> Vec<(&'static str, String)>;
}

/// The mark that says which row spent an output. The engine fills it by looking ahead.
#[derive(Clone)]
pub struct Spends {
    pub mark: Mark,
    /// The table whose ids the mark holds.
    pub spenders: &'static Table,
    /// A table with a row for each spend, and its column that names the output. A rollback finds the marks
    /// to clear through it, so the journal need not list them.
    pub inputs: Option<(&'static Table, &'static str)>,
}

#[derive(Clone)]
pub struct Schema {
    /// The SQL schema that holds the tables.
    pub namespace: &'static str,
    /// Stored id counters go by place in this list, so only ever append to it.
    pub tables: Vec<&'static Table>,
    /// Those of them that a program has added.
    pub own: Vec<&'static Table>,
    pub views: &'static [View],
    /// Types to create although no column has them.
    pub spare_types: &'static [SqlType],
    pub key_spaces: Vec<&'static KeySpace>,
    pub spends: Option<Spends>,
    pub ties: Ties,
    pub storage: Storage,
    pub scripts: Scripts,
    pub checks: &'static [Check],
    /// What `verify` works out besides the digests.
    pub summary: Option<Summary>,
    /// How the user says which network is meant, for messages.
    pub network_named_by: &'static str,
    /// Selects the time of the last block.
    pub tip_time: &'static str,
    /// Selects the height, as a `bigint`, of the first block at or after the slot `$1`.
    pub height_at_slot: &'static str,
    /// The blocks below this height are applied, and not kept.
    pub first_height: u64,
    /// Tables that an operator fills, whose rows no sync could bring back. A resync keeps those.
    pub filled_by_hand: Vec<&'static Table>,
    /// The version of the tables in the first release.
    pub oldest_version: i32,
    /// SQL that takes the tables from each version to the next, starting at the oldest. It alters in place, so
    /// that what users have built on the tables stays.
    pub migrations: &'static [&'static str],
    /// Another program that has tables of these names, and a `(table, column)` that gives it away.
    pub predecessor: Option<(&'static str, (&'static str, &'static str))>,
}

impl Schema {
    /// Tables in `public`, and nothing else.
    pub fn of_tables(tables: Vec<&'static Table>) -> Self {
        Self {
            namespace: "public",
            tables,
            own: Vec::new(),
            views: &[],
            spare_types: &[],
            key_spaces: Vec::new(),
            spends: None,
            ties: Ties::default(),
            storage: Storage::default(),
            scripts: Scripts::default(),
            checks: &[],
            summary: None,
            network_named_by: "--network",
            tip_time: "SELECT NULL::timestamp",
            height_at_slot: "SELECT $1::bigint",
            first_height: 0,
            filled_by_hand: Vec::new(),
            oldest_version: 1,
            migrations: &[],
            predecessor: None,
        }
    }

    /// Blocks that do not apply are most often another network's.
    pub(crate) fn doubt_network(&self, error: Error) -> Error {
        if error.is::<Hint>() {
            return error;
        }
        error.context(Hint(format!("check that {} is for these blocks' network", self.network_named_by)))
    }

    pub fn place_of(&self, table: &Table) -> usize {
        let place = self.tables.iter().position(|listed| std::ptr::eq(*listed, table));
        place.unwrap_or_else(|| panic!("table {} is not in the schema's list", table.name))
    }

    /// The place of the counter that tells which of the table's rows a block has. A pooled table has none.
    pub fn counter_of(&self, table: &Table) -> Option<usize> {
        let stand_in = self.ties.stand_ins.iter().find(|stand_in| stand_in.table == table);
        (!self.ties.is_pooled(table))
            .then(|| self.place_of(stand_in.map_or(table, |stand_in| stand_in.ids_of)))
    }

    pub fn groups(&self) -> Vec<&'static Group> {
        itertools::Itertools::unique_by(self.tables.iter().map(|table| table.group), |group| group.name)
            .collect()
    }

    /// Whether rows of the table are deleted for being spent, or old.
    pub fn is_pruned(&self, table: &Table) -> bool {
        let pruning = self.storage.pruning.zip(self.spends.as_ref());
        pruning.is_some_and(|(pruning, spends)| table == spends.mark.table || table == pruning.contents.0)
            || self.scripts.retention.as_ref().is_some_and(|retention| retention.tables.contains(&table))
    }

    pub fn view_namespace(&self) -> &'static str {
        self.scripts.view_namespace.unwrap_or(self.namespace)
    }

    pub fn default_groups(&self) -> Vec<String> {
        self.groups()
            .into_iter()
            .filter(|group| group.by_default)
            .map(|group| group.name.to_owned())
            .collect()
    }

    /// The domains and enums in use, each after its base.
    pub fn custom_types(&self) -> Vec<&'static SqlType> {
        let columns = self.tables.iter().flat_map(|table| table.all_columns());
        let mut types: Vec<&'static SqlType> = Vec::new();
        for sql in columns.map(|column| &column.sql).chain(self.spare_types) {
            let with_bases: Vec<_> = std::iter::successors(Some(sql), |sql| sql.base()).collect();
            for sql in with_bases.into_iter().rev() {
                if !matches!(sql.definition, Definition::BuiltIn) && types.iter().all(|t| t.name != sql.name)
                {
                    types.push(sql);
                }
            }
        }
        types
    }
}
