//! Tables that have a row for whatever any group mentions.

use anyhow::Result;
use chainsink_engine::schema::{Schema, Table};

use crate::connection::Connection;
use crate::ddl::quote;

/// Adds the rows of a scratch table, but for those that the other lane has added. To be run at a writer's turn.
pub fn add_missing(connection: &mut Connection, table: &Table, scratch: &str) -> Result<()> {
    let table = quote(table.name);
    let sql = format!(
        "INSERT INTO {table} SELECT DISTINCT ON (id) * FROM {scratch} AS new
         WHERE NOT EXISTS (SELECT FROM ONLY {table} WHERE id = new.id); DROP TABLE {scratch}"
    );
    connection.run(&sql).map(drop)
}

/// To be run after rows of other tables are deleted.
pub fn delete_unused(connection: &mut Connection, schema: &Schema) -> Result<()> {
    schema.ties.pooled.iter().try_for_each(|(table, is_unused)| {
        connection.run(&format!("DELETE FROM ONLY {} WHERE {is_unused}", quote(table.name))).map(drop)
    })
}
