//! Peak memory under a limit that the keys do not fit in, and under the default one.

use anyhow::Result;
use bytesize::ByteSize;

use super::contents::Contents;
use super::sync::{Input, SyncRun};
use super::workbench::Workbench;
use super::{print_table, verdict};

const DEFAULT_LIMIT: ByteSize = ByteSize::gb(4);

pub fn report(bench: &Workbench, input: &impl Input, limit: ByteSize) -> Result<()> {
    eprintln!("{}: loading with the default limit", input.label());
    let database = bench.new_database("roomy")?;
    let roomy = input.load(&database, None)?;
    let contents = Contents::of(&database, input.checksum())?;
    drop(database);

    eprintln!("{}: loading within {}", input.label(), limit.display().si());
    let database = bench.new_database("limited")?;
    let limited = input.load(&database, Some(limit))?;
    contents.expect_in(&database)?;

    let headings = ["--memory", "peak RSS", "time", "own CPU time", "key store"].map(String::from).to_vec();
    let title = format!("Memory: {}; {} rows, one run each", input.label(), contents.rows());
    print_table(&title, [headings, row(limit, &limited), row(DEFAULT_LIMIT, &roomy)]);
    Ok(())
}

fn row(limit: ByteSize, run: &SyncRun) -> Vec<String> {
    let keys = run.log.lines().rev().find_map(|line| line.split_once("keys:"));
    vec![
        limit.display().si().to_string(),
        format!("{}, {}", ByteSize(run.peak_rss).display().si(), verdict(run.peak_rss <= limit.as_u64())),
        format!("{:.2} s", run.seconds),
        format!("{:.2} s", run.cpu_seconds),
        keys.map_or("not reported", |(_, report)| report.trim()).to_owned(),
    ]
}
