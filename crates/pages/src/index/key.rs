//! Index keys as bytes that sort as the server sorts their values, so that sorting and merging know no types.
//!
//! A key is its columns end to end. A column that may be NULL starts with a flag, which is higher for NULL. An integer
//! is big-endian with its sign bit flipped. Text and `bytea` stand as they are in the last column. Elsewhere each zero
//! in them is followed by 255, and two zeros end them.

use std::borrow::Cow;

use anyhow::{Context, Result};
use chainsink_engine::schema::{Index, IndexKey, IndexKind};

use crate::layout::{Attribute, Row, Source};
use crate::value::{Kind, integer};

/// The server compresses a value of more than 510 bytes in a B-tree, which only the server can do in just that way.
const LONGEST_BTREE_KEY: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Btree,
    SpGist,
}

#[derive(Clone)]
enum Expression {
    /// A column of so many bytes.
    Integer(Source, usize),
    HighBits(Source, u32),
    LowBits(Source, u32),
    Bytes(Source),
    /// The columns in hexadecimal, end to end.
    Hex(Vec<Source>),
}

#[derive(Clone)]
struct KeyColumn {
    expression: Expression,
    is_nullable: bool,
    /// `None` if its length varies.
    bytes: Option<usize>,
}

#[derive(Clone)]
pub struct KeyFormat {
    pub method: Method,
    pub is_unique: bool,
    /// Whether rows are left out whose first column is NULL.
    is_sparse: bool,
    columns: Vec<KeyColumn>,
    /// The length of every key, if all columns are integers and none may be NULL.
    pub fixed_bytes: Option<usize>,
}

#[derive(PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    /// It has so many bytes.
    Integer(i64, usize),
    Bytes(Cow<'a, [u8]>),
}

#[inline]
pub fn push_integer(value: i64, bytes: usize, out: &mut Vec<u8>) {
    let end = out.len() + bytes;
    out.extend_from_slice(&((value << (64 - 8 * bytes)) ^ i64::MIN).to_be_bytes());
    out.truncate(end);
}

/// The first eight bytes as a number that sorts as they do. Missing bytes count as zeros.
#[inline(always)]
pub fn leading_word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_be_bytes(word),
        None => bytes
            .iter()
            .zip((0..8).rev())
            .fold(0, |word, (&byte, place)| word | u64::from(byte) << (8 * place)),
    }
}

impl KeyFormat {
    fn new(method: Method, kind: IndexKind, mut columns: Vec<KeyColumn>) -> Self {
        let is_sparse = matches!(kind, IndexKind::Sparse | IndexKind::Prefix);
        columns[0].is_nullable &= !is_sparse;
        let fixed_bytes = columns.iter().map(|column| column.bytes.filter(|_| !column.is_nullable)).sum();
        let is_unique = matches!(kind, IndexKind::Primary | IndexKind::Unique);
        Self { method, is_unique, is_sparse, columns, fixed_bytes }
    }

    /// `None` if only a server can build this index.
    pub fn of(index: &Index, attributes: &[Attribute]) -> Option<Self> {
        let attribute = |name| attributes.iter().find(|attribute| attribute.name == name);
        let column = |key: &IndexKey| {
            let (IndexKey::Column(name)
            | IndexKey::HighBits { column: name, .. }
            | IndexKey::LowBits { column: name, .. }) = *key
            else {
                return None;
            };
            let &Attribute { ref kind, source, is_nullable, .. } = attribute(name)?;
            let (expression, bytes) = match (*key, kind) {
                (IndexKey::HighBits { shift: shift @ ..64, .. }, Kind::Integer(8)) => {
                    (Expression::HighBits(source, shift), Some(4))
                }
                (IndexKey::LowBits { mask, .. }, Kind::Integer(8)) => {
                    (Expression::LowBits(source, mask), Some(4))
                }
                (IndexKey::Column(_), &Kind::Integer(bytes)) => {
                    (Expression::Integer(source, bytes), Some(bytes))
                }
                (IndexKey::Column(_), Kind::Timestamp) => (Expression::Integer(source, 8), Some(8)),
                (IndexKey::Column(_), Kind::Text | Kind::Bytea) => (Expression::Bytes(source), None),
                _ => return None,
            };
            Some((kind, source, KeyColumn { expression, is_nullable, bytes }))
        };
        let columns: Vec<_> = index.keys.iter().map(column).collect::<Option<_>>()?;
        let are_required =
            |wanted| columns.iter().all(|(kind, _, column)| **kind == wanted && !column.is_nullable);
        let method = match index.kind {
            IndexKind::Ranges => return None,
            IndexKind::Equality => {
                (columns.len() == 1 && are_required(Kind::Text)).then_some(Method::SpGist)?
            }
            IndexKind::Hex => {
                let expression = Expression::Hex(columns.iter().map(|(_, source, _)| *source).collect());
                let column = KeyColumn { expression, is_nullable: false, bytes: None };
                return are_required(Kind::Bytea).then(|| Self::new(Method::Btree, index.kind, vec![column]));
            }
            _ => Method::Btree,
        };
        Some(Self::new(method, index.kind, columns.into_iter().map(|(_, _, column)| column).collect()))
    }

    pub fn of_toast_index() -> Self {
        let column = |field| KeyColumn {
            expression: Expression::Integer(Source::Field(field), 4),
            is_nullable: false,
            bytes: Some(4),
        };
        Self::new(Method::Btree, IndexKind::Unique, vec![column(0), column(1)])
    }

    /// Appends a row's key, and says whether the index has the row at all.
    #[inline]
    pub fn push(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result<bool> {
        for (ordinal, column) in self.columns.iter().enumerate() {
            let field = match column.expression {
                Expression::Integer(source, _)
                | Expression::HighBits(source, _)
                | Expression::LowBits(source, _)
                | Expression::Bytes(source) => row.get(source),
                Expression::Hex(_) => Some(&[][..]),
            };
            if column.is_nullable {
                out.push(field.is_none().into());
            }
            let Some(field) = field else {
                if self.is_sparse && ordinal == 0 {
                    return Ok(false);
                }
                continue;
            };
            let narrowed = |value: i64| i32::try_from(value).context("a key is out of range for an integer");
            match column.expression {
                Expression::Integer(_, bytes) => push_integer(integer(field, bytes)?, bytes, out),
                Expression::HighBits(_, shift) => {
                    push_integer(narrowed(integer(field, 8)? >> shift)?.into(), 4, out)
                }
                Expression::LowBits(_, mask) => {
                    push_integer(narrowed(integer(field, 8)? & i64::from(mask))?.into(), 4, out)
                }
                Expression::Bytes(_) if ordinal + 1 == self.columns.len() => out.extend_from_slice(field),
                Expression::Bytes(_) => {
                    for part in field.split_inclusive(|&byte| byte == 0) {
                        out.extend_from_slice(part);
                        out.extend(part.ends_with(&[0]).then_some(u8::MAX));
                    }
                    out.extend_from_slice(&[0, 0]);
                }
                Expression::Hex(ref sources) => {
                    for bytes in sources.iter().filter_map(|&source| row.get(source)) {
                        let start = out.len();
                        out.resize(start + 2 * bytes.len(), 0);
                        hex::encode_to_slice(bytes, &mut out[start..])?;
                    }
                }
            }
        }
        Ok(true)
    }

    pub fn can_store(&self, key: &[u8]) -> bool {
        self.method == Method::SpGist || key.len() <= LONGEST_BTREE_KEY
    }

    pub fn column_count(&self) -> usize {
        self.columns.len()
    }

    /// The length of each column, where [`fixed_bytes`](Self::fixed_bytes) is set.
    pub fn column_bytes(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().filter_map(|column| column.bytes)
    }

    /// The values of a key that [`push`](Self::push) made.
    #[inline]
    pub fn values<'a>(&'a self, mut key: &'a [u8]) -> impl Iterator<Item = Value<'a>> {
        self.columns.iter().enumerate().map(move |(ordinal, column)| {
            if column.is_nullable && key.split_off_first() == Some(&1) {
                return Value::Null;
            }
            match column.bytes {
                Some(bytes) => {
                    let value = (leading_word(key) as i64 ^ i64::MIN) >> (64 - 8 * bytes);
                    key = &key[bytes..];
                    Value::Integer(value, bytes)
                }
                None if ordinal + 1 == self.columns.len() => Value::Bytes(key.into()),
                None => {
                    let mut bytes = Vec::new();
                    while let Some(&byte) = key.split_off_first()
                        && (byte != 0 || key.split_off_first() == Some(&u8::MAX))
                    {
                        bytes.push(byte);
                    }
                    Value::Bytes(bytes.into())
                }
            }
        })
    }

    pub fn has_null(&self, key: &[u8]) -> bool {
        self.fixed_bytes.is_none() && self.values(key).any(|value| value == Value::Null)
    }

    /// For an error message.
    pub fn show(&self, key: &[u8]) -> String {
        let shown = self.values(key).map(|value| match value {
            Value::Null => "NULL".to_owned(),
            Value::Integer(number, _) => number.to_string(),
            Value::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
        });
        shown.collect::<Vec<_>>().join(", ")
    }
}

/// Keys end to end.
#[derive(Default)]
pub struct KeyList {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
}

impl KeyList {
    #[inline]
    pub fn get(&self, ordinal: usize) -> &[u8] {
        let start = ordinal.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[ordinal]]
    }

    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }
}
