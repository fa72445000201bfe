//! Adding groups to a database that has rows, and emptying them. Each function is part of a transaction.

use anyhow::{Result, ensure};
use chainsink_engine::schema::{Group, Ids, Schema, StandIn, Table, TiedColumn};
use chainsink_engine::{Scope, WithHint, refuse};
use itertools::Itertools;

use crate::connection::{Connection, args};
use crate::ddl::{self, only, quote};
use crate::errors::has_state;
use crate::pool::Pool;
use crate::roster::{Lane, Roster};
use crate::{books, locks, orphans, pages, pooled};

const REFERRED_TO: &str = "0A000";

/// A group whose rows do not come from the chain has nothing to catch up on.
pub fn add(connection: &mut Connection, schema: &Schema, group: &Group) -> Result<()> {
    if schema.tables.iter().filter(|table| table.group == group).all(|table| table.ids == Ids::Serial) {
        let sql = format!(
            "INSERT INTO chainsink.cursor (table_group, blocks, height, slot, hash, horizon)
             SELECT $1, blocks, height, slot, hash, horizon FROM chainsink.cursor WHERE lane = {} LIMIT 1",
            Lane::Main
        );
        return connection.execute(&sql, args![group.name]).map(drop);
    }
    let sql = format!("INSERT INTO chainsink.cursor (table_group, lane) VALUES ($1, {})", Lane::Waiting);
    connection.execute(&sql, args![group.name])?;
    admit_waiting(connection)
}

/// Lets waiting groups be back-filled, unless a back-fill is under way.
pub fn admit_waiting(connection: &mut Connection) -> Result<()> {
    let (back_fill, waiting) = (Lane::BackFill, Lane::Waiting);
    let is_free =
        format!("NOT EXISTS (SELECT FROM chainsink.cursor WHERE lane = {back_fill} AND blocks IS NOT NULL)");
    let sql = format!(
        "DELETE FROM chainsink.journal WHERE lane = {back_fill} AND {is_free};
         UPDATE chainsink.cursor SET lane = {back_fill} WHERE lane = {waiting} AND {is_free}"
    );
    connection.run(&sql).map(drop)
}

/// Makes the back-filled groups move with the others. Theirs is the journal that has the ids of both.
pub fn hand_over(connection: &mut Connection, schema: &Schema) -> Result<()> {
    let (main, back_fill) = (Lane::Main, Lane::BackFill);
    let roster = Roster::read(connection)?;
    let scope = roster.scope(schema, back_fill);
    let sql = format!(
        "SELECT count(DISTINCT (blocks, hash, horizon)) FROM chainsink.cursor WHERE lane IN ({main}, {back_fill})"
    );
    ensure!(
        connection.one::<(i64,)>(&sql, args![])? == (1,),
        "something else has moved a cursor in chainsink.cursor"
    );
    connection.run(&format!(
        "DELETE FROM chainsink.journal WHERE lane = {main};
         UPDATE chainsink.journal SET lane = {main} WHERE lane = {back_fill};
         UPDATE chainsink.cursor SET lane = {main} WHERE lane = {back_fill}"
    ))?;
    delete_stale_downloads(connection, schema, &scope)?;
    locks::without_queueing(connection, |connection| {
        let stand_ins = schema.ties.stand_ins.iter().filter(|stand_in| scope.adds(stand_in.instead_of));
        empty(connection, &stand_ins.map(|stand_in| stand_in.table).collect_vec())?;
        for column in
            schema.ties.columns.iter().filter(|column| column.is_required && scope.adds(column.needs))
        {
            let (table, name, proof) = (quote(column.table.name), quote(column.name), ddl::proof_of(column));
            connection.run(&format!(
                "ALTER TABLE {table} ADD CONSTRAINT {proof} CHECK ({name} IS NOT NULL) NO INHERIT NOT VALID"
            ))?;
        }
        Ok(())
    })?;
    admit_waiting(connection)
}

/// A fork may have undone a link while it was not in its table, and another may have its id now.
pub fn delete_stale_downloads(connection: &mut Connection, schema: &Schema, scope: &Scope) -> Result<()> {
    let mut downloads = schema.ties.downloads.iter().filter(|rows| scope.adds(rows.parent));
    downloads.try_for_each(|rows| orphans::delete_rows(connection, schema, rows.table, rows.is_stale))
}

/// The group with its parts, unless another one needs it.
pub fn to_drop(schema: &Schema, roster: &Roster, group: &'static Group) -> Result<Vec<&'static Group>> {
    let held = roster.all();
    let tied = |ties: &[(&'static Group, &'static Group)]| {
        ties.iter()
            .filter(|(other, to)| *to == group && other.is_in(&held))
            .map(|(other, _)| *other)
            .collect_vec()
    };
    let parts = tied(&schema.ties.parts);
    if let Some(Group { name, .. }) =
        tied(&schema.ties.groups).into_iter().find(|other| !parts.contains(other))
    {
        refuse!("the group {name} needs {}", group.name; "first run chainsink drop {name}");
    }
    Ok([vec![group], parts].concat())
}

/// Leaves the tables as if they had never had the groups. What users have built on them stays.
pub fn remove(connection: &mut Connection, schema: &Schema, groups: &[&Group]) -> Result<()> {
    let roster = Roster::read(connection)?;
    let scopes = |held: &[String]| {
        let left = held.iter().filter(|name| groups.iter().all(|group| group.name != *name));
        (Scope::of(schema, held), Scope::of(schema, &left.cloned().collect_vec()))
    };
    let ((before, after), (main_before, main_after)) = (scopes(&roster.begun()), scopes(&roster.main));
    let is_due = |stand_in: &&StandIn| {
        after.keeps(stand_in.table) && !before.keeps(stand_in.table) && !main_before.keeps(stand_in.table)
    };
    let stand_ins = schema.ties.stand_ins.iter().filter(is_due).collect_vec();
    if let Some(StandIn { table, instead_of, .. }) = stand_ins.first()
        && books::pruned_to(connection, Lane::Main)? > 0
    {
        let name = table.group.name;
        refuse!(
            "the group {name} would lack the rows of {} that are pruned", instead_of.name;
            "first run chainsink drop {name}; added again, it keeps what it needs itself"
        );
    }
    let lost =
        schema.ties.columns.iter().filter(|column| before.has(column.needs) && !after.has(column.needs));
    let lost = lost.filter(|column| after.keeps(column.table)).collect_vec();
    let is_emptied = |table: &&Table| {
        (before.keeps(table) || main_before.keeps(table)) && !after.keeps(table) && !main_after.keeps(table)
    };
    let emptied = schema.tables.iter().copied().filter(is_emptied).collect_vec();
    // All that locks readers out comes first, since it may take many tries.
    locks::without_queueing(connection, |connection| {
        for table in &emptied {
            connection.run(&format!("LOCK TABLE {}", only(table)))?;
        }
        for column in lost.iter().filter(|column| column.is_required) {
            connection.run(&ddl::require(column, false))?;
        }
        Ok(())
    })?;
    // These statements read whole tables.
    connection.run("SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on")?;
    for column in lost {
        let (table, name, rows) = (quote(column.table.name), quote(column.name), column.rows);
        connection
            .run(&format!("UPDATE ONLY {table} SET {name} = NULL WHERE {name} IS NOT NULL AND ({rows})"))?;
    }
    for (table, _) in schema.ties.marks.iter().filter(|(_, by)| before.has(by) && !after.has(by)) {
        let marks = table.marks.iter().map(|mark| quote(mark.name)).collect_vec();
        let (table, changes) =
            (quote(table.name), marks.iter().map(|mark| format!("{mark} = NULL")).join(", "));
        connection.run(&format!(
            "UPDATE ONLY {table} SET {changes} WHERE num_nonnulls({}) > 0",
            marks.join(", ")
        ))?;
    }
    // A table's rows end where the lane that writes it from now on stands.
    let end_of = |connection: &mut Connection, table: &Table| {
        let lane = if main_after.keeps(table) { Lane::Main } else { Lane::BackFill };
        let position = books::stored(connection, lane)?.map(|stored| stored.position).unwrap_or_default();
        anyhow::Ok(schema.counter_of(table).map(|counter| pages::next_id(&position, counter)))
    };
    for StandIn { table, query, .. } in stand_ins {
        let (end, table) = (end_of(connection, table)?.unwrap_or(1), quote(table.name));
        let rows =
            ddl::on_own_rows(schema, &[], &format!("SELECT * FROM ({query}) AS rows WHERE id < {end}"));
        connection.run(&format!("INSERT INTO {table} {rows}"))?;
    }
    for (table, _) in schema.ties.shared.iter().filter(|(table, _)| after.keeps(table)) {
        if let Some(end) = end_of(connection, table)?.filter(|_| !main_after.keeps(table)) {
            connection.run(&format!("DELETE FROM {} WHERE id >= {end}", only(table)))?;
        }
    }
    empty(connection, &emptied)?;
    pooled::delete_unused(connection, schema)?;
    if schema.spends.as_ref().is_some_and(|spends| !after.keeps(spends.mark.table)) {
        connection
            .run("UPDATE chainsink.state SET pruned_to = 0; UPDATE chainsink.cursor SET horizon = NULL")?;
    }
    let names = groups.iter().map(|group| group.name).collect_vec();
    connection.execute("DELETE FROM chainsink.cursor WHERE table_group = ANY ($1)", args![names])?;
    admit_waiting(connection)
}

fn empty(connection: &mut Connection, tables: &[&Table]) -> Result<()> {
    let names = tables.iter().map(|table| only(table)).join(", ");
    if names.is_empty() {
        return Ok(());
    }
    match connection.run(&format!("TRUNCATE {names} RESTART IDENTITY")) {
        Err(error) if has_state(&error, REFERRED_TO) => {
            Err(error).hint("drop that foreign key, and add it again afterwards; nothing was changed")
        }
        emptied => emptied.map(drop),
    }
}

/// Whether the column has been back-filled, and is not yet `NOT NULL`.
pub fn awaits_proof(connection: &mut Connection, column: &TiedColumn) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = to_regclass($1) AND conname = $2)";
    Ok(connection.one::<(bool,)>(sql, args![quote(column.table.name), ddl::proof_of(column)])?.0)
}

/// Makes such columns `NOT NULL`. Not part of a transaction: the table is read while a constraint is
/// validated, which keeps no reader out.
pub fn require_columns(pool: &Pool, schema: &Schema) -> Result<()> {
    for column in schema.ties.columns.iter().filter(|column| column.is_required) {
        if awaits_proof(&mut *pool.lease()?, column)? {
            let (table, proof) = (quote(column.table.name), ddl::proof_of(column));
            pool.lease()?.run(&format!("ALTER TABLE {table} VALIDATE CONSTRAINT {proof}"))?;
            pool.change_tables(|connection| connection.run(&ddl::require(column, true)))?;
        }
    }
    Ok(())
}
