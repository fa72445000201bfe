//! The writer's connections.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use anyhow::Result;
use chainsink_engine::{Progress, Stop, on_threads, refuse};
use parking_lot::{Condvar, Mutex};

use crate::args;
use crate::server::connection::{Connection, Tether};
use crate::server::locks;
use crate::server::target::Target;
use crate::server::writer_lock::{SESSIONS_LOCK, WriterLock};
use crate::tables::ddl;

const SUPPORTED_VERSIONS: std::ops::RangeInclusive<i32> = 15..=18;

/// A setting is skipped on servers that lack it.
const SESSION: &str = "
    SELECT set_config(name, value, false) FROM (VALUES
        ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
        ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'),
        -- A writer must see the batches that commit while it copies.
        ('default_transaction_isolation', 'read committed'),
        -- If we are killed, the server gives up our index builds and frees our locks.
        ('client_connection_check_interval', '250'),
        ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'), ('tcp_keepalives_count', '3'),
        -- Our statements go by index, even if statistics say that a table is still small.
        ('enable_seqscan', 'off'), ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'),
        -- Each connection is one process on the server, so that --connections bounds the load.
        ('max_parallel_maintenance_workers', '0'), ('max_parallel_workers_per_gather', '0'),
        ('jit', 'off'), ('search_path', $1)
    ) AS wanted (name, value) WHERE current_setting(name, true) IS NOT NULL";

const FAST_COMPRESSION: &str = "
    DO $$ BEGIN SET default_toast_compression = lz4; EXCEPTION WHEN invalid_parameter_value THEN END $$";

/// Whether this process has held the database before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    /// The database is created if it is missing.
    First,
    /// It was lost, and must exist. The writer's lock may still be with a session of ours that the server has not
    /// given up yet.
    Reconnect,
}

/// It holds the writer's lock, on one connection more than its size. Open a new pool after any error.
pub struct Pool {
    target: Target,
    size: usize,
    stop: Stop,
    state: Mutex<State>,
    returned: Condvar,
    /// It is the last field, so that the lock is released after the other connections have closed.
    lock: Arc<WriterLock>,
}

struct State {
    idle: Vec<Connection>,
    unopened: usize,
    namespace: &'static str,
    search_path: String,
}

pub struct Lease<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl Pool {
    pub fn open(
        target: &Target,
        namespace: &'static str,
        size: usize,
        attempt: Attempt,
        stop: &Stop,
    ) -> Result<Self> {
        let mut first = match attempt {
            Attempt::First => target.connect_or_create(stop)?,
            Attempt::Reconnect => target.connect(stop)?,
        };
        let mut second = target.connect(stop)?;
        target.refuse_transaction_pooler(&mut first, &mut second)?;
        let version: i32 =
            first.value("SELECT current_setting('server_version_num')::int / 10000", args![])?;
        if version < *SUPPORTED_VERSIONS.start() {
            refuse!("{target} runs PostgreSQL {version}"; "use PostgreSQL 15 to 18");
        } else if version > *SUPPORTED_VERSIONS.end() {
            tracing::warn!("PostgreSQL {version} is newer than those that chainsink is tested with");
        }
        let search_path = ddl::search_path(namespace);
        first.execute(SESSION, args![&search_path])?;
        let lock = Arc::new(WriterLock::take(first, target, attempt)?);
        set_up(&mut second, &search_path, &lock)?;
        let state = Mutex::new(State { idle: vec![second], unopened: size - 1, namespace, search_path });
        Ok(Self { target: target.clone(), size, stop: stop.clone(), state, returned: Condvar::new(), lock })
    }

    /// As many connections again, under this pool's lock. Writers of two lanes that shared a pool could each
    /// hold what the other waits for.
    pub(crate) fn sibling(&self, stop: &Stop) -> Self {
        let search_path = self.state.lock().search_path.clone();
        self.sibling_with(search_path, stop)
    }

    pub(crate) fn sibling_with(&self, search_path: String, stop: &Stop) -> Self {
        let state = State { idle: Vec::new(), unopened: self.size, namespace: self.namespace(), search_path };
        Self {
            target: self.target.clone(),
            size: self.size,
            stop: stop.clone(),
            state: Mutex::new(state),
            returned: Condvar::new(),
            lock: self.lock.clone(),
        }
    }

    /// Shows there who keeps the connections waiting. It is logged in any case.
    pub fn report_waits_to(&self, progress: Arc<Progress>) {
        self.lock.report_waits_to(progress);
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// Fails once the writer's lock is lost, which is also how a lost server shows while nothing is written.
    pub(crate) fn check_lock(&self) -> Result<()> {
        if self.lock.tether.lock_lost.is_cancelled() { Err(Tether::lost_lock_error()) } else { Ok(()) }
    }

    fn lease_idle(&self) -> Vec<Lease<'_>> {
        let idle = std::mem::take(&mut self.state.lock().idle);
        idle.into_iter().map(|connection| Lease { pool: self, connection: Some(connection) }).collect()
    }

    /// Makes unqualified names mean those of another SQL schema. No connection is in use.
    pub(crate) fn enter(&self, namespace: &'static str) -> Result<()> {
        let search_path = ddl::search_path(namespace);
        let sql = format!("SET search_path = {search_path}");
        let mut state = self.state.lock();
        (state.namespace, state.search_path) = (namespace, search_path);
        drop(state);
        self.lease_idle().iter_mut().try_for_each(|lease| lease.run(&sql).map(drop))
    }

    pub(crate) fn namespace(&self) -> &'static str {
        self.state.lock().namespace
    }

    /// Shares long tasks, such as index builds, among the connections. `cost` is in bytes to scan, and is added to
    /// `progress`. The largest go first, so that none is left to run alone at the end.
    pub fn run_largest_first<T: Send>(
        &self,
        mut tasks: Vec<T>,
        cost: impl Fn(&T) -> u64 + Sync,
        progress: &Progress,
        work: impl Fn(&T) -> Result<()> + Sync,
    ) -> Result<()> {
        tasks.sort_by_key(&cost);
        let (threads, queue) = (self.size.min(tasks.len()), Mutex::new(tasks));
        let take_tasks = || {
            while let Some(task) = { queue.lock().pop() } {
                work(&task).inspect_err(|_| queue.lock().clear())?;
                progress.advance(cost(&task));
            }
            Ok(())
        };
        on_threads(threads, take_tasks).map(drop)
    }

    /// `work` runs again if it has had to [give way](locks::in_transaction).
    pub fn in_transaction<T>(&self, work: impl FnMut(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.lease()?;
        locks::in_transaction(&mut connection, work).inspect_err(|_| connection.abandon())
    }

    /// A transaction that locks readers out. See [`locks::without_queueing`].
    pub(crate) fn change_tables<T>(&self, mut work: impl FnMut(&mut Connection) -> Result<T>) -> Result<T> {
        self.in_transaction(|connection| locks::without_queueing(connection, &mut work))
    }

    /// Waits for a free connection.
    pub fn lease(&self) -> Result<Lease<'_>> {
        let mut state = self.state.lock();
        self.returned.wait_while(&mut state, |state| state.idle.is_empty() && state.unopened == 0);
        let mut lease = Lease { pool: self, connection: state.idle.pop() };
        if lease.connection.is_none() {
            state.unopened -= 1;
            let search_path = state.search_path.clone();
            drop(state);
            let mut connection = self.target.connect(&self.stop)?;
            set_up(&mut connection, &search_path, &self.lock)?;
            lease.connection = Some(connection);
        }
        Ok(lease)
    }
}

fn set_up(connection: &mut Connection, search_path: &str, lock: &WriterLock) -> Result<()> {
    connection.tether_to(lock.tether.clone());
    connection.execute(SESSION, args![search_path])?;
    connection.run(&format!("{FAST_COMPRESSION}; SELECT pg_advisory_lock_shared({SESSIONS_LOCK})"))?;
    Ok(())
}

impl Lease<'_> {
    /// Closes the connection, and so ends its transaction.
    pub fn abandon(&mut self) {
        self.connection = None;
    }
}

impl Deref for Lease<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("a lease is not used once abandoned")
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("a lease is not used once abandoned")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        match self.connection.take().filter(|connection| !connection.has_failed()) {
            Some(connection) => state.idle.push(connection),
            None => state.unopened += 1,
        }
        self.pool.returned.notify_all();
    }
}
