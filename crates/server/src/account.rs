//! Runs the server's programs under an account that PostgreSQL accepts: it refuses to run as root.

use std::env;
use std::fs::{self, File};
use std::os::fd::RawFd;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use command_fds::{CommandFdExt, FdMapping};
use nix::unistd::{User, geteuid};

// Single digits, which every shell that `initdb` goes through passes on.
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
    let mut command = isolated(program);
    let mut inherited =
        vec![FdMapping { parent_fd: running_lock.try_clone()?.into(), child_fd: RUNNING_LOCK_FD }];
    if geteuid().is_root() {
        // The owner may be unable to enter a folder above the cluster, such as /root. A path through an
        // open descriptor passes none of them, so no permission has to be loosened.
        let owner = fs::metadata(cluster)?;
        inherited.push(FdMapping { parent_fd: File::open(cluster)?.into(), child_fd: CLUSTER_FD });
        command.uid(owner.uid()).gid(owner.gid()).env("PGDATA", format!("/proc/self/fd/{CLUSTER_FD}"));
    } else {
        command.env("PGDATA", cluster);
    }
    command.fd_mappings(inherited)?;
    Ok(command)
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

pub fn cannot_run(program: &Path, cause: std::io::Error) -> anyhow::Error {
    anyhow::anyhow!(
        "cannot run {}: {cause}\n  hint: the server never runs as root, so install PostgreSQL in a folder \
         that ordinary users can read",
        program.display(),
    )
}
