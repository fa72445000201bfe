//! Declares keys: what a block must know of earlier blocks, such as the id of an address or the value of an output.
//!
//! The engine keeps keys in memory, as a cache of the rows. A key space says where its keys and values stand in the
//! tables, so that the cache can be filled again after a restart or a rollback.

/// A key's value. It may not be all ones.
pub type Words = [u64; 4];

/// One kind of key, and where its keys and values stand in the tables, so that they can be read back.
#[derive(Debug)]
pub struct KeySpace {
    /// An SQL `FROM` clause.
    pub from: &'static str,
    /// A key is these parts end to end. An index must cover them.
    pub key: &'static [Part],
    /// A value is these parts end to end, as big-endian words. At most 32 bytes.
    pub value: &'static [Part],
    /// For outputs, the column that holds the spender: spent outputs need not be read back.
    pub spent_by: Option<&'static str>,
}

/// An SQL expression, and its form in a key or value.
#[derive(Clone, Copy, Debug)]
pub enum Part {
    /// An integer, as 8 big-endian bytes.
    Number(&'static str),
    /// The same for a `numeric` from 0 to 2^64 - 1.
    Amount(&'static str),
    /// A `bytea` of this length.
    Bytes(&'static str, usize),
    /// A `bytea` of any length, as the last part of a key.
    Rest(&'static str),
    /// The same for ASCII text.
    Name(&'static str),
}

impl KeySpace {
    /// The ids of a table's rows.
    pub const fn ids(table: &'static str, key: &'static [Part]) -> Self {
        Self { from: table, key, value: &[Part::Number("id")], spent_by: None }
    }

    /// Which of the store's maps holds it: that for values of one, two or four words.
    #[inline]
    pub(crate) fn map(&self) -> usize {
        match self.value {
            [Part::Number(_)] => 0,
            [Part::Number(_), Part::Number(_)] => 1,
            _ => 2,
        }
    }
}

/// Up to 32 bytes as a value.
pub fn to_words(bytes: &[u8]) -> Words {
    let mut padded = [[0; 8]; 4];
    padded.as_flattened_mut()[..bytes.len()].copy_from_slice(bytes);
    padded.map(u64::from_be_bytes)
}

pub fn from_words<const N: usize>(words: Words) -> [u8; N] {
    let bytes = words.map(u64::to_be_bytes);
    std::array::from_fn(|at| bytes.as_flattened()[at])
}
