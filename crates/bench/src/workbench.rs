//! The server and the folder that all contenders share.

use std::env;
use std::fs::File;
use std::io;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use chainsink_server::PrivateServer;
use signal_hook::consts::{SIGINT, SIGTERM};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::session::Session;

/// Fields drop in order: the server stops before its folder goes.
pub struct Workbench {
    pub server: PrivateServer,
    pub folder: TempDir,
    pub cores: usize,
    /// The binary that is being measured.
    pub chainsink: PathBuf,
    interrupted: Arc<AtomicBool>,
}

/// A database that is dropped with this handle, so that no contender shares the server with another's.
pub struct Database<'a> {
    pub bench: &'a Workbench,
    pub name: &'static str,
}

impl Workbench {
    pub fn open(chainsink: PathBuf, work_dir: Option<&Path>) -> Result<Self> {
        // Ctrl-C becomes an error, so that the server stops and the data goes.
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&interrupted))?;
        }
        // Not /tmp, which may be memory.
        let this_program = env::current_exe()?;
        let parent = work_dir.or(this_program.parent()).context("no folder to work in")?;
        let folder = TempDir::with_prefix_in("bench-", parent)?;
        let server = PrivateServer::start(folder.path())?;
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Self { server, folder, cores, chainsink, interrupted })
    }

    pub fn describe(&self) -> Result<String> {
        let server = self.admin()?.value::<String>(
            "SELECT format('PostgreSQL %s, shared_buffers %s, maintenance_work_mem %s, fsync %s',
                 current_setting('server_version'), current_setting('shared_buffers'),
                 current_setting('maintenance_work_mem'), current_setting('fsync'))",
        )?;
        let build = if cfg!(debug_assertions) { "; NOT A RELEASE BUILD" } else { "" };
        Ok(format!("{} cores; {server}{build}", self.cores))
    }

    /// An empty database on a server, and a disk, that have no writing left to do.
    pub fn new_database(&self, name: &'static str) -> Result<Database<'_>> {
        self.create_database(name, "")
    }

    fn create_database(&self, name: &'static str, options: &str) -> Result<Database<'_>> {
        self.check_interrupt()?;
        self.admin()?.run(&format!("CREATE DATABASE {name} {options}"))?;
        self.settle()?;
        Ok(Database { bench: self, name })
    }

    /// Returns when the server and the disk have no writing left to do.
    pub fn settle(&self) -> Result<()> {
        self.admin()?.run("CHECKPOINT")?;
        nix::unistd::sync();
        Ok(())
    }

    /// Runs one of the test kit's generators on a new folder.
    pub fn generate<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Result<TempDir> {
        let folder = TempDir::with_prefix_in("input-", self.folder.path())?;
        // In another process: a child's peak RSS starts from its parent's, so this one must stay small.
        output_of(Command::new(beside_this_program("chainsink-testkit")?).args(args).arg(folder.path()))?;
        Ok(folder)
    }

    pub fn program(&self, name: &str) -> Command {
        Command::new(self.server.installation().program(name))
    }

    pub fn check_interrupt(&self) -> Result<()> {
        ensure!(!self.interrupted.load(Ordering::Relaxed), "interrupted");
        Ok(())
    }

    fn admin(&self) -> Result<Session> {
        Session::open(&self.server.url("postgres"))
    }
}

impl Database<'_> {
    /// The same files under another name.
    pub fn copy(&self, name: &'static str) -> Result<Self> {
        // The default would send every page through the write-ahead log.
        self.bench.create_database(name, &format!("TEMPLATE {} STRATEGY FILE_COPY", self.name))
    }

    pub fn url(&self) -> String {
        self.bench.server.url(self.name)
    }

    pub fn session(&self) -> Result<Session> {
        Session::open(&self.url())
    }

    /// Starts the statements in order, on a connection for each core, and waits for all.
    pub fn in_parallel(&self, statements: &[String]) -> Result<()> {
        let next = AtomicUsize::new(0);
        let work = || -> Result<()> {
            let mut session = self.session()?;
            // A baseline need not wait for the disk at each of its many commits.
            session.run("SET synchronous_commit = off")?;
            while let Some(statement) = statements.get(next.fetch_add(1, Ordering::Relaxed)) {
                self.bench.check_interrupt()?;
                session.run(statement)?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let workers: Vec<_> = (0..self.bench.cores).map(|_| scope.spawn(work)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
        })
    }
}

impl Drop for Database<'_> {
    fn drop(&mut self) {
        let statement = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        if let Err(error) = self.bench.admin().and_then(|mut admin| admin.run(&statement)) {
            eprintln!("warning: {error:#}");
        }
    }
}

/// Another binary of the same build.
pub fn beside_this_program(name: &str) -> Result<PathBuf> {
    let path = env::current_exe()?.with_file_name(name);
    ensure!(path.is_file(), "{} is missing\n  hint: run `make bench`, which builds it", path.display());
    Ok(path)
}

/// Reads every file at or under `path` into the page cache.
pub fn warm(path: &Path) -> Result<()> {
    for entry in WalkDir::new(path).follow_links(true) {
        let entry = entry?;
        if entry.file_type().is_file() {
            io::copy(&mut File::open(entry.path())?, &mut io::sink())?;
        }
    }
    Ok(())
}

/// Runs a program that must succeed, and returns what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, complaint.trim());
    Ok(String::from_utf8(output.stdout)?)
}
