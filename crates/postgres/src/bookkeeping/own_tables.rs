//! The tables that a program has added to its chain's, listed in `chainsink.own_table`.

use anyhow::{Context, Result};
use chainsink_engine::schema::{OwnOrdinal, OwnTable, Row, Schema};
use chainsink_engine::{Stop, WithHint};
use itertools::Itertools;

use crate::args;
use crate::bookkeeping::{lanes, metadata};
use crate::server::connection::Connection;
use crate::server::pool::{Attempt, Pool};
use crate::server::target::Target;
use crate::tables::ddl;
use crate::tables::ddl::quote;

/// Reads the list, which only a database with such tables has.
pub fn read(connection: &mut Connection) -> Result<Vec<OwnOrdinal>> {
    if !metadata::has_table(connection, "own_table")? {
        return Ok(Vec::new());
    }
    let rows: Vec<(i32, Option<String>, Option<String>)> =
        connection.all("SELECT place, name, table_group FROM chainsink.own_table ORDER BY place", args![])?;
    let ordinals = rows
        .into_iter()
        .map(|(ordinal, name, group)| OwnOrdinal { ordinal: ordinal as usize, names: name.zip(group) });
    Ok(ordinals.collect())
}

/// Lists the schema's own tables, which were made with all the others.
pub fn begin(connection: &mut Connection, schema: &Schema) -> Result<()> {
    connection.run("DROP TABLE IF EXISTS chainsink.own_table")?;
    list(connection, schema, &schema.own_ordinals())
}

/// Creates and lists those that the database lacks. Part of a transaction.
pub fn add_missing(connection: &mut Connection, schema: &Schema) -> Result<()> {
    let stored = read(connection)?;
    let missing = schema.own_ordinals().into_iter().filter(|own| !stored.contains(own)).collect_vec();
    if missing.is_empty() {
        return Ok(());
    }
    let tables = missing.iter().map(|own| schema.tables[own.ordinal]).collect_vec();
    ddl::add_tables(connection, schema, &tables)
        .context("cannot create this program's own tables")
        .hint("give them names that the database does not use yet")?;
    list(connection, schema, &missing)
}

fn list(connection: &mut Connection, schema: &Schema, ordinals: &[OwnOrdinal]) -> Result<()> {
    if !ordinals.is_empty() && read(connection)?.is_empty() {
        connection.run(&ddl::create_table(OwnTable::table(), schema))?;
    }
    for OwnOrdinal { ordinal, names } in ordinals {
        let (name, group) = names.clone().unzip();
        connection.execute(
            "INSERT INTO chainsink.own_table VALUES ($1, $2, $3)",
            args![*ordinal as i32, name, group],
        )?;
    }
    Ok(())
}

/// Drops a group's tables. It needs no declaration of them, so any build can do it.
pub fn drop_own_group(target: &Target, namespace: &'static str, group: &str, stop: &Stop) -> Result<()> {
    Pool::open(target, namespace, 1, Attempt::First, stop)?.change_tables(|connection| {
        let names =
            read(connection)?.into_iter().filter_map(|own| own.names).filter(|(_, held)| held == group);
        for (name, _) in names {
            connection
                .run(&format!("DROP TABLE IF EXISTS {}", quote(&name)))
                .with_context(|| format!("cannot drop the table {name}"))
                .hint("drop what depends on it first; nothing was changed")?;
        }
        let vacate = "UPDATE chainsink.own_table SET name = NULL, table_group = NULL WHERE table_group = $1";
        connection.execute(vacate, args![group])?;
        connection.execute("DELETE FROM chainsink.cursor WHERE table_group = $1", args![group])?;
        lanes::admit_waiting(connection)
    })
}
