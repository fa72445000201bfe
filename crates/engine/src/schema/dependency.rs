//! What needs a group besides its own.
//!
//! Users choose which groups a database has, and add or drop them later. But groups are not independent: the fee of a
//! transaction may be known only from the outputs that it spends, so that column is NULL without the outputs' group.
//! A chain lists such facts once, and loading, back-filling, `drop`, `rebuild` and `verify` all derive from the list.
//!
//! No dependency may move an id. A row has the same id whichever other groups the database has.

use super::keys::KeySpace;
use super::{Column, Group, Schema, Table};

#[derive(Clone)]
pub enum Dependency {
    /// `group` cannot be without `needs`, which therefore cannot be dropped first.
    Group {
        group: &'static Group,
        needs: &'static Group,
    },
    /// `group` cannot be without `of`, and is dropped with it.
    Part {
        group: &'static Group,
        of: &'static Group,
    },
    /// The table has rows when this holds, in place of whenever the database has its group.
    Table(&'static Table, Condition),
    /// The keys are kept only when this holds. Asking for one otherwise gives zeros.
    Keys(&'static KeySpace, Condition),
    Column(DependentColumn),
}

/// A condition on the groups that a sink has.
#[derive(Clone)]
pub enum Condition {
    Has(&'static Group),
    Lacks(&'static Group),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Condition {
    pub(crate) fn holds_for(&self, groups: &[&Group]) -> bool {
        match self {
            Self::Has(group) => groups.contains(group),
            Self::Lacks(group) => !groups.contains(group),
            Self::All(conditions) => conditions.iter().all(|condition| condition.holds_for(groups)),
            Self::Any(conditions) => conditions.iter().any(|condition| condition.holds_for(groups)),
        }
    }
}

/// A column or a mark whose values are NULL without a group. The chain passes each value of such a column through
/// [`Rows::dependent`](crate::Rows::dependent).
#[derive(Clone)]
pub struct DependentColumn {
    pub table: &'static Table,
    pub name: &'static str,
    pub needs: &'static Group,
    /// An SQL condition for the rows that have such a value. It may rely on the columns listed earlier.
    pub rows: &'static str,
    /// Whether the column is `NOT NULL` with the group.
    pub is_required: bool,
}

impl DependentColumn {
    pub(crate) fn is_mark(&self) -> bool {
        self.table.marks.iter().any(|mark| mark.name == self.name)
    }
}

impl Schema {
    pub fn dependent_columns(&self) -> impl Iterator<Item = &DependentColumn> {
        self.dependencies.iter().filter_map(|dependency| match dependency {
            Dependency::Column(column) => Some(column),
            _ => None,
        })
    }

    /// The dependency of a column that can be NULL only for want of a group.
    pub fn requiring(&self, table: &Table, column: &Column) -> Option<&DependentColumn> {
        self.dependent_columns()
            .find(|listed| listed.is_required && listed.table == table && listed.name == column.name)
    }

    /// The groups that are dropped with this one.
    pub fn parts_of<'a>(&'a self, whole: &'a Group) -> impl Iterator<Item = &'static Group> + 'a {
        self.dependencies.iter().filter_map(move |dependency| match *dependency {
            Dependency::Part { group, of } if of == whole => Some(group),
            _ => None,
        })
    }

    /// The groups that must be dropped before this one.
    pub fn groups_needing<'a>(&'a self, needed: &'a Group) -> impl Iterator<Item = &'static Group> + 'a {
        self.dependencies.iter().filter_map(move |dependency| match *dependency {
            Dependency::Group { group, needs } if needs == needed => Some(group),
            _ => None,
        })
    }
}
