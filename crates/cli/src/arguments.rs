//! Reads the command line, the `CHAINSINK_*` variables and the settings file, in that order of precedence.

use std::env;
use std::ffi::OsString;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};
use itertools::Itertools;

use crate::program::GlobalArgs;
use crate::secrets;
use crate::settings::Settings;

/// A [`clap::Error`] stands for a wrong use, and also for `--help` and `--version`.
pub fn parse(program: Command, mut arguments: Vec<OsString>) -> Result<(GlobalArgs, ArgMatches, Settings)> {
    let program = with_variables_in_order(program);
    let settings = read_settings(program.clone(), &arguments)?;
    let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    arguments.splice(end..end, settings.flags());
    let matches = program
        .try_get_matches_from(&arguments)
        .map_err(|error| secrets::hide_in(settings.blame(error), &all_values(&arguments)))?;
    let mut global = GlobalArgs::from_arg_matches(&matches)?;
    global.location.is_data_dir_explicit = matches.value_source("data_dir") == Some(ValueSource::CommandLine);
    Ok((global, matches, settings))
}

/// An empty variable counts as unset, which is how Compose files and service files leave one out. `--help` shows
/// no variable's value, since any of them may have been given a password.
fn with_variables_in_order(command: Command) -> Command {
    command.mut_subcommands(with_variables_in_order).mut_args(|arg| match arg.get_env().map(env::var_os) {
        Some(Some(value)) if value.is_empty() => arg.env(None),
        Some(_) if arg.get_action().takes_values() => arg.hide_env_values(true),
        _ => arg,
    })
}

/// Takes a first look at the arguments, which may lack what the file has.
pub fn read_settings(mut program: Command, arguments: &[OsString]) -> Result<Settings> {
    let Ok(matches) = program.clone().ignore_errors(true).try_get_matches_from(arguments) else {
        return Ok(Settings::default());
    };
    program.build();
    let (mut command, mut matches) = (&program, &matches);
    while let Some((name, given)) = matches.subcommand()
        && let Some(inner) = command.find_subcommand(name)
    {
        (command, matches) = (inner, given);
    }
    refuse_misplaced_logins(command, matches)?;
    Settings::read(&program, command, matches)
}

fn refuse_misplaced_logins(command: &Command, matches: &ArgMatches) -> Result<()> {
    for arg in command.get_arguments() {
        let id = arg.get_id().as_str();
        let Ok(Some(occurrences)) = matches.try_get_raw_occurrences(id) else { continue };
        let name = match arg.get_env() {
            Some(variable) if matches.value_source(id) == Some(ValueSource::EnvVariable) => {
                variable.display().to_string()
            }
            _ => arg.to_string(),
        };
        for parts in occurrences {
            secrets::check_place(arg, &name, &parts.map(|part| part.to_string_lossy()).join(","))?;
        }
    }
    Ok(())
}

/// Every value that clap has been given.
fn all_values(arguments: &[OsString]) -> Vec<String> {
    let variables = env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CHAINSINK_"));
    let mut values: Vec<String> = variables.map(|(_, value)| value.display().to_string()).collect();
    for argument in arguments.iter().map(|argument| argument.to_string_lossy()) {
        values.push(match argument.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => value.to_owned(),
            _ => argument.into_owned(),
        });
    }
    values
}
