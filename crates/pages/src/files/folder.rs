//! The folder that holds all files, and the threads that write to it.
//!
//! Rows must be placed in order, but their pages can reach the disk in any. So every write names its file and offset, and
//! is done in the background. A failure shows at a later call.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Condvar, Mutex};

use crate::files::relation::Relation;
use crate::page::{PAGE_BYTES, set_checksum};

#[cfg(target_os = "linux")]
const BYPASS_CACHE: i32 = nix::libc::O_DIRECT;
#[cfg(not(target_os = "linux"))]
const BYPASS_CACHE: i32 = 0;

/// They mostly wait for the disk.
const WRITING_THREADS: usize = 4;
const WAITING_WRITES: usize = 16;

#[derive(Clone, Copy)]
pub struct FolderOptions {
    /// Whether the server checks the checksums of pages.
    pub has_checksums: bool,
    /// How much each file gathers before it is written.
    pub buffer_bytes: usize,
}

pub(crate) struct Write {
    pub file: String,
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// The first block, if the bytes are pages.
    pub first_block: Option<u32>,
}

pub struct Folder {
    shared: Arc<Shared>,
    /// It is `None` only while the folder is dropped.
    writes: Option<Sender<Write>>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    path: PathBuf,
    options: FolderOptions,
    backlog: Mutex<Backlog>,
    written: Condvar,
}

#[derive(Default)]
struct Backlog {
    unwritten: usize,
    /// The first failure. Its kind tells a full disk, which is worth waiting for.
    failure: Option<(io::ErrorKind, String)>,
}

impl Backlog {
    fn check(&self) -> Result<()> {
        match &self.failure {
            Some((kind, text)) => Err(io::Error::new(*kind, text.clone()).into()),
            None => Ok(()),
        }
    }
}

impl Folder {
    /// The folder must exist.
    pub fn open(path: PathBuf, options: FolderOptions) -> Self {
        let shared = Arc::new(Shared { path, options, backlog: Mutex::default(), written: Condvar::new() });
        let (writes, queue) = crossbeam_channel::bounded::<Write>(WAITING_WRITES);
        let start = |_| {
            let (shared, queue) = (shared.clone(), queue.clone());
            thread::spawn(move || shared.carry_out_all(queue))
        };
        let threads = (0..WRITING_THREADS).map(start).collect();
        Self { shared, writes: Some(writes), threads }
    }

    pub fn path(&self) -> &Path {
        &self.shared.path
    }

    pub(crate) fn buffer_bytes(&self) -> usize {
        self.shared.options.buffer_bytes
    }

    /// No two writes may overlap, unless [`wait`](Self::wait) comes between them.
    pub(crate) fn write(&self, write: Write) -> Result<()> {
        let mut backlog = self.shared.backlog.lock();
        backlog.check()?;
        backlog.unwritten += 1;
        drop(backlog);
        self.writes
            .as_ref()
            .and_then(|writes| writes.send(write).ok())
            .context("the writing threads are gone")
    }

    /// Waits until all that was written can be read.
    pub(crate) fn wait(&self) -> Result<()> {
        let mut backlog = self.shared.backlog.lock();
        self.shared.written.wait_while(&mut backlog, |backlog| backlog.unwritten > 0);
        backlog.check()
    }

    pub(crate) fn read(&self, file: &str, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let path = self.path().join(file);
        let read = File::open(&path).and_then(|file| file.read_exact_at(bytes, offset));
        read.with_context(|| format!("cannot read {}", path.display()))
    }

    /// Makes all that was written survive a power cut. Returns the name and length of each file.
    pub fn sync(&self) -> Result<Vec<(String, u64)>> {
        self.wait()?;
        let mut lengths = Vec::new();
        for entry in fs::read_dir(self.path())? {
            let entry = entry?;
            lengths.push((entry.file_name().to_string_lossy().into_owned(), entry.metadata()?.len()));
        }
        self.sync_files(lengths.iter().map(|(file, _)| &file[..]))?;
        Ok(lengths)
    }

    /// Makes these relations survive a power cut.
    pub fn sync_relations<'a>(&self, relations: impl IntoIterator<Item = &'a Relation>) -> Result<()> {
        self.sync_files(relations.into_iter().flat_map(|relation| &relation.files).map(|(file, _)| &file[..]))
    }

    /// Whether the files of an index are there, at their full length.
    pub fn has(&self, index: &Relation) -> bool {
        let lengths =
            index.files.iter().map(|(file, _)| Some(fs::metadata(self.path().join(file)).ok()?.len()));
        lengths.sum::<Option<u64>>() == Some(u64::from(index.blocks) * PAGE_BYTES as u64)
    }

    fn sync_files<'a>(&self, files: impl IntoIterator<Item = &'a str>) -> Result<()> {
        self.wait()?;
        let paths = files.into_iter().map(|file| self.path().join(file)).chain([self.path().to_owned()]);
        for path in paths {
            let synced = File::open(&path).and_then(|file| file.sync_all());
            synced.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A write that came late could land in the files of whoever opens the folder next.
        self.writes = None;
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl Shared {
    fn carry_out_all(&self, queue: Receiver<Write>) {
        let mut scratch = Vec::new();
        for write in queue {
            let path = self.path.join(&write.file);
            let written = match write.first_block {
                Some(first_block) => self.write_pages(&path, &write, first_block, &mut scratch),
                None => to_write().open(&path).and_then(|file| file.write_all_at(&write.bytes, write.offset)),
            };
            let mut backlog = self.backlog.lock();
            if let Err(cause) = written {
                let text = format!("cannot write {}: {cause}", path.display());
                backlog.failure.get_or_insert((cause.kind(), text));
            }
            backlog.unwritten -= 1;
            self.written.notify_all();
        }
    }

    /// Pages bypass the kernel's cache. To fill that took a fifth of a load's processor time, and left the last sync
    /// with much to wait for. The kernel asks in return that the bytes be aligned in memory, as they are in the file.
    fn write_pages(
        &self,
        path: &Path,
        write: &Write,
        first_block: u32,
        scratch: &mut Vec<u8>,
    ) -> io::Result<()> {
        scratch.resize(scratch.len().max(write.bytes.len() + PAGE_BYTES), 0);
        let start = scratch.as_ptr().align_offset(PAGE_BYTES);
        let pages = &mut scratch[start..start + write.bytes.len()];
        pages.copy_from_slice(&write.bytes);
        if self.options.has_checksums {
            let numbered = pages.chunks_exact_mut(PAGE_BYTES).zip(first_block..);
            numbered.for_each(|(page, block)| set_checksum(page, block));
        }
        let write_with = |flags| to_write().custom_flags(flags).open(path)?.write_all_at(pages, write.offset);
        match write_with(BYPASS_CACHE) {
            // Some file systems, such as older versions of ZFS and tmpfs, cannot do that.
            Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => write_with(0),
            written => written,
        }
    }
}

fn to_write() -> OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    options
}
