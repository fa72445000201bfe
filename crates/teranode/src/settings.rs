//! Teranode's settings, found and resolved as its library gocore does it.
//!
//! No message quotes a value that may hold a password.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};
use tracing::warn;

/// A later file overrides an earlier one, key by key.
const FILES: [&str; 3] = ["settings.conf", "settings_test.conf", "settings_local.conf"];
const DEFAULT_CONTEXT: &str = "dev";
const DEEPEST_VARIABLE: usize = 16;
/// The most variables that one setting may expand. Variables that each name several others multiply.
const MOST_VARIABLES: usize = 1000;
const DEFAULT_RETENTION: i64 = 288;

/// These settings tune the seeder's workers and Aerospike's records.
const MEANINGLESS: [&str; 6] = [
    "workerCount",
    "multiRecordWorkerCount",
    "channelSize",
    "utxostore_utxoBatchSize",
    "seeder_externalStoreConcurrency",
    "seeder_externalStoreFsyncMode",
];

pub struct TeranodeSettings {
    pub files: Vec<PathBuf>,
    environment: HashMap<String, String>,
    from_files: HashMap<String, String>,
}

impl TeranodeSettings {
    pub fn load() -> Result<Self> {
        let variables =
            env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let mut settings =
            Self { files: Vec::new(), environment: variables.collect(), from_files: HashMap::new() };
        settings.read_env_file()?;
        let program = env::current_exe().ok();
        let starts = [program.as_deref().and_then(Path::parent).map(Path::to_owned), env::current_dir().ok()];
        for name in FILES {
            let mut paths =
                starts.iter().flatten().flat_map(|start| start.ancestors()).map(|folder| folder.join(name));
            if let Some(path) = paths.find(|path| path.is_file()) {
                settings.from_files.extend(read_text(&path)?.split(['\n', '\r']).filter_map(parse_line));
                settings.files.push(path);
            }
        }
        Ok(settings)
    }

    /// The `.env` file adds variables, but changes none that is set.
    fn read_env_file(&mut self) -> Result<()> {
        let path = PathBuf::from(self.variable("SETTINGS_ENV_FILE").unwrap_or(".env"));
        if !path.is_file() {
            return Ok(());
        }
        match dotenvy::from_read_iter(read_text(&path)?.as_bytes()).collect::<Result<HashMap<_, _>, _>>() {
            Ok(mut variables) => {
                variables.extend(self.environment.drain());
                self.environment = variables;
                self.files.push(path);
            }
            Err(_) => warn!("{} is left out: it has a line that is not NAME=value", path.display()),
        }
        Ok(())
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn context(&self) -> &str {
        self.variable("SETTINGS_CONTEXT").unwrap_or(DEFAULT_CONTEXT)
    }

    /// The environment comes first. Then, for the context `a.b`, come `key.a.b`, `key.a` and `key`.
    fn raw(&self, key: &str) -> Option<&String> {
        let longest = format!("{key}.{}", self.context());
        let mut names = std::iter::successors(Some(&longest[..]), |name| Some(name.rsplit_once('.')?.0));
        let application = self.variable("SETTINGS_APPLICATION");
        let in_files = |name: &str| {
            let for_application =
                application.and_then(|application| self.from_files.get(&format!("{name}.{application}")));
            for_application.or_else(|| self.from_files.get(name))
        };
        self.environment.get(key).or_else(|| names.find_map(in_files))
    }

    fn expand(&self, value: &str, depth: usize, variables_left: &mut usize) -> Result<String> {
        let (mut expanded, mut rest) = (String::new(), value);
        while let Some((before, opened)) = rest.split_once("${")
            && let Some((name, after)) = opened.split_once('}')
        {
            let Some(inner) = self.raw(name) else {
                refuse!(
                    "${{{name}}} is not set in the context {}", self.context();
                    "set {name}, or check SETTINGS_CONTEXT"
                );
            };
            if depth == DEEPEST_VARIABLE {
                refuse!("${{{name}}} is defined by itself"; "give it a plain value");
            }
            let Some(left) = variables_left.checked_sub(1) else {
                refuse!("it takes more than {MOST_VARIABLES} variables to make"; "give it a plain value");
            };
            *variables_left = left;
            expanded = expanded + before + &self.expand(inner, depth + 1, variables_left)?;
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// `None` if it is not set, or empty.
    pub fn get(&self, key: &str) -> Result<Option<String>> {
        let value = self.raw(key).map(|raw| self.expand(raw, 0, &mut { MOST_VARIABLES })).transpose();
        let value = value.with_context(|| format!("cannot read the setting {key}"))?.unwrap_or_default();
        if value.contains("*EHE*") {
            refuse!("the setting {key} is encrypted"; "give its plain value in the environment variable {key}");
        }
        let value = value.trim();
        Ok((!value.is_empty()).then(|| value.to_owned()))
    }

    /// The URL of a store that must be PostgreSQL. `None` if the settings say nothing of that store.
    pub fn sql_store(&self, key: &str) -> Result<Option<String>> {
        let context = self.context();
        let Some(url) = self.get(key)? else {
            if self.from_files.keys().any(|name| name.split('.').next() == Some(key)) {
                refuse!(
                    "the settings files have {key}, but it is not set in the context {context}";
                    "set SETTINGS_CONTEXT as it is set for Teranode"
                );
            }
            return Ok(None);
        };
        match scheme_of(&url) {
            Some("postgres" | "postgresql") => Ok(Some(url)),
            Some(other) => refuse!(
                "the setting {key} names a store of the kind {other} in the context {context}, \
                 and only PostgreSQL can be seeded";
                "seed it with teranode-cli seeder, or move Teranode to PostgreSQL: \
                 set {key} to a postgres:// URL in its settings_local.conf"
            ),
            None => refuse!("the setting {key} is not a URL"; "set it to a postgres:// URL"),
        }
    }

    pub fn is_on(&self, key: &str) -> Result<bool> {
        match self.get(key)?.map(|value| value.to_lowercase()).as_deref() {
            Some("true" | "t" | "1") => Ok(true),
            Some("false" | "f" | "0") | None => Ok(false),
            Some(other) => refuse!("the setting {key} is {other:?}"; "set it to true or false"),
        }
    }

    fn number(&self, key: &str) -> Result<Option<i64>> {
        let number = self.get(key)?.map(|value| value.parse::<i32>().map(i64::from)).transpose();
        number
            .with_context(|| format!("the setting {key} is not a whole number"))
            .hint("write it in plain digits")
    }

    /// For how many blocks the UTXO store keeps a transaction that has nothing to spend.
    pub fn retention(&self) -> Result<u32> {
        let global = self.number("global_blockHeightRetention")?.unwrap_or(DEFAULT_RETENTION);
        let adjustment = self.number("utxostore_blockHeightRetentionAdjustment")?.unwrap_or(0);
        Ok(u32::try_from(global + adjustment).unwrap_or(0))
    }

    /// The seeder's settings that are set, and have no effect here.
    pub fn meaningless(&self) -> Vec<&'static str> {
        MEANINGLESS.into_iter().filter(|key| self.raw(key).is_some()).collect()
    }
}

pub fn scheme_of(url: &str) -> Option<&str> {
    let (scheme, _) = url.split_once("://")?;
    scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(scheme)
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    Ok(encoding_rs::UTF_8.decode(&bytes.hint("let this user read it")?).0.into_owned())
}

/// A `#` starts a comment even between quotes.
fn parse_line(line: &str) -> Option<(String, String)> {
    let (key, value) = line.split('#').next()?.split_once('=')?;
    let value = value.trim();
    let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
    Some((key.trim().to_owned(), unquoted.unwrap_or(value).to_owned()))
}
