//! The path by which clients reach the server's socket.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::geteuid;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::cluster::SUPERUSER;

/// A socket's path may have 103 bytes on macOS and 107 on Linux.
const LONGEST_FOLDER: usize = 103 - "/.s.PGSQL.65535".len();
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const ESCAPED_IN_PATHS: &AsciiSet = &ESCAPED.remove(b'/');

/// The cluster's own path where clients accept it, or else a short link to it.
#[derive(Debug)]
pub enum SocketFolder {
    Cluster(String),
    Link(String),
}

impl SocketFolder {
    /// The same every time for one folder and user, so that a URL outlives a restart.
    pub fn choose(home: &Path, cluster: &Path) -> Result<Self> {
        // libpq reads a comma as the start of another host.
        if let Some(path) =
            cluster.to_str().filter(|path| path.len() <= LONGEST_FOLDER && !path.contains(','))
        {
            return Ok(Self::Cluster(path.to_owned()));
        }
        let home = fs::metadata(home)?;
        let link = format!("/tmp/chainsink-{}-{:x}-{:x}", geteuid(), home.dev(), home.ino());
        if let Ok(existing) = fs::symlink_metadata(&link) {
            ensure!(
                existing.uid() == geteuid().as_raw(),
                "{link} belongs to another user\n  hint: have it deleted, or pass a shorter --data-dir",
            );
            if fs::read_link(&link).is_ok_and(|target| target == cluster) {
                return Ok(Self::Link(link));
            }
            fs::remove_file(&link).with_context(|| format!("cannot replace {link}"))?;
        }
        symlink(cluster, &link).map_err(|cause| {
            anyhow::anyhow!(
                "cannot create {link}: {cause}\n  hint: pass a shorter --data-dir, without commas"
            )
        })?;
        Ok(Self::Link(link))
    }

    /// Names the port and `sslmode` too, or `PG*` variables meant for another server would supply them.
    pub fn url(&self, port: u16, database: &str) -> String {
        let (Self::Cluster(folder) | Self::Link(folder)) = self;
        let folder = utf8_percent_encode(folder, ESCAPED_IN_PATHS);
        let database = utf8_percent_encode(database, ESCAPED);
        format!("postgresql:///{database}?host={folder}&port={port}&user={SUPERUSER}&sslmode=disable")
    }

    pub fn link(&self) -> Option<PathBuf> {
        match self {
            Self::Cluster(_) => None,
            Self::Link(link) => Some(link.into()),
        }
    }
}
