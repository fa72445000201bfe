//! The handle that keeps the server running.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use crate::locks::{self, Membership};
use crate::postmaster::Postmaster;
use crate::socket::SocketFolder;
use crate::{Installation, cluster};

const HOME: &str = "postgres";
const CLUSTER: &str = "data";

/// A running server. Any number of handles, in any processes, share it; the last to drop stops it.
#[derive(Debug)]
pub struct PrivateServer {
    postmaster: Postmaster,
    membership: Membership,
    port: u16,
}

impl PrivateServer {
    /// Creates, starts, recovers or joins the server in `data_dir`, whichever it needs.
    pub fn start(data_dir: &Path) -> Result<Self> {
        let (home, _turn) = enter(data_dir).map_err(|cause| {
            anyhow!(
                "cannot use {} for data: {cause}\n  hint: run as the user who made it, or pass a --data-dir \
                 that you may write to",
                data_dir.display(),
            )
        })?;
        let cluster = home.join(CLUSTER);
        let installation = cluster::installation_for(&cluster)?;
        let socket = SocketFolder::choose(&home, &cluster)?;
        let postmaster = Postmaster { installation, home, cluster, socket };
        let port = postmaster.ensure_running()?;
        let membership = Membership::join(&postmaster.home)?;
        Ok(Self { postmaster, membership, port })
    }

    /// Whether `data_dir` holds a server. One that is closed to this user counts: `start` explains it.
    pub fn exists(data_dir: &Path) -> bool {
        let found = data_dir.join(HOME).join(CLUSTER).try_exists();
        found.unwrap_or_else(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
    }

    /// A URL for psql and other clients. It holds no secret: file permissions guard the server.
    pub fn url(&self, database: &str) -> String {
        self.postmaster.socket.url(self.port, database)
    }

    pub fn installation(&self) -> &Installation {
        &self.postmaster.installation
    }

    /// PostgreSQL's data directory, which holds `postgresql.conf`.
    pub fn cluster_dir(&self) -> &Path {
        &self.postmaster.cluster
    }

    fn leave(&self) -> Result<()> {
        let _turn = locks::take_turn(&self.postmaster.home)?;
        if self.membership.leave()? {
            self.postmaster.stop()?;
        }
        Ok(())
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        if let Err(cause) = self.leave() {
            tracing::warn!("cannot stop the private server in {}: {cause:#}", self.cluster_dir().display());
        }
    }
}

/// Creates the server's folder, closed to other users, and waits for a turn in it.
fn enter(data_dir: &Path) -> io::Result<(PathBuf, File)> {
    let home = data_dir.join(HOME);
    fs::create_dir_all(data_dir)?;
    DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
    let home = fs::canonicalize(home)?;
    let turn = locks::take_turn(&home)?;
    Ok((home, turn))
}
