//! Times one query on two databases, turn about.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::workload::Key;
use crate::bench::median;
use crate::bench::session::Session;

const KEYS: usize = 25;
const MOST_ROUNDS: usize = 40;
/// A slow query gets fewer keys and rounds, but this many pairs of runs unless one side wins by far.
const LEAST_PAIRS: usize = 11;
const BY_FAR: f64 = 10.0;
/// Reading a table smaller than this is as quick as using an index.
const SMALL_TABLE_PAGES: u32 = 16;

/// A plan is made for each call, as for a driver's unnamed statements, and runs on one core.
const SESSION: &str = "SET plan_cache_mode = force_custom_plan; SET max_parallel_workers_per_gather = 0";
const PAGES: &str = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class
                     WHERE relnamespace = 'public'::regnamespace";

#[derive(Default)]
pub struct Figures {
    /// The median over keys and rounds.
    pub milliseconds: f64,
    /// The median over keys.
    pub pages: f64,
    /// Tables that were read from end to end.
    pub scanned: Vec<String>,
}

pub struct Timing {
    pub sides: [Figures; 2],
    /// The median over pairs of neighbouring runs, which noise hits alike.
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

    let (mut times, mut ratio) = ([Vec::new(), Vec::new()], f64::NAN);
    for round in 0..MOST_ROUNDS {
        for (place, call) in calls.iter().enumerate() {
            let first = (round + place) % 2;
            for side in [first, 1 - first] {
                let start = Instant::now();
                sessions[side].run(call)?;
                times[side].push(start.elapsed().as_secs_f64() * 1e3);
            }
        }
        ratio = median(times[0].iter().zip(&times[1]).map(|(ours, theirs)| ours / theirs));
        if began.elapsed() > time && (times[0].len() >= LEAST_PAIRS || ratio.max(1.0 / ratio) > BY_FAR) {
            break;
        }
    }
    for ((figures, times), pages) in sides.iter_mut().zip(times).zip(pages) {
        (figures.milliseconds, figures.pages) = (median(times), median(pages));
        figures.scanned.sort();
        figures.scanned.dedup();
    }
    Ok(Timing { sides, ratio })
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
