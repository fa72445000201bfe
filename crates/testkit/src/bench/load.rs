//! Time from an empty database to an indexed and analysed one, for each contender.

use anyhow::Result;
use bytesize::ByteSize;

use super::chain::Chain;
use super::contents::Contents;
use super::recipe::{Phases, Recipe};
use super::restore::Dump;
use super::sync::{SyncRun, sync};
use super::workbench::Workbench;
use super::{median, print_table, verdict};

const RESTORE_SPEEDUP: f64 = 1.0;
const RECIPE_SPEEDUP: f64 = 1.5;
const ROW_TIME_GROWTH: f64 = 1.25;

#[derive(Default)]
pub struct Results {
    label: String,
    rows: u64,
    database_bytes: u64,
    ours: Vec<SyncRun>,
    restore: Vec<f64>,
    recipe: Vec<Phases>,
    tenth_rows: u64,
    tenth: Vec<f64>,
}

#[derive(Clone, Copy)]
enum Contender {
    Ours,
    Restore,
    Recipe,
}

pub fn measure(bench: &Workbench, chain: &Chain, tenth: Option<&Chain>, runs: usize) -> Result<Results> {
    let label = &chain.label;
    eprintln!("{label}: loading once, untimed, for the baselines' inputs");
    let finished = bench.new_database("finished")?;
    sync(&finished, chain, None)?;
    let contents = Contents::of(&finished)?;
    let database_bytes = finished.session()?.value("SELECT pg_database_size(current_database())")?;
    let (dump, recipe) = (Dump::of(&finished, &contents)?, Recipe::of(&finished, &contents)?);
    drop(finished);

    let mut results =
        Results { label: label.clone(), rows: contents.rows(), database_bytes, ..Results::default() };
    let mut order = [Contender::Ours, Contender::Restore, Contender::Recipe];
    for run in 1..=runs {
        for contender in order {
            let database = bench.new_database(contender.name())?;
            let seconds = match contender {
                Contender::Ours => results.ours.push_mut(sync(&database, chain, None)?).seconds,
                Contender::Restore => *results.restore.push_mut(dump.restore(&database)?),
                Contender::Recipe => total(results.recipe.push_mut(recipe.replay(&database)?)),
            };
            contents.expect_in(&database)?;
            eprintln!("{label}: run {run} of {runs}, {} took {seconds:.2} s", contender.name());
        }
        // So that going first or last favours nobody.
        order.rotate_left(1);
        if let Some(tenth) = tenth {
            let database = bench.new_database("tenth")?;
            results.tenth.push(sync(&database, tenth, None)?.seconds);
            results.tenth_rows = Contents::of(&database)?.rows();
        }
    }
    Ok(results)
}

/// Prints a column for each chain.
pub fn print(results: &[Results], runs: usize) {
    let columns: Vec<_> = results.iter().map(Results::cells).collect();
    let Some(first) = columns.first() else { return };
    let rows = first.iter().enumerate().map(|(row, (heading, _))| {
        [heading].into_iter().chain(columns.iter().map(|column| &column[row].1)).cloned().collect()
    });
    print_table(&format!("Until indexed and analysed; median of {runs} (fastest to slowest)"), rows);
}

impl Contender {
    fn name(self) -> &'static str {
        match self {
            Self::Ours => "chainsink",
            Self::Restore => "restore",
            Self::Recipe => "recipe",
        }
    }
}

impl Results {
    /// Each row's heading and value.
    fn cells(&self) -> Vec<(String, String)> {
        let ours: Vec<f64> = self.ours.iter().map(|run| run.seconds).collect();
        let recipe: Vec<f64> = self.recipe.iter().map(total).collect();
        let our_time = median(ours.iter().copied());
        let speedup = |baseline: &[f64], target: f64| {
            let ratio = median(baseline.iter().copied()) / our_time;
            format!("{ratio:.2}x, {}", verdict(ratio >= target))
        };
        let row_time = our_time / self.rows as f64;
        let [tenth, growth] = if self.tenth.is_empty() {
            ["-", "-"].map(String::from)
        } else {
            let growth = row_time / (median(self.tenth.iter().copied()) / self.tenth_rows as f64);
            [spread(&self.tenth), format!("{growth:.2}x, {}", verdict(growth <= ROW_TIME_GROWTH))]
        };
        let peak_rss = self.ours.iter().map(|run| run.peak_rss).max().unwrap_or(0);
        let of_our_runs = |figure: fn(&SyncRun) -> f64| median(self.ours.iter().map(figure));

        let mut cells = vec![
            (String::new(), self.label.clone()),
            ("rows".into(), self.rows.to_string()),
            ("database size".into(), ByteSize(self.database_bytes).display().si().to_string()),
            ("chainsink".into(), spread(&ours)),
            ("pg_restore and ANALYZE".into(), spread(&self.restore)),
            (format!("speed-up over it; target {RESTORE_SPEEDUP}x"), speedup(&self.restore, RESTORE_SPEEDUP)),
            ("the unlogged recipe".into(), spread(&recipe)),
            (format!("speed-up over it; target {RECIPE_SPEEDUP}x"), speedup(&recipe, RECIPE_SPEEDUP)),
            ("chainsink on a tenth".into(), tenth),
            (format!("time a row against it; limit {ROW_TIME_GROWTH}x"), growth),
            ("chainsink: time a row".into(), format!("{:.2} µs", row_time * 1e6)),
            ("chainsink: own CPU time".into(), format!("{:.2} s", of_our_runs(|run| run.cpu_seconds))),
            ("chainsink: peak RSS".into(), ByteSize(peak_rss).display().si().to_string()),
            ("chainsink: cores busy".into(), format!("{:.0}%", of_our_runs(|run| run.busy) * 100.0)),
        ];
        for (phase, (name, _)) in self.recipe[0].iter().enumerate() {
            let seconds = median(self.recipe.iter().map(|run| run[phase].1));
            cells.push((format!("recipe: {name}"), format!("{seconds:.2} s")));
        }
        cells
    }
}

fn total(phases: &Phases) -> f64 {
    phases.iter().map(|(_, seconds)| seconds).sum()
}

fn spread(seconds: &[f64]) -> String {
    let fastest = seconds.iter().copied().fold(f64::INFINITY, f64::min);
    let slowest = seconds.iter().copied().fold(0.0, f64::max);
    format!("{:.2} s ({fastest:.2} to {slowest:.2})", median(seconds.iter().copied()))
}
