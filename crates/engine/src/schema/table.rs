//! The parts of a table's declaration.

use super::{ColumnType, Id, Jsonb, SqlType};

/// Tables that are kept, or left out, together.
#[derive(Debug)]
pub struct Group {
    pub name: &'static str,
    pub about: &'static str,
    pub by_default: bool,
    /// About how many bytes of tables and indexes it makes of a byte of blocks.
    pub growth: f64,
}

impl Group {
    pub fn is_in(&self, names: &[String]) -> bool {
        names.iter().any(|name| name == self.name)
    }
}

/// Groups and tables are statics, and each equals only itself.
macro_rules! equal_by_address {
    ($($name:ident),+) => {$(
        impl PartialEq for $name {
            #[inline]
            fn eq(&self, other: &Self) -> bool {
                std::ptr::eq(self, other)
            }
        }
    )+};
}
equal_by_address!(Group, Table);

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub about: &'static str,
    pub sql: SqlType,
    pub nullable: bool,
    /// The SQL expression from which the server computes the column.
    pub generated: Option<&'static str>,
    /// The table whose ids the column holds.
    pub references: Option<&'static str>,
}

impl Column {
    pub const fn new<T: ColumnType>(name: &'static str, about: &'static str) -> Self {
        Self {
            name: plain_name(name),
            about: about.trim_ascii(),
            sql: T::SQL,
            nullable: T::NULLABLE,
            generated: None,
            references: None,
        }
    }

    pub fn is_json(&self) -> bool {
        self.sql.name == Jsonb::SQL.name
    }
}

/// A Rust identifier without the `r#` that a keyword needs.
pub const fn plain_name(name: &'static str) -> &'static str {
    if let [b'r', b'#', ..] = name.as_bytes() { name.split_at(2).1 } else { name }
}

/// Where a table's `id` column comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ids {
    /// The engine counts from 1, so the id is also the undo key: a rollback deletes from an id up.
    Counted,
    /// The same, but the chain may leave gaps.
    WithGaps,
    /// Counted too, in a table of what the clock said, which two loads of one chain do not share.
    Observed,
    /// The server counts. For rows that do not come from the chain.
    Serial,
    /// No `id` column is added, and [`Upkeep::undo`](super::Upkeep::undo) names the rows to undo. They are still counted.
    Own,
    /// There is no `id` column.
    None,
}

impl Ids {
    #[inline]
    pub fn are_counted(self) -> bool {
        matches!(self, Self::Counted | Self::WithGaps | Self::Observed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexKind {
    Primary,
    Unique,
    Tree,
    /// A B-tree without the rows whose first column is NULL.
    Sparse,
    /// The same for text, in the order of its bytes: quick to build, and it serves `LIKE 'prefix%'`.
    Prefix,
    /// A B-tree on the columns' bytes in hexadecimal, end to end.
    Hex,
    /// Serves equality only, but takes text of any length.
    Equality,
    /// The least and greatest value of each run of pages: tiny, and enough to find the newest rows.
    Ranges,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub name: std::borrow::Cow<'static, str>,
    pub kind: IndexKind,
    /// Names, or SQL expressions in parentheses.
    pub columns: &'static [&'static str],
    pub comment: Option<&'static str>,
}

#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub about: &'static str,
    pub group: &'static Group,
    pub ids: Ids,
    /// The columns of the table's [`Row`].
    pub columns: &'static [Column],
    /// The last columns: ids or other numbers above zero, which only a later block can fill. Set once, and cleared by a rollback.
    pub marks: &'static [Column],
    pub generated: &'static [Column],
    /// Without the primary key on `id`.
    pub indexes: &'static [Index],
}

static ID: Column = Column::new::<Id>("id", "");

impl Table {
    /// The columns that a batch holds, in its order.
    pub fn copied_columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.ids.are_counted().then_some(&ID).into_iter().chain(self.columns).chain(self.marks)
    }

    pub fn all_columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        (self.ids == Ids::Serial)
            .then_some(&ID)
            .into_iter()
            .chain(self.copied_columns())
            .chain(self.generated)
    }

    pub fn id_index(&self) -> Option<Index> {
        let name = format!("{}_pkey", self.name).into();
        (!matches!(self.ids, Ids::None | Ids::Own)).then_some(Index {
            name,
            kind: IndexKind::Primary,
            columns: &["id"],
            comment: None,
        })
    }

    pub fn all_indexes(&self) -> impl Iterator<Item = Index> + use<> {
        self.id_index().into_iter().chain(self.indexes.iter().cloned())
    }
}

/// One of a table's mark columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mark {
    pub table: &'static Table,
    /// Its place in [`Table::marks`].
    pub column: usize,
}

/// Implemented by [`table!`](crate::table).
pub trait Row {
    fn table() -> &'static Table;

    fn encode(&self, out: &mut Vec<u8>);
}
