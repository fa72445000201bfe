//! Parquet files against the PostgreSQL load of the same blocks: time and space.

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use serde_json::Value;
use walkdir::WalkDir;

use super::chain::Chain;
use super::sync::{self, Input, SyncRun};
use super::workbench::{Workbench, warm};
use super::{median, print_table, verdict};

const TIMES_FASTER: f64 = 3.0;
const TIMES_SMALLER: f64 = 4.0;

pub fn report(bench: &Workbench, chain: &Chain, runs: usize) -> Result<()> {
    let (mut database_runs, mut file_runs, mut database_bytes, mut file_bytes) =
        (Vec::new(), Vec::new(), 0, 0);
    for run in 1..=runs {
        eprintln!("{}: PostgreSQL and Parquet, run {run}", chain.label);
        let database = bench.new_database("parquet")?;
        database_runs.push(chain.load(&database, None)?);
        database_bytes =
            database.session()?.value::<i64>("SELECT pg_database_size(current_database())")? as u64;
        let outputs: i64 = database.session()?.value("SELECT count(*) FROM tx_out")?;
        drop(database);

        bench.settle()?;
        warm(&chain.db)?;
        let folder = tempfile::tempdir_in(bench.folder.path())?;
        let sink = ["--parquet".as_ref(), folder.path().as_os_str()];
        let source =
            ["--node-config".as_ref(), chain.config.as_os_str(), "--node-db".as_ref(), chain.db.as_os_str()];
        file_runs.push(sync::run_on(
            bench,
            ["sync", "cardano"].map(OsStr::new).into_iter().chain(source).chain(sink),
            None,
        )?);
        let status = sync::run_on(bench, ["status", "--json"].map(OsStr::new).into_iter().chain(sink), None)?;
        let status: Value = serde_json::from_str(&status.log)?;
        ensure!(status["tables"]["tx_out"]["rows"] == outputs, "the files have other rows than the database");
        // With the checkpoint and the manifest.
        let files = WalkDir::new(&folder).into_iter().map(|entry| entry?.metadata());
        file_bytes = files
            .map(|found| found.map(|found| if found.is_file() { found.len() } else { 0 }))
            .sum::<Result<_, _>>()?;
    }

    let seconds = |runs: &[SyncRun]| median(runs.iter().map(|run| run.seconds));
    let size = |bytes| ByteSize(bytes).display().si().to_string();
    let row = |name: &str, runs: &[SyncRun], bytes| {
        let cpu_seconds = median(runs.iter().map(|run| run.cpu_seconds));
        let peak = runs.iter().map(|run| run.peak_rss).max().unwrap_or(0);
        vec![
            name.to_owned(),
            format!("{:.2} s", seconds(runs)),
            format!("{cpu_seconds:.2} s"),
            size(peak),
            size(bytes),
        ]
    };
    let heading = ["Sink", "Time", "chainsink's CPU", "chainsink's memory", "Size"].map(str::to_owned).into();
    let rows =
        [heading, row("PostgreSQL", &database_runs, database_bytes), row("Parquet", &file_runs, file_bytes)];
    print_table(&format!("Sinks, {}", chain.label), rows);
    let (faster, smaller) =
        (seconds(&database_runs) / seconds(&file_runs), database_bytes as f64 / file_bytes as f64);
    println!("\n{faster:.1}x faster (target {TIMES_FASTER}x: {})", verdict(faster >= TIMES_FASTER));
    println!("{smaller:.1}x smaller (target {TIMES_SMALLER}x: {})", verdict(smaller >= TIMES_SMALLER));
    Ok(())
}
