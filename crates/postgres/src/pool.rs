//! The writer's connections, and the locks that make it the only writer.

use std::ops::{Deref, DerefMut};

use anyhow::Result;
use chainsink_engine::{Stop, refuse};
use parking_lot::{Condvar, Mutex};

use crate::Target;
use crate::connection::{Connection, args, sql_state};

const SUPPORTED_VERSIONS: std::ops::RangeInclusive<i32> = 15..=18;

/// Advisory locks: the writer's first connection holds one, and all its connections share the other.
pub const WRITER_LOCK: i64 = i64::from_be_bytes(*b"chainsnk");
const SESSIONS_LOCK: i64 = WRITER_LOCK + 1;
/// Held by whichever lane commits, while there is a back-fill.
pub const TURN_LOCK: i64 = WRITER_LOCK + 2;
/// Held by the transaction of a bulk.
pub const BULK_LOCK: i64 = WRITER_LOCK + 3;
const LOCK_NOT_AVAILABLE: &str = "55P03";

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

/// A failed connection is closed, perhaps with the writer's lock, so open a new pool after any error.
pub struct Pool {
    target: Target,
    size: usize,
    stop: Stop,
    state: Mutex<State>,
    returned: Condvar,
}

struct State {
    idle: Vec<Connection>,
    unopened: usize,
    namespace: &'static str,
}

pub struct Lease<'a> {
    pool: &'a Pool,
    connection: Option<Connection>,
}

impl Pool {
    /// `again` says that this process has held the database before: it must exist, and the lock may still be
    /// with a session of ours that the server has not given up yet.
    pub fn open(
        target: &Target,
        namespace: &'static str,
        size: usize,
        again: bool,
        stop: &Stop,
    ) -> Result<Self> {
        let mut first = if again { target.connect(stop)? } else { target.connect_or_create(stop)? };
        let (version,): (i32,) =
            first.one("SELECT current_setting('server_version_num')::int / 10000", args![])?;
        if version < *SUPPORTED_VERSIONS.start() {
            refuse!("{target} runs PostgreSQL {version}"; "use PostgreSQL 15 to 18");
        } else if version > *SUPPORTED_VERSIONS.end() {
            tracing::warn!("PostgreSQL {version} is newer than those that chainsink is tested with");
        }
        set_up(&mut first, namespace)?;
        // The wait gives the sessions of a writer that was just killed time to notice.
        match first.run(&format!("SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_lock({WRITER_LOCK})")) {
            Err(error) if sql_state(&error).as_deref() == Some(LOCK_NOT_AVAILABLE) => {
                if again {
                    return Err(error.context("another session holds the writer's lock"));
                }
                refuse!("another chainsink is writing to {target}"; "stop it, or wait for it to end")
            }
            locked => locked?,
        };
        // One of its commits may still be under way, and the cursor is not to be read before that ends.
        first.run(&format!("SELECT pg_advisory_xact_lock({SESSIONS_LOCK})"))?;
        let state = Mutex::new(State { idle: vec![first], unopened: size - 1, namespace });
        Ok(Self { target: target.clone(), size, stop: stop.clone(), state, returned: Condvar::new() })
    }

    /// As many connections again, under this pool's lock. Writers of two lanes that shared a pool could each
    /// hold what the other waits for.
    pub(crate) fn sibling(&self, stop: &Stop) -> Self {
        let state = Mutex::new(State { idle: Vec::new(), unopened: self.size, namespace: self.namespace() });
        Self {
            target: self.target.clone(),
            size: self.size,
            stop: stop.clone(),
            state,
            returned: Condvar::new(),
        }
    }

    /// Checks every idle connection, since any of them may be the one with the writer's lock.
    pub fn ping(&self) -> Result<()> {
        self.lease_idle().iter_mut().try_for_each(|lease| lease.ping())
    }

    fn lease_idle(&self) -> Vec<Lease<'_>> {
        let idle = std::mem::take(&mut self.state.lock().idle);
        idle.into_iter().map(|connection| Lease { pool: self, connection: Some(connection) }).collect()
    }

    /// Makes unqualified names mean those of another SQL schema. No connection is in use.
    pub(crate) fn enter(&self, namespace: &'static str) -> Result<()> {
        self.state.lock().namespace = namespace;
        let sql = format!("SET search_path = {}", crate::ddl::search_path(namespace));
        self.lease_idle().iter_mut().try_for_each(|lease| lease.run(&sql).map(drop))
    }

    pub(crate) fn namespace(&self) -> &'static str {
        self.state.lock().namespace
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn in_transaction<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.lease()?;
        connection.run("BEGIN")?;
        let done = work(&mut connection).and_then(|value| connection.run("COMMIT").map(|_| value));
        done.inspect_err(|_| connection.abandon())
    }

    /// Waits for a free connection.
    pub(crate) fn lease(&self) -> Result<Lease<'_>> {
        let mut state = self.state.lock();
        self.returned.wait_while(&mut state, |state| state.idle.is_empty() && state.unopened == 0);
        let mut lease = Lease { pool: self, connection: state.idle.pop() };
        if lease.connection.is_none() {
            state.unopened -= 1;
            drop(state);
            let mut connection = self.target.connect(&self.stop)?;
            set_up(&mut connection, self.namespace())?;
            lease.connection = Some(connection);
        }
        Ok(lease)
    }
}

fn set_up(connection: &mut Connection, namespace: &str) -> Result<()> {
    connection.execute(SESSION, args![crate::ddl::search_path(namespace)])?;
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
