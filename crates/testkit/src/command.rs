//! Runs the `chainsink` binary as a user would, and compares the databases that it leaves.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use chainsink_server::PrivateServer;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::{NamedTempFile, TempDir};

use crate::postgres::{TestDatabase, psql};

/// Only keeps a broken test from hanging. Nothing is expected to come near it.
const PATIENCE: Duration = Duration::from_secs(300);
const INHERITED: [&str; 4] = ["PATH", "TMPDIR", "CHAINSINK_PG_BIN", "LLVM_PROFILE_FILE"];

/// The binary, with a home and a `--data-dir` of its own and none of the caller's settings.
pub struct Chainsink {
    program: PathBuf,
    home: TempDir,
    data_dir: TempDir,
}

impl Chainsink {
    /// In a test of the binary's crate, `program` is `env!("CARGO_BIN_EXE_chainsink")`.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        let folder = || TempDir::with_prefix("chainsink-test-").expect("a temporary folder");
        Self { program: program.into(), home: folder(), data_dir: folder() }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data_dir(&self) -> &Path {
        self.data_dir.path()
    }

    pub fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Invocation {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("HOME", self.home()).current_dir(self.home()).stdin(Stdio::null());
        command.args(args).arg("--data-dir").arg(self.data_dir());
        Invocation(command)
    }

    /// `sync cardano` from a node's files.
    pub fn sync(&self, config: &Path, db: &Path) -> Invocation {
        self.command(["sync", "cardano"]).arg("--node-config").arg(config).arg("--node-db").arg(db)
    }
}

impl Drop for Chainsink {
    /// A killed run leaves its private server up. The last handle to a server stops it.
    fn drop(&mut self) {
        if self.data_dir().join("postgres/data/postmaster.pid").exists() {
            drop(PrivateServer::start(self.data_dir()));
        }
    }
}

#[must_use]
pub struct Invocation(Command);

impl Invocation {
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    pub fn option(self, name: &str, value: impl ToString) -> Self {
        self.arg(name).arg(value.to_string())
    }

    pub fn database(self, database: &TestDatabase) -> Self {
        self.option("--database", database.url())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn spawn(mut self) -> Running {
        // Files, because a full pipe would hold the program up.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let handle = |file: &NamedTempFile| file.reopen().expect("a second handle");
        let child = self.0.stdout(handle(&stdout)).stderr(handle(&stderr)).spawn().expect("the binary runs");
        Running { child, stdout, stderr }
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.run().success()
    }

    /// See [`Outcome::refusal`].
    #[track_caller]
    pub fn is_refused(self, cause: &str, way_out: &str) -> Outcome {
        self.run().refusal(cause, way_out)
    }
}

/// Dropping it kills the process.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    /// The most memory that it has held so far, in bytes. None once it has ended, or without `/proc`.
    pub fn peak_rss(&self) -> Option<u64> {
        self.memory("VmHWM:")
    }

    /// The memory that it holds now.
    pub fn rss(&self) -> Option<u64> {
        self.memory("VmRSS:")
    }

    fn memory(&self, label: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?;
        Some(kibibytes.trim().parse::<u64>().ok()? * 1024)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("the process's status").is_some()
    }

    /// Panics if the process ends before the condition holds.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        let began = Instant::now();
        loop {
            let (has_ended, look) = (self.has_ended(), Instant::now());
            if holds(self) {
                return;
            }
            assert!(!has_ended, "chainsink ended before {what}:\n{}", self.stderr());
            assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}:\n{}", self.stderr());
            // A look that starts a psql is costly, and would take a core if it were repeated at once.
            let pause = (4 * look.elapsed()).clamp(Duration::from_millis(10), Duration::from_millis(50));
            std::thread::sleep(pause);
        }
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let began = Instant::now();
        while !self.has_ended() {
            assert!(began.elapsed() < PATIENCE, "chainsink does not end:\n{}", self.stderr());
            std::thread::sleep(Duration::from_millis(5));
        }
        let status = self.child.wait().expect("the process's status");
        Outcome { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// As Ctrl-C does.
    #[track_caller]
    pub fn interrupt(self) -> Outcome {
        self.end_with(Signal::SIGINT)
    }

    /// As `kill -9` does.
    #[track_caller]
    pub fn kill(self) -> Outcome {
        self.end_with(Signal::SIGKILL)
    }

    #[track_caller]
    pub fn end_with(mut self, signal: Signal) -> Outcome {
        // Once the process has been waited for, its id may be another's.
        if !self.has_ended() {
            kill(Pid::from_raw(self.child.id().cast_signed()), signal).expect("the signal is sent");
        }
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).expect("the captured output")).into_owned()
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "chainsink failed ({}):\n{}", self.status, self.stderr);
        self
    }

    /// Asserts an exit status of 1, an error that has `cause` in it, and a hint that has `way_out`.
    #[track_caller]
    pub fn refusal(self, cause: &str, way_out: &str) -> Self {
        let said = &self.stderr;
        assert_eq!(self.status.code(), Some(1), "expected a refusal:\n{said}");
        let last_error = said.rfind("\nerror: ").or(said.find("error: ")).map_or("", |at| &said[at..]);
        let (error, hint) = last_error.split_once("hint: ").unwrap_or((last_error, ""));
        assert!(error.contains(cause), "the error does not say {cause:?}:\n{said}");
        assert!(hint.contains(way_out), "no hint says {way_out:?}:\n{said}");
        self
    }
}

/// For each table, its number of rows and a hash of them.
pub type Digests = BTreeMap<String, (u64, String)>;

/// Equal for two databases with the same rows in `public` and `hafd`, ids included, apart from wall-clock times.
#[track_caller]
pub fn digests(database: &TestDatabase) -> Digests {
    digests_on(database.server(), database.name())
}

#[track_caller]
pub fn digests_on(server: &PrivateServer, database: &str) -> Digests {
    const SQL: &str = r#"
        BEGIN ISOLATION LEVEL REPEATABLE READ;
        SELECT format(
            $$SELECT %L, count(*), md5(coalesce(string_agg(hash, '' ORDER BY hash COLLATE "C"), ''))
              FROM (SELECT md5(whole_row::text) AS hash FROM %2$I.%1$I AS whole_row OFFSET 0) AS hashes$$,
            tablename, schemaname)
        FROM pg_tables WHERE schemaname IN ('public', 'hafd') AND tablename NOT IN ('epoch_sync_time', 'tx_timing') \gexec
    "#;
    let lines = psql(server, database, SQL).expect("digests");
    let parse = |line: &str| {
        let (table, rest) = line.split_once('|')?;
        let (rows, hash) = rest.split_once('|')?;
        Some((table.to_owned(), (rows.parse().ok()?, hash.to_owned())))
    };
    lines.lines().map(|line| parse(line).expect(line)).collect()
}

/// Names only the tables that differ. Two databases without tables do not pass.
#[track_caller]
pub fn assert_same(found: &Digests, expected: &Digests) {
    assert!(!expected.is_empty(), "the expected database has no tables");
    let tables = expected.keys().chain(found.keys().filter(|table| !expected.contains_key(*table)));
    let differing: Vec<String> = tables
        .filter(|table| found.get(*table) != expected.get(*table))
        .map(|table| format!("{table}: {:?}, expected {:?}", found.get(table), expected.get(table)))
        .collect();
    assert!(differing.is_empty(), "these tables differ:\n{}", differing.join("\n"));
}
