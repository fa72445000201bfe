//! A table's indexes, as data that a sink can build them from.

use std::borrow::Cow;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexKind {
    Primary,
    Unique,
    Tree,
    /// A B-tree without the rows whose first column is NULL.
    Sparse,
    /// A sparse B-tree of text, in the order of its bytes: quick to build, and it serves `LIKE 'prefix%'`.
    Prefix,
    /// A B-tree on the columns' bytes in hexadecimal, end to end.
    Hex,
    /// Serves equality only, but takes values of any length. Unless they are text, they should seldom repeat.
    Equality,
    /// The least and greatest value of each run of pages: tiny, and enough to find the newest rows.
    Ranges,
}

/// One part of an index's key. It is shown as SQL, without quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexKey {
    Column(&'static str),
    /// The upper bits of a `bigint` that packs several numbers, as an `integer`.
    HighBits {
        column: &'static str,
        shift: u32,
    },
    /// The lower bits of such a column, as an `integer`.
    LowBits {
        column: &'static str,
        mask: u32,
    },
    /// Any other expression, which only a server can compute.
    Sql(&'static str),
}

impl fmt::Display for IndexKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(name) => f.write_str(name),
            Self::HighBits { column, shift } => write!(f, "(({column} >> {shift})::integer)"),
            Self::LowBits { column, mask } => write!(f, "(({column} & {mask})::integer)"),
            Self::Sql(sql) => write!(f, "({sql})"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Index {
    pub name: Cow<'static, str>,
    pub kind: IndexKind,
    pub keys: &'static [IndexKey],
    pub comment: Option<&'static str>,
}

impl Index {
    /// Whether this column is the whole key.
    pub fn is_on(&self, column: &'static str) -> bool {
        self.keys == [IndexKey::Column(column)]
    }
}
