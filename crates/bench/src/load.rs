//! Time from an empty database to an indexed and analysed one, for each contender.

use anyhow::Result;
use bytesize::ByteSize;

use super::contents::Contents;
use super::restore::Dump;
use super::sync::{Input, SyncRun};
use super::workbench::{Database, Workbench};
use super::{median, print_table, verdict};

const RESTORE_SPEEDUP: f64 = 1.0;
const ROW_TIME_GROWTH: f64 = 1.25;
const NOT_MEASURED: &str = "-";

/// Each phase's name and seconds.
pub type Phases = Vec<(&'static str, f64)>;
type Replay = Box<dyn Fn(&Database) -> Result<Phases>>;

/// Another program's way to write the same rows.
pub struct Rival {
    pub name: &'static str,
    /// How many times faster chainsink is to be.
    pub target: f64,
    /// It sits out any further runs.
    pub runs: usize,
    pub replay: Replay,
}

#[derive(Default)]
pub struct Results {
    label: String,
    rows: u64,
    database_bytes: u64,
    ours: Vec<SyncRun>,
    restore: Vec<f64>,
    rivals: Vec<RivalResults>,
    tenth_rows: u64,
    tenth: Vec<f64>,
}

struct RivalResults {
    name: &'static str,
    target: f64,
    runs: Vec<Phases>,
}

#[derive(Clone, Copy)]
enum Contender {
    Ours,
    Restore,
    Rival(usize),
}

/// `rivals` is given a database that chainsink has finished.
pub fn measure<I: Input, R: IntoIterator<Item = Rival>>(
    bench: &Workbench,
    input: &I,
    tenth: Option<&I>,
    runs: usize,
    rivals: impl FnOnce(&Database, &Contents) -> Result<R>,
) -> Result<Results> {
    let label = input.label();
    eprintln!("{label}: loading once, untimed, for the baselines' inputs");
    let finished = bench.new_database("finished")?;
    input.load(&finished, None)?;
    let contents = Contents::of(&finished, input.checksum())?;
    let database_bytes = finished.session()?.value("SELECT pg_database_size(current_database())")?;
    let (dump, rivals) = (Dump::of(&finished, &contents)?, Vec::from_iter(rivals(&finished, &contents)?));
    drop(finished);

    let mut results =
        Results { label: label.clone(), rows: contents.rows(), database_bytes, ..Results::default() };
    results.rivals.extend(rivals.iter().map(|&Rival { name, target, .. }| RivalResults {
        name,
        target,
        runs: Vec::new(),
    }));
    let mut order = vec![Contender::Ours, Contender::Restore];
    order.extend((0..rivals.len()).map(Contender::Rival));
    for run in 1..=runs {
        order.retain(|contender| !matches!(contender, Contender::Rival(index) if run > rivals[*index].runs));
        for &contender in &order {
            let database = bench.new_database(contender.name())?;
            let seconds = match contender {
                Contender::Ours => results.ours.push_mut(input.load(&database, None)?).seconds,
                Contender::Restore => *results.restore.push_mut(dump.restore(&database)?),
                Contender::Rival(index) => {
                    total(results.rivals[index].runs.push_mut((rivals[index].replay)(&database)?))
                }
            };
            contents.expect_in(&database)?;
            eprintln!("{label}: run {run} of {runs}, {} took {seconds:.2} s", contender.name());
        }
        // So that going first or last favours nobody.
        order.rotate_left(1);
        if let Some(tenth) = tenth {
            let database = bench.new_database("tenth")?;
            results.tenth.push(tenth.load(&database, None)?.seconds);
            results.tenth_rows = Contents::of(&database, tenth.checksum())?.rows();
        }
    }
    Ok(results)
}

/// Prints a column for each input.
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
            Self::Rival(_) => "rival",
        }
    }
}

impl Results {
    /// Each row's heading and value.
    fn cells(&self) -> Vec<(String, String)> {
        let ours: Vec<f64> = self.ours.iter().map(|run| run.seconds).collect();
        let our_time = median(ours.iter().copied());
        let against = |name: &str, baseline: &[f64], target: f64| {
            let speedup = of_median(baseline, |seconds| {
                format!("{:.2}x, {}", seconds / our_time, verdict(seconds / our_time >= target))
            });
            [(name.to_owned(), spread(baseline)), (format!("speed-up over it; target {target}x"), speedup)]
        };
        let row_time = our_time / self.rows as f64;
        let growth = of_median(&self.tenth, |seconds| {
            let growth = row_time / (seconds / self.tenth_rows as f64);
            format!("{growth:.2}x, {}", verdict(growth <= ROW_TIME_GROWTH))
        });
        let peak_rss = self.ours.iter().map(|run| run.peak_rss).max().unwrap_or(0);
        let of_our_runs = |figure: fn(&SyncRun) -> f64| median(self.ours.iter().map(figure));

        let mut cells = vec![
            (String::new(), self.label.clone()),
            ("rows".into(), self.rows.to_string()),
            ("database size".into(), ByteSize(self.database_bytes).display().si().to_string()),
            ("chainsink".into(), spread(&ours)),
        ];
        cells.extend(against("pg_restore and ANALYZE", &self.restore, RESTORE_SPEEDUP));
        for RivalResults { name, target, runs } in &self.rivals {
            cells.extend(against(name, &Vec::from_iter(runs.iter().map(total)), *target));
        }
        cells.extend([
            ("chainsink on a tenth".into(), spread(&self.tenth)),
            (format!("time a row against it; limit {ROW_TIME_GROWTH}x"), growth),
            ("chainsink: time a row".into(), format!("{:.2} µs", row_time * 1e6)),
            ("chainsink: own CPU time".into(), format!("{:.2} s", of_our_runs(|run| run.cpu_seconds))),
            ("chainsink: peak RSS".into(), ByteSize(peak_rss).display().si().to_string()),
            ("chainsink: cores busy".into(), format!("{:.0}%", of_our_runs(|run| run.busy) * 100.0)),
        ]);
        for rival in &self.rivals {
            let phases = rival.runs.first().filter(|phases| phases.len() > 1);
            for (phase, (name, _)) in phases.into_iter().flatten().enumerate() {
                let seconds = median(rival.runs.iter().map(|run| run[phase].1));
                cells.push((format!("{}: {name}", rival.name), format!("{seconds:.2} s")));
            }
        }
        cells
    }
}

fn total(phases: &Phases) -> f64 {
    phases.iter().map(|(_, seconds)| seconds).sum()
}

fn of_median(seconds: &[f64], text: impl FnOnce(f64) -> String) -> String {
    if seconds.is_empty() { NOT_MEASURED.to_owned() } else { text(median(seconds.iter().copied())) }
}

pub fn spread(seconds: &[f64]) -> String {
    let fastest = seconds.iter().copied().fold(f64::INFINITY, f64::min);
    let slowest = seconds.iter().copied().fold(0.0, f64::max);
    of_median(seconds, |median| format!("{median:.2} s ({fastest:.2} to {slowest:.2})"))
}
