//! The path by which clients reach the server's socket.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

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
pub struct SocketFolder(String);

impl SocketFolder {
    /// The same every time for one folder and user, so that a URL outlives a restart.
    pub fn choose(home: &Path, cluster: &Path) -> Result<Self> {
        // libpq reads a comma as the start of another host.
        if let Some(path) =
            cluster.to_str().filter(|path| path.len() <= LONGEST_FOLDER && !path.contains(','))
        {
            return Ok(Self(path.to_owned()));
        }
        let link = link_path(&fs::metadata(home)?, geteuid().as_raw());
        if let Ok(existing) = fs::symlink_metadata(&link) {
            ensure!(
                existing.uid() == geteuid().as_raw(),
                "{link} belongs to another user\n  hint: have it deleted, or pass a shorter --data-dir",
            );
            if fs::read_link(&link).is_ok_and(|target| target == cluster) {
                return Ok(Self(link));
            }
            fs::remove_file(&link).with_context(|| format!("cannot replace {link}"))?;
        }
        symlink(cluster, &link).map_err(|cause| {
            anyhow::anyhow!(
                "cannot create {link}: {cause}\n  hint: pass a shorter --data-dir, without commas"
            )
        })?;
        Ok(Self(link))
    }

    /// Names the port and `sslmode` too, or `PG*` variables meant for another server would supply them.
    pub fn url(&self, port: u16, database: &str) -> String {
        let folder = utf8_percent_encode(&self.0, ESCAPED_IN_PATHS);
        let database = utf8_percent_encode(database, ESCAPED);
        format!("postgresql:///{database}?host={folder}&port={port}&user={SUPERUSER}&sslmode=disable")
    }
}

/// Deletes the links that root and the owner made, as far as this user may. One that stays does no harm.
pub fn remove_links(home: &Path) {
    let Ok(home) = fs::metadata(home) else { return };
    for user in [0, home.uid()] {
        let _ = fs::remove_file(link_path(&home, user));
    }
}

/// Each user has their own, because Linux does not follow another user's link in /tmp.
fn link_path(home: &fs::Metadata, user: u32) -> String {
    format!("/tmp/chainsink-{user}-{:x}-{:x}", home.dev(), home.ino())
}
