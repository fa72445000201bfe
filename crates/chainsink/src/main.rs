//! The `chainsink` command.

mod commands;
mod console;
mod location;

use std::process::ExitCode;

use chainsink_engine::{Stop, Stopped, describe};
use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::console::Console;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = Console::install(&cli.console);
    match stop_on_signals().and_then(|stop| cli.command.run(&cli.location, &console, &stop)) {
        Ok(code) => code,
        Err(error) if error.is::<Stopped>() => {
            tracing::info!("stopped; what was committed stays, and the same command goes on from there");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {}", describe(&error));
            ExitCode::FAILURE
        }
    }
}

fn stop_on_signals() -> anyhow::Result<Stop> {
    let stop = Stop::new();
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let on_signal = stop.clone();
    std::thread::spawn(move || signals.forever().for_each(|_| on_signal.cancel()));
    Ok(stop)
}
