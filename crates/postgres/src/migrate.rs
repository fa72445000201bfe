//! Brings a database that an older release wrote up to date, in place.

use anyhow::{Context, Result};
use chainsink_engine::refuse;
use chainsink_engine::schema::Schema;

use crate::connection::{Connection, args};
use crate::locks;

/// The format of the schema `chainsink` in the first release.
const OLDEST_FORMAT: i32 = 3;
/// SQL that takes that schema from each format to the next, starting at the oldest.
const MIGRATIONS: &[&str] = &[];

/// The format, and the version of the chain's tables.
pub fn current(schema: &Schema) -> (i32, i32) {
    (OLDEST_FORMAT + MIGRATIONS.len() as i32, schema.oldest_version + schema.migrations.len() as i32)
}

/// The SQL that brings the database up to this release, which is empty if it is there already.
pub fn pending(connection: &mut Connection, schema: &Schema) -> Result<Vec<&'static str>> {
    let (format, version): (i32, i32) =
        connection.one("SELECT format, schema_version FROM chainsink.state", args![])?;
    let (our_format, our_version) = current(schema);
    if format > our_format || version > our_version {
        refuse!(
            "a newer release of chainsink wrote this database (format {format}.{version}; this one knows {our_format}.{our_version})";
            "upgrade chainsink, or point --database at another database"
        );
    }
    if format < OLDEST_FORMAT || version < schema.oldest_version {
        refuse!(
            "no release of chainsink has written the format {format}.{version}";
            "point --database at another database"
        );
    }
    let ours = &MIGRATIONS[(format - OLDEST_FORMAT) as usize..];
    Ok([ours, &schema.migrations[(version - schema.oldest_version) as usize..]].concat())
}

pub fn run(connection: &mut Connection, schema: &Schema) -> Result<()> {
    let mut steps: Vec<&str> = pending(connection, schema)?;
    if steps.is_empty() {
        return Ok(());
    }
    let (format, version) = current(schema);
    tracing::info!("migrating the database to format {format}.{version}");
    let noted = format!("UPDATE chainsink.state SET format = {format}, schema_version = {version}");
    steps.push(&noted);
    let mut migrate = || {
        connection.run("BEGIN; SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on")?;
        locks::run_ddl(connection, &steps.join(";\n"))?;
        connection.run("COMMIT").map(drop)
    };
    migrate().context("cannot migrate the database; it is as it was")
}
