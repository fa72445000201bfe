//! `chainsink verify`

use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::Result;
use chainsink_engine::{Stop, refuse};
use chainsink_postgres::{Digest, Reader};

use crate::{chains, location, run};

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Connections that check at once [default: one for each core, from 4 to 16]
    #[arg(long, value_name = "N")]
    connections: Option<NonZeroUsize>,

    #[command(flatten)]
    choice: location::Choice,
}

pub fn run(options: &Options, location: &location::Options, stop: &Stop) -> Result<()> {
    let location = location.existing(&options.choice, stop)?;
    let target = location.target()?;
    let mut reader = Reader::open(&target, stop)?;
    let report = reader.verify(
        &chains::schema_in(&reader)?,
        &target,
        options.connections.map_or(run::cores().clamp(4, run::MOST_BY_DEFAULT), NonZeroUsize::get),
        stop,
    )?;
    for Digest { table, rows, sum } in &report.digests {
        writeln!(std::io::stdout(), "{table:26} {rows:>12} {sum:032x}")?;
    }
    for (name, value) in &report.facts {
        writeln!(std::io::stdout(), "{name:26} {value}")?;
    }
    if !report.faults.is_empty() {
        refuse!(
            "the database has faults:\n    {}", report.faults.join("\n    ");
            "go back to before the first with chainsink rollback and sync again, or restore a backup"
        );
    }
    tracing::info!("no fault found");
    Ok(())
}
