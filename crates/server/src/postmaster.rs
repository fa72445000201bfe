//! Starts, finds and stops the server's main process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::thread;

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::patience::Patience;
use crate::socket::{self, SocketFolder};
use crate::{Installation, account, adoption, cluster, locks, tuning};

const LARGEST_LOG: u64 = 16 << 20;

/// Call its methods only during a turn.
#[derive(Debug)]
pub struct Postmaster {
    pub installation: Installation,
    pub home: PathBuf,
    pub cluster: PathBuf,
    pub socket: SocketFolder,
}

impl Postmaster {
    pub fn new(installation: Installation, home: PathBuf, cluster: PathBuf) -> Result<Self> {
        let socket = SocketFolder::choose(&home, &cluster)?;
        Ok(Self { installation, home, cluster, socket })
    }

    /// Adopts the server that runs, or starts one. Returns its port once it accepts connections.
    pub fn ensure_running(&self) -> Result<u16> {
        let mut patience = Patience::new("waiting for the private server's earlier processes");
        loop {
            if let Some(port) = self.ready_port() {
                return Ok(port);
            }
            if let Some(running_lock) = locks::try_running_lock(&self.home)? {
                return self.launch(running_lock);
            }
            patience.wait();
        }
    }

    /// Ends open sessions, and returns once everything is on disk and every process has gone.
    pub fn stop(&self) -> Result<()> {
        let patience = Patience::new("waiting for the private server to write its last checkpoint");
        stop_all(&self.home, &[&self.cluster], patience)
    }

    fn launch(&self, running_lock: File) -> Result<u16> {
        if !self.cluster.exists() {
            cluster::create(&self.installation, &self.cluster, &running_lock)?;
        }
        adoption::adopt_if_foreign(&self.cluster)?;
        tuning::write(&self.installation, &self.cluster, &running_lock)?;
        self.remove_stale_pid_files()?;

        let log_path = self.home.join("server.log");
        if fs::metadata(&log_path).is_ok_and(|log| log.len() > LARGEST_LOG) {
            fs::rename(&log_path, log_path.with_extension("log.old"))?;
        }
        let log = File::options().append(true).create(true).open(&log_path)?;
        let earlier_log = usize::try_from(log.metadata()?.len())?;

        // Not through pg_ctl, which hands paths to a shell unescaped. The server works in the cluster, so
        // "." puts the socket there, however long that path is.
        let program = self.installation.program("postgres");
        let mut child = account::command(&program, &self.cluster, &running_lock)?
            .args(["-c", "unix_socket_directories=."])
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .map_err(|cause| account::cannot_run(&program, cause))?;

        let Some(port) = self.await_ready(&mut child)? else {
            let log = fs::read(&log_path)?;
            bail!(
                "the private PostgreSQL server did not start:\n{}\n  hint: correct what it names; its \
                 settings are in {}, and its log is {}",
                String::from_utf8_lossy(log.get(earlier_log..).unwrap_or_default()).trim(),
                self.cluster.join("postgresql.conf").display(),
                log_path.display(),
            );
        };
        // Whichever process stops it, it must not linger as our zombie.
        thread::spawn(move || child.wait());
        Ok(port)
    }

    /// `None` if the server gives up. Recovery has no time limit.
    fn await_ready(&self, server: &mut Child) -> Result<Option<u16>> {
        let mut patience = Patience::new("waiting for the private server to recover");
        while server.try_wait()?.is_none() {
            if let Some(port) = self.ready_port() {
                return Ok(Some(port));
            }
            patience.wait();
        }
        Ok(None)
    }

    /// The port of a server that runs and accepts connections.
    pub fn ready_port(&self) -> Option<u16> {
        let port = PidFile::read(&self.cluster)?.port;
        let answer = account::isolated(&self.installation.program("pg_isready"))
            .args(["--dbname", &self.socket.url(port, "postgres")])
            .output();
        answer.ok()?.status.success().then_some(port)
    }

    /// PostgreSQL refuses to start while any process of its user has the dead server's id, as a zombie
    /// does, or an unrelated program after a reboot.
    fn remove_stale_pid_files(&self) -> Result<()> {
        if PidFile::read(&self.cluster).is_some_and(|pid_file| pid_file.names_a_live_server()) {
            return Ok(());
        }
        for entry in fs::read_dir(&self.cluster)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == "postmaster.pid" || name.as_encoded_bytes().starts_with(b".s.PGSQL.") {
                fs::remove_file(entry.path()).with_context(|| format!("cannot delete {}", name.display()))?;
            }
        }
        Ok(())
    }
}

/// Asks the servers of these clusters for a fast shutdown, until no process holds the running lock. It asks
/// again and again, because a server may be only about to start.
pub fn stop_all(home: &Path, clusters: &[&Path], mut patience: Patience) -> Result<()> {
    while locks::try_running_lock(home)?.is_none() {
        let pid_files = clusters.iter().filter_map(|cluster| PidFile::read(cluster));
        for pid_file in pid_files.filter(PidFile::names_a_live_server) {
            match kill(nix::unistd::Pid::from_raw(pid_file.pid.try_into()?), Signal::SIGINT) {
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
        patience.wait();
    }
    socket::remove_links(home);
    Ok(())
}

/// What the server says of itself in `postmaster.pid`.
struct PidFile {
    pid: u32,
    /// Names the socket. It is read rather than fixed, because the user may set it.
    port: u16,
}

impl PidFile {
    fn read(cluster: &Path) -> Option<Self> {
        let bytes = fs::read(cluster.join("postmaster.pid")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let mut lines = text.lines();
        let pid = lines.next()?.parse().ok()?;
        // The cluster's path, which may span lines, comes next; then the start time and the port.
        let port = lines.skip_while(|line| line.parse::<u64>().is_err()).nth(1)?.parse().ok()?;
        Some(Self { pid, port })
    }

    fn names_a_live_server(&self) -> bool {
        let pid = Pid::from_u32(self.pid);
        // Taking a live server for dead is the dangerous mistake.
        let Ok(mut system) = System::new() else { return true };
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            true,
            ProcessRefreshKind::nothing(),
        );
        system.process(pid).is_some_and(|process| {
            let name = process.name().to_string_lossy();
            process.status() != ProcessStatus::Zombie && (name.contains("postgres") || name == "postmaster")
        })
    }
}
