//! Runs the server's programs under an account that PostgreSQL accepts: it refuses to run as root.

use std::env;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use command_fds::{CommandFdExt, FdMapping};
use nix::unistd::{User, geteuid};

use crate::Installation;

// Single digits, which every shell that `initdb` goes through passes on.
const OLD_CLUSTER_FD: RawFd = 7;
const RUNNING_LOCK_FD: RawFd = 8;
const CLUSTER_FD: RawFd = 9;

/// Gives a new cluster's folder to the account that will run the server.
pub fn hand_over(cluster: &Path) -> Result<()> {
    if !geteuid().is_root() {
        return Ok(());
    }
    let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?).context(
        "PostgreSQL refuses to run as root, and there is no user `postgres` or `nobody` to run it as\n  \
         hint: run chainsink as an ordinary user, or run `useradd --system postgres`",
    )?;
    chown(cluster, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
        .with_context(|| format!("cannot give {} to the user {}", cluster.display(), user.name))
}

/// A command that runs `program` on `cluster`, as the cluster's owner. It and all its descendants hold
/// `running_lock` for as long as they live.
pub fn command(program: &Path, cluster: &Path, running_lock: &File) -> Result<Command> {
    // The server writes its path as one line of `postmaster.pid`, and a second line there costs it the line of its port.
    // Root gives it another path, below.
    ensure!(
        geteuid().is_root() || !cluster.as_os_str().as_encoded_bytes().contains(&b'\n'),
        "PostgreSQL cannot run in {cluster:?}, whose path has a line break\n  hint: pass a --data-dir without one",
    );
    let mut command = as_owner(program, cluster)?;
    let mut inherited = vec![inherit(running_lock.try_clone()?, RUNNING_LOCK_FD)];
    if geteuid().is_root() {
        // The owner may be unable to enter a folder above the cluster, such as /root. A path through an
        // open descriptor passes none of them, so no permission has to be loosened.
        inherited.push(inherit(File::open(cluster)?, CLUSTER_FD));
        command.env("PGDATA", path_through(CLUSTER_FD));
    } else {
        command.env("PGDATA", cluster);
    }
    command.fd_mappings(inherited)?;
    Ok(command)
}

/// The paths by which a command reaches the two clusters of an upgrade.
pub struct Paths {
    pub old: PathBuf,
    pub new: PathBuf,
}

/// As [`command`], on two clusters. It works in the new one.
pub fn command_on_both(
    program: &Path,
    old: &Path,
    new: &Path,
    running_lock: &File,
) -> Result<(Command, Paths)> {
    let mut command = as_owner(program, old)?;
    let mut inherited = vec![inherit(running_lock.try_clone()?, RUNNING_LOCK_FD)];
    // Paths through descriptors serve every user here: `pg_upgrade` hands paths to a shell unescaped, and needs
    // a short one for its socket.
    let paths = if cfg!(target_os = "linux") {
        let new = File::open(new)?;
        // The child changes its folder before its descriptors get their new numbers.
        command.current_dir(path_through(new.as_raw_fd()));
        inherited.extend([inherit(File::open(old)?, OLD_CLUSTER_FD), inherit(new, CLUSTER_FD)]);
        Paths { old: path_through(OLD_CLUSTER_FD), new: path_through(CLUSTER_FD) }
    } else {
        command.current_dir(new);
        Paths { old: old.to_owned(), new: new.to_owned() }
    };
    command.fd_mappings(inherited)?;
    Ok((command, paths))
}

fn as_owner(program: &Path, cluster: &Path) -> Result<Command> {
    let mut command = isolated(program);
    if geteuid().is_root() {
        let owner = fs::metadata(cluster)?;
        command.uid(owner.uid()).gid(owner.gid());
    }
    Ok(command)
}

fn inherit(file: File, child_fd: RawFd) -> FdMapping {
    FdMapping { parent_fd: file.into(), child_fd }
}

fn path_through(descriptor: RawFd) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}

/// A command that neither Ctrl-C nor the user's locale and `PG*` variables reach.
pub fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
        command.env_remove(name);
    }
    command.env("LC_ALL", "C").env("TZ", "UTC").current_dir("/").stdin(Stdio::null()).process_group(0);
    command
}

/// Runs a query with psql, and returns its rows.
pub fn query(installation: &Installation, url: &str, sql: &str) -> Result<String> {
    output_of(isolated(&installation.program("psql")).args(["-XAtw", "--dbname", url, "--command", sql]))
}

/// Runs a command to its end, and returns what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = PathBuf::from(command.get_program());
    let output = command.output().map_err(|cause| cannot_run(&program, cause))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} failed: {}", program.display(), complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn cannot_run(program: &Path, cause: std::io::Error) -> anyhow::Error {
    anyhow::anyhow!(
        "cannot run {}: {cause}\n  hint: the server never runs as root, so install PostgreSQL in a folder \
         that ordinary users can read",
        program.display(),
    )
}
