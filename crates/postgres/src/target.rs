//! Which database to use, and how to log in.

use std::fmt;

use anyhow::{Context, Result};
use chainsink_engine::{Stop, WithHint, refuse};
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use tracing::info;
use url::Url;

use crate::connection::{Connection, args, sql_state};
use crate::ddl::quote;

const UNKNOWN_DATABASE: &str = "3D000";
const DUPLICATE_DATABASE: [&str; 2] = ["42P04", "23505"];

/// Shown without its password.
#[derive(Clone)]
pub struct Target(PgConnectOptions);

impl Target {
    /// What the URL leaves out comes from the `PG*` variables and `.pgpass`.
    pub fn from_url(url: &str) -> Result<Self> {
        const FORM: &str = "write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded";
        // No error quotes the URL, which may hold a password.
        let url = Url::parse(url).context("the database URL is not valid").hint(FORM)?;
        if !matches!(url.scheme(), "postgres" | "postgresql") {
            refuse!("the database URL does not start with postgresql://"; "{FORM}");
        }
        if url.path().contains('@') || url.fragment().is_some() {
            refuse!("the database URL has a bare / or # in its password, or @ in its database name"; "{FORM}");
        }
        let options = PgConnectOptions::from_url(&url).context("the database URL is not valid").hint(FORM)?;
        let name = options.get_application_name().unwrap_or("chainsink").to_owned();
        Ok(Self(options.application_name(&name).disable_statement_logging()))
    }

    pub fn database(&self) -> &str {
        self.0.get_database().unwrap_or(self.0.get_username())
    }

    /// The server's databases, apart from this one and the templates.
    pub fn other_databases(&self, stop: &Stop) -> Result<Vec<String>> {
        let sql = "SELECT array(SELECT datname::text FROM pg_database
                   WHERE NOT datistemplate AND datname <> current_database() ORDER BY 1)";
        Ok(self.connect(stop)?.one::<(Vec<String>,)>(sql, args![])?.0)
    }

    pub(crate) fn connect(&self, stop: &Stop) -> Result<Connection> {
        Connection::open(&self.0, stop).with_context(|| format!("cannot connect to {self}")).hint(
            "check that the server is up, and the address, user and password in --database, the PG* variables or .pgpass",
        )
    }

    pub(crate) fn connect_or_create(&self, stop: &Stop) -> Result<Connection> {
        match self.connect(stop) {
            Err(error) if sql_state(&error).as_deref() == Some(UNKNOWN_DATABASE) => {
                let (name, user) = (quote(self.database()), quote(self.0.get_username()));
                self.create(stop)
                    .with_context(|| format!("{self} does not exist, and cannot be created"))
                    .hint(format!("have an administrator run: CREATE DATABASE {name} OWNER {user}"))?;
                self.connect(stop)
            }
            connected => connected,
        }
    }

    fn create(&self, stop: &Stop) -> Result<()> {
        let mut connection = Connection::open(&self.0.clone().database("postgres"), stop)?;
        let name = quote(self.database());
        match connection.run(&format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")) {
            Ok(_) => info!("created {self}"),
            Err(error) if sql_state(&error).is_some_and(|state| DUPLICATE_DATABASE.contains(&&*state)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "database {} at ", self.database())?;
        match self.0.get_socket() {
            Some(folder) => write!(f, "{}", folder.display()),
            None => write!(f, "{}:{}", self.0.get_host(), self.0.get_port()),
        }
    }
}
