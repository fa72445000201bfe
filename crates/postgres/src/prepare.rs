//! After history: indexes, constraints and statistics. Every step is "build this if it is missing", so an
//! interrupted run resumes by itself.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_engine::schema::{Index, IndexKind, Table};
use chainsink_engine::{Phase, Progress, on_threads};
use itertools::Itertools;
use parking_lot::Mutex;
use tracing::{debug, info};

use crate::connection::{Connection, args};
use crate::ddl::{self, quote};
use crate::pool::Pool;
use crate::roster::Course;
use crate::{index, prune, replication};

/// A table below this size is not worth spreading over connections.
const SMALL_TABLE_BYTES: u64 = 1 << 20;
/// What a build costs on an empty table, as bytes to scan.
const STEP_COST: u64 = 256 << 10;

struct Unprepared {
    table: &'static Table,
    bytes: u64,
    /// Attaches the table's constraints. It has to wait for the table's builds.
    finish: String,
    builds_left: AtomicUsize,
}

struct Build<'a> {
    on: &'a Unprepared,
    indexes: Vec<Index>,
    cost: u64,
}

struct Catalog {
    bytes: HashMap<String, i64>,
    loading: HashSet<String>,
    constraints: HashSet<String>,
    published: HashSet<String>,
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
            loading: relations.iter().filter(|row| row.2).map(|row| row.0.clone()).collect(),
            constraints: relations.iter().filter(|row| row.3).map(|row| row.0.clone()).collect(),
            bytes: relations.into_iter().map(|row| (row.0, row.1)).collect(),
        })
    }

    fn missing(&self, table: &Table) -> Vec<Index> {
        table.all_indexes().filter(|index| !self.bytes.contains_key(&*index.name)).collect()
    }
}

/// Builds the indexes that marks and pruning need, ahead of the others.
pub fn index_early(connection: &mut Connection, course: &Course<'_>) -> Result<()> {
    let catalog = Catalog::read(connection, course.schema.namespace)?;
    let pruning = prune::rule(course).filter(|(_, outputs)| course.scope.writes(outputs));
    let contents = pruning.map(|(pruning, _)| pruning.contents);
    for &table in course.scope.written() {
        let by_output = contents.filter(|(contents, _)| *contents == table).map(|(_, column)| column);
        let Some(column) = by_output.or((!table.marks.is_empty()).then_some("id")) else { continue };
        for index in catalog.missing(table).iter().filter(|index| index.columns == [column]) {
            let sql = index::plan(connection, table, index, 0)?;
            connection.run(&sql)?;
            if pruning.is_some() {
                // Or the room of pruned rows would not be used again.
                connection.run(&format!("ALTER TABLE {} RESET (autovacuum_enabled)", quote(table.name)))?;
            }
        }
    }
    Ok(())
}

/// Makes empty tables as they were before the first load, but for their constraints.
pub fn begin_loading(connection: &mut Connection, tables: &[&Table]) -> Result<()> {
    drop_spare_indexes(connection, tables)?;
    let changes = tables
        .iter()
        .map(|table| format!("ALTER TABLE {} SET (autovacuum_enabled = false);", quote(table.name)));
    connection.run(&{ changes }.join(" ")).map(drop)
}

/// Drops the indexes that no constraint needs. `run` builds them again.
pub fn drop_spare_indexes(connection: &mut Connection, tables: &[&Table]) -> Result<()> {
    let spare =
        tables.iter().flat_map(|table| table.indexes).filter(|index| ddl::attach_constraint(index).is_none());
    let drops = spare.map(|index| format!("DROP INDEX IF EXISTS {};", quote(&index.name))).join(" ");
    connection.run(&drops).map(drop)
}

/// `first` says that the tables have never been prepared; later, only a dropped index makes work.
pub fn run(pool: &Pool, tables: &[&'static Table], first: bool, progress: &Progress) -> Result<()> {
    let began = Instant::now();
    let catalog = Catalog::read(&mut *pool.lease()?, pool.namespace())?;
    let is_loading = |table: &Table| {
        // A pruned table is vacuumed from the start.
        let lacks_key = table.id_index().is_some_and(|index| !catalog.constraints.contains(&*index.name));
        first && (catalog.loading.contains(table.name) || lacks_key)
    };
    let tables = tables.iter().filter(|table| is_loading(table) || !catalog.missing(table).is_empty());
    let tables: Vec<Unprepared> = tables
        .map(|table| {
            let finish = finish(table, &catalog, is_loading(table));
            let bytes = catalog.bytes.get(table.name).map_or(0, |&bytes| bytes as u64);
            Unprepared { table, bytes, finish, builds_left: AtomicUsize::new(0) }
        })
        .collect();
    if tables.is_empty() {
        return Ok(());
    }
    let mut builds: Vec<Build<'_>> = tables.iter().flat_map(|table| builds(table, &catalog)).collect();
    // Largest first, so that no long build is left to run alone at the end.
    builds.sort_by_key(|build| build.cost);
    progress.begin(Phase::Indexing, builds.iter().map(|build| build.cost).sum());

    let queue = Mutex::new(builds);
    let work = || -> Result<()> {
        while let Some(build) = { queue.lock().pop() } {
            let built = run_build(pool, &build)
                .with_context(|| format!("cannot index the table {}", build.on.table.name));
            built.inspect_err(|_| queue.lock().clear())?;
            progress.advance(build.cost);
        }
        Ok(())
    };
    on_threads(pool.size(), work)?;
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
    let Unprepared { table, bytes, finish, builds_left } = build.on;
    let mut connection = pool.lease()?;
    let plans = build.indexes.iter().map(|index| index::plan(&mut connection, table, index, *bytes));
    let plans: Vec<String> = plans.try_collect()?;
    run(&mut connection, &plans.join("; "))?;
    if builds_left.fetch_sub(1, Ordering::AcqRel) > 1 {
        return Ok(());
    }
    run(&mut connection, &format!("ANALYZE {}", quote(table.name)))?;
    drop(connection);
    if finish.is_empty() { Ok(()) } else { pool.change_tables(|connection| run(connection, finish)) }
}

fn finish(table: &Table, catalog: &Catalog, is_loading: bool) -> String {
    let loose = table.all_indexes().filter(|index| !catalog.constraints.contains(&*index.name));
    let mut changes = loose.filter_map(|index| ddl::attach_constraint(&index)).collect_vec();
    let gets_key = !changes.is_empty() && !catalog.published.contains(table.name);
    if is_loading {
        changes.push("RESET (autovacuum_enabled)".to_owned());
    }
    if changes.is_empty() {
        return String::new();
    }
    let identity = replication::identify_by_key(table).filter(|_| gets_key).unwrap_or_default();
    format!("ALTER TABLE {} {}; {identity}", ddl::only(table), changes.join(", "))
}

fn builds<'a>(on: &'a Unprepared, catalog: &Catalog) -> Vec<Build<'a>> {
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
