//! The draft's folder, and the checkpoint from which a killed load goes on.
//!
//! ```text
//! files/       the tables and indexes, and their spools
//! manifest     the last checkpoint: each file's length, and the writers' state
//! keys.N       the engine's checkpoint after N blocks
//! keys.N.crc   its checksum
//! time         how long the draft had taken at its last checkpoint, in all runs
//! done.OID.N   an index that is whole, once the draft is sealed
//! links        the files that publishing has put into the server's folder
//! progress     how far the draft is, for `status`
//! ```
//!
//! Files only grow between checkpoints. So to go back to one, it is enough to cut them to their lengths.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use chainsink_engine::{Point, Stage, WriteCheckpoint, describe};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::Contents;
use crate::server::connection::Connection;

const MANIFEST: &str = "manifest";
const PROGRESS: &str = "progress";
const TIME: &str = "time";
const KEYS: &str = "keys.";

/// Where one database's draft is kept. It must be on the server's file system, and outside its data directory, so
/// that no backup takes it along.
pub struct DraftFolder {
    pub path: PathBuf,
    /// The server's data directory.
    pub cluster: PathBuf,
}

/// How far a draft is.
#[derive(Serialize, Deserialize)]
pub struct DraftProgress {
    pub tip: Option<Point>,
    pub stage: Stage,
}

type Lengths = Vec<(String, u64)>;

impl DraftFolder {
    pub(super) fn files(&self) -> PathBuf {
        self.path.join("files")
    }

    /// Whether it holds work that a later run can go on from.
    pub fn has_checkpoint(&self) -> bool {
        self.path.join(MANIFEST).exists()
    }

    pub(super) fn time_spent(&self) -> Duration {
        self.read(TIME).ok().flatten().unwrap_or_default()
    }

    /// How much disk the draft takes.
    pub fn bytes(&self) -> u64 {
        let files = fs::read_dir(self.files()).into_iter().flatten().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    }

    pub fn progress(&self) -> Option<DraftProgress> {
        self.read(PROGRESS).ok().flatten()
    }

    pub(super) fn note_progress(&self, progress: DraftProgress) -> Result<()> {
        self.replace(PROGRESS, |file| Ok(file.write_all(&with_checksum(&progress)?)?))
    }

    /// Replaces a file all at once.
    fn replace(&self, name: &str, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let (path, new) = (self.path.join(name), self.path.join(format!("{name}.new")));
        let replace = || write(&mut File::create(&new)?).and_then(|()| Ok(fs::rename(&new, &path)?));
        replace().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Replaces a file all at once, and returns when that would survive a power cut.
    fn replace_durably(&self, name: &str, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        self.replace(name, |file| write(file).and_then(|()| Ok(file.sync_all()?)))?;
        // The folder itself may be new, and so may the one that holds it.
        self.path.ancestors().take(3).try_for_each(sync_folder)
    }

    pub(super) fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.replace_durably(name, |file| Ok(file.write_all(&with_checksum(value)?)?))
    }

    /// `None` if there is no such file.
    pub(super) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let bytes = match fs::read(self.path.join(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        let (value, checksum) = bytes.split_last_chunk().unwrap_or((&[], &[1; 4]));
        ensure!(crc32fast::hash(value).to_le_bytes() == *checksum, "the file {name} is damaged");
        Ok(Some(postcard::from_bytes(value)?))
    }

    pub(super) fn write_keys(&self, blocks: u64, write: &mut WriteCheckpoint<'_>) -> Result<()> {
        let name = format!("{KEYS}{blocks}");
        self.replace_durably(&name, |file| {
            let mut out = BufWriter::new(file);
            write(&mut out)?;
            Ok(out.flush()?)
        })?;
        self.write(&format!("{name}.crc"), &checksum_of(&self.path.join(name))?)
    }

    /// `None` if they are missing or damaged. The keys are then made again from the blocks.
    pub(super) fn read_keys(&self, blocks: u64) -> Option<Box<dyn Read>> {
        let (path, checksum) = (self.path.join(format!("{KEYS}{blocks}")), format!("{KEYS}{blocks}.crc"));
        if self.read::<u32>(&checksum).ok()?? != checksum_of(&path).ok()? {
            warn!("{} is damaged, so its keys are made again", path.display());
            return None;
        }
        Some(Box::new(File::open(path).ok()?))
    }

    /// The files must be durable at these lengths.
    pub(super) fn save(
        &self,
        fingerprint: &str,
        lengths: Lengths,
        contents: &Contents,
        time_spent: Duration,
    ) -> Result<()> {
        self.write(MANIFEST, &(fingerprint, lengths, contents))?;
        self.write(TIME, &time_spent)?;
        let current = contents.last_page.as_ref().map(|(blocks, _)| format!("{KEYS}{blocks}"));
        for entry in fs::read_dir(&self.path)? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            let name = name.to_str().map(|name| name.trim_end_matches(".crc"));
            if name != current.as_deref() && name.is_some_and(|name| name.starts_with(KEYS)) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// Goes back to the last checkpoint. If there is none that fits this fingerprint, the folder is left empty.
    pub(super) fn resume(&self, fingerprint: &str) -> Result<Option<Contents>> {
        match self.go_back(fingerprint) {
            Ok(Some(contents)) => return Ok(Some(contents)),
            Ok(None) => {}
            Err(error) => info!(
                "the unfinished load in {} cannot be resumed: {}",
                self.path.display(),
                describe(&error)
            ),
        }
        self.remove()?;
        fs::create_dir_all(self.files()).with_context(|| format!("cannot create {}", self.path.display()))?;
        Ok(None)
    }

    fn go_back(&self, fingerprint: &str) -> Result<Option<Contents>> {
        // The fingerprint names the release, so it is read before anything whose form may have changed.
        let Some(saved) = self.read::<String>(MANIFEST)? else { return Ok(None) };
        ensure!(saved == fingerprint, "it is for other tables, or of another release");
        let (_, lengths, contents): (String, Lengths, Contents) =
            self.read(MANIFEST)?.context("it has gone")?;
        let mut lengths: HashMap<String, u64> = lengths.into_iter().collect();
        for entry in fs::read_dir(self.files())? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            let (file, length) = (fs::metadata(&path)?, lengths.remove(&*name.to_string_lossy()));
            // A file with a second name may be one of the server's, and must never be written to.
            ensure!(file.nlink() == 1, "{} is also somewhere else", path.display());
            ensure!(file.len() >= length.unwrap_or(0), "{} is cut short", path.display());
            // What is written after the seal is the same in every run, and some of it is noted as done.
            if !contents.is_sealed {
                File::options().write(true).open(&path)?.set_len(length.unwrap_or(0))?;
            }
        }
        ensure!(lengths.is_empty(), "{} of its files are missing", lengths.len());
        Ok(Some(contents))
    }

    /// Deletes the draft. The server's own names for published files stay.
    pub(crate) fn discard(&self, connection: &mut Connection) -> Result<()> {
        self.remove_links(connection)?;
        self.remove()
    }

    fn remove(&self) -> Result<()> {
        // Without its manifest, whatever a kill leaves of the rest is never used.
        let removed = fs::remove_file(self.path.join(MANIFEST)).or_else(unless_missing);
        let removed = removed.and_then(|()| fs::remove_dir_all(&self.path).or_else(unless_missing));
        removed.with_context(|| format!("cannot delete {}", self.path.display()))
    }
}

fn checksum_of(path: &Path) -> Result<u32> {
    let read = || {
        let (mut file, mut hasher, mut buffer) =
            (File::open(path)?, crc32fast::Hasher::new(), vec![0; 64 << 10]);
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
        io::Result::Ok(hasher.finalize())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn with_checksum(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = postcard::to_stdvec(value)?;
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub(super) fn unless_missing(cause: io::Error) -> io::Result<()> {
    if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) }
}

pub(super) fn sync_folder(path: &Path) -> Result<()> {
    let synced = File::open(path).and_then(|folder| folder.sync_all());
    synced.with_context(|| format!("cannot write to {}", path.display()))
}
