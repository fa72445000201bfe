//! Builds one index, in the way that is quickest for the table's data.

use anyhow::Result;
use chainsink_engine::schema::{Index, IndexKind, Table};

use crate::args;
use crate::server::connection::Connection;
use crate::tables::ddl;
use crate::tables::ddl::quote;

/// A smaller table is quick to index in any way.
const LARGE_TABLE_BYTES: u64 = 4 << 20;
const SAMPLE_BYTES: f64 = (4 << 20) as f64;
const HASH_ENTRIES_IN_A_PAGE: f64 = 407.0;
/// Measured: a row costs SP-GiST as much as 20 page visits cost a hash index, and more once out of cache.
const MAX_VISITS_FOR_A_ROW: f64 = 30.0;

/// The statements that build the index on a table of this size. They must run as one transaction.
pub fn plan(connection: &mut Connection, table: &Table, index: &Index, bytes: u64) -> Result<String> {
    if index.kind != IndexKind::Equality || bytes < LARGE_TABLE_BYTES {
        return Ok(ddl::create_index(table, index, "hash"));
    }
    if hash_visits_for_a_row(connection, table, &ddl::keys_of(index)[0], bytes)? > MAX_VISITS_FOR_A_ROW {
        return Ok(ddl::create_index(table, index, "spgist"));
    }
    // The server sorts by bucket first only if the index outgrows this memory, and sorted is a third quicker.
    Ok(format!(
        "SELECT set_config(name, least(setting::bigint, {})::text, true) FROM pg_settings
         WHERE name = 'maintenance_work_mem'; {}",
        (bytes / 16 / 1024).max(1024),
        ddl::create_index(table, index, "hash"),
    ))
}

/// A hash index walks all the pages of a value to add one more of it, so a value with millions of rows, as
/// an exchange's address has, would take hours.
fn hash_visits_for_a_row(connection: &mut Connection, table: &Table, key: &str, bytes: u64) -> Result<f64> {
    let fraction = SAMPLE_BYTES / bytes as f64;
    let sql = format!(
        "SELECT coalesce(sum(n * (n - 1)) / sum(n), 0)::float8
         FROM (SELECT count(*) AS n FROM {} TABLESAMPLE SYSTEM ($1) REPEATABLE (1) GROUP BY {}) AS sample",
        quote(table.name),
        key,
    );
    let (equals_in_sample,): (f64,) = connection.one(&sql, args![100.0 * fraction as f32])?;
    Ok(equals_in_sample / fraction / 2.0 / HASH_ENTRIES_IN_A_PAGE)
}
