//! The handle that keeps the server running.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::claim::Claim;
use crate::cluster::CLUSTER;
use crate::postmaster::Postmaster;
use crate::{Installation, account, cluster, locks, statistics, upgrade};

const HOME: &str = "postgres";

/// A running server. Any number of handles, in any processes, share it; the last to drop stops it.
#[derive(Debug)]
pub struct PrivateServer {
    claim: Claim,
    port: u16,
}

impl PrivateServer {
    /// Creates, starts, recovers or joins the server in `data_dir`, whichever it needs.
    pub fn start(data_dir: &Path) -> Result<Self> {
        let (home, turn) = enter(data_dir)?;
        let cluster = home.join(CLUSTER);
        let claim = Claim::new(Postmaster::new(cluster::installation_for(&cluster)?, home, cluster)?)?;
        let port = claim.postmaster().ensure_running();
        drop(turn);
        let server = Self { claim, port: port? };
        if let Err(cause) = statistics::gather_if_missing(server.claim.postmaster(), server.port) {
            tracing::warn!("queries may be slow, since the private server lacks statistics: {cause:#}");
        }
        Ok(server)
    }

    /// Whether `data_dir` holds a server. One that is closed to this user counts: `start` explains it.
    pub fn exists(data_dir: &Path) -> bool {
        [CLUSTER, upgrade::WORK].into_iter().any(|name| {
            let found = data_dir.join(HOME).join(name).try_exists();
            found.unwrap_or_else(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
        })
    }

    /// A URL for psql and other clients. It holds no secret: file permissions guard the server.
    pub fn url(&self, database: &str) -> String {
        self.claim.postmaster().socket.url(self.port, database)
    }

    /// Runs a query as the superuser, and returns its rows as `psql -At` prints them.
    pub fn query(&self, database: &str, sql: &str) -> Result<String> {
        account::query(self.installation(), &self.url(database), sql)
    }

    pub fn installation(&self) -> &Installation {
        &self.claim.postmaster().installation
    }

    /// PostgreSQL's data directory, which holds `postgresql.conf`.
    pub fn cluster_dir(&self) -> &Path {
        &self.claim.postmaster().cluster
    }

    /// Where files are written that are to become a database's tables. It is beside the cluster, on its file system.
    pub fn draft_dir(&self, database: &str) -> PathBuf {
        let name = database.replace(|letter: char| !letter.is_alphanumeric(), "_");
        self.claim.postmaster().home.join("drafts").join(name)
    }
}

/// Returns the server's folder and a turn in it, with nothing left there of an upgrade that was killed.
pub(crate) fn enter(data_dir: &Path) -> Result<(PathBuf, File)> {
    let (home, turn) = create_home_and_take_turn(data_dir).map_err(|cause| {
        anyhow!(
            "cannot use {} for data: {cause}\n  hint: run as the user who made it, or pass a --data-dir \
             that you may write to",
            data_dir.display(),
        )
    })?;
    upgrade::clean_up(&home)?;
    Ok((home, turn))
}

fn create_home_and_take_turn(data_dir: &Path) -> io::Result<(PathBuf, File)> {
    let home = data_dir.join(HOME);
    fs::create_dir_all(data_dir)?;
    DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
    let home = fs::canonicalize(home)?;
    let turn = locks::take_turn(&home)?;
    Ok((home, turn))
}
