//! Creates the server's data folder, which PostgreSQL calls a cluster.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::{Installation, account, tuning};

/// Not `chainsink`: a schema with the name of the user would come before `public` on the search path.
pub const SUPERUSER: &str = "postgres";

/// The installation that opens `cluster`, or that will create it.
pub fn installation_for(cluster: &Path) -> Result<Installation> {
    if !cluster.exists() {
        return Installation::find();
    }
    let version_file = cluster.join("PG_VERSION");
    let Some(major) = fs::read_to_string(&version_file).ok().and_then(|text| text.trim().parse().ok()) else {
        bail!(
            "{} is missing or damaged\n  hint: restore that folder from a backup, or pass another --data-dir",
            version_file.display(),
        );
    };
    Installation::find_for(cluster, major)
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

    // Trust is safe: the only way in is a socket in a folder that is closed to other users.
    let initdb = installation.program("initdb");
    let output = account::command(&initdb, &draft, running_lock)?
        .args(["--encoding=UTF8", "--locale=C", "--auth-local=trust", "--auth-host=scram-sha-256"])
        .args(["--no-instructions", "--username", SUPERUSER])
        .output()
        .map_err(|cause| account::cannot_run(&initdb, cause))?;
    ensure!(
        output.status.success(),
        "initdb failed in {}: {}\n  hint: pass a --data-dir on a local disk that has free space",
        draft.display(),
        String::from_utf8_lossy(&output.stderr).trim(),
    );

    // What initdb wrote there would override the tuning.
    let mut settings = tuning::rewrite(&draft, "postgresql.conf")?;
    settings.write_all(tuning::USER_SETTINGS.as_bytes())?;
    settings.sync_all()?;

    fs::rename(&draft, cluster)?;
    Ok(File::open(cluster.join(".."))?.sync_all()?)
}
