//! Picks a column's encoding from a sample of its values.

use std::collections::HashSet;

use chainsink_engine::copy_format::Cell;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::shape::{Field, Kind};

/// zstd finds repeats only within a page.
const PAGE_BYTES: usize = 1 << 20;
const HASH_BYTES: std::ops::RangeInclusive<usize> = 20..=64;
/// Fewer values than this prove nothing.
const SMALL_SAMPLE: usize = 16;

pub fn properties<'a>(field: &Field, sample: impl Iterator<Item = Cell<'a>>) -> WriterProperties {
    let sample: Vec<&[u8]> = sample.flatten().collect();
    let distinct = sample.iter().collect::<HashSet<_>>().len();
    let is_mostly_repeats = sample.len() >= SMALL_SAMPLE && 2 * distinct < sample.len();
    let (encoding, has_dictionary) = match field.kind {
        Kind::Bool | Kind::Double => (Encoding::PLAIN, false),
        // Big-endian, so the bytes rise when the numbers do.
        Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Timestamp => {
            (Encoding::DELTA_BINARY_PACKED, is_mostly_repeats && !sample.is_sorted())
        }
        Kind::Decimal { .. } => (Encoding::PLAIN, is_mostly_repeats),
        Kind::Text | Kind::Jsonb | Kind::Bytes => (Encoding::DELTA_LENGTH_BYTE_ARRAY, is_mostly_repeats),
    };
    let is_hash = field.kind == Kind::Bytes
        && sample.len() >= SMALL_SAMPLE
        && distinct == sample.len()
        && sample.iter().all(|value| value.len() == sample[0].len() && HASH_BYTES.contains(&value.len()))
        && sample.iter().any(|value| value[0] != sample[0][0]);
    // The least and greatest of hashes or documents rule no file out.
    let has_order = !matches!(field.kind, Kind::Bytes | Kind::Jsonb);
    WriterProperties::builder()
        .set_encoding(encoding)
        .set_dictionary_enabled(has_dictionary)
        .set_compression(if is_hash {
            Compression::UNCOMPRESSED
        } else {
            Compression::ZSTD(ZstdLevel::default())
        })
        .set_statistics_enabled(if has_order { EnabledStatistics::Chunk } else { EnabledStatistics::None })
        .set_offset_index_disabled(true)
        .set_data_page_size_limit(PAGE_BYTES)
        .set_data_page_row_count_limit(PAGE_BYTES / 8)
        .build()
}
