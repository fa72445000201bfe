//! Adding groups to a database that has rows, and emptying them. Each function is part of a transaction.

use anyhow::{Result, ensure};
use chainsink_engine::schema::{DependentColumn, Event, Group, Schema, Table};
use chainsink_engine::{Scope, WithHint, refuse};
use itertools::Itertools;

use crate::args;
use crate::bookkeeping::lanes::{GroupsByLane, Lane};
use crate::bookkeeping::{journal_pages, lanes, metadata};
use crate::server::connection::Connection;
use crate::server::errors::has_state;
use crate::server::locks;
use crate::tables::ddl;
use crate::tables::ddl::{only, quote};
use crate::undo::orphans;

const REFERRED_TO: &str = "0A000";

/// Notes that the group is to be back-filled. One whose rows do not come from the chain has nothing to catch up on.
pub fn add(connection: &mut Connection, schema: &Schema, group: &Group) -> Result<()> {
    if schema.is_filled_from_outside(group) {
        let sql = format!(
            "INSERT INTO chainsink.cursor (table_group, blocks, height, slot, hash, horizon)
             SELECT $1, blocks, height, slot, hash, horizon FROM chainsink.cursor WHERE lane = {} LIMIT 1",
            Lane::Main
        );
        return connection.execute(&sql, args![group.name]).map(drop);
    }
    let sql = format!("INSERT INTO chainsink.cursor (table_group, lane) VALUES ($1, {})", Lane::Waiting);
    connection.execute(&sql, args![group.name])?;
    lanes::admit_waiting(connection)
}

/// Makes the back-filled groups move with the others. Theirs is the journal that has the ids of both.
pub fn hand_over(connection: &mut Connection, schema: &Schema) -> Result<()> {
    let (main, back_fill) = (Lane::Main, Lane::BackFill);
    let groups_by_lane = GroupsByLane::read(connection)?;
    let scope = groups_by_lane.scope(schema, back_fill);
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
    connection.run_at(schema, &Event::BackFilled(&scope))?;
    let mut no_longer_kept = groups_by_lane.scope(schema, main).written().to_vec();
    no_longer_kept.retain(|table| !scope.keeps(table));
    locks::without_queueing(connection, |connection| {
        empty(connection, &no_longer_kept)?;
        for column in
            schema.dependent_columns().filter(|column| column.is_required && scope.adds(column.needs))
        {
            let (table, name, proof) = (quote(column.table.name), quote(column.name), ddl::proof_of(column));
            connection.run(&format!(
                "ALTER TABLE {table} ADD CONSTRAINT {proof} CHECK ({name} IS NOT NULL) NO INHERIT NOT VALID"
            ))?;
        }
        Ok(())
    })?;
    lanes::admit_waiting(connection)
}

/// The group with its parts, unless another one needs it.
pub fn to_drop(
    schema: &Schema,
    groups_by_lane: &GroupsByLane,
    group: &'static Group,
) -> Result<Vec<&'static Group>> {
    let held = groups_by_lane.all();
    if let Some(Group { name, .. }) = schema.groups_needing(group).find(|other| other.is_in(&held)) {
        refuse!("the group {name} needs {}", group.name; "first run chainsink drop {name}");
    }
    Ok([group].into_iter().chain(schema.parts_of(group).filter(|part| part.is_in(&held))).collect())
}

/// What a database keeps, before or after some groups are dropped.
struct Kept {
    /// By the main lane alone.
    main: Scope,
    /// By it and a back-fill together.
    all: Scope,
}

impl Kept {
    fn without(schema: &Schema, groups_by_lane: &GroupsByLane, dropped: &[&Group]) -> Self {
        let scope = |mut held: Vec<String>| {
            held.retain(|name| dropped.iter().all(|group| group.name != name));
            Scope::of(schema, &held)
        };
        Self { main: scope(groups_by_lane.main.clone()), all: scope(groups_by_lane.begun()) }
    }

    fn has_rows_in(&self, table: &Table) -> bool {
        self.main.keeps(table) || self.all.keeps(table)
    }

    /// The id before which the table's rows end, which is where the lane that writes it stands.
    fn end_of(&self, connection: &mut Connection, schema: &Schema, table: &Table) -> Result<Option<u64>> {
        let lane = if self.main.keeps(table) { Lane::Main } else { Lane::BackFill };
        let position = metadata::stored(connection, lane)?.map(|stored| stored.position).unwrap_or_default();
        Ok(schema.counter_of(table).map(|counter| journal_pages::next_id(&position, counter)))
    }
}

/// Leaves the tables as if they had never had the groups. What users have built on them stays.
pub fn remove(connection: &mut Connection, schema: &Schema, groups: &[&Group]) -> Result<()> {
    let groups_by_lane = GroupsByLane::read(connection)?;
    let (before, after) =
        (Kept::without(schema, &groups_by_lane, &[]), Kept::without(schema, &groups_by_lane, groups));
    let tables = |is_listed: &dyn Fn(&Table) -> bool| {
        schema.tables.iter().copied().filter(|table| is_listed(table)).collect_vec()
    };
    let emptied = tables(&|table| before.has_rows_in(table) && !after.has_rows_in(table));
    let needed = tables(&|table| !before.has_rows_in(table) && after.all.keeps(table));
    let left_to_back_fill =
        tables(&|table| before.main.keeps(table) && !after.main.keeps(table) && after.all.keeps(table));
    let is_lost = |column: &&DependentColumn| {
        before.all.has(column.needs) && !after.all.has(column.needs) && after.all.keeps(column.table)
    };
    let lost_columns = schema.dependent_columns().filter(is_lost).collect_vec();
    if let Some(Table { group: Group { name, .. }, .. }) = needed.first()
        && metadata::pruned_to(connection, Lane::Main)? > 0
    {
        refuse!(
            "the group {name} would lack the rows of {} that are pruned", groups[0].name;
            "first run chainsink drop {name}; added again, it keeps what it needs itself"
        );
    }

    lock_readers_out(connection, &emptied, &lost_columns)?;
    // These statements read whole tables.
    connection.run("SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on")?;
    for column in lost_columns {
        let (table, name, rows) = (only(column.table), quote(column.name), column.rows);
        connection.run(&format!("UPDATE {table} SET {name} = NULL WHERE {name} IS NOT NULL AND ({rows})"))?;
    }
    for table in needed {
        let end = after.end_of(connection, schema, table)?.unwrap_or(1);
        for query in schema.sql_at(&Event::TableNeeded(table)) {
            let rows =
                ddl::on_own_rows(schema, &[], &format!("SELECT * FROM ({query}) AS rows WHERE id < {end}"));
            connection.run(&format!("INSERT INTO {} {rows}", quote(table.name)))?;
        }
    }
    for table in left_to_back_fill {
        if let Some(end) = after.end_of(connection, schema, table)? {
            connection.run(&format!("DELETE FROM {} WHERE id >= {end}", only(table)))?;
        }
    }
    empty(connection, &emptied)?;
    orphans::delete_unused(connection, schema)?;
    if schema.spends.as_ref().is_some_and(|spends| !after.all.keeps(spends.mark.table)) {
        connection
            .run("UPDATE chainsink.state SET pruned_to = 0; UPDATE chainsink.cursor SET horizon = NULL")?;
    }
    let names = groups.iter().map(|group| group.name).collect_vec();
    connection.execute("DELETE FROM chainsink.cursor WHERE table_group = ANY ($1)", args![names])?;
    lanes::admit_waiting(connection)
}

/// All that locks readers out comes before the slow work, since it may take many tries.
fn lock_readers_out(
    connection: &mut Connection,
    emptied: &[&Table],
    lost_columns: &[&DependentColumn],
) -> Result<()> {
    locks::without_queueing(connection, |connection| {
        for table in emptied {
            connection.run(&format!("LOCK TABLE {}", only(table)))?;
        }
        for column in lost_columns.iter().filter(|column| column.is_required) {
            connection.run(&ddl::require(column, false))?;
        }
        Ok(())
    })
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
