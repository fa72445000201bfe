//! Runs a layout's steps on the loaded tables.
//!
//! Rows load fastest into bare tables, so Teranode's other columns, indexes and constraints are added afterwards,
//! which can take hours. Each step, such as building `outputs_pkey`, commits together with its row in `steps_done`.
//! An interrupted run thus repeats only the steps that had not finished.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_engine::{Phase, Progress, refuse};
use chainsink_postgres::{Connection, Pool, UNIQUE_VIOLATION, args};
use tracing::{debug, info, warn};

use super::layout::{FinishStep, OnRepeat, StoreLayout};

/// Allows the plans that suit statements which read whole tables.
const WHOLE_TABLE_PLANS: &str = "SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on;
    SET LOCAL enable_mergejoin = on";

/// Context for rows that no further run can index.
#[derive(Debug, thiserror::Error)]
#[error("bad snapshot")]
pub struct RepeatedKey;

pub fn run(pool: &Pool, layout: &StoreLayout, progress: &Progress) -> Result<()> {
    let began = Instant::now();
    let mut connection = pool.lease()?;
    connection.run("CREATE TABLE IF NOT EXISTS steps_done (name text PRIMARY KEY)")?;
    let (done,): (Vec<String>,) = connection.one("SELECT array(TABLE steps_done)", args![])?;
    let sizes = "SELECT relname::text, pg_relation_size(oid) FROM pg_class
                 WHERE relnamespace = $1::regnamespace AND relkind = 'r'";
    let bytes: HashMap<String, i64> = connection.all(sizes, args![layout.staging])?.into_iter().collect();
    drop(connection);

    let cost = |step: &FinishStep| bytes.get(step.cost.0).map_or(0, |&bytes| bytes as u64) * step.cost.1;
    let is_left = |step: &&FinishStep| !done.iter().any(|name| name == step.name);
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

fn run_step(connection: &mut Connection, step: &FinishStep) -> Result<()> {
    let began = Instant::now();
    let FinishStep { name, sql, cost: (table, _), on_repeat } = step;
    // A step need not wait for the disk: one that is lost is done again, and publishing does wait.
    let sql = format!(
        "{WHOLE_TABLE_PLANS}; SET LOCAL synchronous_commit = off; {sql}; INSERT INTO steps_done VALUES ('{name}')"
    );
    let ran = connection.run_expecting(&sql, UNIQUE_VIOLATION);
    match (ran.with_context(|| format!("cannot index the table {table}"))?, on_repeat) {
        (None, _) => {}
        (Some(detail), OnRepeat::Mend(mend)) => {
            warn!("the set repeats a txid, so only its first record is kept: {detail}");
            connection.run(&format!("{WHOLE_TABLE_PLANS}; {mend}"))?;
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
