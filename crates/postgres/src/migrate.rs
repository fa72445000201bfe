//! Brings a database that an older release wrote up to date, in place.

use anyhow::{Context, Result};
use chainsink_engine::schema::Schema;
use chainsink_engine::{WithHint, refuse};

use crate::connection::{Connection, args};
use crate::errors::{FOREIGN_KEY_VIOLATION, has_state};
use crate::{locks, pages};

/// SQL that takes the schema `chainsink` from each format to the next, starting at format 1.
const MIGRATIONS: &[&str] = &[
    "
    ALTER TABLE chainsink.state
        ADD layout text NOT NULL DEFAULT '{}', ADD source text, ADD pruned_to bigint NOT NULL DEFAULT 0;
    ALTER TABLE chainsink.cursor ADD lane smallint NOT NULL DEFAULT 0;
    ALTER TABLE chainsink.journal
        ADD lane smallint NOT NULL DEFAULT 0, DROP CONSTRAINT journal_pkey, ADD PRIMARY KEY (lane, blocks);
    DROP INDEX chainsink.journal_height_blocks_idx;
    CREATE INDEX ON chainsink.journal (lane, height, blocks)",
    "ALTER TABLE chainsink.state ADD final_height bigint",
];

/// The format, and the version of the chain's tables.
pub fn current(schema: &Schema) -> (i32, i32) {
    (MIGRATIONS.len() as i32 + 1, schema.migrations.len() as i32 + 1)
}

/// The SQL that brings the database up to this release, which is empty if it is there already.
pub fn pending(connection: &mut Connection, schema: &Schema) -> Result<Vec<&'static str>> {
    let (format, version): (i32, i32) =
        connection.one("SELECT format, schema_version FROM chainsink.state", args![])?;
    let after =
        |all: &'static [&'static str], stored: i32| all.get(usize::try_from(stored).ok()?.checked_sub(1)?..);
    let (Some(ours), Some(chains)) = (after(MIGRATIONS, format), after(schema.migrations, version)) else {
        refuse!(
            "a newer release of chainsink wrote this database (format {format}.{version}; this one knows {}.{})",
            MIGRATIONS.len() + 1, schema.migrations.len() + 1;
            "upgrade chainsink, or point --database at another database"
        );
    };
    Ok([ours, chains].concat())
}

pub fn run(connection: &mut Connection, schema: &Schema) -> Result<()> {
    let steps = pending(connection, schema)?;
    if !steps.is_empty() {
        let (format, version) = current(schema);
        tracing::info!("migrating the database to format {format}.{version}");
        let noted = format!("UPDATE chainsink.state SET format = {format}, schema_version = {version}");
        let mut migrate = || {
            connection.run("BEGIN; SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on")?;
            let facts = &schema.storage.upkeep.facts;
            connection.execute("SELECT set_config('chainsink.facts', $1, true)", args![facts])?;
            locks::run_ddl(connection, &format!("{};\n{noted}", steps.join(";\n")))?;
            pages::recount(connection)?;
            connection.run("COMMIT")
        };
        let migrated = match migrate() {
            Err(error) if has_state(&error, FOREIGN_KEY_VIOLATION) => {
                Err(error).hint("some ids change: give that foreign key ON UPDATE CASCADE, or drop it")
            }
            migrated => migrated,
        };
        migrated.context("cannot migrate the database; it is as it was")?;
    }
    Ok(())
}
