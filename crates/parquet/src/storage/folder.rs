//! A folder of this machine.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};

use super::{Draft, Storage, Version};
use crate::names::{MANIFEST, OWN_FOLDER};

const DRAFT_PREFIX: &str = ".chainsink-draft-";

pub struct Folder {
    root: PathBuf,
    lock: OnceLock<File>,
}

impl Folder {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), lock: OnceLock::new() }
    }
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Storage for Folder {
    fn lock(&self) -> Result<()> {
        let own = self.root.join(OWN_FOLDER);
        let file = fs::create_dir_all(&own)
            .and_then(|()| File::create(own.join("lock")))
            .with_context(|| format!("cannot write to {self}"))
            .hint("give --parquet a folder that this user may write to")?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                refuse!("another chainsink is writing to {self}"; "stop it, or name another folder")
            }
            locked => locked.with_context(|| format!("cannot lock {self}"))?,
        }
        self.lock.get_or_init(|| file);
        let drafts = format!("{OWN_FOLDER}/{DRAFT_PREFIX}");
        let files = self.list(OWN_FOLDER)?;
        files.iter().filter(|(path, _)| path.starts_with(&drafts)).try_for_each(|(path, _)| self.delete(path))
    }

    fn read_manifest(&self) -> Result<Option<(Vec<u8>, Version)>> {
        let bytes =
            if_found(fs::read(self.root.join(MANIFEST))).with_context(|| format!("cannot read {self}"))?;
        Ok(bytes.map(|bytes| (bytes, Version { e_tag: None, version: None })))
    }

    fn replace_manifest(&self, bytes: &[u8], _: Option<&Version>) -> Result<bool> {
        let mut draft = self.draft()?;
        draft.write_all(bytes)?;
        self.put(vec![(MANIFEST.to_owned(), draft)]).map(|()| true)
    }

    fn draft(&self) -> Result<Draft> {
        // As for any new file, the umask decides who may read it.
        let (file, path) = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(self.root.join(OWN_FOLDER))?
            .into_parts();
        Ok(Draft { file, path: Some(path) })
    }

    fn put(&self, files: Vec<(String, Draft)>) -> Result<()> {
        // First the slow part for all, so that they appear at nearly the same moment.
        files.iter().try_for_each(|(_, draft)| draft.file.sync_all())?;
        let mut folders = BTreeSet::new();
        for (path, draft) in files {
            let whole = self.root.join(&path);
            fs::create_dir_all(whole.parent().unwrap_or(&self.root))?;
            draft.path.context("a draft has no name")?.persist(whole)?;
            folders.extend(Path::new(&path).ancestors().skip(1).map(|folder| self.root.join(folder)));
        }
        Ok(folders.iter().try_for_each(|folder| File::open(folder)?.sync_all())?)
    }

    fn get(&self, path: &str) -> Result<Option<File>> {
        if_found(File::open(self.root.join(path))).with_context(|| format!("cannot read {path} in {self}"))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let entries = if_found(fs::read_dir(self.root.join(folder)));
        let mut files = Vec::new();
        for entry in entries.with_context(|| format!("cannot read {folder} in {self}"))?.into_iter().flatten()
        {
            let entry = entry?;
            let path = format!("{folder}/{}", entry.file_name().display());
            // Links are followed, as readers follow them. A file may also have been deleted just now.
            let found = if_found(fs::metadata(entry.path()));
            match found.with_context(|| format!("cannot read {path} in {self}"))? {
                Some(found) if found.is_dir() => files.extend(self.list(&path)?),
                Some(found) => files.push((path, found.len())),
                None => {}
            }
        }
        Ok(files)
    }

    fn delete(&self, path: &str) -> Result<()> {
        if_found(fs::remove_file(self.root.join(path)))
            .with_context(|| format!("cannot delete {path} in {self}"))
            .map(drop)
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.display().fmt(f)
    }
}
