//! `chainsink sync`

mod advice;
pub mod draft;
pub mod job;
mod parquet;

use std::time::Duration;

use anyhow::{Context, Result};

use crate::commands::{Behaviour, Command, Environment};
use crate::location::LocationArgs;
use crate::run::{Run, RunArgs};

/// Parquet files that are put in place should get their manifest.
const GRACE_TO_PUBLISH: Duration = Duration::from_secs(60);

/// Load a chain into PostgreSQL and follow its tip, from wherever the last run ended
#[derive(clap::Parser)]
#[command(name = "sync", subcommand_required = true, arg_required_else_help = true)]
#[group(skip)]
pub struct SyncCommand {
    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    sync: SyncArgs,
}

/// Where a sync begins and ends.
#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct SyncArgs {
    /// Exit at the node's tip
    #[arg(long, global = true, env = "CHAINSINK_ONCE")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub once: bool,

    /// Load no block above this height, then exit
    #[arg(long, global = true, value_name = "N", env = "CHAINSINK_STOP_AT_HEIGHT")]
    pub stop_at_height: Option<u64>,

    /// First make the first block at or after this slot the tip. Each value acts once
    #[arg(long, global = true, value_name = "N")]
    pub rollback_to_slot: Option<u64>,

    /// First check the sources and drop chainsink's tables. Acts once; after that, use chainsink reset
    #[arg(long, global = true, conflicts_with = "rollback_to_slot")]
    pub resync_from_genesis: bool,

    #[command(flatten)]
    pub draft: draft::Options,

    #[command(flatten)]
    pub files: parquet::Options,
}

impl Command for SyncCommand {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let (name, matches) = environment.matches.subcommand().context("no chain is named")?;
        (environment.program.find_chain(name)?.sync)(
            matches,
            &self.sync,
            &mut Run::start(&self.run, environment)?,
        )
    }

    fn behaviour(&self, location: &LocationArgs) -> Behaviour {
        let usual = Behaviour { is_service: true, ..Behaviour::of_a_task(location) };
        if self.sync.files.parquet.is_some() { Behaviour { grace: GRACE_TO_PUBLISH, ..usual } } else { usual }
    }
}
