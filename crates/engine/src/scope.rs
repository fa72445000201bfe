//! What one pass over the chain works out, and what of that it writes.

use std::num::NonZeroU64;
use std::ptr;

use crate::keys::KeySpace;
use crate::schema::{Group, Ids, Schema, Table, Upkeep};

#[derive(Clone, Default)]
pub struct Scope {
    groups: Vec<&'static Group>,
    /// Empty unless this is a back-fill.
    added: Vec<&'static Group>,
    kept: Vec<&'static Table>,
    written: Vec<&'static Table>,
    amended: Vec<(&'static Table, &'static str)>,
    /// Tables that have their rows, and get their marks.
    marked: Vec<&'static Table>,
    idle_spaces: Vec<&'static KeySpace>,
    /// For an archive, how many heights a partition spans.
    partition_blocks: Option<NonZeroU64>,
}

impl Scope {
    pub fn all(schema: &Schema) -> Self {
        Self::with(schema, schema.groups())
    }

    pub fn of(schema: &Schema, groups: &[String]) -> Self {
        Self::with(schema, schema.groups().into_iter().filter(|group| group.is_in(groups)).collect())
    }

    fn with(schema: &Schema, groups: Vec<&'static Group>) -> Self {
        let lacks = |group: &&Group| !groups.contains(group);
        let ties = &schema.ties;
        let is_kept = |table: &&Table| {
            let is_shared = ties.shared.iter().any(|(shared, with)| shared == table && !lacks(with));
            (!lacks(&table.group) || is_shared)
                && !ties.tables.iter().any(|(tied, needs)| tied == table && lacks(needs))
                && !ties.stand_ins.iter().any(|spare| spare.table == *table && !lacks(&spare.instead_of))
        };
        let kept: Vec<_> = schema.tables.iter().copied().filter(is_kept).collect();
        let by_group = ties.key_spaces.iter().filter(|(_, needs)| lacks(needs)).map(|(space, _)| *space);
        let by_table = ties.table_keys.iter().filter(|(_, table)| !kept.contains(table));
        let idle_spaces = by_group.chain(by_table.map(|(space, _)| *space)).collect();
        Self { groups, written: kept.clone(), kept, idle_spaces, ..Self::default() }
    }

    /// A back-fill works out the ids of all the groups, and writes only what those that are `held` lack.
    pub fn adding(schema: &Schema, held: &[String], added: &[String]) -> Self {
        let (before, mut scope) = (Self::of(schema, held), Self::of(schema, &[held, added].concat()));
        scope.added = scope.groups.iter().copied().filter(|group| !before.has(group)).collect();
        scope.written.retain(|table| !before.keeps(table));
        let columns = schema.ties.columns.iter();
        let amended = columns.filter(|column| before.keeps(column.table) && scope.adds(column.needs));
        scope.amended = amended.map(|column| (column.table, column.name)).collect();
        let marked = schema.ties.marks.iter().filter(|(table, by)| before.keeps(table) && scope.adds(by));
        scope.marked = marked.map(|(table, _)| *table).collect();
        scope
    }

    /// A rebuild is the back-fill of a group that is `held` already, into tables beside the real ones. It may not
    /// touch those, so it writes whole the tables to which a back-fill would add marks or pooled rows.
    pub fn rebuilding(schema: &Schema, held: &[String], group: &Group) -> Self {
        let mut scope = Self::adding_again(schema, held, group);
        let is_written = |table: &&Table| scope.sets_marks(table) || schema.ties.is_pooled(table);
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

    /// For an [`Archive`](crate::Archive): with only the tables that readers get of the chain, and with batches that stay within a partition.
    pub fn archived(mut self, schema: &Schema, partition_blocks: NonZeroU64) -> Self {
        let Upkeep { internal, for_readers, .. } = &schema.storage.upkeep;
        self.kept.retain(|table| !internal.contains(table) || for_readers.contains(table));
        self.kept.retain(|table| !matches!(table.ids, Ids::Serial | Ids::Observed));
        Self { written: self.kept.clone(), partition_blocks: Some(partition_blocks), ..self }
    }

    /// If so, keys cannot be read back from rows, and marks are listed apart from them.
    #[inline]
    pub fn is_archived(&self) -> bool {
        self.partition_blocks.is_some()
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
