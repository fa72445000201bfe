//! `chainsink sql`

use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use chainsink_engine::{Stop, WithHint};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::location;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The query to run [default: open psql, or read queries from standard input]
    query: Option<String>,

    #[command(flatten)]
    choice: location::Choice,
}

pub fn run(options: &Options, location: &location::Options, stop: &Stop) -> Result<ExitCode> {
    let location = location.existing(&options.choice, stop)?;
    location.target()?;
    let mut psql = Command::new(
        location.server.as_ref().map_or("psql".into(), |server| server.installation().program("psql")),
    );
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
    psql.args(["--set=ON_ERROR_STOP=1", "--dbname", url.as_str()]);
    psql.args(options.query.iter().map(|query| format!("--command={query}")));
    let status = psql
        .status()
        .context("cannot run psql")
        .hint("install it: sudo apt-get install postgresql-client")?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
