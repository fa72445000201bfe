//! The planner's statistics, which `pg_upgrade` leaves behind.
//!
//! A file in the cluster names the major version that last gathered them. `pg_upgrade` does not carry that file
//! over, so the first start after it, by whoever it was run, analyses every database.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::postmaster::Postmaster;
use crate::{Installation, account, tuning};

const MARKER: &str = "chainsink.analyzed";

pub fn gather_if_missing(postmaster: &Postmaster, port: u16) -> Result<()> {
    let Postmaster { installation, cluster, .. } = postmaster;
    let gathered_by = fs::read_to_string(cluster.join(MARKER)).unwrap_or_default();
    // A standby cannot write, and gets its statistics from the primary.
    if gathered_by.trim() == installation.major().to_string() || cluster.join("standby.signal").exists() {
        return Ok(());
    }
    tracing::info!("gathering statistics for the private server, which is done once");
    account::output_of(&mut command(postmaster, port))?;
    mark_as_gathered(installation, cluster)
}

/// Analyses all databases. A table that somebody has locked is left to autovacuum.
pub fn command(postmaster: &Postmaster, port: u16) -> Command {
    let mut vacuumdb = account::isolated(&postmaster.installation.program("vacuumdb"));
    vacuumdb.args(["--all", "--analyze-only", "--skip-locked"]);
    vacuumdb.args(["--maintenance-db", &postmaster.socket.url(port, "postgres")]);
    vacuumdb
}

pub fn mark_as_gathered(installation: &Installation, cluster: &Path) -> Result<()> {
    Ok(writeln!(tuning::rewrite(cluster, MARKER)?, "{}", installation.major())?)
}
