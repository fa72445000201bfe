//! Tables, declared once. DDL, row encoding, rollback and the schema reference all derive from this.

mod column;
mod declare;
mod dependency;
mod event;
mod index;
pub mod keys;
mod own;
mod profile;
mod pruning;
mod reference;
pub(crate) mod scope;
mod table;

use std::sync::Arc;

use anyhow::Error;

use self::keys::KeySpace;
use crate::support::error::Hint;

pub use self::column::*;
pub use self::dependency::{Condition, Dependency, DependentColumn};
pub use self::event::{Event, EventSql};
pub use self::index::{Index, IndexKey, IndexKind};
pub use self::own::{OwnGroup, OwnOrdinal, OwnTable};
pub use self::profile::{Profile, StoredProfile};
pub use self::pruning::{PrunedRows, Pruning};
pub use self::table::{Column, Compute, Generated, Group, Ids, Mark, Role, Row, Table, plain_name};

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

/// The tables that get [deferred rows](crate::Rows::defer).
#[derive(Clone)]
pub struct DeferredTables {
    pub tables: Vec<&'static Table>,
    /// Selects a `bytea` for each stored block whose deferred rows are missing.
    pub missing: &'static str,
}

/// How columns of the type [`Jsonb`] are stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JsonStorage {
    Jsonb,
    Text,
}

/// The ways from the tables of earlier releases to today's.
#[derive(Clone, Copy)]
pub struct Migrations {
    /// The version of the tables in the first release.
    pub first_version: i32,
    /// SQL that takes the tables from each version to the next. It alters in place, so that what users have built on
    /// the tables stays. A table in a new group needs no step: it is created when it is found missing.
    pub steps: &'static [&'static str],
}

/// What the chain's command calls things, for the hints in errors.
#[derive(Clone, Copy)]
pub struct FlagNames {
    /// How the user says which network is meant.
    pub network: &'static str,
    /// The flag for files of blocks, if the chain has those.
    pub files: Option<&'static str>,
}

/// All that a sink needs to know of a chain. Start from [`Schema::of_tables`], and set what differs.
#[derive(Clone)]
pub struct Schema {
    /// The SQL schema that holds the tables.
    pub namespace: &'static str,
    /// Stored id counters go by their ordinal in this list, so only ever append to it. The first table's group is the
    /// one that no database can be without.
    pub tables: Vec<&'static Table>,
    /// Those of them that a program has added. [`Schema::with_own`] sets it.
    pub own: Vec<&'static Table>,
    pub views: &'static [View],
    /// The SQL schema that holds the views.
    pub view_namespace: &'static str,
    /// Types to create although no column has them.
    pub extra_types: &'static [SqlType],
    pub key_spaces: Vec<&'static KeySpace>,
    pub spends: Option<Spends>,
    pub dependencies: Vec<Dependency>,
    /// The options that the chain made this schema from, as a JSON object. The sink remembers them.
    pub layout: String,
    pub json: JsonStorage,
    pub pruning: Option<Pruning>,
    pub deferred: Option<DeferredTables>,
    pub event_sql: EventSql,
    /// What `verify` checks besides references and counts.
    pub checks: &'static [Check],
    pub flags: FlagNames,
    /// Selects the time of the last block.
    pub tip_time: &'static str,
    /// Selects the height, as a `bigint`, of the first block at or after the slot `$1`.
    pub height_at_slot: &'static str,
    /// The blocks below this height are applied, and not kept.
    pub first_height: u64,
    pub migrations: Migrations,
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
            view_namespace: "public",
            extra_types: &[],
            key_spaces: Vec::new(),
            spends: None,
            dependencies: Vec::new(),
            layout: String::new(),
            json: JsonStorage::Jsonb,
            pruning: None,
            deferred: None,
            event_sql: Arc::new(|_| Vec::new()),
            checks: &[],
            flags: FlagNames { network: "--network", files: None },
            tip_time: "SELECT NULL::timestamp",
            height_at_slot: "SELECT $1::bigint",
            first_height: 0,
            migrations: Migrations { first_version: 1, steps: &[] },
            predecessor: None,
        }
    }

    /// The chain's own statements for an event.
    pub fn sql_at(&self, event: &Event<'_>) -> Vec<String> {
        (self.event_sql)(event)
    }

    /// Blocks that do not apply are most often another network's.
    pub(crate) fn doubt_network(&self, error: Error) -> Error {
        if error.is::<Hint>() {
            return error;
        }
        error.context(Hint(format!("check that {} is for these blocks' network", self.flags.network)))
    }

    pub fn ordinal_of(&self, table: &Table) -> usize {
        let ordinal = self.tables.iter().position(|listed| std::ptr::eq(*listed, table));
        ordinal.unwrap_or_else(|| panic!("table {} is not in the schema's list", table.name))
    }

    /// The ordinal of the counter that tells which of the table's rows a block has, if one does.
    pub fn counter_of(&self, table: &Table) -> Option<usize> {
        match table.ids {
            Ids::FromContent => None,
            Ids::SameAs(other) => Some(self.ordinal_of_name(other)),
            _ => Some(self.ordinal_of(table)),
        }
    }

    pub fn groups(&self) -> Vec<&'static Group> {
        itertools::Itertools::unique_by(self.tables.iter().map(|table| table.group), |group| group.name)
            .collect()
    }

    /// Whether rows of the table are deleted for being spent, or old.
    pub fn is_pruned(&self, table: &Table) -> bool {
        self.pruning.as_ref().is_some_and(|pruning| pruning.tables.contains(&table))
    }

    pub fn deferred_tables(&self) -> &[&'static Table] {
        self.deferred.as_ref().map_or(&[], |deferred| &deferred.tables)
    }

    /// Whether none of the group's rows come from blocks, as with downloads.
    pub fn is_filled_from_outside(&self, group: &Group) -> bool {
        self.tables.iter().filter(|table| table.group == group).all(|table| table.ids == Ids::Serial)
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
        for sql in columns.map(|column| &column.sql).chain(self.extra_types) {
            let with_bases: Vec<_> = std::iter::successors(Some(sql), |sql| sql.base()).collect();
            for sql in with_bases.into_iter().rev() {
                if matches!(sql, SqlType::Domain { .. } | SqlType::Enum { .. }) && !types.contains(&sql) {
                    types.push(sql);
                }
            }
        }
        types
    }
}
