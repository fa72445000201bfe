//! What one pass over the chain works out, and what of that it writes.
//!
//! A database that has the groups A and B may be given C later. The pass that adds C must count the rows of A and B again,
//! to know their ids, but write only the tables of C, and the columns of A and B that were NULL without C. A scope holds
//! those answers for one pass. The chain asks it what to decode, and the engine asks it what to do with each row.

use std::num::NonZeroU64;
use std::ptr;

use super::keys::KeySpace;
use super::{Dependency, Group, Ids, Role, Schema, Table};

/// How a sink stores marks.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Marks {
    /// In the marked rows. A look-ahead can then set them before the rows are written.
    #[default]
    InRows,
    /// In a list of their own, since written rows never change. Spends are left out, as they have rows already.
    Listed,
}

#[derive(Clone, Default)]
pub struct Scope {
    groups: Vec<&'static Group>,
    /// The groups that a back-fill or a rebuild adds.
    added: Vec<&'static Group>,
    /// The tables that have rows, from this pass or an earlier one.
    kept: Vec<&'static Table>,
    written: Vec<&'static Table>,
    /// Columns that this pass fills in, on rows that are stored already.
    amended: Vec<(&'static Table, &'static str)>,
    /// Tables whose rows are stored already, and get their marks from this pass.
    marked: Vec<&'static Table>,
    /// Key spaces that are not kept.
    idle_spaces: Vec<&'static KeySpace>,
    marks: Marks,
    /// If set, no batch crosses a multiple of this height.
    partition_blocks: Option<NonZeroU64>,
}

impl Scope {
    /// Every table, and no keys. It is for the rows of a file that no block is applied on top of.
    pub fn without_keys(schema: &Schema) -> Self {
        Self { idle_spaces: schema.key_spaces.clone(), ..Self::with(schema, schema.groups()) }
    }

    pub fn of(schema: &Schema, groups: &[String]) -> Self {
        Self::with(schema, schema.groups().into_iter().filter(|group| group.is_in(groups)).collect())
    }

    fn with(schema: &Schema, groups: Vec<&'static Group>) -> Self {
        let is_kept = |table: &&Table| {
            let by_condition = schema.dependencies.iter().find_map(|dependency| match dependency {
                Dependency::Table(listed, condition) if listed == table => Some(condition.holds_for(&groups)),
                _ => None,
            });
            by_condition.unwrap_or(groups.contains(&table.group))
        };
        let kept: Vec<_> = schema.tables.iter().copied().filter(is_kept).collect();
        let idle_spaces = schema.dependencies.iter().filter_map(|dependency| match dependency {
            Dependency::Keys(space, condition) if !condition.holds_for(&groups) => Some(*space),
            _ => None,
        });
        let idle_spaces = idle_spaces.collect();
        Self { groups, written: kept.clone(), kept, idle_spaces, ..Self::default() }
    }

    /// A back-fill works out the ids of all the groups, and writes only what those that are `held` lack.
    pub fn adding(schema: &Schema, held: &[String], added: &[String]) -> Self {
        let (before, mut scope) = (Self::of(schema, held), Self::of(schema, &[held, added].concat()));
        scope.added = scope.groups.iter().copied().filter(|group| !before.has(group)).collect();
        scope.written.retain(|table| !before.keeps(table));
        for column in schema.dependent_columns() {
            if !before.keeps(column.table) || !scope.adds(column.needs) {
                continue;
            } else if column.is_mark() {
                scope.marked.push(column.table);
            } else {
                scope.amended.push((column.table, column.name));
            }
        }
        scope
    }

    /// A rebuild is the back-fill of a group that is `held` already, into tables beside the real ones. It may not
    /// touch those, so it writes whole the tables to which a back-fill would add marks or rows.
    pub fn rebuilding(schema: &Schema, held: &[String], group: &Group) -> Self {
        let mut scope = Self::adding_again(schema, held, group);
        let is_written = |table: &&Table| scope.sets_marks(table) || table.ids == Ids::FromContent;
        scope.written = scope.kept.iter().copied().filter(is_written).collect();
        scope.amended.retain(|(table, _)| !scope.written.contains(table));
        scope.marked.clear();
        scope
    }

    /// What a back-fill of the group would write if the database did not have it.
    pub fn adding_again(schema: &Schema, held: &[String], group: &Group) -> Self {
        let others: Vec<String> = held.iter().filter(|name| *name != group.name).cloned().collect();
        Self::adding(schema, &others, &[group.name.to_owned()])
    }

    /// For files that are never changed. They get only the tables that readers need of the chain, and are partitioned
    /// by height.
    pub fn for_archive(mut self, partition_blocks: NonZeroU64) -> Self {
        self.kept.retain(|table| {
            table.role != Role::Internal && !matches!(table.ids, Ids::Serial | Ids::Observed)
        });
        Self {
            written: self.kept.clone(),
            marks: Marks::Listed,
            partition_blocks: Some(partition_blocks),
            ..self
        }
    }

    #[inline]
    pub fn marks(&self) -> Marks {
        self.marks
    }

    /// The height at which a block's partition starts.
    #[inline]
    pub(crate) fn partition_of(&self, height: u64) -> u64 {
        self.partition_blocks.map_or(0, |blocks| height - height % blocks)
    }

    #[inline]
    pub fn has(&self, group: &Group) -> bool {
        self.groups.contains(&group)
    }

    #[inline]
    pub fn adds(&self, group: &Group) -> bool {
        self.added.contains(&group)
    }

    pub fn added(&self) -> &[&'static Group] {
        &self.added
    }

    /// Whether the table has its rows, from this pass or an earlier one.
    pub fn keeps(&self, table: &Table) -> bool {
        self.kept.contains(&table)
    }

    #[inline]
    pub fn writes(&self, table: &Table) -> bool {
        self.written.contains(&table)
    }

    pub fn sets_marks(&self, table: &Table) -> bool {
        self.writes(table) || self.marked.contains(&table)
    }

    pub fn written(&self) -> &[&'static Table] {
        &self.written
    }

    /// The columns that are filled in on rows that the table has already.
    pub fn amends(&self, table: &Table) -> Vec<&'static str> {
        self.amended.iter().filter(|(amended, _)| *amended == table).map(|(_, column)| *column).collect()
    }

    #[inline]
    pub(crate) fn is_idle(&self, space: &KeySpace) -> bool {
        self.idle_spaces.iter().any(|idle| ptr::eq(*idle, space))
    }
}
