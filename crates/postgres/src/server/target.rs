//! Which database to use, and how to log in.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use chainsink_engine::{Stop, WithHint, refuse};
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use tracing::info;
use url::Url;

use crate::args;
use crate::server::connection::Connection;
use crate::server::errors::{UNIQUE_VIOLATION, has_state};
use crate::tables::ddl::quote;

const UNKNOWN_DATABASE: &str = "3D000";
const IN_USE: &str = "55006";
const DUPLICATE_DATABASE: [&str; 2] = ["42P04", UNIQUE_VIOLATION];

/// Shown without its password.
#[derive(Clone)]
pub struct Target {
    options: PgConnectOptions,
    /// Whether this process has created the database.
    is_new: Arc<AtomicBool>,
}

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
        // PgBouncer refuses the parameter extra_float_digits, and we read no number as text.
        let options = options.application_name(&name).extra_float_digits(None).disable_statement_logging();
        Ok(Self { options, is_new: Arc::default() })
    }

    pub fn database(&self) -> &str {
        self.options.get_database().unwrap_or(self.options.get_username())
    }

    /// The server's databases, apart from this one and the templates.
    pub fn other_databases(&self, stop: &Stop) -> Result<Vec<String>> {
        let sql = "SELECT array(SELECT datname::text FROM pg_database
                   WHERE NOT datistemplate AND datname <> current_database() ORDER BY 1)";
        Ok(self.connect(stop)?.one::<(Vec<String>,)>(sql, args![])?.0)
    }

    pub(crate) fn connect(&self, stop: &Stop) -> Result<Connection> {
        Connection::open(&self.options, stop).with_context(|| format!("cannot connect to {self}")).hint(
            "check that the server is up, and the address, user and password in --database, the PG* variables or .pgpass",
        )
    }

    pub(crate) fn connect_or_create(&self, stop: &Stop) -> Result<Connection> {
        match self.connect(stop) {
            Err(error) if has_state(&error, UNKNOWN_DATABASE) => {
                let (name, user) = (quote(self.database()), quote(self.options.get_username()));
                self.create(stop)
                    .with_context(|| format!("{self} does not exist, and cannot be created"))
                    .hint(format!("have an administrator run: CREATE DATABASE {name} OWNER {user}"))?;
                self.connect(stop)
            }
            connected => connected,
        }
    }

    fn create(&self, stop: &Stop) -> Result<()> {
        let mut connection = Connection::open(&self.options.clone().database("postgres"), stop)?;
        let name = quote(self.database());
        match connection.run(&format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'")) {
            Ok(_) => {
                self.is_new.store(true, Ordering::Relaxed);
                info!("created {self}");
            }
            Err(error) if DUPLICATE_DATABASE.iter().any(|state| has_state(&error, state)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Whether this process has created the database, through this value or a clone of it.
    pub fn is_new(&self) -> bool {
        self.is_new.load(Ordering::Relaxed)
    }

    /// Drops the database if it holds no table, function, type or schema, and nobody is connected to it.
    pub fn drop_if_empty(&self, stop: &Stop) -> Result<()> {
        // Objects that the server makes by itself have lower numbers.
        const HAS_OBJECTS: &str = "SELECT EXISTS (
            SELECT FROM (SELECT oid FROM pg_class UNION ALL SELECT oid FROM pg_proc UNION ALL SELECT oid FROM pg_type
                UNION ALL SELECT oid FROM pg_namespace UNION ALL SELECT oid FROM pg_publication
                UNION ALL SELECT oid FROM pg_largeobject_metadata) AS objects WHERE oid >= 16384)";
        if self.connect(stop)?.value(HAS_OBJECTS, args![])? {
            return Ok(());
        }
        let mut connection = Connection::open(&self.options.clone().database("postgres"), stop)?;
        let sql = format!("DROP DATABASE {}", quote(self.database()));
        if connection.run_expecting(&sql, IN_USE)?.is_none() {
            info!("dropped {self}, which was empty");
        }
        Ok(())
    }

    /// A pooler in transaction mode gives each transaction whichever session is free. It shows by giving two clients
    /// one session, or one client several. Our locks, settings and prepared statements would then reach other clients.
    pub(crate) fn refuse_transaction_pooler(
        &self,
        one: &mut Connection,
        other: &mut Connection,
    ) -> Result<()> {
        let [first, second, others] = [one.backend_pid()?, one.backend_pid()?, other.backend_pid()?];
        if first != second || first == others || first != one.backend_pid()? {
            refuse!(
                "{self} is behind a pooler in transaction mode, such as PgBouncer with pool_mode = transaction";
                "chainsink needs sessions of its own: connect to PostgreSQL directly, or through a pool in session mode"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "database {} at ", self.database())?;
        match self.options.get_socket() {
            Some(folder) => write!(f, "{}", folder.display()),
            None => write!(f, "{}:{}", self.options.get_host(), self.options.get_port()),
        }
    }
}
