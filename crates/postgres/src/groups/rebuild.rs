//! Computes a group again without touching its rows until the new ones are whole.
//!
//! A rebuild is a back-fill into a SQL schema of its own. That schema comes first in the search path of the rebuild's
//! connections, so the usual statements write the group's tables there, and still read the others from the real ones. It
//! has its own cursor and journal, and a rollback takes it along. Values for other groups' tables
//! wait in tables of amendments.
//!
//! At the end, one transaction deletes, updates and inserts the rows in which the real tables differ. Readers are
//! never locked out by that, subscribers get it like any change, and what users have built on the tables stays.
//! Nothing else is ever changed, so whatever is left of a rebuild that failed can simply be dropped.

use anyhow::{Result, ensure};
use chainsink_engine::schema::{Event, Group, IndexKey, IndexKind, Schema, Table};
use chainsink_engine::{Position, Scope, Stage, refuse};
use itertools::Itertools;

use crate::args;
use crate::bookkeeping::lanes::{GroupsByLane, Lane, LaneContext, REBUILD_NAMESPACE};
use crate::bookkeeping::{journal_pages, metadata};
use crate::server::connection::Connection;
use crate::tables::ddl::{only, quote};
use crate::tables::indexes::writes_outputs;
use crate::tables::{ddl, indexes};
use crate::undo::orphans;
use crate::write::deferred;

pub fn search_path(schema: &Schema) -> String {
    format!("{REBUILD_NAMESPACE}, {}", ddl::search_path(schema.namespace))
}

fn new_table(table: &Table) -> String {
    format!("{REBUILD_NAMESPACE}.{}", quote(table.name))
}

/// Has those rows of another group's table that get a value from the rebuilt group.
pub fn amendments(table: &Table) -> String {
    format!("{REBUILD_NAMESPACE}.{}", quote(&format!("amended_{}", table.name)))
}

fn amended_tables<'a>(context: &'a LaneContext<'_>) -> impl Iterator<Item = &'static Table> + 'a {
    context.schema.tables.iter().copied().filter(|table| !context.scope.amends(table).is_empty())
}

pub fn discard(connection: &mut Connection) -> Result<()> {
    if connection.value("SELECT to_regnamespace($1) IS NOT NULL", args![REBUILD_NAMESPACE])? {
        connection.run(&format!("DROP SCHEMA {REBUILD_NAMESPACE} CASCADE"))?;
    }
    Ok(())
}

/// Refuses at once what would otherwise fail after hours.
pub fn check(
    connection: &mut Connection,
    schema: &Schema,
    groups_by_lane: &GroupsByLane,
    group: &Group,
) -> Result<()> {
    let is_loaded =
        metadata::stored(connection, Lane::Main)?.is_some_and(|stored| stored.stage == Stage::Ready);
    if !is_loaded || groups_by_lane.all().len() > groups_by_lane.main.len() {
        refuse!(
            "a load or a back-fill of this database is unfinished";
            "let the sync finish, or run chainsink drop {} and add it again", group.name
        );
    }
    // Such a key could come to name another row, or take the user's rows with it.
    let names = Scope::adding_again(schema, &groups_by_lane.main, group)
        .written()
        .iter()
        .map(|table| quote(table.name))
        .collect_vec();
    let sql = "SELECT conname::text, conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint
               WHERE contype = 'f' AND confrelid = ANY ($1::text[]::regclass[])";
    if let Some((key, theirs, ours)) = connection.all::<(String, String, String)>(sql, args![names])?.pop() {
        refuse!(
            "the foreign key {key} of {theirs} refers to {ours}";
            "drop that foreign key, and add it again afterwards; nothing was changed"
        );
    }
    Ok(())
}

/// Makes the tables of the lane [`Lane::Rebuild`]. They are unlogged, which also keeps them out of publications.
pub fn create(connection: &mut Connection, context: &LaneContext<'_>, group: &Group) -> Result<()> {
    let LaneContext { schema, scope, lane, .. } = context;
    let mut statements = vec![format!("CREATE SCHEMA {REBUILD_NAMESPACE}")];
    for name in ["state", "cursor", "journal"] {
        let like = format!("LIKE chainsink.{name} INCLUDING DEFAULTS INCLUDING INDEXES");
        statements.push(format!("CREATE UNLOGGED TABLE {} ({like})", lane.table(name)));
    }
    statements.push(format!("INSERT INTO {} TABLE chainsink.state", lane.table("state")));
    if writes_outputs(schema, scope) {
        statements.push(format!("UPDATE {} SET pruned_to = 0", lane.table("state")));
    }
    let written = scope.written().iter().map(|&table| (table, new_table(table)));
    for (table, name) in written.chain(amended_tables(context).map(|table| (table, amendments(table)))) {
        let columns = table.all_columns().map(|column| ddl::define_column(table, column, schema)).join(", ");
        statements.push(format!("CREATE UNLOGGED TABLE {name} ({columns})"));
        // Marks, pruning and rollbacks find their rows by these.
        let pruned_by =
            if schema.is_pruned(table) { indexes::early_indexes(schema, scope, table) } else { Vec::new() };
        for index in table.id_index().into_iter().chain(pruned_by).unique_by(|index| index.name.clone()) {
            statements.push(format!("CREATE INDEX ON {name} ({})", ddl::keys_of(&index).join(", ")));
        }
    }
    connection.run(&statements.join(";\n"))?;
    let sql = format!("INSERT INTO {} (table_group, lane) VALUES ($1, {lane})", lane.table("cursor"));
    connection.execute(&sql, args![group.name]).map(drop)
}

pub fn undo_amendments(connection: &mut Connection, context: &LaneContext<'_>, to: &Position) -> Result<()> {
    for table in amended_tables(context) {
        let next_id = journal_pages::next_id(to, context.schema.ordinal_of(table));
        connection.run(&format!("DELETE FROM {} WHERE id >= {next_id}", amendments(table)))?;
    }
    Ok(())
}

/// Makes the real tables equal the new ones, which must stand at the same block. To be run in a transaction, on a
/// connection with the usual search path.
pub fn swap(connection: &mut Connection, context: &LaneContext<'_>) -> Result<()> {
    let LaneContext { schema, scope, lane, .. } = context;
    let mut end_of = |lane| {
        metadata::stored(connection, lane)
            .map(|at| at.map(|at| (at.position.blocks, at.position.tip, at.horizon)))
    };
    ensure!(end_of(Lane::Main)? == end_of(*lane)?, "something else has moved a cursor in chainsink.cursor");
    deferred::exclude(connection, schema)?;
    // These statements read whole tables.
    connection.run(
        "SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on; SET LOCAL enable_mergejoin = on",
    )?;
    // The conditions for dependent values are about the old rows, so amendments come first.
    for table in amended_tables(context) {
        amend(connection, context, table)?;
    }
    for table in scope.written() {
        replace_rows(connection, table)?;
    }
    orphans::delete_unused(connection, schema)?;
    connection.run_at(schema, &Event::BackFilled(scope))?;
    let (main, journal) = (Lane::Main, lane.table("journal"));
    connection.run(&format!(
        "DELETE FROM chainsink.journal WHERE lane = {main};
         INSERT INTO chainsink.journal (blocks, height, page, lane) SELECT blocks, height, page, {main} FROM {journal}"
    ))?;
    if writes_outputs(schema, scope) {
        connection.run(&format!(
            "UPDATE chainsink.state SET pruned_to = (SELECT pruned_to FROM {})",
            lane.table("state")
        ))?;
    }
    metadata::note_layout(connection, schema)?;
    discard(connection)
}

/// Copies the dependent values of another group's table, and clears those that the rebuild did not give.
fn amend(connection: &mut Connection, context: &LaneContext<'_>, table: &Table) -> Result<()> {
    let (real, new) = (only(table), amendments(table));
    connection.run(&format!("ANALYZE {new} (id)"))?;
    let dependent = context
        .schema
        .dependent_columns()
        .filter(|dependent| dependent.table == table && context.scope.adds(dependent.needs));
    for column in dependent.filter(|dependent| !dependent.is_required) {
        let (name, rows) = (quote(column.name), column.rows);
        connection.run(&format!(
            "UPDATE {real} AS t SET {name} = NULL
             WHERE {name} IS NOT NULL AND ({rows}) AND NOT EXISTS (SELECT FROM {new} AS n WHERE n.id = t.id)"
        ))?;
    }
    connection.run(&update_from(&new, table, &context.scope.amends(table))).map(drop)
}

fn replace_rows(connection: &mut Connection, table: &Table) -> Result<()> {
    let (name, real, new) = (quote(table.name), only(table), new_table(table));
    let columns = table.copied_columns().map(|column| column.name).collect_vec();
    let listed = columns.iter().map(|column| quote(column)).join(", ");
    if table.id_index().is_none() {
        // Rows can repeat here, so all copies of a row go if there are too many, and the right number come back.
        let [real_rows, new_rows] = [&real, &new].map(|from| format!("SELECT {listed} FROM {from}"));
        let sql = format!(
            "DELETE FROM {real} WHERE ROW({listed})::text IN (
                 SELECT ROW({listed})::text FROM ({real_rows} EXCEPT ALL {new_rows}) AS spare);
             INSERT INTO {name} ({listed}) {new_rows} EXCEPT ALL {real_rows}"
        );
        return connection.run(&sql).map(drop);
    }
    // An update could give a row a unique value that another still has, so a row whose unique values change goes first.
    let is_unique = |column: &&'static str| {
        table
            .indexes
            .iter()
            .any(|index| index.kind == IndexKind::Unique && index.keys.contains(&IndexKey::Column(column)))
    };
    let unique = ["id"].into_iter().chain(columns.iter().copied().filter(is_unique)).collect_vec();
    let sql = format!(
        "ANALYZE {new} (id);
         DELETE FROM {real} AS t WHERE NOT EXISTS (
             SELECT FROM {new} AS n WHERE n.id = t.id AND {} IS NOT DISTINCT FROM {});
         {};
         INSERT INTO {name} ({listed}) SELECT {listed} FROM {new} AS n
         WHERE NOT EXISTS (SELECT FROM {real} AS t WHERE t.id = n.id) ORDER BY id",
        row_of("n", &unique),
        row_of("t", &unique),
        update_from(&new, table, &columns),
    );
    connection.run(&sql).map(drop)
}

/// Updates the rows in which these columns differ from those of the row in `new` with the same id.
fn update_from(new: &str, table: &Table, columns: &[&str]) -> String {
    let (listed, old_row, new_row) =
        (columns.iter().map(|column| quote(column)).join(", "), row_of("t", columns), row_of("n", columns));
    format!(
        "UPDATE {} AS t SET ({listed}) = {new_row} FROM {new} AS n WHERE t.id = n.id AND {old_row} IS DISTINCT FROM {new_row}",
        only(table)
    )
}

fn row_of(alias: &str, columns: &[&str]) -> String {
    format!("ROW({})", columns.iter().map(|column| format!("{alias}.{}", quote(column))).join(", "))
}
