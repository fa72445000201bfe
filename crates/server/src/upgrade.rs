//! Moves the private server to a newer major version of PostgreSQL.
//!
//! `pg_upgrade` copies the cluster into `chainsink-upgrade/new`. Only when that copy has started and been analysed
//! does the old cluster move aside, to `chainsink-upgrade/old`, and the new one take its place. So after a kill
//! at any step, either `data` is a whole cluster and the work folder is rubbish, or `data` is missing and `new` is
//! known to be good. [`clean_up`] deals with both, before any command uses the server.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};

use crate::claim::Claim;
use crate::cluster::{CLUSTER, SUPERUSER};
use crate::patience::Patience;
use crate::postmaster::{self, Postmaster};
use crate::{Installation, account, cluster, locks, private_server, statistics, tuning};

/// Not a name such as `data.old`, which the owner may have given to a backup.
pub(crate) const WORK: &str = "chainsink-upgrade";
const NEW: &str = "new";
const OLD: &str = "old";
/// Where `pg_upgrade` leaves its logs when it fails.
const LOGS: &str = "pg_upgrade_output.d";
const IN_USE: &str = "the private server is in use\n  hint: stop every chainsink command that has this --data-dir, \
                      and every other client, and run this again";

/// Fails when the user has asked to stop.
type CheckStop<'a> = &'a dyn Fn() -> Result<()>;

/// Moves the server in `data_dir` to the installation `to`, and returns the major version that it had. `from` is
/// the `bin` folder of that version, if it is not in a usual place. The server is stopped afterwards.
pub fn upgrade(
    data_dir: &Path,
    from: Option<&Path>,
    to: &Installation,
    check_stop: CheckStop<'_>,
) -> Result<u32> {
    let (home, turn) = private_server::enter(data_dir)?;
    let cluster = home.join(CLUSTER);
    let major = cluster::major_of(&cluster)?;
    if major == to.major() {
        return Ok(major);
    }
    ensure!(
        major < to.major(),
        "the private server has PostgreSQL {major}, and cannot go back to {}\n  hint: set CHAINSINK_PG_BIN to the \
         `bin` folder of a newer PostgreSQL",
        to.major(),
    );
    ensure!(!locks::has_members(&home)?, IN_USE);
    let old = Postmaster::new(Installation::find_old(from, major)?, home, cluster)?;

    // The claim comes after this check, since dropping it would stop the server under those clients.
    ensure!(!has_clients(&old)?, IN_USE);
    let claim = Claim::new(old)?;
    let outcome = replace_cluster(claim.postmaster(), to, check_stop);
    let cleaned = clean_up(&claim.postmaster().home);
    drop(turn);
    outcome.and(cleaned).map(|()| major)
}

/// Ends whatever an upgrade has left: its processes, a swap that is half done, and the work folder.
pub(crate) fn clean_up(home: &Path) -> Result<()> {
    let (work, cluster) = (home.join(WORK), home.join(CLUSTER));
    if !work.exists() {
        return Ok(());
    }
    // A `pg_upgrade` that has outlived chainsink fails when it loses its server.
    let patience = Patience::new("waiting for the last processes of an upgrade");
    postmaster::stop_all(home, &[&cluster, &work.join(NEW)], patience)?;
    if !cluster.try_exists()? && work.join(OLD).exists() && work.join(NEW).exists() {
        cluster::rename(&work.join(NEW), &cluster)?;
    }
    fs::remove_dir_all(&work).with_context(|| format!("cannot delete {}", work.display()))
}

/// The server of a command that was killed goes on running, and other programs may be connected to it.
fn has_clients(postmaster: &Postmaster) -> Result<bool> {
    const SQL: &str = "SELECT EXISTS (SELECT FROM pg_stat_activity
                       WHERE backend_type IN ('client backend', 'walsender') AND pid <> pg_backend_pid())";
    let Some(port) = postmaster.ready_port() else { return Ok(false) };
    Ok(account::query(&postmaster.installation, &postmaster.socket.url(port, "postgres"), SQL)? == "t")
}

fn replace_cluster(old: &Postmaster, to: &Installation, check_stop: CheckStop<'_>) -> Result<()> {
    // Starting the server also recovers it from a crash, which `pg_upgrade` insists on.
    let url = old.socket.url(old.ensure_running()?, "postgres");
    let ask = |sql| account::query(&old.installation, &url, sql);
    let has_checksums = ask("SHOW data_checksums")? == "on";
    let size_mb: u64 = ask("SELECT sum(pg_database_size(oid))::bigint >> 20 FROM pg_database")?.parse()?;
    old.stop()?;

    let free_mb = tuning::free_mb(&old.home).unwrap_or(u64::MAX);
    ensure!(
        size_mb < free_mb,
        "the upgrade copies {size_mb} MB, and {} has {free_mb} MB free\n  hint: free some space there; the old copy is \
         deleted at the end",
        old.home.display(),
    );
    tracing::info!("copying {size_mb} MB from PostgreSQL {} to {}", old.installation.major(), to.major());
    let work = old.home.join(WORK);
    create_folder_like(&old.home, &work)?;
    create_folder_like(&old.cluster, &work.join(NEW))?;
    let new = Postmaster::new(to.clone(), old.home.clone(), work.join(NEW))?;
    copy_cluster(old, &new, has_checksums, check_stop)?;

    tracing::info!("starting the new server and gathering statistics");
    let mut analyze = statistics::command(&new, new.ensure_running()?);
    run(&mut analyze, &work, Patience::new("gathering statistics"), check_stop)?;
    statistics::mark_as_gathered(to, &new.cluster)?;
    new.stop()?;

    cluster::rename(&old.cluster, &work.join(OLD))?;
    cluster::rename(&new.cluster, &old.cluster)
}

fn copy_cluster(
    old: &Postmaster,
    new: &Postmaster,
    has_checksums: bool,
    check_stop: CheckStop<'_>,
) -> Result<()> {
    let running_lock = locks::await_running_lock(&old.home)?;
    // `pg_upgrade` needs the same setting on both sides, and PostgreSQL 18 turns checksums on by default.
    let checksums: &[&str] = if has_checksums {
        &["--data-checksums"]
    } else if new.installation.major() >= 18 {
        &["--no-data-checksums"]
    } else {
        &[]
    };
    cluster::initdb(&new.installation, &new.cluster, checksums, &running_lock)?;
    copy_owners_files(&old.cluster, &new.cluster, &running_lock)?;

    let mut read_settings =
        account::command(&new.installation.program("postgres"), &new.cluster, &running_lock)?;
    if let Err(cause) = account::output_of(read_settings.args(["-C", "port"])) {
        bail!(
            "PostgreSQL {} refuses the server's settings, so nothing was changed: {cause:#}\n  hint: correct \
             them in {}",
            new.installation.major(),
            old.cluster.display(),
        );
    }

    let program = new.installation.program("pg_upgrade");
    let (mut pg_upgrade, paths) =
        account::command_on_both(&program, &old.cluster, &new.cluster, &running_lock)?;
    pg_upgrade.args(["--username", SUPERUSER]).arg("--old-bindir").arg(old.installation.folder());
    pg_upgrade.arg("--old-datadir").arg(&paths.old).arg("--new-datadir").arg(&paths.new);
    pg_upgrade.arg("--socketdir").arg(&paths.new);
    let outcome = run(&mut pg_upgrade, &old.home.join(WORK), Patience::new("copying the server"), check_stop);
    check_stop()?;
    if let Err(cause) = outcome {
        let logs = old.home.join(LOGS);
        _ = fs::remove_dir_all(&logs);
        _ = fs::rename(new.cluster.join(LOGS), &logs);
        bail!(
            "nothing was changed, since {cause:#}\n  hint: correct what it names; its logs are in {}",
            logs.display()
        );
    }
    // The old cluster is ours to delete, and this script names it by a path that will mean nothing.
    _ = fs::remove_file(new.cluster.join("delete_old_cluster.sh"));
    Ok(())
}

/// `pg_upgrade` leaves out the settings, and whatever else the owner keeps in the cluster, such as certificates.
fn copy_owners_files(old: &Path, new: &Path, running_lock: &File) -> Result<()> {
    let (mut cp, paths) = account::command_on_both(Path::new("cp"), old, new, running_lock)?;
    cp.arg("-RPp");
    for entry in fs::read_dir(old)? {
        let name = entry?.file_name();
        let text = name.to_string_lossy();
        let is_the_servers = new.join(&name).exists() || text.starts_with("postmaster.") || text == LOGS;
        if text.ends_with(".conf") || !is_the_servers {
            cp.arg(paths.old.join(name));
        }
    }
    account::output_of(cp.arg(paths.new)).map(drop)
}

/// With the same owner and permissions, since root may be upgrading another user's server.
fn create_folder_like(model: &Path, folder: &Path) -> Result<()> {
    let model = fs::metadata(model)?;
    fs::create_dir(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    fs::set_permissions(folder, model.permissions())?;
    if geteuid().is_root() {
        lchown(folder, Some(model.uid()), Some(model.gid()))?;
    }
    Ok(())
}

/// Runs a program that may take hours, and ends it if the user asks to stop.
fn run(command: &mut Command, work: &Path, mut patience: Patience, check_stop: CheckStop<'_>) -> Result<()> {
    let program = Path::new(command.get_program()).to_owned();
    let log_path = work.join("output");
    let log = File::create(&log_path)?;
    command.stdout(log.try_clone()?).stderr(log);
    let mut child = command.spawn().map_err(|cause| account::cannot_run(&program, cause))?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if let Err(stopped) = check_stop() {
            killpg(Pid::from_raw(child.id().try_into()?), Signal::SIGKILL)?;
            child.wait()?;
            return Err(stopped);
        }
        patience.wait();
    };
    let output = fs::read(log_path)?;
    ensure!(status.success(), "{} failed:\n{}", program.display(), String::from_utf8_lossy(&output).trim());
    Ok(())
}
