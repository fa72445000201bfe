//! Where the files lie: in a folder, or in a bucket.

mod bucket;
mod folder;

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use chainsink_engine::refuse;
use tempfile::TempPath;

use self::bucket::Bucket;
use self::folder::Folder;

/// Tells whether the manifest has changed, where no lock keeps others out.
pub type Version = object_store::UpdateVersion;

/// Paths are relative, with slashes.
pub trait Storage: fmt::Display + Send + Sync {
    /// Keeps other writers out while this value lives, where that can be done.
    fn lock(&self) -> Result<()> {
        Ok(())
    }

    /// Where there is no lock, proves that a stale [`replace_manifest`](Self::replace_manifest) would be refused.
    fn check_guard(&self, _manifest: &[u8]) -> Result<()> {
        Ok(())
    }

    fn read_manifest(&self) -> Result<Option<(Vec<u8>, Version)>>;

    /// Replaces the manifest if it is still that `version`, and says whether it did. `None` expects no manifest.
    fn replace_manifest(&self, bytes: &[u8], version: Option<&Version>) -> Result<bool>;

    fn draft(&self) -> Result<Draft>;

    /// Each file appears whole, and all are lasting when this returns.
    fn put(&self, files: Vec<(String, Draft)>) -> Result<()>;

    fn get(&self, path: &str) -> Result<Option<File>>;

    /// Every file under a folder, with its size.
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>>;

    fn delete(&self, path: &str) -> Result<()>;
}

/// A local file that no reader sees, and that goes when it is dropped.
pub struct Draft {
    pub file: File,
    path: Option<TempPath>,
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[derive(Clone)]
pub struct Target {
    pub(crate) storage: Arc<dyn Storage>,
}

impl Target {
    /// A folder, or `s3://BUCKET/PREFIX`, whose files are first written in `spill_folder`, and uploaded through
    /// about `buffer_bytes` of memory.
    pub fn new(name: &Path, spill_folder: &Path, buffer_bytes: usize) -> Result<Self> {
        let storage: Arc<dyn Storage> = match name.to_str().and_then(|name| name.split_once("://")) {
            Some(("s3", rest)) => Arc::new(Bucket::new(rest, spill_folder, buffer_bytes)?),
            Some((scheme, _)) => {
                refuse!("--parquet cannot write to {scheme}://"; "name a folder, or s3://BUCKET/PREFIX")
            }
            None => Arc::new(Folder::new(name)),
        };
        Ok(Self { storage })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.storage.fmt(f)
    }
}
