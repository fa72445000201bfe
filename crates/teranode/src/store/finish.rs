//! Runs a layout's steps on loaded tables. Each is noted as it commits, so an interrupted run resumes.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_engine::{Phase, Progress, refuse};
use chainsink_postgres::{Connection, Pool, UNIQUE_VIOLATION, args};
use tracing::{debug, info, warn};

use super::layout::{Layout, OnRepeat, Step};

/// For statements that read whole tables.
const IN_BULK: &str = "SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on;
    SET LOCAL enable_mergejoin = on";

/// Context for rows that no further run can index.
#[derive(Debug, thiserror::Error)]
#[error("bad snapshot")]
pub struct RepeatedKey;

pub fn run(pool: &Pool, layout: &Layout, progress: &Progress) -> Result<()> {
    let began = Instant::now();
    let mut connection = pool.lease()?;
    connection.run("CREATE TABLE IF NOT EXISTS steps_done (name text PRIMARY KEY)")?;
    let (done,): (Vec<String>,) = connection.one("SELECT array(TABLE steps_done)", args![])?;
    let sizes = "SELECT relname::text, pg_relation_size(oid) FROM pg_class
                 WHERE relnamespace = $1::regnamespace AND relkind = 'r'";
    let bytes: HashMap<String, i64> = connection.all(sizes, args![layout.staging])?.into_iter().collect();
    drop(connection);

    let cost = |step: &Step| bytes.get(step.cost.0).map_or(0, |&bytes| bytes as u64) * step.cost.1;
    let is_left = |step: &&Step| !done.iter().any(|name| name == step.name);
    progress.begin(Phase::Indexing, layout.rounds.iter().copied().flatten().filter(is_left).map(cost).sum());
    for round in layout.rounds {
        let steps = round.iter().filter(is_left).collect();
        pool.run_largest_first(
            steps,
            |step| cost(step),
            progress,
            |step| run_step(&mut *pool.lease()?, step),
        )?;
    }
    info!("indexed {} in {:.1?}", layout.tables[0].0, began.elapsed());
    Ok(())
}

fn run_step(connection: &mut Connection, step: &Step) -> Result<()> {
    let began = Instant::now();
    let Step { name, sql, cost: (table, _), on_repeat } = step;
    // A lost step is done again, and publishing waits for the disk.
    let sql = format!(
        "{IN_BULK}; SET LOCAL synchronous_commit = off; {sql}; INSERT INTO steps_done VALUES ('{name}')"
    );
    let ran = connection.run_expecting(&sql, UNIQUE_VIOLATION);
    match (ran.with_context(|| format!("cannot index the table {table}"))?, on_repeat) {
        (None, _) => {}
        (Some(detail), OnRepeat::Mend(mend)) => {
            warn!("the set repeats a txid, so only its first record is kept: {detail}");
            connection.run(&format!("{IN_BULK}; {mend}"))?;
            connection.run(&sql)?;
        }
        (Some(detail), OnRepeat::Refuse) => return refuse_repeat(&detail).context(RepeatedKey),
    }
    debug!("{:.3?}: {name}", began.elapsed());
    Ok(())
}

fn refuse_repeat(detail: &str) -> Result<()> {
    refuse!("a transaction has one output index twice: {detail}"; "download, copy or export the set again")
}
