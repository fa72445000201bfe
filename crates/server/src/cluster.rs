//! Creates the server's data folder, which PostgreSQL calls a cluster.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::{Installation, account, statistics, tuning};

/// The cluster's name in the server's folder.
pub const CLUSTER: &str = "data";

/// Not `chainsink`: a schema with the name of the user would come before `public` on the search path.
pub const SUPERUSER: &str = "postgres";

/// The installation that opens `cluster`, or that will create it.
pub fn installation_for(cluster: &Path) -> Result<Installation> {
    if !cluster.exists() {
        return Installation::find();
    }
    Installation::find_for(cluster, major_of(cluster)?)
}

/// The major version of PostgreSQL that made `cluster`.
pub fn major_of(cluster: &Path) -> Result<u32> {
    let version_file = cluster.join("PG_VERSION");
    let Some(major) = fs::read_to_string(&version_file).ok().and_then(|text| text.trim().parse().ok()) else {
        bail!(
            "{} is missing or damaged\n  hint: restore that folder from a backup, or pass another --data-dir",
            version_file.display(),
        );
    };
    Ok(major)
}

/// Builds the cluster under another name and then renames it, so it is either whole or absent.
pub fn create(installation: &Installation, cluster: &Path, running_lock: &File) -> Result<()> {
    tracing::info!("creating a private PostgreSQL {} server in {}", installation.major(), cluster.display());
    let draft = cluster.with_extension("new");
    if draft.exists() {
        fs::remove_dir_all(&draft).with_context(|| format!("cannot delete {}", draft.display()))?;
    }
    DirBuilder::new().mode(0o700).create(&draft)?;
    account::hand_over(&draft)?;
    initdb(installation, &draft, &[], running_lock)?;

    // What initdb wrote there would override the tuning.
    let mut settings = tuning::rewrite(&draft, "postgresql.conf")?;
    settings.write_all(tuning::USER_SETTINGS.as_bytes())?;
    settings.sync_all()?;
    // An empty cluster has nothing to analyse.
    statistics::mark_as_gathered(installation, &draft)?;
    rename(&draft, cluster)
}

/// Fills an empty folder that belongs to the server's account.
pub fn initdb(
    installation: &Installation,
    folder: &Path,
    options: &[&str],
    running_lock: &File,
) -> Result<()> {
    // Trust is safe: the only way in is a socket in a folder that is closed to other users.
    let initdb = installation.program("initdb");
    let output = account::command(&initdb, folder, running_lock)?
        .args(["--encoding=UTF8", "--locale=C", "--auth-local=trust", "--auth-host=scram-sha-256"])
        .args(["--no-instructions", "--username", SUPERUSER])
        .args(options)
        .output()
        .map_err(|cause| account::cannot_run(&initdb, cause))?;
    ensure!(
        output.status.success(),
        "initdb failed in {}: {}\n  hint: pass a --data-dir on a local disk that has free space",
        folder.display(),
        String::from_utf8_lossy(&output.stderr).trim(),
    );
    Ok(())
}

/// Moves a cluster, and returns once the move would survive a power cut.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).with_context(|| format!("cannot move {} to {}", from.display(), to.display()))?;
    for folder in [from, to].into_iter().filter_map(Path::parent) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
