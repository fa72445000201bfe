//! `chainsink sql`

use std::env;
use std::io::Write;
use std::path::PathBuf;
use std::process::{self, ExitCode};

use anyhow::{Context, Result};
use chainsink_engine::WithHint;
use chainsink_engine::schema::Schema;
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use tempfile::NamedTempFile;
use url::Url;

use crate::commands::{Behaviour, ChildFailed, Command, Environment};
use crate::location::{Choice, Location, LocationArgs};
use crate::program::Program;

/// These say how psql shows values, and not where or how it connects.
const DISPLAY_VARIABLES: [&str; 3] = ["PGCLIENTENCODING", "PGDATESTYLE", "PGTZ"];

/// SQL that puts the schemas of all chains first on the search path, if any table in them is hidden. Schemas that do not
/// exist are passed over, so this needs no look at what the database holds.
fn find_tables(program: &Program) -> Result<String> {
    let schemas: Vec<Schema> = program.chains.iter().map(|chain| (chain.schema)("{}")).try_collect()?;
    let names =
        schemas.iter().flat_map(|schema| [schema.namespace, schema.view_namespace]).unique().join(",");
    Ok(format!(
        r"SELECT pg_catalog.set_config('search_path', concat_ws(', ', '{names}', nullif(current_setting('search_path'), '')), false)
          WHERE EXISTS (
              SELECT FROM pg_catalog.pg_class AS class JOIN pg_catalog.pg_namespace AS schema ON schema.oid = relnamespace
              WHERE nspname = ANY ('{{{names}}}') AND relkind IN ('r', 'p', 'v') AND NOT pg_table_is_visible(class.oid)
          ) \g /dev/null"
    ))
}

/// Run a query on a synced database, or open psql on it
#[derive(clap::Parser)]
#[command(name = "sql")]
#[group(skip)]
pub struct Options {
    /// The query to run [default: open psql, or read queries from standard input]
    query: Option<String>,

    #[command(flatten)]
    choice: Choice,
}

impl Command for Options {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { program, location, stop, .. } = *environment;
        let location = location.existing(&self.choice, stop)?;
        let mut psql = psql_for(&location)?;
        let _start_up_file = set_start_up_file(&mut psql, &find_tables(program)?)?;
        psql.arg("--set=ON_ERROR_STOP=1");
        psql.args(self.query.iter().map(|query| format!("--command={query}")));
        let status = psql
            .status()
            .context("cannot run psql")
            .hint("install it: sudo apt-get install postgresql-client")?;
        if status.success() {
            return Ok(());
        }
        let code = status.code().and_then(|code| u8::try_from(code).ok());
        Err(ChildFailed(code.map_or(ExitCode::FAILURE, ExitCode::from)).into())
    }

    fn behaviour(&self, location: &LocationArgs) -> Behaviour {
        Behaviour { passes_on_interrupts: true, ..Behaviour::of_a_task(location) }
    }
}

fn psql_for(location: &Location) -> Result<process::Command> {
    if let Some(server) = &location.server {
        let mut psql = process::Command::new(server.installation().program("psql"));
        // Variables such as PGHOSTADDR and PGSERVICE are meant for another server.
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if name.starts_with("PG") && !DISPLAY_VARIABLES.contains(&name.as_str()) {
                psql.env_remove(name);
            }
        }
        psql.args(["--dbname", &location.url]);
        return Ok(psql);
    }
    // This refuses a faulty URL without quoting it, which psql would not.
    location.target()?;
    let mut psql = process::Command::new("psql");
    // Other users can read a command line, so a password goes in the environment.
    let mut url = Url::parse(&location.url)?;
    let in_query = url.query_pairs().find(|(key, _)| key == "password").map(|(_, password)| password);
    if let Some(password) =
        in_query.or_else(|| url.password().map(|password| percent_decode_str(password).decode_utf8_lossy()))
    {
        psql.env("PGPASSWORD", &*password);
        _ = url.set_password(None);
        let others = url.query().map(|query| {
            query.split('&').filter(|pair| !pair.starts_with("password=")).collect::<Vec<_>>().join("&")
        });
        url.set_query(others.as_deref());
    }
    psql.args(["--dbname", url.as_str()]);
    Ok(psql)
}

/// Has psql set the search path and then read the user's own start-up file. `PGOPTIONS` would be shorter, but
/// PgBouncer refuses a connection that has options.
fn set_start_up_file(psql: &mut process::Command, find_tables: &str) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new().context("cannot create a start-up file for psql")?;
    writeln!(file, "{find_tables}")?;
    let named = env::var_os("PSQLRC").filter(|path| !path.is_empty()).map(PathBuf::from);
    let users_file = named.or_else(|| Some(env::home_dir()?.join(".psqlrc")));
    // psql expands a ~ itself.
    if let Some(path) = users_file.filter(|path| path.exists() || path.starts_with("~")) {
        psql.arg("--set").arg(["users_psqlrc".as_ref(), path.as_os_str()].join("=".as_ref()));
        writeln!(file, r"\include :users_psqlrc")?;
    }
    psql.env("PSQLRC", file.path());
    Ok(file)
}
