//! Long values. They are compressed, and if that is not enough, cut into chunks in a table of their own (`heaptoast.c`).

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::files::folder::Folder;
use crate::files::relation::Relation;
use crate::heap::{Heap, pglz, tuple};
use crate::index::btree::Btree;
use crate::index::key::{KeyFormat, push_integer};
use crate::layout::Compression;
use crate::page::put_u32;
use crate::value::{Datum, LONG_HEADER_BYTES, long_header};

/// Two bytes of header, then the size before compression, the stored size, the value's id and the TOAST table's OID.
pub const POINTER_BYTES: usize = 18;
const CHUNK_BYTES: usize = 1996;
/// The method of compression stands in the top bits of a size.
const METHOD_SHIFT: u32 = 30;
/// The server gives out no lower OIDs.
const FIRST_ID: i32 = 16_384;
/// For a new value, the server tries one id after another until it finds a free one. A dense run would stall it.
const ID_STEP: i32 = 2;

/// A value of a tuple that is being shortened.
pub enum Value<'a> {
    Inline(Datum<'a>),
    Compressed { stored: Vec<u8>, raw_bytes: usize, method: u32 },
    Moved { stored: Vec<u8>, pointer: [u8; POINTER_BYTES] },
}

impl Value<'_> {
    pub fn datum(&self) -> Datum<'_> {
        match self {
            Self::Inline(datum) => *datum,
            Self::Compressed { stored, .. } => Datum::Compressed(stored),
            Self::Moved { pointer, .. } => Datum::External(pointer),
        }
    }

    pub fn bytes(&self) -> usize {
        self.datum().end_after(0)
    }

    /// Does nothing unless that saves room.
    pub fn compress(&mut self, compression: Compression) {
        let Self::Inline(Datum::Varlena(raw)) = *self else { return };
        let method = (compression as u32) << METHOD_SHIFT;
        let mut stored = (raw.len() as u32 | method).to_le_bytes().to_vec();
        match compression {
            Compression::Pglz => pglz::compress(raw, &mut stored),
            Compression::Lz4 => stored.extend(lz4_flex::block::compress(raw)),
        }
        if LONG_HEADER_BYTES + stored.len() + 2 < raw.len() {
            *self = Self::Compressed { stored, raw_bytes: raw.len(), method };
        }
    }

    /// The pointer gets its id when the value is [stored](Toast::store).
    pub fn move_out(&mut self, toast_table: u32) {
        let (stored, raw_bytes, method) = match self {
            Self::Inline(Datum::Varlena(raw)) => (raw.to_vec(), raw.len(), 0),
            Self::Compressed { stored, raw_bytes, method } => (std::mem::take(stored), *raw_bytes, *method),
            _ => return,
        };
        let mut pointer = [0; POINTER_BYTES];
        pointer[..2].copy_from_slice(&[1, POINTER_BYTES as u8]);
        put_u32(&mut pointer, 2, (LONG_HEADER_BYTES + raw_bytes) as u32);
        put_u32(&mut pointer, 6, stored.len() as u32 | method);
        put_u32(&mut pointer, 14, toast_table);
        *self = Self::Moved { stored, pointer };
    }
}

pub struct LongValue {
    /// Where its pointer ends among the tuples.
    pub pointer_end: usize,
    pub stored: Vec<u8>,
}

/// A TOAST table, and its index on each chunk's value and number.
#[derive(Serialize, Deserialize)]
pub struct Toast {
    heap: Heap,
    index: Btree,
    last_id: i32,
}

impl Toast {
    pub fn new(name: &str) -> Self {
        let index = Btree::new(format!("{name}.toast_index"));
        Self { heap: Heap::new(format!("{name}.toast"), 100), index, last_id: FIRST_ID }
    }

    /// Stores the values, and completes their pointers in `tuples`.
    pub fn store(&mut self, values: &[LongValue], tuples: &mut [u8], folder: &Folder) -> Result<()> {
        let format = KeyFormat::of_toast_index();
        let (mut tuple, mut key) = (Vec::new(), Vec::new());
        for value in values {
            self.last_id = self.last_id.checked_add(ID_STEP).context("a table has too many long values")?;
            put_u32(tuples, value.pointer_end - 8, self.last_id as u32);
            for (chunk, number) in value.stored.chunks(CHUNK_BYTES).zip(0i32..) {
                tuple.clear();
                tuple.extend_from_slice(&tuple::header(3, tuple::HAS_VARLENA));
                let words = [self.last_id as u32, number as u32, long_header(chunk.len())];
                tuple.extend(words.into_iter().flat_map(u32::to_le_bytes));
                tuple.extend_from_slice(chunk);
                let tid = self.heap.add(&tuple, folder)?;
                key.clear();
                [self.last_id, number].into_iter().for_each(|part| push_integer(part.into(), 4, &mut key));
                self.index.add(&format, &key, &[tid], folder)?;
            }
        }
        Ok(())
    }

    /// The table and its index. There must be a value.
    pub fn finish(self, folder: &Folder) -> Result<[Relation; 2]> {
        Ok([self.heap.finish(folder)?, self.index.finish(&KeyFormat::of_toast_index(), folder)?])
    }
}
