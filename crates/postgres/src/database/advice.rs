//! What to tell the user about a server before a long load.

use anyhow::Result;
use bytesize::{GIB, MIB};
use chainsink_engine::schema::Schema;

use crate::args;
use crate::server::connection::Connection;

/// Below these a load is clearly slower.
const ADVISED: [(&str, u64); 4] = [
    ("shared_buffers", 512 * MIB),
    ("maintenance_work_mem", 256 * MIB),
    ("max_wal_size", 4 * GIB),
    ("wal_buffers", 16 * MIB),
];

/// Names the settings that would slow a load, if any.
pub fn slow_settings(connection: &mut Connection) -> Result<Option<String>> {
    let mut slow = Vec::new();
    for (name, advised) in ADVISED {
        let (shown, bytes): (String, i64) = connection
            .one("SELECT shown, pg_size_bytes(shown) FROM current_setting($1) AS shown", args![name])?;
        if (bytes as u64) < advised {
            slow.push(format!("{name} is {shown} (advised: {}MB or more)", advised / MIB));
        }
    }
    Ok((!slow.is_empty()).then(|| slow.join(", ")))
}

/// The database's or the role's `search_path`, if with it a bare name would miss one of our tables. A chain that has
/// a SQL schema of its own is queried with that schema's name anyway. To be run in a transaction.
pub fn hiding_search_path(connection: &mut Connection, schema: &Schema) -> Result<Option<String>> {
    if schema.namespace != "public" {
        return Ok(None);
    }
    let names: Vec<&str> =
        schema.tables.iter().filter(|table| !table.is_internal()).map(|table| table.name).collect();
    connection.run("SET LOCAL search_path TO DEFAULT")?;
    let sql =
        "SELECT current_setting('search_path') WHERE 'public' <> ALL (current_schemas(false)) OR EXISTS (
                   SELECT FROM pg_class WHERE relname = ANY ($1) AND pg_table_is_visible(oid)
                       AND relnamespace::regnamespace::text NOT IN ('public', 'chainsink'))";
    Ok(connection.all::<(String,)>(sql, args![names])?.pop().map(|(path,)| path))
}
