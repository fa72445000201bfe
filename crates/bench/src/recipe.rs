//! The second baseline: the best published recipe, replayed in SQL with decoding counted as free.
//!
//! It gets every advantage that SQL can give it: the server reads the rows from its own disk, large tables
//! and the `UPDATE` are split over all cores, and empty tables are left alone.

use std::cmp::Reverse;
use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use chainsink_testkit::postgres::psql;

use super::contents::Contents;
use super::load::{Phases, Rival};
use super::session::Session;
use super::workbench::{Database, output_of, warm};

/// So many pieces for each core that none waits long for the last.
const PIECES_PER_CORE: u64 = 8;

/// cardano-db-sync's indexes and our address index, largest table first, from our own catalog.
pub const CLASSIC_INDEXES: &str = "
    SELECT definition FROM (
        SELECT pg_relation_size(indrelid) AS table_size, pg_relation_size(indexrelid) AS size,
            regexp_replace(pg_get_indexdef(indexrelid), ' WHERE .*', '') AS definition
        FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE relnamespace = 'public'::regnamespace
            AND relname NOT IN ('idx_tx_out_tx_id', 'idx_stake_address_view')
            AND (obj_description(oid, 'pg_class') IS DISTINCT FROM 'not in cardano-db-sync'
                OR relname = 'idx_tx_out_address')
        UNION ALL
        SELECT pg_relation_size('tx_out'), 0, 'CREATE INDEX idx_tx_out_tx_id ON tx_out (tx_id)'
        UNION ALL
        SELECT pg_relation_size('stake_address'), 0,
            'CREATE INDEX idx_stake_address_view ON stake_address USING hash (view)'
    ) AS classic
    ORDER BY table_size DESC, size DESC, definition";

pub struct Recipe {
    schema: String,
    phases: [(&'static str, Vec<String>); 5],
    files: Vec<PathBuf>,
}

const SPEEDUP: f64 = 1.5;

impl Recipe {
    pub fn rival(finished: &Database, contents: &Contents) -> Result<Option<Rival>> {
        let recipe = Self::of(finished, contents)?;
        let replay = Box::new(move |target: &Database| recipe.replay(target));
        Ok(Some(Rival { name: "the unlogged recipe", target: SPEEDUP, runs: usize::MAX, replay }))
    }

    /// Exports the rows of `finished` as text, without spent marks, and plans their load.
    pub fn of(finished: &Database, contents: &Contents) -> Result<Self> {
        let mut session = finished.session()?;
        let pieces = pieces(&mut session, contents, finished.bench.cores as u64)?;
        let set_logged =
            contents.filled_tables().map(|table| format!("ALTER TABLE {} SET LOGGED", table.name));
        let recipe = Self {
            schema: unlogged_schema(finished, contents)?,
            phases: [
                ("COPY", pieces.iter().map(|piece| piece.import.clone()).collect()),
                ("UPDATE", spent_mark_updates(&mut session, finished.bench.cores as u64)?),
                ("SET LOGGED", set_logged.collect()),
                ("indexes", session.column(CLASSIC_INDEXES)?),
                ("ANALYZE", contents.analyze_statements()),
            ],
            files: pieces.iter().map(|piece| finished.bench.server.cluster_dir().join(&piece.file)).collect(),
        };
        finished.in_parallel(&pieces.into_iter().map(|piece| piece.export).collect::<Vec<_>>())?;
        Ok(recipe)
    }

    pub fn replay(&self, target: &Database) -> Result<Phases> {
        self.files.iter().try_for_each(|file| warm(file))?;
        let start = Instant::now();
        psql(&target.bench.server, target.name, &self.schema)?;
        let mut phases = vec![("tables", start.elapsed().as_secs_f64())];
        for (name, statements) in &self.phases {
            let start = Instant::now();
            target.in_parallel(statements)?;
            phases.push((name, start.elapsed().as_secs_f64()));
        }
        Ok(phases)
    }
}

impl Drop for Recipe {
    fn drop(&mut self) {
        for file in &self.files {
            // Only frees the space early: whatever stays goes with the server's folder.
            let _ = fs::remove_file(file);
        }
    }
}

fn unlogged_schema(finished: &Database, contents: &Contents) -> Result<String> {
    let mut schema = output_of(finished.bench.program("pg_dump").args([
        "--section=pre-data",
        "--exclude-schema=chainsink",
        "--no-owner",
        "--no-comments",
        "--dbname",
        &finished.url(),
    ]))?;
    for table in contents.filled_tables() {
        let name = &table.name;
        schema =
            schema.replace(&format!("CREATE TABLE {name} ("), &format!("CREATE UNLOGGED TABLE {name} ("));
    }
    Ok(format!("BEGIN;\n{schema}\nCOMMIT;"))
}

/// A run of one table's pages, as a text file in the cluster: the one folder the server can surely use.
struct Piece {
    file: String,
    export: String,
    import: String,
    bytes: u64,
}

/// Largest first.
fn pieces(session: &mut Session, contents: &Contents, cores: u64) -> Result<Vec<Piece>> {
    let cluster: String = session.value("SELECT current_setting('data_directory')")?;
    let cluster = cluster.replace('\'', "''");
    let total: u64 = contents.filled_tables().map(|table| table.bytes).sum();
    let piece_bytes = total.div_ceil(cores * PIECES_PER_CORE);
    let mut pieces = Vec::new();
    for table in contents.filled_tables() {
        let name = &table.name;
        let columns: String = session.value(&format!(
            "SELECT string_agg(CASE attname WHEN 'consumed_by_tx_id' THEN 'NULL' ELSE quote_ident(attname) END,
                 ', ' ORDER BY attnum)
             FROM pg_attribute
             WHERE attrelid = '{name}'::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''"
        ))?;
        let count = table.bytes.div_ceil(piece_bytes).min(table.pages);
        for number in 0..count {
            let [first, end] = [number, number + 1].map(|number| table.pages * number / count);
            let file = format!("recipe-{}.txt", pieces.len());
            let rows =
                format!("SELECT {columns} FROM {name} WHERE ctid >= '({first},0)' AND ctid < '({end},0)'");
            pieces.push(Piece {
                export: format!("COPY ({rows}) TO '{cluster}/{file}'"),
                import: format!("COPY {name} FROM '{file}'"),
                bytes: table.bytes / count,
                file,
            });
        }
    }
    pieces.sort_by_key(|piece| Reverse(piece.bytes));
    Ok(pieces)
}

/// One set-based `UPDATE`, cut into a range of transactions for each core.
fn spent_mark_updates(session: &mut Session, cores: u64) -> Result<Vec<String>> {
    let end: u64 = session.value("SELECT coalesce(max(tx_id), 0) + 1 FROM tx_out")?;
    let update = |core: u64| {
        let [first, end] = [core, core + 1].map(|core| end * core / cores);
        // Without statistics the planner might sort both tables, or worse.
        format!(
            "SET enable_mergejoin = off; SET enable_nestloop = off;
             SELECT set_config('work_mem', current_setting('maintenance_work_mem'), false);
             UPDATE tx_out SET consumed_by_tx_id = tx_in.tx_in_id FROM tx_in
             WHERE tx_in.tx_out_id = tx_out.tx_id AND tx_in.tx_out_index = tx_out.index
                 AND tx_out.tx_id >= {first} AND tx_out.tx_id < {end}
                 AND tx_in.tx_out_id >= {first} AND tx_in.tx_out_id < {end}"
        )
    };
    Ok((0..cores).map(update).collect())
}
