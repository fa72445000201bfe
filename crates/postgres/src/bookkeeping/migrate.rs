//! Brings a database that an older release wrote up to date, in place.

use anyhow::{Context, Result};
use chainsink_engine::schema::{OwnTable, Row as _, Schema, Table};
use chainsink_engine::{Scope, refuse};

use crate::args;
use crate::bookkeeping::lanes::{GroupsByLane, Lane};
use crate::bookkeeping::metadata;
use crate::server::connection::Connection;
use crate::server::locks;

/// The format of the schema `chainsink` in the first release.
const OLDEST_FORMAT: i32 = 3;
/// SQL that takes that schema from each format to the next, starting at the oldest.
const MIGRATIONS: &[&str] = &[];

/// The format, and the version of the chain's tables.
pub fn current(schema: &Schema) -> (i32, i32) {
    (
        OLDEST_FORMAT + MIGRATIONS.len() as i32,
        schema.migrations.first_version + schema.migrations.steps.len() as i32,
    )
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
    if format < OLDEST_FORMAT || version < schema.migrations.first_version {
        refuse!(
            "no release of chainsink has written the format {format}.{version}";
            "point --database at another database"
        );
    }
    let ours = &MIGRATIONS[(format - OLDEST_FORMAT) as usize..];
    Ok([ours, &schema.migrations.steps[(version - schema.migrations.first_version) as usize..]].concat())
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
    let migrate = |connection: &mut Connection| {
        connection.run("SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on")?;
        locks::run_ddl(connection, &steps.join(";\n"))
    };
    locks::in_transaction(connection, migrate).context("cannot migrate the database; it is as it was")
}

/// The tables that a later release has declared in groups that the database does not have yet. They need no migration,
/// since they are empty until their group is back-filled. A new table in a group that the database has is refused,
/// because it would lack the rows of the stored blocks.
pub fn new_tables(
    connection: &mut Connection,
    schema: &Schema,
    groups_by_lane: &GroupsByLane,
) -> Result<Vec<&'static Table>> {
    let is_built_in = |table: &&Table| !schema.own.contains(table) && *table != OwnTable::table();
    let mut tables: Vec<&Table> = schema.tables.iter().copied().filter(is_built_in).collect();
    let sql = "SELECT array(SELECT name FROM unnest($1::text[]) AS name WHERE to_regclass(quote_ident(name)) IS NULL)";
    let missing: Vec<String> =
        connection.value(sql, args![tables.iter().map(|table| table.name).collect::<Vec<_>>()])?;
    tables.retain(|table| missing.iter().any(|name| name == table.name));

    let scope = Scope::of(schema, &groups_by_lane.begun());
    let (in_held_groups, empty): (Vec<_>, Vec<_>) = tables.into_iter().partition(|table| scope.keeps(table));
    for table in in_held_groups {
        // A table that a user has dropped has an id counter in the journal, and is reported as drift.
        let counters = metadata::stored(connection, Lane::Main)?.map(|stored| stored.position.next_ids.len());
        if counters.is_some_and(|counters| schema.ordinal_of(table) >= counters) {
            refuse!(
                "the table {} is new in the group {}, which this database has without it", table.name, table.group.name;
                "declare it in a group of its own, which can be back-filled; or load again: sync with --resync-from-genesis"
            );
        }
    }
    Ok(empty)
}

/// A new group does not change the version. An earlier release would move its cursor without writing its rows.
pub fn refuse_unknown_groups(schema: &Schema, groups_by_lane: &GroupsByLane) -> Result<()> {
    let known = schema.groups();
    for name in groups_by_lane.all() {
        if !known.iter().any(|group| group.name == name) {
            refuse!(
                "this database has the group {name}, which this release does not know";
                "upgrade chainsink, or run chainsink drop {name} with the release that added it"
            );
        }
    }
    Ok(())
}
