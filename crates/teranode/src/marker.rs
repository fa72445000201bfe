//! `lastProcessed.dat`, from whose height Teranode's UTXO persister goes on.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::settings::scheme_of;

const NAME: &str = "lastProcessed.dat";

pub struct Marker {
    folder: PathBuf,
}

impl Marker {
    /// The marker of the `blockstore` at this URL. `None` for a store that keeps nothing.
    pub fn in_store(url: &str) -> Result<Option<Self>> {
        match scheme_of(url) {
            Some("file") => Ok(Some(Self { folder: folder_of(url) })),
            Some("null" | "memory") => Ok(None),
            other => refuse!(
                "the setting blockstore is {}, and only a file store can be given {NAME}", other.unwrap_or("no URL");
                "set blockstore to file:///FOLDER, and afterwards copy {NAME} from there into the real store"
            ),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(NAME)
    }

    pub fn exists(&self) -> Result<bool> {
        let exists =
            self.path().try_exists().with_context(|| format!("cannot look for {}", self.path().display()));
        exists.hint("check the setting blockstore, and that this user may read its folder")
    }

    pub fn write(&self, height: u32) -> Result<()> {
        let content = format!("DAT-1.0 {height}\n");
        let sidecar = format!("{}  {NAME}\n", const_hex::encode(Sha256::digest(&content)));
        let write = || {
            fs::create_dir_all(&self.folder)?;
            replace(&self.path().with_added_extension("sha256"), &sidecar)?;
            replace(&self.path(), &content)?;
            File::open(&self.folder)?.sync_all()
        };
        write()
            .with_context(|| format!("cannot write {}", self.path().display()))
            .hint("let this user write to the blockstore's folder and run again: the set is not loaded twice")
    }
}

/// As Teranode reads it: the host `.` makes the path relative, and any other is dropped.
fn folder_of(url: &str) -> PathBuf {
    let address =
        url.split('?').next().and_then(|url| url.split_once("://")).map_or("", |(_, address)| address);
    let (host, path) = address.split_at(address.find('/').unwrap_or(address.len()));
    let path = percent_decode_str(path).decode_utf8_lossy();
    if host == "." || path.is_empty() { format!(".{path}").into() } else { path.into_owned().into() }
}

/// The temporary name is fixed, so the next run takes over what a kill leaves.
fn replace(path: &Path, content: &str) -> std::io::Result<()> {
    let temporary = path.with_added_extension("tmp");
    let mut file = File::create(&temporary)?;
    file.write_all(content.as_bytes())?;
    file.sync_all()?;
    fs::rename(temporary, path)
}
