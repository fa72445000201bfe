//! Builds indexes, constraints and statistics, once history is loaded.
//!
//! That takes hours on a large chain, and may be interrupted. Nothing records how far it got. Each step is instead "build
//! this if the catalog lacks it", so a second run does exactly what the first left undone, and an index that a user has
//! dropped comes back too.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_engine::keys::{KeySpace, Part};
use chainsink_engine::schema::{DependentColumn, Index, IndexKey, IndexKind, PrunedRows, Schema, Table};
use chainsink_engine::{Phase, Progress, Scope, Stage};
use itertools::Itertools;
use tracing::{debug, info};

use crate::args;
use crate::bookkeeping::lanes::LaneContext;
use crate::server::connection::Connection;
use crate::server::pool::Pool;
use crate::tables::ddl::quote;
use crate::tables::{ddl, late_indexes, replication};

/// A table below this size is not worth spreading over connections.
const SMALL_TABLE_BYTES: u64 = 1 << 20;
/// A table below this size is indexed in a moment, so nothing is gained by putting that off.
const PUT_OFF_BYTES: i64 = 16 << 20;
/// What a build costs on an empty table, as bytes to scan.
const STEP_COST: u64 = 256 << 10;

struct Unfinished {
    table: &'static Table,
    bytes: u64,
    /// Attaches the table's constraints. It has to wait for the table's builds.
    finish: String,
    builds_left: AtomicUsize,
}

struct Build<'a> {
    on: &'a Unfinished,
    indexes: Vec<Index>,
    cost: u64,
}

struct Catalog {
    bytes: HashMap<String, i64>,
    without_autovacuum: HashSet<String>,
    constraints: HashSet<String>,
    published: HashSet<String>,
    /// The indexes that are left to [`late_indexes`].
    put_off: Vec<Index>,
}

impl Catalog {
    fn read(connection: &mut Connection, namespace: &str) -> Result<Self> {
        let relations: Vec<(String, i64, bool, bool)> = connection.all(
            "SELECT relname::text, CASE relkind WHEN 'r' THEN pg_relation_size(oid) ELSE 0 END,
                 coalesce('autovacuum_enabled=false' = ANY (reloptions), false),
                 oid IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u'))
             FROM pg_class WHERE relnamespace IN (quote_ident($1)::regnamespace, to_regnamespace('chainsink'))
                 AND pg_table_is_visible(oid)",
            args![namespace],
        )?;
        let sql = "SELECT array(SELECT tablename::text FROM pg_publication_tables WHERE schemaname IN ($1, 'chainsink'))";
        Ok(Self {
            published: connection.value::<Vec<String>>(sql, args![namespace])?.into_iter().collect(),
            without_autovacuum: relations.iter().filter(|row| row.2).map(|row| row.0.clone()).collect(),
            constraints: relations.iter().filter(|row| row.3).map(|row| row.0.clone()).collect(),
            bytes: relations.into_iter().map(|row| (row.0, row.1)).collect(),
            put_off: Vec::new(),
        })
    }

    fn lacks(&self, index: &Index) -> bool {
        !self.bytes.contains_key(&*index.name)
    }

    fn missing(&self, table: &Table) -> Vec<Index> {
        let is_put_off = |index: &Index| self.put_off.iter().any(|late| late.name == index.name);
        table.all_indexes().filter(|index| self.lacks(index) && !is_put_off(index)).collect()
    }
}

/// The table's indexes that a load cannot do without, because it changes rows that it has stored.
pub fn early_indexes(schema: &Schema, scope: &Scope, table: &'static Table) -> Vec<Index> {
    let pruned = schema.pruning.as_ref().filter(|pruning| pruning.tables.contains(&table));
    let column = match pruned.map(|pruning| pruning.rows) {
        // The chain's own SQL prunes them, and may use any index.
        Some(PrunedRows::OldBlocks) => return table.all_indexes().collect(),
        Some(PrunedRows::SpentOutputs { contents: (contents, output), .. }) if contents == table => {
            writes_outputs(schema, scope).then_some(output)
        }
        // The chain's own SQL also keeps its internal tables up to date.
        _ if table.is_internal() => return table.indexes.to_vec(),
        _ => (!table.marks.is_empty()).then_some("id"),
    };
    table.all_indexes().filter(|index| column.is_some_and(|column| index.is_on(column))).collect()
}

/// Whether following can do without the index: neither pruning nor a look-up of keys may use it.
pub fn only_readers_need(schema: &Schema, scope: &Scope, table: &'static Table, index: &Index) -> bool {
    let is_indexed = |sql: &str| {
        index.keys.iter().any(|key| match key {
            IndexKey::Column(name) => ddl::mentions(sql, name),
            _ => true,
        })
    };
    let may_use = |space: &&KeySpace| {
        let parts = space.key.iter().map(|&part| {
            let (Part::Number(sql)
            | Part::Amount(sql)
            | Part::Bytes(sql, _)
            | Part::Rest(sql)
            | Part::Name(sql)) = part;
            sql
        });
        // A column may have the name of its table, so that name is taken out where it stands for the table.
        let conditions = format!("JOIN {} ", space.from).replace(&format!("JOIN {} ", table.name), "");
        ddl::mentions(space.from, table.name) && parts.chain([&*conditions]).any(is_indexed)
    };
    // Keys are looked up by their bytes, and never in hexadecimal.
    let serves_keys = index.kind != IndexKind::Hex && schema.key_spaces.iter().any(may_use);
    let is_early = early_indexes(schema, scope, table).iter().any(|early| early.name == index.name);
    late_indexes::may_be_late(index) && !serves_keys && !is_early
}

/// Builds the [`early_indexes`] that are missing.
pub fn build_early(
    connection: &mut Connection,
    &LaneContext { schema, ref scope, .. }: &LaneContext<'_>,
    tables: &[&'static Table],
) -> Result<()> {
    let catalog = Catalog::read(connection, schema.namespace)?;
    for &table in tables {
        for index in early_indexes(schema, scope, table).iter().filter(|index| catalog.lacks(index)) {
            connection.run(&ddl::create_index(table, index))?;
            if schema.is_pruned(table) || table.is_internal() {
                // Without a vacuum, the room of deleted and updated rows would not be used again.
                connection.run(&format!("ALTER TABLE {} RESET (autovacuum_enabled)", quote(table.name)))?;
            }
        }
    }
    Ok(())
}

/// Makes empty tables as they were before the first load, but for their constraints.
pub fn begin_loading(connection: &mut Connection, tables: &[&Table]) -> Result<()> {
    drop_spare(connection, tables.iter().flat_map(|table| table.indexes))?;
    let changes = tables
        .iter()
        .map(|table| format!("ALTER TABLE {} SET (autovacuum_enabled = false);", quote(table.name)));
    connection.run(&{ changes }.join(" ")).map(drop)
}

/// Drops those of the indexes that no constraint needs. [`build_missing`] builds them again.
pub fn drop_spare<'a>(connection: &mut Connection, indexes: impl Iterator<Item = &'a Index>) -> Result<()> {
    let spare = indexes.filter(|index| ddl::attach_constraint(index).is_none());
    let names = spare.flat_map(|index| [index.name.to_string(), late_indexes::temporary_name(index)]);
    let drops = names.map(|name| format!("DROP INDEX IF EXISTS {};", quote(&name))).join(" ");
    connection.run(&drops).map(drop)
}

/// `stage` is the one that the tables are in. Once they have been ready, autovacuum is the user's to switch off.
/// The indexes for which `can_wait` holds are left out if their table is large.
pub fn build_missing(
    pool: &Pool,
    tables: &[&'static Table],
    stage: Stage,
    can_wait: impl Fn(&'static Table, &Index) -> bool,
    progress: &Progress,
) -> Result<()> {
    let began = Instant::now();
    let mut catalog = Catalog::read(&mut *pool.lease()?, pool.namespace())?;
    for &table in tables {
        if catalog.bytes.get(table.name).is_some_and(|&bytes| bytes >= PUT_OFF_BYTES) {
            catalog.put_off.extend(table.indexes.iter().filter(|index| can_wait(table, index)).cloned());
        }
    }
    let unfinished = |&table: &&'static Table| {
        let finish = finish(table, &catalog, stage);
        let bytes = catalog.bytes.get(table.name).map_or(0, |&bytes| bytes as u64);
        let is_done = finish.is_empty() && catalog.missing(table).is_empty();
        (!is_done).then(|| Unfinished { table, bytes, finish, builds_left: AtomicUsize::new(0) })
    };
    let tables: Vec<Unfinished> = tables.iter().filter_map(unfinished).collect();
    if tables.is_empty() {
        return Ok(());
    }
    let builds: Vec<Build<'_>> = tables.iter().flat_map(|table| builds(table, &catalog)).collect();
    progress.begin(Phase::Indexing, builds.iter().map(|build| build.cost).sum());
    let work = |build: &Build<'_>| {
        run_build(pool, build).with_context(|| format!("cannot index the table {}", build.on.table.name))
    };
    pool.run_largest_first(builds, |build| build.cost, progress, work)?;
    info!("indexed and analysed {} tables in {:.1?}", tables.len(), began.elapsed());
    Ok(())
}

fn run_build(pool: &Pool, build: &Build<'_>) -> Result<()> {
    let run = |connection: &mut Connection, sql: &str| {
        let began = Instant::now();
        // A lost step is simply done again, and the last commit of all waits for the disk.
        let ran = connection.run(&format!("SET LOCAL synchronous_commit = off; {sql}"));
        debug!("{:.3?}: {sql}", began.elapsed());
        ran.map(drop)
    };
    let Unfinished { table, finish, builds_left, .. } = build.on;
    let mut connection = pool.lease()?;
    run(&mut connection, &build.indexes.iter().map(|index| ddl::create_index(table, index)).join("; "))?;
    if builds_left.fetch_sub(1, Ordering::AcqRel) > 1 {
        return Ok(());
    }
    run(&mut connection, &format!("ANALYZE {}", quote(table.name)))?;
    drop(connection);
    if finish.is_empty() { Ok(()) } else { pool.change_tables(|connection| run(connection, finish)) }
}

fn finish(table: &Table, catalog: &Catalog, stage: Stage) -> String {
    let loose = table.all_indexes().filter(|index| !catalog.constraints.contains(&*index.name));
    let mut changes = loose.filter_map(|index| ddl::attach_constraint(&index)).collect_vec();
    let gets_key = !changes.is_empty() && !catalog.published.contains(table.name);
    if stage != Stage::Ready && catalog.without_autovacuum.contains(table.name) {
        changes.push("RESET (autovacuum_enabled)".to_owned());
    }
    if changes.is_empty() {
        return String::new();
    }
    let identity =
        if gets_key { replication::identify_by_key(table).unwrap_or_default() } else { String::new() };
    format!("ALTER TABLE {} {}; {identity}", ddl::only(table), changes.join(", "))
}

fn builds<'a>(on: &'a Unfinished, catalog: &Catalog) -> Vec<Build<'a>> {
    let cost = |index: &Index| match index.kind {
        IndexKind::Equality => STEP_COST + 6 * on.bytes,
        IndexKind::Prefix => STEP_COST + 4 * on.bytes,
        IndexKind::Sparse | IndexKind::Ranges => STEP_COST + on.bytes,
        _ => STEP_COST + 2 * on.bytes,
    };
    let build =
        |indexes: Vec<Index>| Build { on, cost: STEP_COST + indexes.iter().map(cost).sum::<u64>(), indexes };
    let builds: Vec<_> = match catalog.missing(on.table) {
        missing if on.bytes < SMALL_TABLE_BYTES || missing.is_empty() => vec![build(missing)],
        missing => missing.into_iter().map(|index| build(vec![index])).collect(),
    };
    on.builds_left.store(builds.len(), Ordering::Relaxed);
    builds
}

/// Whether the column has been back-filled, and is not yet `NOT NULL`.
pub fn awaits_proof(connection: &mut Connection, column: &DependentColumn) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = to_regclass($1) AND conname = $2)";
    Ok(connection.one::<(bool,)>(sql, args![quote(column.table.name), ddl::proof_of(column)])?.0)
}

/// Makes such columns `NOT NULL`. Not part of a transaction: the table is read while a constraint is
/// validated, which keeps no reader out.
pub fn require_columns(pool: &Pool, schema: &Schema) -> Result<()> {
    for column in schema.dependent_columns().filter(|column| column.is_required) {
        if awaits_proof(&mut *pool.lease()?, column)? {
            let (table, proof) = (quote(column.table.name), ddl::proof_of(column));
            pool.lease()?.run(&format!("ALTER TABLE {table} VALIDATE CONSTRAINT {proof}"))?;
            pool.change_tables(|connection| connection.run(&ddl::require(column, true)))?;
        }
    }
    Ok(())
}

/// Whether the scope writes the table of outputs that the schema's spends mark.
pub fn writes_outputs(schema: &Schema, scope: &Scope) -> bool {
    schema.spends.as_ref().is_some_and(|spends| scope.writes(spends.mark.table))
}
