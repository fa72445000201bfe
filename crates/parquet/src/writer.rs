//! From committed rows to published files.
//!
//! A run may be killed at any moment, and no storage replaces several files at once. So rows go into drafts that no
//! reader sees. When a file is full or a partition ends, say at block 99,999, the drafts of all tables are put in
//! place, and then one write of the manifest lists them and moves the cursor. The manifest thus lists only whole
//! files, which hold exactly the blocks up to its cursor. The next run deletes any other file of ours.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use chainsink_engine::{Batch, Budget, Position, WithHint, WriteCheckpoint, describe, name_of};
use tracing::{debug, warn};

use crate::claim::sweep;
use crate::files::OpenFiles;
use crate::manifest::{Checkpoint, File, Manifest, Range};
use crate::names::{self, BEFORE_ALL_BLOCKS, Stamp};
use crate::shape::Shape;
use crate::storage::{Draft, Storage, Version};

/// The blocks in the open files.
struct Span {
    partition: i64,
    first_height: Option<u64>,
}

pub struct Writer {
    storage: Arc<dyn Storage>,
    /// The next manifest, which also lists the files that are in place but not yet published.
    pub manifest: Manifest,
    pub committed: Option<Position>,
    files: OpenFiles,
    file_bytes: u64,
    span: Option<Span>,
    checkpoint: Option<(Draft, Position)>,
    serial: u64,
    /// A snapshot is published whole or not at all.
    pub is_importing: bool,
    /// Set while the files hold part of a block, and for good once a write has failed.
    is_torn: bool,
    /// Whether files are in place that no manifest can list.
    has_strays: bool,
}

impl Writer {
    pub fn new(
        storage: Arc<dyn Storage>,
        manifest: Manifest,
        shapes: &[Arc<Shape>],
        file_bytes: u64,
        budget: &Budget,
    ) -> Self {
        Self {
            files: OpenFiles::new(storage.clone(), shapes, budget),
            committed: manifest.cursor.as_ref().map(|cursor| cursor.position()),
            storage,
            manifest,
            file_bytes,
            span: None,
            checkpoint: None,
            serial: 0,
            is_importing: false,
            is_torn: false,
            has_strays: false,
        }
    }

    /// Takes pieces of rows, each with its table. Says whether earlier blocks were published first.
    pub fn add(&mut self, batch: &Batch, pieces: Vec<(usize, Vec<u8>)>) -> Result<bool> {
        let partition = if self.is_importing { BEFORE_ALL_BLOCKS } else { batch.partition.try_into()? };
        let is_elsewhere = self.span.as_ref().is_some_and(|span| span.partition != partition);
        if is_elsewhere {
            self.publish()?;
        }
        self.is_torn = true;
        let span = self.span.get_or_insert(Span { partition, first_height: None });
        span.first_height = span.first_height.or(batch.first.map(|first| first.height));
        pieces
            .into_iter()
            .try_for_each(|(table, piece)| self.files.add(table, piece))
            .with_context(|| self.failure())?;
        Ok(is_elsewhere)
    }

    /// Says whether the blocks were published.
    pub fn commit(&mut self, position: Position) -> Result<bool> {
        self.committed = Some(position);
        let is_full = self.files.are_full(self.file_bytes);
        if is_full && self.is_importing {
            self.check_claim().and_then(|_| self.put_files()).with_context(|| self.failure())?;
        }
        self.is_torn = false;
        if is_full && !self.is_importing { self.publish() } else { Ok(false) }
    }

    /// Ends an import: its rows and keys stand for the chain up to `base`.
    pub fn start_from(&mut self, base: Position) -> Result<()> {
        self.check_claim().and_then(|_| self.put_files()).with_context(|| self.failure())?;
        let height = base.tip.map_or(0, |tip| tip.height);
        self.manifest.ranges.iter_mut().for_each(|range| range.last_height = height);
        if let Some((_, position)) = &mut self.checkpoint {
            *position = base.clone();
        }
        (self.committed, self.is_importing, self.manifest.from_snapshot) = (Some(base), false, true);
        self.publish().map(drop)
    }

    pub fn keep_checkpoint(&mut self, write: &mut WriteCheckpoint<'_>) -> Result<()> {
        let position = self.committed.clone().context("nothing is committed")?;
        let mut draft = || {
            let mut out = zstd::Encoder::new(self.storage.draft()?, 1)?;
            out.include_checksum(true)?;
            write(&mut out)?;
            anyhow::Ok(out.finish()?)
        };
        self.checkpoint = Some((draft().with_context(|| self.failure())?, position));
        Ok(())
    }

    pub fn read_checkpoint(&self) -> Result<Option<(Position, Box<dyn Read>)>> {
        let Some(Checkpoint { path, cursor }) = &self.manifest.checkpoint else { return Ok(None) };
        let Some(file) = self.storage.get(path)? else { return Ok(None) };
        Ok(Some((cursor.position(), Box::new(zstd::Decoder::new(file)?))))
    }

    /// Says whether there were new blocks.
    pub fn publish(&mut self) -> Result<bool> {
        ensure!(!self.is_torn, "their files are unfinished");
        let has_blocks = self.span.is_some();
        if has_blocks || self.checkpoint.is_some() {
            self.is_torn = true;
            self.put_all().with_context(|| self.failure())?;
            self.is_torn = false;
        }
        Ok(has_blocks)
    }

    pub fn check_files(&self) -> Result<()> {
        self.manifest.check_files(&*self.storage)
    }

    /// A checkpoint can take long to upload, so blocks do not wait for it. A snapshot is of no use without it.
    fn put_all(&mut self) -> Result<()> {
        if let Some(partition) = self.span.as_ref().map(|span| span.partition) {
            let version = self.check_claim()?;
            self.put_files()?;
            self.put_manifest(&version)?;
            self.delete_rivals(partition)?;
        }
        let Some((draft, position)) = self.checkpoint.take() else { return Ok(()) };
        let (version, path) = (self.check_claim()?, self.stamp().checkpoint());
        self.put(vec![(path.clone(), draft)])?;
        let outdated = self.manifest.checkpoint.replace(Checkpoint { path, cursor: position.into() });
        self.put_manifest(&version)?;
        let is_ours = |old: &Checkpoint| names::run_of(&old.path, &self.manifest.data_set).is_some();
        match outdated {
            Some(old) if is_ours(&old) => self.storage.delete(&old.path),
            _ => Ok(()),
        }
    }

    fn put_manifest(&mut self, version: &Version) -> Result<()> {
        self.manifest.cursor = self.committed.clone().map(Into::into);
        // A write that seems to fail may still arrive, so only a refusal leaves strays.
        let stored = store_manifest(&*self.storage, &self.manifest, Some(version));
        self.has_strays = stored.as_ref().is_err_and(anyhow::Error::is::<Overtaken>);
        stored.inspect(|()| debug!("published up to {}", name_of(self.manifest.tip())))
    }

    /// The uploads of a run that we took over from may have landed since we began.
    fn delete_rivals(&self, partition: i64) -> Result<()> {
        let Manifest { tables, data_set, run, .. } = &self.manifest;
        if *run <= 1 {
            return Ok(());
        }
        let listed: HashSet<_> = self.manifest.files().map(|file| &file.path).collect();
        for table in tables.keys() {
            for (path, _) in self.storage.list(&names::folder(table, partition))? {
                if !listed.contains(&path)
                    && names::run_of(&path, data_set).is_some_and(|theirs| theirs < *run)
                {
                    self.storage.delete(&path)?;
                }
            }
        }
        Ok(())
    }

    fn put_files(&mut self) -> Result<()> {
        let Some(Span { partition, first_height }) = self.span.take() else { return Ok(()) };
        let tip = self.committed.as_ref().and_then(|position| position.tip);
        let (first_height, last_height) = match (first_height, tip) {
            (Some(first), Some(tip)) if !self.is_importing => (first, tip.height),
            _ => (0, 0),
        };
        let (mut files, mut drafts) = (Vec::new(), Vec::new());
        // Readers learn a table's columns from a file, so each gets one at the start.
        for closed in self.files.close(self.manifest.ranges.is_empty())? {
            let path = self.stamp().table_file(&closed.table, partition, first_height, last_height);
            files.push(File { path: path.clone(), rows: closed.rows, bytes: closed.bytes });
            drafts.push((path, closed.draft));
        }
        self.manifest.ranges.push(Range { first_height, last_height, files });
        self.put(drafts)
    }

    fn put(&mut self, drafts: Vec<(String, Draft)>) -> Result<()> {
        (self.has_strays, self.serial) = (true, self.serial + 1);
        self.storage.put(drafts)
    }

    fn stamp(&self) -> Stamp<'_> {
        Stamp { data_set: &self.manifest.data_set, run: self.manifest.run, serial: self.serial }
    }

    fn check_claim(&self) -> Result<Version> {
        let (bytes, version) = self.storage.read_manifest()?.context("its manifest is gone")?;
        let Manifest { run, writer, .. } = Manifest::parse(&bytes)?;
        if (run, writer) == (self.manifest.run, self.manifest.writer) { Ok(version) } else { overtaken() }
    }

    fn failure(&self) -> String {
        format!("cannot write to {}", self.storage)
    }

    fn delete_strays(&self) -> Result<()> {
        let Some((bytes, _)) = self.storage.read_manifest()? else { return Ok(()) };
        sweep(&*self.storage, &Manifest::parse(&bytes)?, |run| run == self.manifest.run)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.has_strays
            && let Err(error) = self.delete_strays()
        {
            warn!("unpublished files stay until the next run: {}", describe(&error));
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("another chainsink has started to write there")]
struct Overtaken;

fn overtaken<T>() -> Result<T> {
    Err(anyhow::Error::msg(Overtaken)).hint("run one at a time: the other goes on from what was published")
}

/// Replaces the manifest only if it is still that `version`.
pub fn store_manifest(storage: &dyn Storage, manifest: &Manifest, version: Option<&Version>) -> Result<()> {
    let bytes = serde_json::to_vec(manifest)?;
    // If a request succeeded and was sent again, the second is refused although the manifest is ours.
    if storage.replace_manifest(&bytes, version)?
        || storage.read_manifest()?.is_some_and(|(found, _)| found == bytes)
    {
        return Ok(());
    }
    overtaken()
}
