//! Rows that commit apart from their block, and the tables that keep only their newest rows.

use anyhow::Result;
use chainsink_engine::schema::Schema;
use chainsink_engine::{FillBulk, TableRows};
use sqlx::Row;

use crate::connection::{Connection, args};
use crate::ddl::quote;
use crate::pool::Pool;
use crate::write::Copied;
use crate::writer_lock::BULK_LOCK;

/// Waits for a bulk that is under way, or that was given up as it committed. Holds until the transaction ends.
pub fn exclude(connection: &mut Connection, schema: &Schema) -> Result<()> {
    if !schema.storage.upkeep.bulk.is_empty() {
        connection.run(&format!("SELECT pg_advisory_xact_lock({BULK_LOCK})"))?;
    }
    Ok(())
}

pub fn write(pool: &Pool, schema: &Schema, fill: Box<FillBulk<'_>>) -> Result<()> {
    let mut copied = Copied::begin(pool, &schema.storage.upkeep.bulk)?;
    exclude(&mut copied, schema)?;
    fill(&mut |tables| {
        copied.copy(tables)?;
        delete_spare(&mut copied, schema, tables)
    })?;
    copied.commit()
}

pub fn delete_spare(connection: &mut Connection, schema: &Schema, added: &[TableRows]) -> Result<()> {
    for TableRows { table, .. } in added.iter().filter(|rows| rows.count > 0) {
        if let Some(condition) = schema.storage.upkeep.spare_of(table) {
            connection.run(&format!("DELETE FROM ONLY {} WHERE {condition}", quote(table.name)))?;
        }
    }
    Ok(())
}

pub fn read(connection: &mut Connection, sql: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    connection.for_each(sql, args![], |row| each(row.try_get(0)?))
}

pub fn is_missing(connection: &mut Connection, schema: &Schema) -> Result<bool> {
    let Some(sql) = schema.storage.upkeep.missing_bulk else { return Ok(false) };
    Ok(connection.one::<(bool,)>(&format!("SELECT EXISTS ({sql})"), args![])?.0)
}
