//! Builds the indexes that only readers need, while blocks are written.
//!
//! The address index of a large chain takes longer than any other, and following never asks it. So following may begin
//! without it. The same steps replace the hash indexes that release 0.1.0 has on text.
//!
//! An index is built concurrently under a temporary name, and then takes the place of the old one, if there is any, in one
//! short transaction. So an index with its real name is always valid. Nothing records how far the work got: a temporary
//! index that is valid is put in place, and one that is not is dropped and built again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_engine::schema::{Index, IndexKind, Table};
use tracing::info;

use crate::args;
use crate::server::connection::{Connection, Tether};
use crate::server::locks;
use crate::server::pool::Pool;
use crate::server::writer_lock::SESSIONS_LOCK;
use crate::tables::ddl;
use crate::tables::ddl::quote;

/// Whether no constraint needs an index of this kind, and no rollback finds its rows by one.
pub fn may_be_late(index: &Index) -> bool {
    matches!(index.kind, IndexKind::Equality | IndexKind::Hex | IndexKind::Prefix)
}

pub fn temporary_name(index: &Index) -> String {
    format!("chainsink_new_{}", index.name)
}

/// What the catalog says of one index.
struct Found {
    is_valid: bool,
    is_hash: bool,
}

/// It takes no lock on the table or the index.
fn find(connection: &mut Connection, table: &Table, name: &str) -> Result<Option<Found>> {
    let sql = "SELECT indisvalid, amname = 'hash'
               FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam
               WHERE indrelid = to_regclass($1) AND relname = $2::text::name";
    let row = connection.all::<(bool, bool)>(sql, args![quote(table.name), name])?.pop();
    Ok(row.map(|(is_valid, is_hash)| Found { is_valid, is_hash }))
}

fn late_indexes_of<'a>(tables: &'a [&'static Table]) -> impl Iterator<Item = (&'a Table, &'a Index)> {
    let all = tables.iter().flat_map(|&table| table.indexes.iter().map(move |index| (table, index)));
    all.filter(|(_, index)| may_be_late(index))
}

/// The names of those that readers still have to do without.
pub fn missing(connection: &mut Connection, tables: &[&'static Table]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (table, index) in late_indexes_of(tables) {
        if find(connection, table, &index.name)?.is_none() {
            names.push(index.name.to_string());
        }
    }
    Ok(names)
}

/// Builds those that are missing or outdated, and drops what an interrupted build has left.
pub fn build(connection: &mut Connection, tables: &[&'static Table]) -> Result<()> {
    late_indexes_of(tables).try_for_each(|(table, index)| {
        build_one(connection, table, index).with_context(|| format!("cannot build the index {}", index.name))
    })
}

/// The same beside a sync that follows the tip. It closes its connection, so give it a pool of its own.
pub fn build_in_background(pool: Pool, tables: &[&'static Table]) -> Result<()> {
    let mut connection = pool.lease()?;
    // The build may wait for a user's long query, and that must not be reported as a blocked sync.
    connection.run(&format!("SELECT pg_advisory_unlock_shared({SESSIONS_LOCK})"))?;
    let _giving_way = GivingWay::new(&mut connection)?;
    build(&mut connection, tables)
}

fn build_one(connection: &mut Connection, table: &Table, index: &Index) -> Result<()> {
    let (began, temporary) = (Instant::now(), temporary_name(index));
    let is_wanted = match find(connection, table, &index.name)? {
        Some(old) => old.is_hash && ddl::is_radix_tree(table, index),
        None => true,
    };
    let left_over = find(connection, table, &temporary)?;
    let is_built = is_wanted && left_over.as_ref().is_some_and(|left_over| left_over.is_valid);
    let (name, temporary) = (quote(&index.name), quote(&temporary));
    if left_over.is_some() && !is_built {
        connection.run(&format!("DROP INDEX CONCURRENTLY IF EXISTS {temporary}"))?;
    }
    if !is_wanted {
        return Ok(());
    }
    if !is_built {
        info!("building the index {}, which also waits for the transactions that are open now", index.name);
        connection.run(&ddl::define_index(table, index, &format!("CONCURRENTLY {temporary}")))?;
    }
    if index.kind == IndexKind::Hex {
        // The planner has statistics on an expression only from an analysis that finds its index.
        connection.run(&format!("ANALYZE {}", quote(table.name)))?;
    }
    let comment = ddl::comment_on(index).unwrap_or_default();
    let swap = format!("DROP INDEX IF EXISTS {name}; ALTER INDEX {temporary} RENAME TO {name}; {comment}");
    locks::in_transaction(connection, |connection| locks::run_ddl(connection, &swap))?;
    info!("built the index {} in {:.1?}", index.name, began.elapsed());
    Ok(())
}

/// Names a connection as the [background build](Tether::background_pid), for as long as it lives.
struct GivingWay(Arc<Tether>);

impl GivingWay {
    fn new(connection: &mut Connection) -> Result<Self> {
        let tether = connection.tether();
        tether.background_pid.store(connection.backend_pid()?, Ordering::Relaxed);
        Ok(Self(tether))
    }
}

impl Drop for GivingWay {
    fn drop(&mut self) {
        self.0.background_pid.store(0, Ordering::Relaxed);
    }
}
