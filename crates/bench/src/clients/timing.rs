//! Times one query on two databases, turn about.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::workload::Key;
use crate::session::Session;

const KEYS: usize = 25;
const MOST_ROUNDS: usize = 40;
/// A slow query gets fewer keys and rounds, but this many rounds unless one side wins by far.
const LEAST_ROUNDS: usize = 8;
const BY_FAR: f64 = 10.0;
/// Reading a table smaller than this is as quick as using an index.
const SMALL_TABLE_PAGES: u32 = 16;

/// A plan is made for each call, as for a driver's unnamed statements, and runs on one core.
const SESSION: &str = "SET plan_cache_mode = force_custom_plan; SET max_parallel_workers_per_gather = 0";
const PAGES: &str = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
                     WHERE relnamespace = 'public'::regnamespace";

#[derive(Default)]
pub struct Figures {
    /// This and the next are means over the keys.
    pub milliseconds: f64,
    pub pages: f64,
    /// Tables that were read from end to end.
    pub scanned: Vec<String>,
}

pub struct Timing {
    pub sides: [Figures; 2],
    pub ratio: f64,
}

pub fn measure(
    sessions: &mut [Session; 2],
    sql: &str,
    key: Key,
    arguments: &str,
    time: Duration,
) -> Result<Timing> {
    let Key { table, value } = key;
    let keys = sessions[0].column(&format!(
        "SELECT quote_literal({value}) FROM (SELECT * FROM {table} ORDER BY hashint8(id) LIMIT {KEYS}) AS sample
         WHERE {value} IS NOT NULL"
    ))?;
    ensure!(!keys.is_empty(), "the chain has no rows in {table}\n  hint: raise --transactions");
    for session in sessions.iter_mut() {
        session.run(&format!("{SESSION}; DEALLOCATE ALL; PREPARE timed AS {sql}"))?;
    }

    let (began, mut calls) = (Instant::now(), Vec::new());
    let (mut sides, mut pages) = (<[Figures; 2]>::default(), [Vec::new(), Vec::new()]);
    for key in keys.iter().take_while(|key| *key == &keys[0] || began.elapsed() < time / 3) {
        let call = format!("EXECUTE timed {}", arguments.replace("$key", key));
        let mut answers = Vec::new();
        for side in 0..2 {
            answers.push(observe(&mut sessions[side], &call, &mut pages[side], &mut sides[side].scanned)?);
        }
        ensure!(answers[0] == answers[1], "the two databases answer `{call}` differently");
        calls.push(call);
    }

    // Noise only ever adds time, so each key's quickest run counts.
    let mut quickest = [(); 2].map(|()| vec![f64::INFINITY; calls.len()]);
    let mut ratio = f64::NAN;
    for round in 1..=MOST_ROUNDS {
        for (place, call) in calls.iter().enumerate() {
            for side in [round % 2, 1 - round % 2] {
                let start = Instant::now();
                sessions[side].run(call)?;
                quickest[side][place] = quickest[side][place].min(start.elapsed().as_secs_f64() * 1e3);
            }
        }
        ratio = quickest[0].iter().sum::<f64>() / quickest[1].iter().sum::<f64>();
        if began.elapsed() > time && (round >= LEAST_ROUNDS || ratio.max(1.0 / ratio) > BY_FAR) {
            break;
        }
    }
    for ((figures, times), pages) in sides.iter_mut().zip(quickest).zip(pages) {
        (figures.milliseconds, figures.pages) = (mean(&times), mean(&pages));
        figures.scanned.sort();
        figures.scanned.dedup();
    }
    Ok(Timing { sides, ratio })
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Runs the call once, which also warms the cache, and notes what it read. Returns the answer's characters in
/// order, since the queries leave the order of some lists to the plan.
fn observe(
    session: &mut Session,
    call: &str,
    pages: &mut Vec<f64>,
    scanned: &mut Vec<String>,
) -> Result<Vec<u8>> {
    let scans = format!(
        "SELECT relname, pg_stat_get_xact_numscans(oid) FROM pg_class
         WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND relpages > {SMALL_TABLE_PAGES}"
    );
    // The counters stand still only within a transaction.
    session.run("BEGIN")?;
    let (pages_before, scans_before) = (session.value::<f64>(PAGES)?, session.rows(&scans)?);
    let mut answer = session.rows(call)?.concat().concat().into_bytes();
    pages.push(session.value::<f64>(PAGES)? - pages_before);
    scanned.extend(
        session.rows(&scans)?.into_iter().filter(|row| !scans_before.contains(row)).map(|row| row[0].clone()),
    );
    session.run("COMMIT")?;
    answer.sort_unstable();
    Ok(answer)
}
