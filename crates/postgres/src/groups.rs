//! Adding groups to a database that has rows, and emptying them. Each function is part of a transaction.

use anyhow::{Result, ensure};
use chainsink_engine::schema::{Downloads, Group, Ids, Schema, TiedColumn};
use chainsink_engine::{Scope, WithHint, refuse};
use itertools::Itertools;

use crate::connection::{Connection, args, sql_state};
use crate::ddl::{self, quote};
use crate::orphans;
use crate::roster::{Lane, Roster};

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
    let scope = Roster::read(connection)?.scope(schema, back_fill);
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
    // A fork may have undone a link while it was not in its table.
    for downloads in schema.ties.downloads.iter().filter(|rows| scope.adds(rows.parent)) {
        orphans::delete_rows(connection, schema, downloads.table, downloads.is_stale)?;
    }
    for column in schema.ties.columns.iter().filter(|column| column.is_required && scope.adds(column.needs)) {
        let (table, name, proof) = (quote(column.table.name), quote(column.name), ddl::proof_of(column));
        connection.run(&format!(
            "ALTER TABLE {table} ADD CONSTRAINT {proof} CHECK ({name} IS NOT NULL) NOT VALID"
        ))?;
    }
    admit_waiting(connection)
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

/// The groups that the database has, and that must be filled again because these come, go or are rebuilt.
pub fn to_refill(schema: &Schema, held: &[String], changed: &[&'static Group]) -> Vec<&'static Group> {
    let mut all = changed.to_vec();
    while let Some((group, _)) = schema
        .ties
        .refills
        .iter()
        .find(|(group, cause)| all.contains(cause) && group.is_in(held) && !all.contains(group))
    {
        all.push(group);
    }
    all.split_off(changed.len())
}

/// Refuses to number a group's rows anew while downloads name them.
pub fn check_ids_may_change(connection: &mut Connection, schema: &Schema, groups: &[&Group]) -> Result<()> {
    for Downloads { table, parent, .. } in
        schema.ties.downloads.iter().filter(|rows| groups.contains(&rows.parent))
    {
        if connection.one::<(bool,)>(&format!("SELECT EXISTS (TABLE {})", quote(table.name)), args![])?.0 {
            refuse!(
                "that changes the ids of the group {}, and rows of {} name them", parent.name, table.name;
                "first run chainsink drop {}; added again, it downloads what is still to be had", table.group.name
            );
        }
    }
    Ok(())
}

/// Adds groups again that were just removed.
pub fn refill(connection: &mut Connection, schema: &Schema, groups: &[&Group]) -> Result<()> {
    for group in groups {
        tracing::info!(
            "the group {} depends on that change, so it is emptied and will be back-filled",
            group.name
        );
    }
    groups.iter().try_for_each(|group| add(connection, schema, group))
}

/// Leaves the tables as if they had never had the groups. What users have built on them stays.
pub fn remove(connection: &mut Connection, schema: &Schema, groups: &[&Group]) -> Result<()> {
    let held = Roster::read(connection)?.begun();
    let left =
        held.iter().filter(|name| groups.iter().all(|group| group.name != *name)).cloned().collect_vec();
    let (before, after) = (Scope::of(schema, &held), Scope::of(schema, &left));
    let lost =
        schema.ties.columns.iter().filter(|column| before.has(column.needs) && !after.has(column.needs));
    let lost = lost.filter(|column| after.keeps(column.table)).collect_vec();
    // These statements read whole tables.
    connection.run("SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on")?;
    for column in lost {
        if column.is_required {
            connection.run(&ddl::require(column, false))?;
        }
        let (table, name, rows) = (quote(column.table.name), quote(column.name), column.rows);
        connection.run(&format!("UPDATE {table} SET {name} = NULL WHERE {name} IS NOT NULL AND ({rows})"))?;
    }
    let emptied = before.written().iter().filter(|table| !after.keeps(table));
    if let names @ [_, ..] = &emptied.map(|table| quote(table.name)).collect_vec()[..] {
        match connection.run(&format!("TRUNCATE {} RESTART IDENTITY", names.join(", "))) {
            Err(error) if sql_state(&error).as_deref() == Some(REFERRED_TO) => {
                return Err(error)
                    .hint("drop that foreign key, and add it again afterwards; nothing was changed");
            }
            emptied => emptied?,
        };
    }
    if schema.spends.as_ref().is_some_and(|spends| !after.keeps(spends.mark.table)) {
        connection
            .run("UPDATE chainsink.state SET pruned_to = 0; UPDATE chainsink.cursor SET horizon = NULL")?;
    }
    let names = groups.iter().map(|group| group.name).collect_vec();
    connection.execute("DELETE FROM chainsink.cursor WHERE table_group = ANY ($1)", args![names])?;
    admit_waiting(connection)
}

/// Whether the column has been back-filled, and is not yet `NOT NULL`.
pub fn awaits_proof(connection: &mut Connection, column: &TiedColumn) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = to_regclass($1) AND conname = $2)";
    Ok(connection.one::<(bool,)>(sql, args![quote(column.table.name), ddl::proof_of(column)])?.0)
}

/// Makes such columns `NOT NULL`. Not part of a transaction: the table is read while a constraint is
/// validated, which keeps no reader out.
pub fn require_columns(connection: &mut Connection, schema: &Schema) -> Result<()> {
    for column in schema.ties.columns.iter().filter(|column| column.is_required) {
        if awaits_proof(connection, column)? {
            let (table, proof) = (quote(column.table.name), ddl::proof_of(column));
            connection.run(&format!("ALTER TABLE {table} VALIDATE CONSTRAINT {proof}"))?;
            connection.run(&ddl::require(column, true))?;
        }
    }
    Ok(())
}
