//! A blocking connection whose every call ends as soon as a stop is asked for.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicUsize};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use chainsink_engine::schema::{Event, Schema};
use chainsink_engine::{Stop, Stopped};
use futures_util::TryStreamExt;
use futures_util::future::Either;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, FromRow, PgConnection};
use tokio::runtime::Runtime;

use crate::server::errors::{ServerError, tidy};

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
        let mut arguments = $crate::sqlx::postgres::PgArguments::default();
        $($crate::sqlx::Arguments::add(&mut arguments, $value).map_err(anyhow::Error::from_boxed)?;)*
        arguments
    }};
}

/// SQL given to a connection holds only declared, quoted names and numbers. All else goes in arguments.
pub struct Connection {
    inner: PgConnection,
    driver: Driver,
}

/// What a writer's connections share with the thread that [holds its lock](super::writer_lock).
#[derive(Default)]
pub(crate) struct Tether {
    /// Fires when the writer's lock is lost, which ends every call.
    pub lock_lost: Stop,
    /// How many connections are between tries for a lock. The server does not show those as waiting.
    pub retrying: AtomicUsize,
    /// The server's process that builds an index beside the sync, or 0. It gives way to users, and writers not to it.
    pub background_pid: AtomicI32,
}

impl Tether {
    pub fn lost_lock_error() -> Error {
        let cause = sqlx::Error::Io(std::io::ErrorKind::ConnectionAborted.into());
        Error::from(cause).context("the connection that holds the writer's lock is lost")
    }
}

struct Driver {
    runtime: Runtime,
    stop: Stop,
    tether: Arc<Tether>,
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
        let tethered = self.tether.lock_lost.run_until_cancelled(watched);
        let outcome = match self.runtime.block_on(self.stop.run_until_cancelled(tethered)) {
            Some(Some(outcome)) => outcome,
            Some(None) => Err(Tether::lost_lock_error()),
            None => Err(Stopped.into()),
        };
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
        let mut driver =
            Driver { runtime, stop: stop.clone(), tether: Arc::default(), session: None, failed: false };
        let inner = driver.wait(in_time(options.connect()))?;
        let mut connection = Self { inner, driver };
        let pid = connection.backend_pid()?;
        connection.driver.session = Some((options.clone(), pid));
        Ok(connection)
    }

    /// Prepares no statement, which would stay behind in a pooler's session.
    pub(crate) fn backend_pid(&mut self) -> Result<i32> {
        let row =
            self.driver.wait(in_time(sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(&mut self.inner)))?;
        Ok(sqlx::Row::try_get(&row, 0)?)
    }

    /// Replaces the stop with which the connection was opened.
    pub(crate) fn end_calls_only_with(&mut self, stop: &Stop) {
        self.driver.stop = stop.clone();
    }

    pub(crate) fn tether_to(&mut self, tether: Arc<Tether>) {
        self.driver.tether = tether;
    }

    pub(crate) fn tether(&self) -> Arc<Tether> {
        self.driver.tether.clone()
    }

    pub(crate) fn pause(&mut self, duration: Duration) -> Result<()> {
        self.driver.wait(async {
            tokio::time::sleep(duration).await;
            Ok(())
        })
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.driver.failed
    }

    /// Runs statements, as one transaction unless they say otherwise. Returns how many rows they touched.
    pub fn run(&mut self, sql: &str) -> Result<u64> {
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        self.driver.wait(async { Ok(query.execute(&mut self.inner).await?.rows_affected()) })
    }

    /// Runs a chain's own statements for an event, if it has any.
    pub(crate) fn run_at(&mut self, schema: &Schema, event: &Event<'_>) -> Result<()> {
        schema.sql_at(event).iter().try_for_each(|sql| self.run(sql).map(drop))
    }

    /// Runs a statement that may fail in this one way without harm. Returns the failure's detail if it does.
    pub fn run_expecting(&mut self, sql: &str, state: &str) -> Result<Option<String>> {
        Ok(self.expecting(state, |connection| connection.run(sql))?.err())
    }

    /// Does work that may fail in this one way without harm. The inner error is the detail of the expected failure.
    pub(crate) fn expecting<T>(
        &mut self,
        state: &str,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Result<T, String>> {
        let failed_before = self.driver.failed;
        let error = match work(self) {
            Ok(value) => return Ok(Ok(value)),
            Err(error) => error,
        };
        let Some(expected) = error.downcast_ref::<ServerError>().filter(|error| error.state == state) else {
            return Err(error);
        };
        self.driver.failed = failed_before;
        Ok(Err(expected.detail.clone().unwrap_or_default()))
    }

    /// Gives the one value of a query.
    pub fn value<T>(&mut self, sql: &str, arguments: PgArguments) -> Result<T>
    where
        (T,): for<'r> FromRow<'r, PgRow>,
    {
        Ok(self.one::<(T,)>(sql, arguments)?.0)
    }

    /// Also fails if the server, or the way to it, has gone silent.
    pub(crate) fn ping(&mut self) -> Result<()> {
        self.driver.wait(in_time(sqlx::Connection::ping(&mut self.inner)))
    }

    pub fn execute(&mut self, sql: &str, arguments: PgArguments) -> Result<u64> {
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

    pub fn all<T: for<'r> FromRow<'r, PgRow>>(
        &mut self,
        sql: &str,
        arguments: PgArguments,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each(sql, arguments, |row| Ok(T::from_row(&row).map(|row| rows.push(row))?))?;
        Ok(rows)
    }

    pub fn one<T: for<'r> FromRow<'r, PgRow>>(&mut self, sql: &str, arguments: PgArguments) -> Result<T> {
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

async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let timed_out = |_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    Ok(tokio::time::timeout(ANSWER_TIMEOUT, work).await.map_err(timed_out)??)
}
