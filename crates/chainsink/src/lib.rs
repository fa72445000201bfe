//! The `chainsink` command line, for a program that adds tables of its own: declare them with [`table!`], write
//! a function from a [`Resolved`] block to [`Rows`], and pass both to [`main`] as an [`Own`].

mod chains;
mod commands;
mod console;
mod location;
mod monitor;
mod own;
mod run;
mod settings;
mod spelling;

use std::process::ExitCode;
use std::time::Duration;

pub use anyhow::Result;
pub use chainsink_engine::{OwnRows as Rows, Resolved, keys, schema, table};
use chainsink_engine::{Stop, Stopped, describe};
use clap::{CommandFactory, Parser};
use signal_hook::consts::{SIGINT, SIGTERM};
pub use {
    chainsink_bitcoin as bitcoin, chainsink_cardano as cardano, chainsink_flow as flow,
    chainsink_hive as hive,
};

use crate::console::Console;
pub use crate::own::Own;

/// Work that cannot be interrupted, such as a name look-up or the private server's last checkpoint, is not
/// waited for beyond this. Ending at any moment is safe.
const GRACE: Duration = Duration::from_millis(1500);
/// Parquet files that are put in place should get their manifest.
const GRACE_TO_PUBLISH: Duration = Duration::from_secs(60);

/// Puts a blockchain into PostgreSQL and keeps it there.
#[derive(Parser)]
#[command(name = "chainsink", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,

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
    let given = commands::seed::with_two_dashes(std::env::args_os()).collect();
    let cli = match settings::arguments(Cli::command(), commands::db_sync::translate(given)) {
        Ok(arguments) => Cli::parse_from(arguments),
        Err(error) => {
            eprintln!("error: {}", describe(&error));
            return ExitCode::FAILURE;
        }
    };
    let console = Console::install(&cli.console);
    match stop_on_signals(&cli.command).and_then(|stop| cli.command.run(&cli.location, &console, &stop)) {
        Ok(code) => code,
        Err(error) if error.is::<Stopped>() => {
            tracing::info!("stopped on request");
            cli.command.exit_code_when_stopped().into()
        }
        Err(error) => {
            console.report(&describe(&error));
            ExitCode::FAILURE
        }
    }
}

fn stop_on_signals(command: &commands::Command) -> Result<Stop> {
    let stop = Stop::new();
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    // Ctrl-C in psql is for psql.
    let in_psql = matches!(command, commands::Command::Sql(_));
    let writes_files = matches!(command, commands::Command::Sync(sync) if sync.terms.files.parquet.is_some());
    let grace = if writes_files { GRACE_TO_PUBLISH } else { GRACE };
    let (on_signal, code) = (stop.clone(), command.exit_code_when_stopped());
    std::thread::spawn(move || {
        signals.forever().find(|&signal| !in_psql || signal == SIGTERM);
        on_signal.cancel();
        std::thread::sleep(grace);
        std::process::exit(code.into());
    });
    Ok(stop)
}
