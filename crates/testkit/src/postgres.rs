//! Real PostgreSQL servers for tests. `CHAINSINK_PG_BIN` chooses their version.

pub mod checks;
mod tcp;

use std::io::{BufRead, BufReader, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::{Result, ensure};
use chainsink_server::PrivateServer;
use tempfile::TempDir;

pub use tcp::TcpServer;

/// A fresh, empty database on a server that the whole test process shares.
pub struct TestDatabase {
    name: String,
    shared: Arc<SharedServer>,
}

/// Fields drop in order: the server stops before its folder goes.
struct SharedServer {
    server: PrivateServer,
    _folder: TempDir,
}

impl TestDatabase {
    #[allow(clippy::new_without_default, reason = "starting a server is too much for a default value")]
    pub fn new() -> Self {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", CREATED.fetch_add(1, Ordering::Relaxed));
        let shared = SharedServer::get().expect("a test server");
        psql(&shared.server, "postgres", &format!("CREATE DATABASE {name} TEMPLATE template0"))
            .expect("a test database");
        Self { name, shared }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn url(&self) -> String {
        self.server().url(&self.name)
    }

    pub fn server(&self) -> &PrivateServer {
        &self.shared.server
    }

    /// The rows as `psql -At` prints them, trimmed. Panics on an error.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.try_query(sql).expect(sql)
    }

    pub fn try_query(&self, sql: &str) -> Result<String> {
        psql(self.server(), &self.name, sql)
    }

    /// Runs the statements, which must print nothing, in a transaction that stays open.
    #[track_caller]
    pub fn hold(&self, sql: &str) -> OpenTransaction {
        let mut psql = Command::new(self.server().installation().program("psql"));
        psql.args(["-XAtq", "--set=ON_ERROR_STOP=1", "--dbname", &self.url()]);
        let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("psql runs");
        let script = format!("BEGIN; SELECT pg_backend_pid() AS pid \\gset\n{sql};\n\\echo :pid\n");
        psql.stdin.as_mut().expect("a pipe").write_all(script.as_bytes()).expect("psql reads");
        let mut pid = String::new();
        BufReader::new(psql.stdout.as_mut().expect("a pipe")).read_line(&mut pid).expect("psql answers");
        OpenTransaction { pid: pid.trim().parse().expect(sql), psql }
    }
}

/// A user's transaction, which is rolled back when this is dropped.
pub struct OpenTransaction {
    /// Its process on the server.
    pub pid: u32,
    psql: Child,
}

impl Drop for OpenTransaction {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.psql.wait();
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        // Only frees the space early: whatever stays goes with the server's folder.
        let _ = psql(self.server(), "postgres", &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

impl SharedServer {
    fn get() -> Result<Arc<Self>> {
        // Weak, because a static is never dropped.
        static CURRENT: Mutex<Weak<SharedServer>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shared) = current.upgrade() {
            return Ok(shared);
        }
        let folder = TempDir::with_prefix("chainsink-test-")?;
        // Two tests run for each core, and each may have two loads with a connection for each core.
        let cores = std::thread::available_parallelism()?.get();
        let connections = 100 + 4 * cores * (cores.min(16) + 4);
        // Tests kill processes, never the machine. The number of connections takes a restart.
        let settings = format!(
            "ALTER SYSTEM SET fsync = off; ALTER SYSTEM SET full_page_writes = off;
             ALTER SYSTEM SET max_connections = {connections}"
        );
        psql(&PrivateServer::start(folder.path())?, "postgres", &settings)?;
        let server = PrivateServer::start(folder.path())?;
        let shared = Arc::new(Self { server, _folder: folder });
        *current = Arc::downgrade(&shared);
        Ok(shared)
    }
}

/// Runs a script as the superuser, each statement in its own transaction, up to the first error.
pub fn psql(server: &PrivateServer, database: &str, sql: &str) -> Result<String> {
    // A file, because a script can be longer than an argument may be.
    let mut script = tempfile::tempfile()?;
    script.write_all(sql.as_bytes())?;
    script.rewind()?;
    let output = Command::new(server.installation().program("psql"))
        .args(["-XAtq", "--set=ON_ERROR_STOP=1", "--dbname", &server.url(database)])
        .env("PGCLIENTENCODING", "UTF8")
        .stdin(script)
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Lets other programs of the server's own user, such as a pooler or a subscriber, reach its socket. When tests run as
/// root, the folders above the cluster are root's alone.
pub fn open_to_its_user(server: &PrivateServer) {
    for folder in server.cluster_dir().ancestors().skip(1).take(2) {
        std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o711)).unwrap();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn databases_are_apart_and_the_last_one_takes_the_server_with_it() {
        let (first, second) = (TestDatabase::new(), TestDatabase::new());
        assert_eq!(first.query("CREATE TABLE t AS SELECT 1 a, 'é' b; SELECT * FROM t"), "1|é");
        assert!(second.try_query("SELECT * FROM t").unwrap_err().to_string().contains("does not exist"));
        let cluster = first.server().cluster_dir().to_owned();
        assert_eq!(second.server().cluster_dir(), cluster);
        drop((first, second));
        assert!(!cluster.exists());
    }
}
