//! `--settings`: one TOML file in place of flags. Its keys are the flags' names, so it has no list of its own.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use chainsink_engine::{WithHint, refuse};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command, ValueHint};
use itertools::Itertools;
use toml::{Table, Value};

use crate::spelling;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
#[group(skip)]
pub struct Options {
    /// A TOML file with flags as keys, such as preset = "spo". Flags and CHAINSINK_* variables come before it
    #[arg(long, global = true, value_name = "FILE", env = "CHAINSINK_SETTINGS")]
    settings: Option<PathBuf>,
}

/// The command line, and after it the file's settings for the flags that this command has and was not given.
pub fn arguments(mut program: Command, mut arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    // The file may have what is still missing.
    let Ok(matches) = program.clone().ignore_errors(true).try_get_matches_from(&arguments) else {
        return Ok(arguments);
    };
    program.build();
    let (mut command, mut matches) = (&program, &matches);
    while let Some(inner) =
        matches.subcommand().and_then(|(name, given)| Some((command.find_subcommand(name)?, given)))
    {
        (command, matches) = inner;
    }
    let Ok(Some(path)) = matches.try_get_one::<PathBuf>("settings") else { return Ok(arguments) };
    let is_given = |arg: &Arg| {
        let id = arg.get_id().as_str();
        matches.try_contains_id(id).is_ok() && matches.value_source(id) > Some(ValueSource::DefaultValue)
    };
    let mut added = Vec::new();
    for (key, value) in read(path, &program)? {
        let Some(arg) = command.get_arguments().find(|arg| key_of(arg).as_ref() == Some(&key)) else {
            continue;
        };
        if !is_given(arg) && !rivals(command, arg).any(is_given) {
            added
                .extend(as_flags(arg, &value, path).with_context(|| format!("{key} in {}", path.display()))?);
        }
    }
    let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    arguments.splice(end..end, added);
    Ok(arguments)
}

fn key_of(arg: &Arg) -> Option<String> {
    let long = arg.get_long().filter(|long| !["help", "version", "settings"].contains(long))?;
    Some(long.replace('-', "_"))
}

/// The flags that cannot be given with this one.
fn rivals<'a>(command: &'a Command, arg: &'a Arg) -> impl Iterator<Item = &'a Arg> {
    let is_in_a_group_with = move |other: &Arg| {
        let mut exclusive = command.get_groups().filter(|group| !(*group).clone().is_multiple());
        exclusive.any(|group| [arg, other].iter().all(|arg| group.get_args().contains(arg.get_id())))
    };
    let conflicts = command.get_arg_conflicts_with(arg);
    command.get_arguments().filter(move |other| conflicts.contains(other) || is_in_a_group_with(other))
}

/// Any flag of `sync` is a key, whatever the command, so that one file serves them all.
fn read(path: &Path, program: &Command) -> Result<Vec<(String, Value)>> {
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read {}", path.display()))
        .hint("check the path in --settings or CHAINSINK_SETTINGS, and that the file is saved as UTF-8")?;
    // The parser's own message quotes the line, which may hold a password.
    let table = text.parse::<Table>().map_err(|error| {
        let before = text.as_bytes().iter().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|byte| **byte == b'\n').count();
        anyhow!("line {line} of {} is not TOML: {}", path.display(), error.message().trim())
    });
    let table = table.hint("write settings as preset = \"spo\", with = [\"cbor\"] or once = true")?;
    let chains = program.find_subcommand("sync").into_iter().flat_map(Command::get_subcommands);
    let known: BTreeSet<String> = chains.flat_map(Command::get_arguments).filter_map(key_of).collect();
    let checked = table.into_iter().map(|(written, value)| match written.replace('-', "_") {
        key if known.contains(&key) => Ok((key, value)),
        key => refuse!(
            "{} has the key {written}, which is no setting", path.display();
            "{}the keys are the flags of chainsink sync, without sections",
            spelling::suggest(&key, known.iter().map(String::as_str))
        ),
    });
    checked.collect()
}

/// No shell has expanded a `~` here.
fn place(path: &Path, file: &Path) -> Result<PathBuf> {
    if path.as_os_str().is_empty() {
        refuse!("it is empty"; "give a path, or remove the line");
    }
    Ok(match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().context("this user has no home folder")?.join(rest),
        Err(_) => file.parent().unwrap_or(file).join(path),
    })
}

fn as_flags(arg: &Arg, value: &Value, file: &Path) -> Result<Vec<OsString>> {
    let flag = format!("--{}", arg.get_long().unwrap_or_default());
    let is_path =
        matches!(arg.get_value_hint(), ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath);
    // --parquet takes a folder or a URL, and Bitcoin's --network a name or a file.
    let names_file = |text: &str| {
        (is_path || (arg.get_id() == "network" && text.ends_with(".toml"))) && !text.contains("://")
    };
    let text = |value: &Value| match value {
        Value::String(path) if names_file(path) => place(Path::new(path), file).map(PathBuf::into_os_string),
        Value::String(text) => Ok(text.into()),
        Value::Integer(number) => Ok(number.to_string().into()),
        _ => refuse!("it cannot be a {}", value.type_str(); "write it as you would after {flag}, in quotes"),
    };
    let is_range = arg.get_value_names().is_some_and(|names| names == ["FROM,TO"]);
    let values: Vec<OsString> = match (arg.get_action(), value) {
        (ArgAction::SetTrue, Value::Boolean(is_set)) => {
            return Ok(is_set.then(|| flag.into()).into_iter().collect());
        }
        (ArgAction::SetTrue, _) => refuse!("it is a switch"; "write true or false, without quotes"),
        // HAF writes one range in this way.
        (ArgAction::Append, Value::Array(values))
            if is_range
                && let [Value::String(from), Value::String(to)] = &values[..]
                && !from.contains(',')
                && !to.contains(',') =>
        {
            refuse!(
                "two names may mean a range, or only those two";
                "write \"{from},{to}\" for the range, or [\"{from},{from}\", \"{to},{to}\"] for the two"
            )
        }
        (ArgAction::Append, Value::Array(values)) => values.iter().map(text).try_collect()?,
        (_, Value::Array(values)) => {
            vec![values.iter().map(text).collect::<Result<Vec<_>>>()?.join(",".as_ref())]
        }
        (_, value) => vec![text(value)?],
    };
    Ok(values.into_iter().map(|value| [flag.clone().into(), value].join("=".as_ref())).collect())
}

#[cfg(test)]
mod tests {
    use chainsink_engine::describe;
    use clap::CommandFactory;

    use super::*;

    /// The flags that these settings add, with the file's folder as `HERE`.
    fn added(chain: &str, settings: &str) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("settings.toml");
        std::fs::write(&file, settings)?;
        let given =
            ["chainsink", "sync", chain, "--settings"].map(Into::into).into_iter().chain([file.into()]);
        let added = arguments(crate::Cli::command(), given.collect())?.split_off(5).join(" ".as_ref());
        Ok(added.to_string_lossy().replace(&*folder.path().to_string_lossy(), "HERE"))
    }

    #[test]
    fn a_path_starts_at_the_files_folder_or_at_home_and_a_url_does_not() {
        let found = added("hive", "parquet = 's3://lake/hive'\nblock_log = 'log'").unwrap();
        assert_eq!(found, "--block-log=HERE/log --parquet=s3://lake/hive");
        let found = added("bitcoin", "network = 'mine.toml'\nblocks_dir = '~/blocks'").unwrap();
        let home = std::env::home_dir().unwrap();
        assert_eq!(found, format!("--blocks-dir={} --network=HERE/mine.toml", home.join("blocks").display()));
        let found = added("hive", "track_body_operations = 'comment=Cargo.toml'").unwrap();
        assert_eq!(found, "--track-body-operations=comment=Cargo.toml");
        assert!(describe(&added("hive", "parquet = ''").unwrap_err()).contains("it is empty"));
    }

    #[test]
    fn two_names_are_not_guessed_to_be_a_range_or_a_list() {
        let said = describe(&added("hive", "track_account_range = ['alice', 'bob']").unwrap_err());
        assert!(said.contains("write \"alice,bob\" for the range"), "{said}");
        let found = added("hive", "track_account_range = ['alice,bob', 'zoe']").unwrap();
        assert_eq!(found, "--track-account-range=alice,bob --track-account-range=zoe");
    }
}
