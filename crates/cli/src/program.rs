//! The list of chains and commands that a binary has, and its `main`.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{self, ExitCode};

use anyhow::{Context, Result};
use chainsink_engine::{Stopped, WithHint, describe, refuse};
use clap::{ArgMatches, CommandFactory, Parser};

use crate::chains::{ChainCommand, ChainEntry};
use crate::commands::{ChildFailed, Command, Environment};
use crate::console::Console;
use crate::location::LocationArgs;
use crate::own::Own;
use crate::{arguments, commands, console, settings, signals};

/// Puts a blockchain into PostgreSQL and keeps it there.
#[derive(Parser)]
#[command(name = "chainsink", version, subcommand_required = true, arg_required_else_help = true)]
pub struct GlobalArgs {
    #[command(flatten)]
    pub location: LocationArgs,

    #[command(flatten)]
    console: console::Options,

    #[command(flatten)]
    settings: settings::Options,
}

/// A [`Command`] without its type.
struct CommandEntry {
    definition: clap::Command,
    parse: fn(&ArgMatches) -> Result<Box<dyn Command>>,
    translate: fn(Vec<OsString>) -> Vec<OsString>,
}

pub struct Program {
    pub(crate) chains: Vec<ChainEntry>,
    commands: Vec<CommandEntry>,
    pub(crate) own: Vec<Own>,
}

/// It has the commands that work on every chain, and no chain yet.
impl Default for Program {
    fn default() -> Self {
        commands::add_all(Self { chains: Vec::new(), commands: Vec::new(), own: Vec::new() })
    }
}

impl Program {
    /// Adds a chain to `sync`. The other commands then know its databases too.
    pub fn chain<C: ChainCommand>(mut self) -> Self {
        self.chains.push(ChainEntry::of::<C>());
        self
    }

    /// Adds a command. Its name and its help are those that clap derives.
    pub fn command<C: Command + Parser + 'static>(mut self) -> Self {
        let parse = |matches: &ArgMatches| Ok(Box::new(C::from_arg_matches(matches)?) as Box<dyn Command>);
        self.commands.push(CommandEntry { definition: C::command(), parse, translate: C::translate });
        self
    }

    /// Adds groups of tables to the chains that their functions are for.
    pub fn own_tables(mut self, own: impl IntoIterator<Item = Own>) -> Self {
        self.own.extend(own);
        self
    }

    pub(crate) fn definition(&self) -> clap::Command {
        let chains = self.chains.iter().map(|chain| chain.definition.clone());
        GlobalArgs::command()
            .subcommands(self.commands.iter().map(|command| command.definition.clone()))
            .mut_subcommand("sync", |sync| sync.subcommands(chains))
    }

    /// Runs the command that the process was given.
    pub fn run(self) -> ExitCode {
        // Every client uses one library of ciphers. Installing it fails only if the program has chosen its own.
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, but is the one that the database driver builds"
        )]
        rustls::crypto::ring::default_provider().install_default().ok();
        let given =
            self.commands.iter().fold(env::args_os().collect(), |given, command| (command.translate)(given));
        self.run_with(given).unwrap_or_else(|error| {
            if let Some(usage) = error.downcast_ref::<clap::Error>() {
                usage.exit();
            }
            eprintln!("error: {}", describe(&error));
            ExitCode::FAILURE
        })
    }

    /// Fails only for the arguments. From then on there is a console, which reports errors in the log's format.
    fn run_with(&self, given: Vec<OsString>) -> Result<ExitCode> {
        let (global, matches, settings) = arguments::parse(self.definition(), given)?;
        let (name, matches) = matches.subcommand().context("no command is named")?;
        let entry = self.commands.iter().find(|command| command.definition.get_name() == name);
        let command = (entry.context("the command is unknown")?.parse)(matches)?;
        let (behaviour, console) = (command.behaviour(&global.location), &Console::install(&global.console));
        let outcome = if behaviour.uses_private_server && env::var_os("PGOPTIONS").is_some() {
            restart_without_pg_options(&global)
        } else {
            signals::stop_on_signals(behaviour).and_then(|ref stop| {
                let (location, settings) = (&global.location, &settings);
                command.run(&Environment { program: self, matches, location, settings, console, stop })
            })
        };
        signals::await_exit_if_under_way();
        let Err(error) = outcome else { return Ok(ExitCode::SUCCESS) };
        if let Some(&ChildFailed(code)) = error.downcast_ref() {
            return Ok(code);
        } else if error.is::<Stopped>() {
            tracing::info!("stopped on request");
            return Ok(behaviour.exit_code_when_stopped().into());
        }
        console.report(&settings.annotate(describe(&error)));
        Ok(ExitCode::FAILURE)
    }
}

/// `PGOPTIONS` is meant for another server, but the database driver sends it to every server and cannot be told
/// not to. A process cannot safely change its own environment, so this one replaces itself.
fn restart_without_pg_options(global: &GlobalArgs) -> Result<()> {
    if !global.settings.can_be_read_twice() {
        refuse!("PGOPTIONS is set, and is not for the private server"; "unset it, or keep the settings in a plain file");
    }
    let mut again = process::Command::new(env::current_exe()?);
    let error = again.args(env::args_os().skip(1)).env_remove("PGOPTIONS").exec();
    Err(error).context("cannot start again without PGOPTIONS").hint("unset PGOPTIONS")
}
