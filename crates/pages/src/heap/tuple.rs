//! Forms heap tuples from rows (`htup_details.h`). It needs no place in the table, so any thread can do it.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use crate::heap::toast::{self, LongValue};
use crate::layout::{Compression, Row, TableLayout};
use crate::page::{aligned, put_u16};
use crate::value::{Converter, Datum, Kind, pad_to};

/// Where a tuple holds its own TID.
pub const OWN_TID_AT: usize = 12;
const COUNT_AT: usize = 18;
const FLAGS_AT: usize = 20;
const HEADER_LENGTH_AT: usize = 22;
const NULL_BITMAP_AT: usize = 23;
const FROZEN_TRANSACTION: u8 = 2;

const HAS_NULL: u16 = 1;
pub const HAS_VARLENA: u16 = 2;
const HAS_EXTERNAL: u16 = 4;
/// The transaction that made the tuple is frozen, and none has deleted it.
const IS_FROZEN_AND_LIVE: u16 = 0x0b00;

/// A longer tuple has its values compressed, and then moved out (`heaptoast.h`).
const TOAST_THRESHOLD: usize = 2032;
const LONGEST_TUPLE: usize = 8160;

/// The header of a tuple without NULLs.
pub fn header(columns: usize, flags: u16) -> [u8; 24] {
    let mut header = [0; 24];
    header[0] = FROZEN_TRANSACTION;
    put_u16(&mut header, COUNT_AT, columns as u16);
    put_u16(&mut header, FLAGS_AT, IS_FROZEN_AND_LIVE | flags);
    header[HEADER_LENGTH_AT] = 24;
    header
}

/// Tuples end to end, each at a multiple of 8.
#[derive(Default)]
pub struct Tuples {
    pub bytes: Vec<u8>,
    pub ends: Vec<usize>,
    /// The values that go to the TOAST table.
    pub long_values: Vec<LongValue>,
}

impl Tuples {
    /// A tuple has a longer header than its row in `COPY` format, and seldom longer values.
    pub fn reserve(&mut self, rows: usize, row_bytes: usize) {
        self.bytes.reserve(row_bytes + rows * aligned(NULL_BITMAP_AT));
        self.ends.reserve(rows);
    }
}

/// Where a value of the last tuple lies.
#[derive(Clone)]
enum Written {
    Fixed(u64, usize),
    Varlena { body: Range<usize>, may_be_toasted: bool },
}

#[derive(Default)]
pub struct TupleFormer {
    converter: Converter,
    values: Vec<Written>,
}

impl TupleFormer {
    #[inline]
    pub fn form(&mut self, layout: &TableLayout, row: Row<'_>, tuples: &mut Tuples) -> Result<()> {
        let (attributes, out) = (&layout.attributes[..], &mut tuples.bytes);
        let start = aligned(out.len());
        pad_to(out, start);
        out.extend_from_slice(&header(attributes.len(), 0));
        let has_null = row.fields.contains(&None);
        let mut flags = IS_FROZEN_AND_LIVE;
        if has_null {
            let header_bytes = aligned(NULL_BITMAP_AT + attributes.len().div_ceil(8));
            out.resize(start + header_bytes, 0);
            out[start + HEADER_LENGTH_AT] = header_bytes as u8;
            flags |= HAS_NULL;
        }
        let data = out.len();
        self.values.clear();
        for (ordinal, attribute) in attributes.iter().enumerate() {
            let Some(field) = row.get(attribute.source) else {
                ensure!(attribute.is_nullable, "the column {} must not be NULL", attribute.name);
                continue;
            };
            if has_null {
                out[start + NULL_BITMAP_AT + ordinal / 8] |= 1 << (ordinal % 8);
            }
            let datum = self.converter.convert(&attribute.kind, field);
            let datum = datum.with_context(|| format!("the column {} has a bad value", attribute.name))?;
            datum.append_to(out);
            self.values.push(match datum {
                Datum::Fixed(number, bytes) => Written::Fixed(number, bytes),
                Datum::Varlena(body) | Datum::Compressed(body) | Datum::External(body) => {
                    flags |= HAS_VARLENA;
                    let may_be_toasted = !matches!(attribute.kind, Kind::Numeric { .. });
                    Written::Varlena { body: out.len() - body.len()..out.len(), may_be_toasted }
                }
            });
        }
        if out.len() - start > TOAST_THRESHOLD
            && let Some(oids) = layout.toast
            && self.shorten(data - start, data, oids.table, layout.compression, tuples)
        {
            flags |= HAS_EXTERNAL;
        }
        ensure!(tuples.bytes.len() - start <= LONGEST_TUPLE, "a row is too long for a page");
        put_u16(&mut tuples.bytes, start + FLAGS_AT, flags);
        tuples.ends.push(tuples.bytes.len());
        Ok(())
    }

    /// Writes the last tuple's values again, which start at `data`. As the server does, it compresses the longest until
    /// the tuple is short, and then moves the longest out. It says whether it has moved any.
    #[cold]
    fn shorten(
        &self,
        header_bytes: usize,
        data: usize,
        toast_table: u32,
        compression: Compression,
        tuples: &mut Tuples,
    ) -> bool {
        let original = tuples.bytes.split_off(data);
        let mut values: Vec<toast::Value<'_>> = Vec::new();
        let mut longest_first = Vec::new();
        for written in &self.values {
            values.push(toast::Value::Inline(match *written {
                Written::Fixed(number, bytes) => Datum::Fixed(number, bytes),
                Written::Varlena { ref body, may_be_toasted } => {
                    if may_be_toasted && body.len() > toast::POINTER_BYTES + 2 {
                        longest_first.push(values.len());
                    }
                    Datum::Varlena(&original[body.start - data..body.end - data])
                }
            }));
        }
        let is_short = |values: &[toast::Value<'_>]| {
            values.iter().fold(header_bytes, |end, value| value.datum().end_after(end)) <= TOAST_THRESHOLD
        };
        longest_first.sort_by_key(|&ordinal| std::cmp::Reverse(values[ordinal].bytes()));
        for &ordinal in &longest_first {
            if !is_short(&values) {
                values[ordinal].compress(compression);
                // A value that alone is too long must go in any case, and then the others may stay as they are.
                if values[ordinal].bytes() > TOAST_THRESHOLD - header_bytes {
                    values[ordinal].move_out(toast_table);
                }
            }
        }
        longest_first.sort_by_key(|&ordinal| std::cmp::Reverse(values[ordinal].bytes()));
        for &ordinal in &longest_first {
            if !is_short(&values) {
                values[ordinal].move_out(toast_table);
            }
        }
        let moved_before = tuples.long_values.len();
        for value in values {
            value.datum().append_to(&mut tuples.bytes);
            if let toast::Value::Moved { stored, .. } = value {
                tuples.long_values.push(LongValue { pointer_end: tuples.bytes.len(), stored });
            }
        }
        tuples.long_values.len() > moved_before
    }
}
