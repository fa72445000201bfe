//! How a table and its indexes are stored. The caller reads that from the server's catalog.

use chainsink_engine::copy_format::Cell;
use chainsink_engine::schema::{Compute, Index};

use crate::index::key::KeyFormat;
use crate::value::Kind;

pub struct TableLayout {
    pub name: &'static str,
    /// The names of a given row's fields, in their order.
    pub fields: Vec<&'static str>,
    /// The functions that give the generated columns.
    pub generated: Vec<Compute>,
    /// The columns, in the catalog's order.
    pub attributes: Vec<Attribute>,
    /// The percentage of each page that is filled.
    pub fill_factor: usize,
    pub toast: Option<ToastOids>,
    pub compression: Compression,
    pub indexes: Vec<IndexLayout>,
}

pub struct Attribute {
    pub name: &'static str,
    pub kind: Kind,
    pub is_nullable: bool,
    pub source: Source,
}

/// Where a column's values come from.
#[derive(Clone, Copy)]
pub enum Source {
    /// An ordinal in [`TableLayout::fields`].
    Field(usize),
    /// An ordinal in [`TableLayout::generated`].
    Generated(usize),
}

/// How long values are compressed. The numbers are those that the server stores.
#[derive(Clone, Copy)]
pub enum Compression {
    Pglz = 0,
    Lz4 = 1,
}

impl Compression {
    /// From the server's setting `default_toast_compression`.
    pub fn named(setting: &str) -> Self {
        if setting == "lz4" { Self::Lz4 } else { Self::Pglz }
    }
}

/// The table that holds a table's long values, and its index.
#[derive(Clone, Copy)]
pub struct ToastOids {
    pub table: u32,
    pub index: u32,
}

pub struct IndexLayout {
    pub index: Index,
    pub(crate) key: KeyFormat,
}

impl IndexLayout {
    /// `None` if only a server can build this index.
    pub fn new(index: Index, attributes: &[Attribute]) -> Option<Self> {
        Some(Self { key: KeyFormat::of(&index, attributes)?, index })
    }
}

/// One row's values, in binary `COPY` format.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub fields: &'a [Cell<'a>],
    pub generated: &'a [[u8; 8]],
}

impl<'a> Row<'a> {
    #[inline]
    pub fn get(self, source: Source) -> Cell<'a> {
        match source {
            Source::Field(ordinal) => self.fields[ordinal],
            Source::Generated(ordinal) => Some(&self.generated[ordinal]),
        }
    }
}
