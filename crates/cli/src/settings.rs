//! `--settings`: one TOML file in place of flags. Its keys are the flags' names, so it has no list of its own.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use chainsink_engine::{WithHint, refuse};
use chainsink_postgres::Target;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use itertools::Itertools;
use toml::{Table, Value};

use crate::{secrets, spelling};

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
#[group(skip)]
pub struct Options {
    /// A TOML file with flags as keys, such as preset = "spo". Flags and CHAINSINK_* variables come before it
    #[arg(long, global = true, value_name = "FILE", env = "CHAINSINK_SETTINGS")]
    settings: Option<PathBuf>,
}

impl Options {
    /// A pipe, as in `--settings <(decrypt …)`, cannot.
    pub fn can_be_read_twice(&self) -> bool {
        self.settings.as_deref().is_none_or(Path::is_file)
    }
}

/// The file's settings for the flags that this command has and was not given.
#[derive(Default)]
pub struct Settings(Vec<Setting>);

struct Setting {
    /// Such as `preset in my.toml`.
    name: String,
    /// Such as `--preset`.
    flag: String,
    /// One for each time that the flag is passed. A switch is passed without a value.
    values: Vec<Option<OsString>>,
}

impl Settings {
    /// `command` is the subcommand of `program` that was given, with these `matches`.
    pub fn read(program: &Command, command: &Command, matches: &ArgMatches) -> Result<Self> {
        let Ok(Some(path)) = matches.try_get_one::<PathBuf>("settings") else { return Ok(Self::default()) };
        let is_given = |arg: &Arg| {
            let id = arg.get_id().as_str();
            matches.try_contains_id(id).is_ok() && matches.value_source(id) > Some(ValueSource::DefaultValue)
        };
        let mut settings = Vec::new();
        for (key, value) in read(path, program)? {
            let Some(arg) = command.get_arguments().find(|arg| key_of(arg).as_ref() == Some(&key)) else {
                continue;
            };
            if is_given(arg) || rivals(command, arg).any(is_given) {
                continue;
            }
            let name = format!("{key} in {}", path.display());
            let flag = format!("--{}", arg.get_long().unwrap_or_default());
            let values = values_of(arg, &flag, &value, path).context(name.clone())?;
            if !values.is_empty() {
                settings.push(Setting { name, flag, values });
            }
        }
        Ok(Self(settings))
    }

    /// Whether the file gave this flag, such as `--preset`.
    pub fn gave(&self, flag: &str) -> bool {
        self.0.iter().any(|setting| setting.flag == flag)
    }

    pub(crate) fn flags(&self) -> Vec<OsString> {
        let mut flags = Vec::new();
        for Setting { flag, values, .. } in &self.0 {
            flags.extend(values.iter().map(|value| match value {
                Some(value) => [flag.as_ref(), value.as_os_str()].join("=".as_ref()),
                None => flag.into(),
            }));
        }
        flags
    }

    /// Makes an error of clap's name the file and the key, in place of a flag that the user never typed.
    pub fn blame(&self, mut error: clap::Error) -> clap::Error {
        for kind in [ContextKind::InvalidArg, ContextKind::PriorArg] {
            let Some(ContextValue::String(flag)) = error.get(kind) else { continue };
            if let Some(setting) = self.0.iter().find(|setting| setting.is_named_in(flag)) {
                error.insert(kind, ContextValue::String(setting.name.clone()));
                error.remove(ContextKind::Usage);
            }
        }
        // One flag requires another. The usage line names both, and may be all that names the first.
        if error.kind() == ErrorKind::MissingRequiredArgument && !self.0.is_empty() {
            let text = error.to_string();
            let text = text.trim_start_matches("error: ").trim_end().to_owned();
            return clap::Error::raw(error.kind(), self.annotate(text) + "\n");
        }
        error
    }

    /// Adds to an error message where the flags and values that it speaks of have come from.
    pub fn annotate(&self, message: String) -> String {
        let involved =
            self.0.iter().filter(|setting| setting.is_named_in(&message) || setting.is_quoted_in(&message));
        let notes =
            involved.map(|setting| format!("\n  note: {} is set by {}", setting.flag, setting.name)).join("");
        message + &notes
    }
}

impl Setting {
    fn is_named_in(&self, message: &str) -> bool {
        message
            .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-')
            .contains(&self.flag.as_str())
    }

    fn is_quoted_in(&self, message: &str) -> bool {
        let mut values = self.values.iter().flatten().map(|value| value.to_string_lossy());
        // A number is in many a message by chance.
        values.any(|value| value.contains(char::is_alphabetic) && message.contains(&*value))
    }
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
fn resolve_path(path: &Path, file: &Path) -> Result<PathBuf> {
    if path.as_os_str().is_empty() {
        refuse!("it is empty"; "give a path, or remove the line");
    }
    Ok(match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().context("this user has no home folder")?.join(rest),
        Err(_) => file.parent().unwrap_or(file).join(path),
    })
}

/// See [`Setting::values`].
fn values_of(arg: &Arg, flag: &str, value: &Value, file: &Path) -> Result<Vec<Option<OsString>>> {
    let texts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    for text in texts.iter().filter_map(Value::as_str) {
        secrets::check_place(arg, "it", text)?;
        // Later errors quote nothing of a database's URL, so they could not be traced to the file.
        if arg.get_id() == "database" {
            Target::from_url(text)?;
        }
    }
    let is_path =
        matches!(arg.get_value_hint(), ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath);
    // A path may also be a URL. A flag with the hint `Other` takes a name, or a TOML file that stands for one.
    let names_file = |text: &str| {
        (is_path || (arg.get_value_hint() == ValueHint::Other && text.ends_with(".toml")))
            && !text.contains("://")
    };
    let text = |value: &Value| match value {
        Value::String(path) if names_file(path) => {
            resolve_path(Path::new(path), file).map(PathBuf::into_os_string)
        }
        Value::String(text) => Ok(text.into()),
        Value::Integer(number) => Ok(number.to_string().into()),
        _ => refuse!("it cannot be a {}", value.type_str(); "write it as you would after {flag}, in quotes"),
    };
    let is_range = arg.get_value_names().is_some_and(|names| names.iter().any(|name| name.contains(',')));
    let values: Vec<OsString> = match (arg.get_action(), value) {
        (ArgAction::SetTrue, Value::Boolean(is_set)) => {
            return Ok(if *is_set { vec![None] } else { Vec::new() });
        }
        (ArgAction::SetTrue, _) => refuse!("it is a switch"; "write true or false, without quotes"),
        // Other programs write one range in this way.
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
    Ok(values.into_iter().map(Some).collect())
}

#[cfg(test)]
mod tests {
    use chainsink_engine::describe;
    use clap::{CommandFactory, Parser};

    use super::*;

    #[derive(Parser)]
    #[command(name = "toy")]
    struct Toy {
        #[arg(long)]
        blocks_dir: Option<PathBuf>,
        #[arg(long, value_hint = ValueHint::Other)]
        network: Option<String>,
        #[arg(long)]
        pattern: Vec<String>,
        #[arg(long, value_name = "FROM,TO")]
        accounts: Vec<String>,
    }

    /// The flags that these settings add, with the file's folder as `HERE`.
    fn added(settings: &str) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("settings.toml");
        std::fs::write(&file, settings)?;
        let given =
            ["chainsink", "sync", "toy", "--settings"].map(Into::into).into_iter().chain([file.into()]);
        let program = crate::Program::default()
            .definition()
            .mut_subcommand("sync", |sync| sync.subcommand(Toy::command()));
        let settings = crate::arguments::read_settings(program, &given.collect_vec())?;
        let added = settings.flags().join(" ".as_ref());
        Ok(added.to_string_lossy().replace(&*folder.path().to_string_lossy(), "HERE"))
    }

    #[test]
    fn a_path_starts_at_the_files_folder_or_at_home_and_a_url_does_not() {
        let found = added("parquet = 's3://lake/hive'\nblocks_dir = 'log'").unwrap();
        assert_eq!(found, "--blocks-dir=HERE/log --parquet=s3://lake/hive");
        let found = added("network = 'mine.toml'\nblocks_dir = '~/blocks'").unwrap();
        let home = std::env::home_dir().unwrap();
        assert_eq!(found, format!("--blocks-dir={} --network=HERE/mine.toml", home.join("blocks").display()));
        let found = added("pattern = 'comment=Cargo.toml'").unwrap();
        assert_eq!(found, "--pattern=comment=Cargo.toml");
        assert!(describe(&added("parquet = ''").unwrap_err()).contains("it is empty"));
    }

    #[test]
    fn two_names_are_not_guessed_to_be_a_range_or_a_list() {
        let said = describe(&added("accounts = ['alice', 'bob']").unwrap_err());
        assert!(said.contains("write \"alice,bob\" for the range"), "{said}");
        let found = added("accounts = ['alice,bob', 'zoe']").unwrap();
        assert_eq!(found, "--accounts=alice,bob --accounts=zoe");
    }
}
