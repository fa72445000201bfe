//! A light server that can be crashed, and what its databases hold.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Chainsink, Digests, Invocation, assert_same, digests_on};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::session::Session;
use crate::support::{chainsink, run};

/// Little WAL keeps recovery short. Processes crash here, never the machine, so nothing needs fsync.
/// A deadlock that the server can see is resolved sooner than by default, since waiting for that proves nothing.
const LIGHT: &str = "
fsync = off
deadlock_timeout = 300ms
shared_buffers = 32MB
wal_buffers = 1MB
min_wal_size = 32MB
max_wal_size = 32MB
";

pub fn start_light(data_dir: &Path) -> PrivateServer {
    let settings = PrivateServer::start(data_dir).unwrap().cluster_dir().join("postgresql.auto.conf");
    fs::write(settings, LIGHT).unwrap();
    PrivateServer::start(data_dir).unwrap()
}

/// As `pg_ctl stop --mode immediate` does. The server must be up.
pub fn crash(server: &PrivateServer) {
    let postmaster = || {
        let text = fs::read_to_string(server.cluster_dir().join("postmaster.pid")).ok()?;
        text.lines().next()?.parse().ok().map(Pid::from_raw)
    };
    let crashed = postmaster().expect("a running server");
    kill(crashed, Signal::SIGQUIT).unwrap();
    while postmaster() == Some(crashed) {
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn tool(server: &PrivateServer, name: &str) -> Command {
    Command::new(server.installation().program(name))
}

/// Makes the backup the private server of `data_dir`, and returns its cluster's folder.
pub fn base_backup(from: &PrivateServer, url: &str, options: &[&str], data_dir: &Path) -> PathBuf {
    let cluster = data_dir.join("postgres/data");
    run(tool(from, "pg_basebackup")
        .args(["--checkpoint=fast", "--no-sync", "-d", url, "-D"])
        .arg(&cluster)
        .args(options));
    // A backup that root takes is root's, and a server never runs as root.
    let owner = fs::metadata(from.cluster_dir()).unwrap();
    run(Command::new("chown").args(["-R", &format!("{}:{}", owner.uid(), owner.gid())]).arg(&cluster));
    cluster
}

/// Every index, constraint and storage option in `public` and `hafd`.
pub fn structure(server: &PrivateServer, database: &str) -> String {
    Session::new(server, database).query(
        "SELECT indexdef FROM pg_indexes WHERE schemaname IN ('public', 'hafd')
         UNION ALL SELECT conname FROM pg_constraint WHERE connamespace::regnamespace::text IN ('public', 'hafd')
         UNION ALL SELECT relname || reloptions::text FROM pg_class
             WHERE relnamespace::regnamespace::text IN ('public', 'hafd') AND reloptions IS NOT NULL
         ORDER BY 1",
    )
}

pub struct Contents {
    digests: Digests,
    /// What `chainsink verify` printed.
    pub verified: String,
    structure: String,
}

impl Contents {
    /// Panics unless `chainsink verify` passes.
    #[track_caller]
    pub fn of(server: &PrivateServer, database: &str) -> Self {
        let chainsink = chainsink();
        let verify = chainsink.command(["verify", "--connections", "1", "--database", &server.url(database)]);
        let structure = structure(server, database);
        Self { digests: digests_on(server, database), verified: verify.succeeds().stdout, structure }
    }

    /// What an undisturbed run of the command leaves in an empty database.
    #[track_caller]
    pub fn after(server: &PrivateServer, command: impl FnOnce(&Chainsink) -> Invocation) -> Self {
        let chainsink = chainsink();
        command(&chainsink).option("--database", server.url("straight")).succeeds();
        let contents = Self::of(server, "straight");
        Session::new(server, "postgres").query("DROP DATABASE straight WITH (FORCE)");
        contents
    }

    #[track_caller]
    pub fn assert_same(&self, expected: &Self) {
        assert_same(&self.digests, &expected.digests);
        assert_eq!(self.verified, expected.verified);
        assert_eq!(self.structure, expected.structure);
    }
}
