//! The lock that makes a process the only writer of a database.
//!
//! An advisory lock goes with its session, and nothing tells the other sessions. So the lock has a connection of its
//! own, and a thread that keeps asking the server who blocks the writer. When an answer fails to come, the lock counts
//! as lost, and every call on the writer's other connections fails. A new writer does not read the cursor before all
//! of those have closed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use chainsink_engine::{Progress, Stop, refuse};
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::args;
use crate::server::blocker;
use crate::server::blocker::Blocker;
use crate::server::connection::{Connection, Tether};
use crate::server::errors::{LOCK_NOT_AVAILABLE, has_state};
use crate::server::pool::Attempt;
use crate::server::target::Target;

const WRITER_LOCK: i64 = i64::from_be_bytes(*b"chainsnk");
/// Shared by all of the writer's other connections.
pub const SESSIONS_LOCK: i64 = WRITER_LOCK + 1;
/// Held by whichever lane commits, while there is a back-fill.
pub const TURN_LOCK: i64 = WRITER_LOCK + 2;
/// Held by the transaction that writes deferred rows.
pub const DEFERRED_ROWS_LOCK: i64 = WRITER_LOCK + 3;

const PERIOD: Duration = Duration::from_millis(250);
/// A shorter wait is part of sharing a database.
const WORTH_REPORTING: Duration = Duration::from_secs(3);
/// While the writer is blocked, the lock's session has this and the blocker as its `application_name`. No table could
/// carry that to `status`, since any table may be the one that is locked.
const BLOCKED_PREFIX: &str = "chainsink: ";

pub struct WriterLock {
    pub tether: Arc<Tether>,
    progress: Arc<Mutex<Arc<Progress>>>,
    release: Stop,
    watcher: Option<JoinHandle<()>>,
}

/// What another process can see of a database's writer.
pub struct Writer {
    /// Says who keeps it waiting.
    pub blocked: Option<String>,
}

impl WriterLock {
    pub fn take(mut connection: Connection, target: &Target, attempt: Attempt) -> Result<Self> {
        // The wait gives the sessions of a writer that was just killed time to notice.
        match connection
            .run(&format!("SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_lock({WRITER_LOCK})"))
        {
            Err(error) if has_state(&error, LOCK_NOT_AVAILABLE) && attempt == Attempt::Reconnect => {
                return Err(error.context("another session holds the writer's lock"));
            }
            Err(error) if has_state(&error, LOCK_NOT_AVAILABLE) => {
                refuse!("another chainsink is writing to {target}"; "stop it, or wait for it to end")
            }
            locked => locked?,
        };
        // One of its commits may still be under way, and the cursor is not to be read before that ends.
        let await_sessions =
            format!("SET LOCAL lock_timeout = '5s'; SELECT pg_advisory_xact_lock({SESSIONS_LOCK})");
        while connection.run_expecting(&await_sessions, LOCK_NOT_AVAILABLE)?.is_some() {
            warn!("waiting for the server to end the sessions of an earlier writer, which hold a lock");
        }
        let (tether, progress, release) = <(Arc<Tether>, Arc<Mutex<Arc<Progress>>>, Stop)>::default();
        // The watcher's own calls end when the lock is released, so that it is never waited for.
        connection.end_calls_only_with(&release);
        let mut watcher = Watcher { connection, tether: tether.clone(), progress: progress.clone() };
        let watcher = std::thread::spawn(move || {
            let Err(_) = watcher.watch();
            watcher.progress.lock().set_blocked(None);
            watcher.tether.lock_lost.cancel();
        });
        Ok(Self { tether, progress, release, watcher: Some(watcher) })
    }

    pub fn report_waits_to(&self, progress: Arc<Progress>) {
        *self.progress.lock() = progress;
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        self.release.cancel();
        if let Some(watcher) = self.watcher.take() {
            _ = watcher.join();
        }
    }
}

struct Watcher {
    connection: Connection,
    tether: Arc<Tether>,
    progress: Arc<Mutex<Arc<Progress>>>,
}

impl Watcher {
    /// Ends when the connection is lost, or the lock released.
    fn watch(&mut self) -> Result<std::convert::Infallible> {
        let (mut waiting, mut reported): (Option<(Blocker, Instant)>, Option<String>) = (None, None);
        loop {
            self.connection.pause(PERIOD)?;
            self.connection.ping()?;
            self.keep_background_out_of_the_way()?;
            let is_retrying = self.tether.retrying.load(Ordering::Relaxed) > 0;
            waiting = match (blocker::find(&mut self.connection)?, waiting) {
                // Once reported, the wait goes on for as long as anybody is in the way.
                (Some(now), Some((before, since)))
                    if is_retrying || reported.is_some() || now.transaction == before.transaction =>
                {
                    Some((now, since))
                }
                (Some(now), _) => Some((now, Instant::now())),
                (None, before) if is_retrying => before,
                (None, _) => None,
            };
            let long_wait = waiting.as_ref().filter(|(_, since)| since.elapsed() >= WORTH_REPORTING);
            let name = long_wait.map(|(blocker, _)| blocker.name.clone());
            if name != reported {
                self.report(name.as_deref())?;
                reported = name;
            }
        }
    }

    /// A background build holds its table for hours. If a user asks for a lock that keeps writers out, our batches
    /// would queue behind that request for as long, so the build is cancelled, and starts again after the user.
    fn keep_background_out_of_the_way(&mut self) -> Result<()> {
        let sql = "SELECT pg_cancel_backend($1) WHERE EXISTS (
                       SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation'
                           AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
                           AND $1 = ANY (pg_blocking_pids(pid)))";
        match self.tether.background_pid.load(Ordering::Relaxed) {
            0 => Ok(()),
            pid => self.connection.execute(sql, args![pid]).map(drop),
        }
    }

    fn report(&mut self, blocker: Option<&str>) -> Result<()> {
        self.progress.lock().set_blocked(blocker.map(blocker::report));
        let Some(name) = blocker else {
            info!("no longer blocked in the database");
            return self.connection.run("RESET application_name").map(drop);
        };
        warn!("{}\n  hint: let it finish, or end it with pg_terminate_backend", blocker::report(name));
        let sql = "SELECT set_config('application_name', $1, false)";
        self.connection.execute(sql, args![format!("{BLOCKED_PREFIX}{name}")]).map(drop)
    }
}

/// `None` if nobody holds the lock. It reads no table, so no lock can hold it up.
pub fn find_writer(connection: &mut Connection) -> Result<Option<Writer>> {
    let sql = "SELECT coalesce(application_name, '') FROM pg_locks
               JOIN pg_database d ON d.oid = database AND d.datname = current_database()
               LEFT JOIN pg_stat_activity USING (pid)
               WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = $1";
    let name = connection.all::<(String,)>(sql, args![WRITER_LOCK])?.pop();
    Ok(name.map(|(name,)| Writer { blocked: name.strip_prefix(BLOCKED_PREFIX).map(blocker::report) }))
}
