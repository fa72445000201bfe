//! The first baseline: restoring an uncompressed dump of the finished database.

use std::time::Instant;

use anyhow::Result;
use tempfile::TempDir;

use super::contents::Contents;
use super::workbench::{Database, output_of, warm};

pub struct Dump {
    folder: TempDir,
    analyze: Vec<String>,
}

impl Dump {
    pub fn of(finished: &Database, contents: &Contents) -> Result<Self> {
        Ok(Self { analyze: contents.analyze_statements(), ..Self::without_rows_of(finished, &[])? })
    }

    /// Restoring it analyses nothing.
    pub fn without_rows_of(finished: &Database, tables: &[&str]) -> Result<Self> {
        let bench = finished.bench;
        let folder = TempDir::with_prefix_in("dump-", bench.folder.path())?;
        output_of(
            (bench.program("pg_dump"))
                .args(["--format=directory", "--compress=0", &format!("--jobs={}", bench.cores)])
                .args(tables.iter().map(|table| format!("--exclude-table-data={table}")))
                .args(["--dbname", &finished.url(), "--file"])
                .arg(folder.path()),
        )?;
        Ok(Self { folder, analyze: Vec::new() })
    }

    /// Returns the seconds until `target` is indexed and analysed.
    pub fn restore(&self, target: &Database) -> Result<f64> {
        let bench = target.bench;
        warm(self.folder.path())?;
        let start = Instant::now();
        output_of(
            (bench.program("pg_restore"))
                .args(["--exit-on-error", "--no-owner", &format!("--jobs={}", bench.cores)])
                .args(["--dbname", &target.url()])
                .arg(self.folder.path())
                // It commits each of hundreds of objects by itself, and need not wait for the disk each time.
                .env("PGOPTIONS", "-c synchronous_commit=off"),
        )?;
        target.in_parallel(&self.analyze)?;
        Ok(start.elapsed().as_secs_f64())
    }
}
