//! Writes deferred rows, which commit after their block on a connection of their own.

use anyhow::Result;
use chainsink_engine::FillDeferred;
use chainsink_engine::schema::{DeferredTables, Schema};

use crate::args;
use crate::server::connection::Connection;
use crate::server::pool::Pool;
use crate::server::writer_lock::DEFERRED_ROWS_LOCK;
use crate::write::copy::CopyTransaction;

/// Waits for deferred rows that are being written, or were given up as they committed. It keeps others out until the
/// transaction ends.
pub fn exclude(connection: &mut Connection, schema: &Schema) -> Result<()> {
    if schema.deferred.is_some() {
        connection.run(&format!("SELECT pg_advisory_xact_lock({DEFERRED_ROWS_LOCK})"))?;
    }
    Ok(())
}

pub fn write(pool: &Pool, schema: &Schema, fill: Box<FillDeferred<'_>>) -> Result<()> {
    let mut transaction = CopyTransaction::begin(pool, schema.deferred_tables())?;
    exclude(&mut transaction, schema)?;
    fill(&mut |tables| {
        transaction.copy(tables)?;
        transaction.announce_rows(schema, tables)
    })?;
    transaction.commit()
}

pub fn is_missing(connection: &mut Connection, schema: &Schema) -> Result<bool> {
    let Some(DeferredTables { missing: sql, .. }) = &schema.deferred else { return Ok(false) };
    Ok(connection.one::<(bool,)>(&format!("SELECT EXISTS ({sql})"), args![])?.0)
}
