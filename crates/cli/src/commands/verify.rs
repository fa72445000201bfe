//! `chainsink verify`

use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::Result;
use chainsink_engine::refuse;
use chainsink_postgres::{Digest, Reader};

use crate::commands::{Command, Environment};
use crate::location::Choice;
use crate::run;

/// Check a database's links, references, spent marks and balances, and print a digest of each table
#[derive(clap::Parser)]
#[command(name = "verify")]
#[group(skip)]
pub struct Options {
    /// Connections that check at once [default: one for each core, from 4 to 16]
    #[arg(long, value_name = "N")]
    connections: Option<NonZeroUsize>,

    #[command(flatten)]
    choice: Choice,
}

impl Command for Options {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { program, location, stop, .. } = *environment;
        let location = location.existing(&self.choice, stop)?;
        let target = location.target()?;
        let mut reader = Reader::open(&target, stop)?;
        let report = reader.verify(
            &program.schema_in(&reader)?,
            (program.find_chain(reader.chain())?.summary)().as_ref(),
            &target,
            self.connections.map_or(run::cores().clamp(4, run::MOST_BY_DEFAULT), NonZeroUsize::get),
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
}
