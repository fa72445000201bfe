//! The JSON that cardano-db-sync makes of chain data. Where PostgreSQL could not hold it, there is none.

mod data;
mod metadata;

use chainsink_engine::schema::MAX_JSON_DEPTH;
pub use data::{native_script, plutus_data};
pub use metadata::metadatum;

/// JSON text being written, without a tree: values can nest thousands of levels deep.
struct Writer {
    text: Vec<u8>,
    depth: usize,
}

impl Writer {
    fn with_capacity(bytes: usize) -> Self {
        Self { text: Vec::with_capacity(bytes), depth: 0 }
    }

    #[inline]
    fn push(&mut self, text: &str) -> &mut Self {
        self.text.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn integer(&mut self, number: i128) -> &mut Self {
        let mut digits = itoa::Buffer::new();
        self.push(match i64::try_from(number) {
            Ok(small) => digits.format(small),
            Err(_) => digits.format(number),
        })
    }

    #[inline]
    fn hex(&mut self, bytes: &[u8]) -> &mut Self {
        let start = self.text.len();
        self.text.resize(start + 2 * bytes.len(), 0);
        const_hex::encode_to_slice(bytes, &mut self.text[start..]).expect("there is room for it");
        self
    }

    /// Puts a comma before an item, unless it is its container's first.
    #[inline]
    fn item(&mut self) -> &mut Self {
        if matches!(self.text.last(), Some(b'[' | b'{')) { self } else { self.push(",") }
    }

    /// Writes what lies `levels` deeper, or gives `None` past the limit.
    #[inline]
    fn nested<T>(&mut self, levels: usize, write: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.depth += levels;
        let written =
            (self.depth <= MAX_JSON_DEPTH).then(|| stacker::maybe_grow(64 << 10, 1 << 20, || write(self)));
        self.depth -= levels;
        written
    }
}
