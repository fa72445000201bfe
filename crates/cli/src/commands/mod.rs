//! What a command is, and a file for each that works on every chain.

mod drop;
mod manual;
pub mod reset;
mod rollback;
mod serve;
mod sql;
mod status;
mod status_of_files;
mod upgrade_server;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use crate::settings::Settings;
use anyhow::Result;
use chainsink_engine::Stop;
use clap::ArgMatches;

use crate::console::Console;
use crate::location::LocationArgs;
use crate::program::Program;

/// A command, with its flags parsed.
pub trait Command {
    fn run(&self, environment: &Environment<'_>) -> Result<()>;

    fn behaviour(&self, location: &LocationArgs) -> Behaviour {
        Behaviour::of_a_task(location)
    }

    /// Rewrites the process's arguments before they are parsed, for a command that takes another program's spelling.
    fn translate(arguments: Vec<OsString>) -> Vec<OsString>
    where
        Self: Sized,
    {
        arguments
    }
}

/// What every command is given.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub program: &'a Program,
    pub(crate) matches: &'a ArgMatches,
    pub location: &'a LocationArgs,
    pub settings: &'a Settings,
    pub console: &'a Console,
    /// It fires on SIGINT or SIGTERM.
    pub stop: &'a Stop,
}

impl<'a> Environment<'a> {
    /// For a command that finds its database in a way of its own.
    pub fn at(&self, location: &'a LocationArgs) -> Self {
        Self { location, ..*self }
    }
}

/// What the process must know of a command before it runs it.
#[derive(Clone, Copy)]
pub struct Behaviour {
    /// Being stopped is how a service ends, but any other command has then not done its job.
    pub is_service: bool,
    pub uses_private_server: bool,
    /// Whether Ctrl-C is for a program that the command starts.
    pub passes_on_interrupts: bool,
    /// Work that cannot be interrupted, such as a name look-up, is not waited for beyond this. Ending at any moment
    /// is safe.
    pub grace: Duration,
}

impl Behaviour {
    /// For a command that does one job on the database that `location` names.
    pub fn of_a_task(location: &LocationArgs) -> Self {
        let (uses_private_server, grace) = (location.is_private(), Duration::from_millis(1500));
        Self { is_service: false, uses_private_server, passes_on_interrupts: false, grace }
    }

    pub(crate) fn exit_code_when_stopped(self) -> u8 {
        if self.is_service { 0 } else { 130 }
    }
}

/// A program that the command started has failed, and has said why. Its exit code becomes ours.
#[derive(Debug, thiserror::Error)]
#[error("a program that chainsink started has failed")]
pub struct ChildFailed(pub ExitCode);

pub fn add_all(program: Program) -> Program {
    program
        .command::<crate::sync::SyncCommand>()
        .command::<status::Options>()
        .command::<verify::Options>()
        .command::<rollback::Options>()
        .command::<drop::Options>()
        .command::<reset::Options>()
        .command::<sql::Options>()
        .command::<serve::Options>()
        .command::<upgrade_server::Options>()
        .command::<manual::Completions>()
        .command::<manual::Pages>()
}
