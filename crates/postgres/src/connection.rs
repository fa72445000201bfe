//! A blocking connection whose every call ends as soon as a stop is asked for.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use chainsink_engine::{Stop, Stopped};
use futures_util::TryStreamExt;
use futures_util::future::Either;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgDatabaseError, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, FromRow, PgConnection};
use tokio::runtime::Runtime;

pub(crate) const UNIQUE_VIOLATION: &str = "23505";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const SILENCE: Duration = Duration::from_secs(120);
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// A connection's buffer stays as large as the longest message it has sent.
const LONGEST_MESSAGE: usize = 256 << 10;
const COPY_TRAILER: &[u8] = b"\xff\xff";

/// Arguments for `$1`, `$2` and so on.
#[macro_export]
macro_rules! args {
    ($($value:expr),* $(,)?) => {{
        #[allow(unused_mut)]
        let mut arguments = sqlx::postgres::PgArguments::default();
        $(sqlx::Arguments::add(&mut arguments, $value).map_err(anyhow::Error::from_boxed)?;)*
        arguments
    }};
}
pub(crate) use args;

/// SQL given to a connection holds only declared, quoted names and numbers. All else goes in arguments.
pub struct Connection {
    inner: PgConnection,
    driver: Driver,
}

struct Driver {
    runtime: Runtime,
    stop: Stop,
    /// How to reach the server again, and our process on it.
    session: Option<(PgConnectOptions, i32)>,
    /// After an error the session may be in any state.
    failed: bool,
}

impl Driver {
    fn wait<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let watched = async {
            match futures_util::future::select(pin!(work), pin!(until_lost(self.session.as_ref()))).await {
                Either::Left((outcome, _)) => outcome,
                Either::Right((lost, _)) => Err(lost),
            }
        };
        let outcome =
            self.runtime.block_on(self.stop.run_until_cancelled(watched)).unwrap_or(Err(Stopped.into()));
        self.failed |= outcome.is_err();
        outcome.map_err(tidy)
    }
}

/// An index build can be silent for hours, and so is a host that has vanished. To tell them apart, ask the
/// server now and then whether it still has our session.
async fn until_lost(session: Option<&(PgConnectOptions, i32)>) -> Error {
    let Some((options, pid)) = session else { return std::future::pending().await };
    loop {
        tokio::time::sleep(SILENCE).await;
        let probe = Box::pin(async {
            let sql = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $1)";
            let mut connection = options.connect().await?;
            let (exists,): (bool,) = sqlx::query_as(sql).bind(pid).fetch_one(&mut connection).await?;
            sqlx::Connection::close(connection).await?;
            if exists { Ok(()) } else { Err(sqlx::Error::Io(std::io::ErrorKind::ConnectionAborted.into())) }
        });
        match in_time(probe).await {
            // A refusal, for too many connections say, still shows that the server is there.
            Err(error) if matches!(error.downcast_ref(), Some(sqlx::Error::Io(_))) => return error,
            _ => {}
        }
    }
}

impl Connection {
    pub(crate) fn open(options: &PgConnectOptions, stop: &Stop) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut driver = Driver { runtime, stop: stop.clone(), session: None, failed: false };
        let inner = driver.wait(in_time(options.connect()))?;
        let mut connection = Self { inner, driver };
        let (pid,) = connection.one("SELECT pg_backend_pid()", args![])?;
        connection.driver.session = Some((options.clone(), pid));
        Ok(connection)
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.driver.failed
    }

    /// Runs statements, as one transaction unless they say otherwise. Returns how many rows they touched.
    pub(crate) fn run(&mut self, sql: &str) -> Result<u64> {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        self.driver.wait(async { Ok(query.execute(&mut self.inner).await?.rows_affected()) })
    }

    /// Runs a statement that may fail in this one way without harm. Returns the failure's detail if it does.
    pub(crate) fn run_expecting(&mut self, sql: &str, state: &str) -> Result<Option<String>> {
        let failed_before = self.driver.failed;
        let Err(error) = self.run(sql) else { return Ok(None) };
        let Some(expected) = error.downcast_ref::<ServerError>().filter(|error| error.state == state) else {
            return Err(error);
        };
        self.driver.failed = failed_before;
        Ok(Some(expected.detail.clone().unwrap_or_default()))
    }

    /// Also fails if the server, or the way to it, has gone silent.
    pub(crate) fn ping(&mut self) -> Result<()> {
        self.driver.wait(in_time(sqlx::Connection::ping(&mut self.inner)))
    }

    pub(crate) fn execute(&mut self, sql: &str, arguments: PgArguments) -> Result<u64> {
        let query = sqlx::query_with(AssertSqlSafe(sql), arguments);
        self.driver.wait(async { Ok(query.execute(&mut self.inner).await?.rows_affected()) })
    }

    pub(crate) fn for_each(
        &mut self,
        sql: &str,
        arguments: PgArguments,
        mut each: impl FnMut(PgRow) -> Result<()>,
    ) -> Result<()> {
        self.driver.wait(async {
            let mut rows = sqlx::query_with(AssertSqlSafe(sql), arguments).fetch(&mut self.inner);
            while let Some(row) = rows.try_next().await? {
                each(row)?;
            }
            Ok(())
        })
    }

    pub(crate) fn all<T: for<'r> FromRow<'r, PgRow>>(
        &mut self,
        sql: &str,
        arguments: PgArguments,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each(sql, arguments, |row| Ok(T::from_row(&row).map(|row| rows.push(row))?))?;
        Ok(rows)
    }

    pub(crate) fn one<T: for<'r> FromRow<'r, PgRow>>(
        &mut self,
        sql: &str,
        arguments: PgArguments,
    ) -> Result<T> {
        self.all(sql, arguments)?.pop().ok_or_else(|| anyhow!("no row came from: {sql}"))
    }

    /// Sends rows in binary format to a `COPY … FROM STDIN` statement, and returns their count.
    pub(crate) fn copy(
        &mut self,
        statement: &str,
        pieces: impl Iterator<Item = impl AsRef<[u8]>>,
    ) -> Result<u64> {
        self.driver.wait(async {
            let mut copy = self.inner.copy_in_raw(statement).await?;
            // The header shares a message with the first rows: it saves the server a wake-up.
            let mut header = Some(COPY_HEADER);
            for piece in pieces {
                for part in piece.as_ref().chunks(LONGEST_MESSAGE) {
                    match header.take() {
                        Some(header) => copy.send([header, part].concat()).await?,
                        None => copy.send(part).await?,
                    };
                }
            }
            copy.send([header.unwrap_or_default(), COPY_TRAILER].concat()).await?;
            Ok(copy.finish().await?)
        })
    }
}

/// What the server said, without the driver's framing.
#[derive(Debug)]
struct ServerError {
    state: String,
    message: String,
    detail: Option<String>,
}

impl ServerError {
    fn may_pass(&self) -> bool {
        // Connection, rolled-back transaction, resources, operator, system; a lock, a standby, a missing database.
        const PASSING: [&str; 8] = ["08", "40", "53", "57", "58", "55P03", "25006", "3D000"];
        // On a full disk PostgreSQL 15 refuses a session with this untranslated text, as an internal error.
        const DISK_FULL_AT_LOGIN: &str = "could not write init file";
        PASSING.iter().any(|passing| self.state.starts_with(passing)) || self.message == DISK_FULL_AT_LOGIN
    }
}

impl std::fmt::Display for ServerError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        self.detail.as_ref().map_or(Ok(()), |detail| write!(f, " ({detail})"))
    }
}

impl std::error::Error for ServerError {}

fn tidy(error: Error) -> Error {
    let database = error.downcast_ref::<sqlx::Error>().and_then(sqlx::Error::as_database_error);
    match database.and_then(|error| error.try_downcast_ref::<PgDatabaseError>()) {
        Some(said) => {
            let (state, message) = (said.code().to_owned(), said.message().to_owned());
            ServerError { state, message, detail: said.detail().map(str::to_owned) }.into()
        }
        None => error,
    }
}

/// The five-character code of an error that came from the server.
pub(crate) fn sql_state(error: &Error) -> Option<String> {
    error.downcast_ref::<ServerError>().map(|error| error.state.clone())
}

async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let timed_out = |_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    Ok(tokio::time::timeout(ANSWER_TIMEOUT, work).await.map_err(timed_out)??)
}

/// Whether an error may pass by itself: a lost connection, a server that is down, a full disk.
pub fn is_transient(error: &Error) -> bool {
    let is_disk_full = |cause: &(dyn std::error::Error + 'static)| {
        cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::StorageFull)
    };
    match error.downcast_ref::<sqlx::Error>() {
        // A certificate that does not verify arrives as invalid data.
        Some(sqlx::Error::Io(cause)) => cause.kind() != std::io::ErrorKind::InvalidData,
        Some(sqlx::Error::Protocol(_)) => true,
        _ => {
            error.downcast_ref::<ServerError>().is_some_and(ServerError::may_pass)
                || error.chain().any(is_disk_full)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_refused_for_a_full_disk_is_retried_and_other_internal_errors_are_not() {
        let internal = |message: &str| {
            let said = ServerError { state: "XX000".to_owned(), message: message.to_owned(), detail: None };
            Error::from(said).context("cannot connect")
        };
        assert!(is_transient(&internal("could not write init file")));
        assert!(!is_transient(&internal("cache lookup failed for relation 1")));
    }
}
