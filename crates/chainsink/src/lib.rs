//! The `chainsink` command line, for a program that adds tables of its own: declare them with [`table!`], write
//! a function from a [`Resolved`] block to [`Rows`], and pass both to [`main`] as an [`Own`].

mod arguments;
mod chains;
mod commands;
mod console;
mod location;
mod monitor;
mod own;
mod run;
mod secrets;
mod settings;
mod signals;
mod spelling;

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{self, ExitCode};

use anyhow::Context;
pub use anyhow::Result;
pub use chainsink_engine::{OwnRows as Rows, Resolved, keys, schema, table};
use chainsink_engine::{Stopped, WithHint, describe, refuse};
use clap::Parser;
pub use {
    chainsink_bitcoin as bitcoin, chainsink_cardano as cardano, chainsink_flow as flow,
    chainsink_hive as hive,
};

use crate::commands::Command;
use crate::console::Console;
pub use crate::own::Own;

/// Puts a blockchain into PostgreSQL and keeps it there.
#[derive(Parser)]
#[command(name = "chainsink", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    location: location::Options,

    #[command(flatten)]
    console: console::Options,

    #[command(flatten)]
    settings: settings::Options,
}

/// Runs the command that the process was given. A sync also fills the groups in `own` that are for its chain.
pub fn main(own: impl IntoIterator<Item = Own>) -> ExitCode {
    own::install(own.into_iter().collect());
    // One library of ciphers for every client. It fails only if the program has chosen its own.
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but is the one that the database driver builds"
    )]
    rustls::crypto::ring::default_provider().install_default().ok();
    let given = commands::seed::with_two_dashes(env::args_os()).collect();
    let (cli, settings) = match arguments::parse(commands::db_sync::translate(given)) {
        Ok(parsed) => parsed,
        Err(error) => {
            if let Some(usage) = error.downcast_ref::<clap::Error>() {
                usage.exit();
            }
            eprintln!("error: {}", describe(&error));
            return ExitCode::FAILURE;
        }
    };
    let console = Console::install(&cli.console);
    let outcome = run_command(&cli, &console);
    signals::await_exit_if_under_way();
    match outcome {
        Ok(code) => code,
        Err(error) if error.is::<Stopped>() => {
            tracing::info!("stopped on request");
            cli.command.exit_code_when_stopped().into()
        }
        Err(error) => {
            console.report(&settings.annotate(describe(&error)));
            ExitCode::FAILURE
        }
    }
}

fn run_command(cli: &Cli, console: &Console) -> Result<ExitCode> {
    let uses_private_server = match cli.command {
        Command::DbSync(_) | Command::Seed(_) => false,
        Command::Serve => true,
        _ => cli.location.is_private(),
    };
    if uses_private_server && env::var_os("PGOPTIONS").is_some() {
        return restart_without_pg_options(cli);
    }
    cli.command.run(&cli.location, console, &signals::stop_on_signals(&cli.command)?)
}

/// `PGOPTIONS` is meant for another server, but the database driver sends it to every server and cannot be told
/// not to. A process cannot safely change its own environment, so this one replaces itself.
fn restart_without_pg_options(cli: &Cli) -> Result<ExitCode> {
    if !cli.settings.can_be_read_twice() {
        refuse!("PGOPTIONS is set, and is not for the private server"; "unset it, or keep the settings in a plain file");
    }
    let mut again = process::Command::new(env::current_exe()?);
    let error = again.args(env::args_os().skip(1)).env_remove("PGOPTIONS").exec();
    Err(error).context("cannot start again without PGOPTIONS").hint("unset PGOPTIONS")
}
