//! `PGPASSFILE` as cardano-db-sync uses it: the first line names the database. No error quotes the line.

use std::path::PathBuf;

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};
use nix::unistd::{User, geteuid};
use url::Url;

const FORM: &str = "write it as HOST:PORT:DATABASE:USER:PASSWORD, where HOST may be a socket's folder";

pub fn database_url(variable: &str) -> Result<String> {
    let Some(path) = std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from) else {
        refuse!(
            "{variable} is not set";
            "set it to a pgpass file whose first line names the database, or pass --database"
        );
    };
    let bytes = std::fs::read(&path)
        .with_context(|| format!("cannot read {}", path.display()))
        .hint(format!("{variable} must name a pgpass file"))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let line = text.lines().map(str::trim_start).find(|line| !line.is_empty() && !line.starts_with('#'));
    url_of(line.unwrap_or_default())
        .with_context(|| format!("cannot use the first line of {}", path.display()))
        .hint(FORM)
}

fn url_of(line: &str) -> Result<String> {
    let [host, port, database, user, password] = fields(line).context("it does not have five fields")?;
    let is_named = |field: &str| !matches!(field, "" | "*");
    anyhow::ensure!(is_named(&database), "it names no database");
    anyhow::ensure!(!is_named(&port) || port.parse::<u16>().is_ok(), "its port is not a port number");
    let user = if is_named(&user) {
        user
    } else {
        User::from_uid(geteuid())?.context("its user is *, and this process's user has no name")?.name
    };
    let parts =
        [("host", host), ("port", port), ("dbname", database), ("user", user), ("password", password)];
    Ok(Url::parse_with_params("postgresql://", parts.into_iter().filter(|(_, field)| is_named(field)))?
        .into())
}

/// cardano-db-sync knows no escapes, so PostgreSQL's apply only to a line that it could not read.
fn fields(line: &str) -> Option<[String; 5]> {
    if let Ok(plain) = line.split(':').map(str::to_owned).collect::<Vec<_>>().try_into() {
        return Some(plain);
    }
    let (mut fields, mut letters) = (vec![String::new()], line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(String::new()),
            '\\' => fields.last_mut()?.push(letters.next()?),
            _ => fields.last_mut()?.push(letter),
        }
    }
    fields.try_into().ok()
}
