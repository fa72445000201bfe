//! A file for each command.

mod serve;
mod sql;
mod sync;

use std::process::ExitCode;

use anyhow::Result;
use chainsink_engine::Stop;

use crate::console::Console;
use crate::location;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Load a chain into PostgreSQL, or go on from where the last run ended
    Sync(sync::Options),
    /// Run a query on a synced database, or open psql on it
    Sql(sql::Options),
    /// Keep the private server up, and print the URLs of its databases
    Serve,
}

impl Command {
    pub fn run(&self, location: &location::Options, console: &Console, stop: &Stop) -> Result<ExitCode> {
        match self {
            Self::Sync(options) => sync::run(options, location, console, stop)?,
            Self::Sql(options) => return sql::run(options, location, stop),
            Self::Serve => serve::run(location, stop)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
