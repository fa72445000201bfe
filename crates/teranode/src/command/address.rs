//! Which database a store is in.
//!
//! Teranode goes by its settings alone. A set that is loaded anywhere else is never read, and its marker file makes
//! Teranode's own seeder skip the real store. So a setting decides wherever there is one, and neither `--database` nor
//! a `PG*` variable may lead away from it.

use std::env;

use anyhow::{Context, Result};
use chainsink_engine::refuse;
use chainsink_postgres::Target;
use tracing::info;
use url::Url;

use crate::TeranodeSettings;

/// Parameters of a URL that choose a server, a database or a schema for us, and that Teranode ignores.
const IGNORED_BY_TERANODE: [&str; 6] = ["host", "hostaddr", "port", "dbname", "user", "options"];

/// `database` is the value of `--database`.
pub fn target_of(setting: &str, database: Option<&str>, settings: &TeranodeSettings) -> Result<Target> {
    let given = database.map(Target::from_url).transpose()?;
    let Some(url) = settings.sql_store(setting)? else {
        let Some(given) = given else {
            refuse!(
                "the setting {setting} is not set in the context {}", settings.context();
                "run this in the folder with Teranode's settings, or name its database with --database"
            );
        };
        info!("no setting {setting} was found: Teranode reads what is seeded only if its own names {given}");
        return Ok(given);
    };
    let target = read_setting(&url).with_context(|| format!("cannot use the setting {setting}"))?;
    if let Some(given) = given.filter(|given| given.to_string() != target.to_string()) {
        refuse!(
            "--database names {given}, but Teranode reads {target}, by its setting {setting}";
            "leave out --database and CHAINSINK_DATABASE, or change {setting}"
        );
    }
    Ok(target)
}

/// Refuses a URL that could lead us to other tables than it leads Teranode to.
fn read_setting(text: &str) -> Result<Target> {
    const FORM: &str = "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE";
    let target = Target::from_url(text)?;
    let url = Url::parse(text)?;
    let has_parameter = |name: &str| url.query_pairs().any(|(key, _)| key.split('[').next() == Some(name));
    if url.has_host()
        && let Some(name) = IGNORED_BY_TERANODE.into_iter().find(|name| has_parameter(name))
    {
        refuse!("its URL has the parameter {name}, which Teranode ignores"; "{FORM}");
    }
    let has_host = url.has_host() || has_parameter("host");
    for (is_named, part, variable) in [
        (has_host, "host", "PGHOST"),
        (has_host, "host", "PGHOSTADDR"),
        (url.port().is_some() || has_parameter("port"), "port", "PGPORT"),
        (url.path().len() > 1 || has_parameter("dbname"), "database", "PGDATABASE"),
        (!url.username().is_empty() || has_parameter("user"), "user", "PGUSER"),
    ] {
        if !is_named && env::var_os(variable).is_some_and(|value| !value.is_empty()) {
            refuse!("its URL names no {part}, and Teranode does not take one from {variable}"; "{FORM}");
        }
    }
    if env::var("PGOPTIONS").is_ok_and(|options| options.contains("search_path")) {
        refuse!(
            "PGOPTIONS sets a search_path, which Teranode may not have";
            "unset PGOPTIONS; to choose a schema for both programs, use ALTER ROLE ... SET search_path"
        );
    }
    Ok(target)
}
