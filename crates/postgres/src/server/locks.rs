//! Taking locks on tables that users use too.
//!
//! PostgreSQL grants locks in the order in which they were asked for. An `ALTER TABLE` that waits for a report of an
//! hour thus keeps every later reader waiting for that hour. And a transaction that holds one table while it waits for
//! a second can deadlock with a user who takes them in the other order. So chainsink waits only for a moment with
//! such a request in the queue. Then it lets go of what it has taken, and tries again.
//!
//! Letting go of locks is not always enough. `CREATE INDEX CONCURRENTLY` holds its table until every older transaction has
//! ended, and ours would wait for that table for ever. So if anybody still waits for us, our whole transaction starts over.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use chainsink_engine::schema::Table;
use itertools::Itertools;

use crate::args;
use crate::server::connection::{Connection, Tether};
use crate::server::errors::{DEADLOCK, GaveWay, LOCK_NOT_AVAILABLE};
use crate::tables::ddl::only;

const SHORT_WAIT: &str = "100ms";
/// Autovacuum gives way only to a request that has waited for `deadlock_timeout`, and on a busy server the queries
/// may never leave a gap. So now and then a try waits for longer than that setting's default.
const LONG_WAIT: &str = "1200ms";
const TRIES_FOR_A_LONG_WAIT: u32 = 20;
const PAUSE: Duration = Duration::from_millis(300);

/// Counts as a connection that is between tries, for as long as it lives.
struct Retrying(Arc<Tether>);

impl Retrying {
    fn new(tether: Arc<Tether>) -> Self {
        tether.retrying.fetch_add(1, Ordering::Relaxed);
        Self(tether)
    }
}

impl Drop for Retrying {
    fn drop(&mut self) {
        self.0.retrying.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Runs `work` in a transaction, which starts over whenever it has given way. After an error it is still open.
pub fn in_transaction<T>(
    connection: &mut Connection,
    mut work: impl FnMut(&mut Connection) -> Result<T>,
) -> Result<T> {
    loop {
        connection.run("BEGIN")?;
        match work(connection) {
            Ok(value) => return connection.run("COMMIT").map(|_| value),
            Err(error) if error.is::<GaveWay>() => {
                connection.run("ROLLBACK")?;
                connection.pause(PAUSE)?;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Does work that locks readers out, or that locks several tables, within [`in_transaction`]. It may be undone and done
/// again many times, so it should take its locks before anything slow.
pub fn without_queueing<T>(
    connection: &mut Connection,
    work: impl FnMut(&mut Connection) -> Result<T>,
) -> Result<T> {
    retry_until_locked(connection, work, ensure_nobody_waits)
}

/// The same for a reader of several tables. It must keep its snapshot, so its transaction never starts over.
pub fn read_without_queueing<T>(
    connection: &mut Connection,
    work: impl FnMut(&mut Connection) -> Result<T>,
) -> Result<T> {
    retry_until_locked(connection, work, |_| Ok(()))
}

fn retry_until_locked<T>(
    connection: &mut Connection,
    mut work: impl FnMut(&mut Connection) -> Result<T>,
    between_tries: fn(&mut Connection) -> Result<()>,
) -> Result<T> {
    let (mut retrying, mut tries) = (None, 0);
    loop {
        tries += 1;
        let wait = if tries % TRIES_FOR_A_LONG_WAIT == 0 { LONG_WAIT } else { SHORT_WAIT };
        connection.run(&format!("SAVEPOINT locking; SET LOCAL lock_timeout = '{wait}'"))?;
        let tried = connection
            .expecting(DEADLOCK, |connection| connection.expecting(LOCK_NOT_AVAILABLE, &mut work))?;
        if let Ok(Ok(value)) = tried {
            connection.run("SET LOCAL lock_timeout = 0; RELEASE locking")?;
            return Ok(value);
        }
        retrying.get_or_insert_with(|| Retrying::new(connection.tether()));
        connection.run("ROLLBACK TO locking; RELEASE locking")?;
        between_tries(connection)?;
        connection.pause(PAUSE)?;
    }
}

/// Runs statements that lock readers out, as part of a transaction.
pub fn run_ddl(connection: &mut Connection, sql: &str) -> Result<()> {
    without_queueing(connection, |connection| connection.run(sql)).map(drop)
}

/// Begins a transaction that holds the right to write to all these tables. While it waits, it holds none.
pub fn begin_writing(connection: &mut Connection, tables: &[&Table]) -> Result<()> {
    if tables.is_empty() {
        return connection.run("BEGIN").map(drop);
    }
    let lock = |names: &str| format!("LOCK TABLE {names} IN ROW EXCLUSIVE MODE");
    let all = lock(&tables.iter().map(|table| only(table)).join(", "));
    let begin = format!("BEGIN; SET LOCAL lock_timeout = '{SHORT_WAIT}'; {all}; SET LOCAL lock_timeout = 0");
    while connection.run_expecting(&begin, LOCK_NOT_AVAILABLE)?.is_some() {
        // This lock keeps no reader out, so it is safe to wait for the tables one at a time.
        let in_turn =
            tables.iter().map(|table| format!("BEGIN; {}; ROLLBACK", lock(&only(table)))).join("; ");
        connection.run(&format!("ROLLBACK; {in_turn}"))?;
    }
    Ok(())
}

/// Fails if a session waits for a lock that this one holds. Our own background build may wait for this transaction's end.
pub fn ensure_nobody_waits(connection: &mut Connection) -> Result<()> {
    let sql =
        "SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND (pid, locktype) <> ($1, 'virtualxid')
                   AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))";
    let background_pid = connection.tether().background_pid.load(Ordering::Relaxed);
    if connection.value(sql, args![background_pid])? { Err(GaveWay.into()) } else { Ok(()) }
}

/// Runs a query as part of a transaction, and then lets go of its locks. `None` if a table is locked against readers.
pub fn unless_locked<T>(
    connection: &mut Connection,
    query: impl FnOnce(&mut Connection) -> Result<T>,
) -> Result<Option<T>> {
    connection.run("SAVEPOINT looking; SET LOCAL lock_timeout = '20ms'")?;
    let answer = connection.expecting(LOCK_NOT_AVAILABLE, query)?;
    connection.run("ROLLBACK TO looking; RELEASE looking")?;
    Ok(answer.ok())
}
