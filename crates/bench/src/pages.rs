//! A first load into a new private server, against a restore, against `COPY`, and against the disk.

use std::fs::File;
use std::io::Write;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use chainsink_server::PrivateServer;

use super::contents::Contents;
use super::load::spread;
use super::restore::Dump;
use super::session::Session;
use super::sync::{Input, SyncRun, run_in};
use super::workbench::Workbench;
use super::{median, print_table};

const MEMORY: ByteSize = ByteSize::gb(1);

#[derive(Default)]
pub struct Results {
    label: String,
    rows: u64,
    database_bytes: u64,
    pages: Vec<SyncRun>,
    copy: Vec<f64>,
    restore: Vec<f64>,
    disk: Vec<f64>,
}

pub fn measure(bench: &Workbench, input: &impl Input, runs: usize) -> Result<Results> {
    let mut results = Results { label: input.label(), ..Results::default() };
    for run in 1..=runs {
        eprintln!("{}: run {run} of {runs}", results.label);
        let copied = bench.new_database("copied")?;
        results.copy.push(input.load(&copied, Some(MEMORY))?.seconds);
        let contents = Contents::of(&copied, input.checksum())?;
        let dump = Dump::of(&copied, &contents)?;
        drop(copied);
        results.restore.push(dump.restore(&bench.new_database("restored")?)?);
        drop(dump);
        let (by_pages, bytes) = load_by_pages(bench, input, &contents)?;
        results.pages.push(by_pages);
        results.disk.push(write_and_sync(bench, bytes)?);
        (results.rows, results.database_bytes) = (contents.rows(), bytes);
    }
    Ok(results)
}

/// The time includes creating, starting and stopping the server. Also returns the size of the database.
fn load_by_pages(bench: &Workbench, input: &impl Input, expected: &Contents) -> Result<(SyncRun, u64)> {
    let (data_dir, command) = (tempfile::tempdir_in(bench.folder.path())?, input.command()?);
    bench.settle()?;
    let run = run_in(bench, data_dir.path(), command, Some(MEMORY))?;
    ensure!(run.log.contains("published the files"), "the load did not go by pages:\n{}", run.log);
    let server = PrivateServer::start(data_dir.path())?;
    let name = server.query("postgres", "SELECT datname FROM pg_database ORDER BY oid DESC LIMIT 1")?;
    let mut session = Session::open(&server.url(&name))?;
    let bytes = session.value("SELECT pg_database_size(current_database())")?;
    expected.expect_through(session, "pages")?;
    Ok((run, bytes))
}

/// Returns the seconds that one file of this size takes.
fn write_and_sync(bench: &Workbench, bytes: u64) -> Result<f64> {
    let (folder, megabyte) =
        (tempfile::tempdir_in(bench.folder.path())?, Vec::from_iter((0..1 << 20).map(|at| at as u8)));
    bench.settle()?;
    let start = Instant::now();
    let mut file = File::create(folder.path().join("bytes"))?;
    (0..bytes >> 20).try_for_each(|_| file.write_all(&megabyte))?;
    file.sync_all()?;
    Ok(start.elapsed().as_secs_f64())
}

/// Prints a column for each input.
pub fn print(results: &[Results], runs: usize) {
    let size = |bytes| ByteSize(bytes).display().si().to_string();
    let row = |heading: &str, cell: &dyn Fn(&Results) -> String| {
        [heading.to_owned()].into_iter().chain(results.iter().map(cell)).collect()
    };
    let seconds = |results: &Results| Vec::from_iter(results.pages.iter().map(|run| run.seconds));
    let ratio = |a: Vec<f64>, b: Vec<f64>| format!("{:.2}x", median(a) / median(b));
    let rows = [
        row("", &|results| results.label.clone()),
        row("rows; database", &|results| format!("{}; {}", results.rows, size(results.database_bytes))),
        row("by pages", &|results| spread(&seconds(results))),
        row("by COPY", &|results| spread(&results.copy)),
        row("pg_restore and ANALYZE", &|results| spread(&results.restore)),
        row("speed-up of pages over it", &|results| ratio(results.restore.clone(), seconds(results))),
        row("writing and syncing as many bytes", &|results| spread(&results.disk)),
        row("time of pages over that", &|results| ratio(seconds(results), results.disk.clone())),
        row("by pages: CPU time", &|results| {
            format!("{:.2} s", median(results.pages.iter().map(|run| run.cpu_seconds)))
        }),
        row("by pages: peak RSS", &|results| {
            size(results.pages.iter().map(|run| run.peak_rss).max().unwrap_or(0))
        }),
    ];
    print_table(&format!("A first load with --memory 1GB; median of {runs} (fastest to slowest)"), rows);
}
