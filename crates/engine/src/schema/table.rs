//! The parts of a table's declaration.

use super::{ColumnType, Id, Index, IndexKey, IndexKind, SqlType};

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
    pub generated: Option<Generated>,
    /// The table whose ids the column holds.
    pub references: Option<&'static str>,
}

/// How a column is computed from the others of its row.
#[derive(Clone, Copy, Debug)]
pub struct Generated {
    pub sql: &'static str,
    /// Gives the same `bigint` as the SQL, for a sink without a server.
    pub compute: Option<Compute>,
}

/// It is given a function from a column's name to its value in binary `COPY` format, which is empty for NULL.
pub type Compute = for<'a> fn(&dyn Fn(&str) -> &'a [u8]) -> i64;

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
        self.sql == SqlType::Jsonb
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
    /// The engine counts, but the chain may leave gaps.
    WithGaps,
    /// The engine counts, in a table of what the clock said, which two loads of one chain do not share.
    Observed,
    /// Each row has the id of a row in the table of this name, and is undone with it.
    SameAs(&'static str),
    /// The chain derives the id from the row's content, so several groups can add the same row without moving each
    /// other's ids. [`Table::undo`] names the rows that nothing refers to any more.
    FromContent,
    /// The server counts, for rows that do not come from the chain. They go with the rows that they refer to.
    Serial,
    /// No `id` column is added, and [`Table::undo`] names the rows to undo. `verify` still checks their number.
    Own,
    /// There is no `id` column.
    None,
}

impl Ids {
    /// Whether the engine puts an `id` before each row's columns.
    #[inline]
    pub fn are_in_rows(self) -> bool {
        !matches!(self, Self::Serial | Self::Own | Self::None)
    }
}

/// Whom a table is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Public,
    /// It is public, and an operator fills it. No sync could bring its rows back, so a resync keeps them.
    ByHand,
    /// It serves the chain's own code, and stands in the SQL schema `chainsink`.
    Internal,
    /// It stands there too, but readers need it, so it is also written to files.
    InternalForReaders,
}

#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub about: &'static str,
    pub group: &'static Group,
    pub ids: Ids,
    pub role: Role,
    /// For a table without counted ids: an SQL condition for the rows that a rollback deletes, after those of the
    /// tables with such ids. In it, `{height}` is the height of the block that stays.
    pub undo: Option<&'static str>,
    /// A column that stands after the marks in the database, because another program has it there.
    pub last_column: Option<&'static str>,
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
    pub fn is_internal(&self) -> bool {
        matches!(self.role, Role::Internal | Role::InternalForReaders)
    }

    /// The columns that a batch holds, in its order.
    pub fn copied_columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.ids.are_in_rows().then_some(&ID).into_iter().chain(self.columns).chain(self.marks)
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
            keys: &[IndexKey::Column("id")],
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
    /// Its ordinal in [`Table::marks`].
    pub column: usize,
}

/// Implemented by [`table!`](crate::table).
pub trait Row {
    fn table() -> &'static Table;

    fn encode(&self, out: &mut Vec<u8>);
}
