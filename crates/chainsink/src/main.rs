//! The `chainsink` command.

mod chains;
mod commands;
mod console;
mod location;
mod monitor;
mod run;
mod settings;
mod spelling;

use std::process::ExitCode;
use std::time::Duration;

use chainsink_engine::{Stop, Stopped, describe};
use clap::{CommandFactory, Parser};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::console::Console;

/// Work that cannot be interrupted, such as a name look-up or the private server's last checkpoint, is not
/// waited for beyond this. Ending at any moment is safe.
const GRACE: Duration = Duration::from_millis(1500);

/// Puts a blockchain into PostgreSQL and keeps it there.
#[derive(Parser)]
#[command(version)]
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

fn main() -> ExitCode {
    // One library of ciphers for every client. It fails only if the program has chosen its own.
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

fn stop_on_signals(command: &commands::Command) -> anyhow::Result<Stop> {
    let stop = Stop::new();
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    // Ctrl-C in psql is for psql.
    let in_psql = matches!(command, commands::Command::Sql(_));
    let (on_signal, code) = (stop.clone(), command.exit_code_when_stopped());
    std::thread::spawn(move || {
        signals.forever().find(|&signal| !in_psql || signal == SIGTERM);
        on_signal.cancel();
        std::thread::sleep(GRACE);
        std::process::exit(code.into());
    });
    Ok(stop)
}
