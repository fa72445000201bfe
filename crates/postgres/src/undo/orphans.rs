//! Deletes rows that no block counts as its own, such as downloads, when the rows that they belong with are gone.

use anyhow::Result;
use chainsink_engine::schema::{Ids, Schema, Table};

use crate::args;
use crate::server::connection::Connection;
use crate::tables::ddl::{only, quote};

/// To be run after the rows of `parent` from the id `first` up are deleted. That waits for whoever is adding
/// to them, so nothing is missed.
pub fn delete(connection: &mut Connection, schema: &Schema, parent: &Table, first: u64) -> Result<()> {
    delete_children(connection, schema, parent, &format!(">= {first}"))
}

fn delete_children(connection: &mut Connection, schema: &Schema, parent: &Table, gone: &str) -> Result<()> {
    for table in schema.tables.iter().filter(|table| table.ids == Ids::Serial) {
        for column in table.columns.iter().filter(|column| column.references == Some(parent.name)) {
            delete_rows(connection, schema, table, &format!("{} {gone}", quote(column.name)))?;
        }
    }
    Ok(())
}

/// Deletes the rows `t` that meet a condition, and those that refer to them.
fn delete_rows(connection: &mut Connection, schema: &Schema, table: &Table, condition: &str) -> Result<()> {
    let sql = format!(
        "WITH deleted AS (DELETE FROM {} AS t WHERE {condition} RETURNING id) SELECT array_agg(id)::text FROM deleted",
        only(table),
    );
    let Some(ids) = connection.value::<Option<String>>(&sql, args![])? else { return Ok(()) };
    delete_children(connection, schema, table, &format!("= ANY ('{ids}')"))
}

/// Deletes the rows with ids from their content that nothing refers to. To be run after rows of other tables are deleted.
pub fn delete_unused(connection: &mut Connection, schema: &Schema) -> Result<()> {
    for table in schema.tables.iter().filter(|table| table.ids == Ids::FromContent) {
        if let Some(is_unused) = table.undo {
            connection.run(&format!("DELETE FROM {} WHERE {is_unused}", only(table)))?;
        }
    }
    Ok(())
}
