//! A file for each command.

pub mod db_sync;
mod drop;
mod manual;
mod rebuild;
mod reset;
mod rollback;
pub mod seed;
mod serve;
mod sql;
mod status;
mod status_of_files;
mod sync;
mod upgrade_server;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use chainsink_engine::Stop;

use crate::console::Console;
use crate::location;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Load a chain into PostgreSQL and follow its tip, from wherever the last run ended
    Sync(Box<sync::Options>),
    /// The same for Cardano, with the command line and the config of cardano-db-sync
    DbSync(Box<db_sync::Options>),
    /// Fill Teranode's PostgreSQL stores from a UTXO snapshot, in place of teranode-cli seeder
    Seed(seed::Options),
    /// Show what a database holds, and how far behind it is
    Status(status::Options),
    /// Check a database's links, references, spent marks and balances, and print a digest of each table
    Verify(verify::Options),
    /// Make an earlier block the tip
    Rollback(rollback::Options),
    /// Empty a group's tables, and its columns in other tables
    Drop(drop::Options),
    /// Compute a group again from the blocks, beside its old rows. Your views, indexes and grants stay
    Rebuild(rebuild::Options),
    /// Remove all that chainsink has made in a database, whichever network it holds
    Reset(reset::Options),
    /// Run a query on a synced database, or open psql on it
    Sql(sql::Options),
    /// Keep the private server up, and print the URLs of its databases
    Serve,
    /// Move the private server to a newer PostgreSQL
    UpgradeServer(upgrade_server::Options),
    /// Print a script that completes commands and flags in a shell
    Completions(manual::Completions),
    /// Write a man page for each command
    Man(manual::Pages),
}

impl Command {
    /// Being stopped is how a service ends, but any other command has then not done its job.
    pub fn exit_code_when_stopped(&self) -> u8 {
        if matches!(self, Self::Sync(_) | Self::DbSync(_) | Self::Serve) { 0 } else { 130 }
    }

    pub fn run(&self, location: &location::Options, console: &Console, stop: &Stop) -> Result<ExitCode> {
        match self {
            Self::Sync(options) => sync::run(options, location, console, stop)?,
            Self::DbSync(options) => db_sync::run(options, location, console, stop)?,
            Self::Seed(options) => seed::run(options, location, console, stop)?,
            Self::Status(options) => status::run(options, location, stop)?,
            Self::Verify(options) => verify::run(options, location, stop)?,
            Self::Rollback(options) => rollback::run(options, location, stop)?,
            Self::Drop(options) => drop::run(options, location, stop)?,
            Self::Rebuild(options) => rebuild::run(options, location, console, stop)?,
            Self::Reset(options) => reset::run(options, location, console, stop)?,
            Self::Sql(options) => return sql::run(options, location, stop),
            Self::Serve => serve::run(location, stop)?,
            Self::UpgradeServer(options) => upgrade_server::run(options, location, stop)?,
            Self::Completions(options) => manual::print_completions(options)?,
            Self::Man(options) => manual::write_pages(options)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
