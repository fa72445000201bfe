//! How large the tables are, from the catalog alone, so that it can be asked often.

use anyhow::Result;
use chainsink_engine::Stop;

use crate::args;
use crate::server::target::Target;

#[derive(Clone)]
pub struct TableSize {
    pub name: String,
    /// The server's estimate.
    pub rows: u64,
    /// With its indexes.
    pub bytes: u64,
}

/// The tables of a schema that are not empty, largest first. It does not wait for one that is locked.
pub fn table_sizes(target: &Target, namespace: &str, stop: &Stop) -> Result<Vec<TableSize>> {
    let mut connection = target.connect(stop)?;
    connection.run("SET lock_timeout = '1s'; SET statement_timeout = '10s'")?;
    let rows: Vec<(String, i64, i64)> = connection.all(
        "SELECT relname::text, greatest(pg_stat_get_live_tuples(oid), reltuples::bigint),
             coalesce(pg_total_relation_size(oid), 0)
         FROM pg_class
         WHERE CASE WHEN relkind = 'r' AND relnamespace = to_regnamespace(quote_ident($1))
             THEN pg_relation_size(oid) > 0 END
         ORDER BY 3 DESC, 1",
        args![namespace],
    )?;
    let sizes = rows.into_iter().map(|(name, rows, bytes)| TableSize {
        name,
        rows: rows as u64,
        bytes: bytes as u64,
    });
    Ok(sizes.collect())
}
