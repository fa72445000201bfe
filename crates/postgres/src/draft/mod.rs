//! A first load that writes the private server's files itself, in place of `COPY`.
//!
//! The files grow in a folder beside the server's, as a *draft*, while the real tables stay empty. At the end, one
//! transaction [publishes](publish) them together with the cursor. So the database goes from no blocks to all of them at
//! once, and until then the draft is only a cache: to delete it loses time, and nothing else.
//!
//! A page is written once, so a table can be drafted only if no later block changes its rows. The few others, and the
//! journal, [wait](waiting) for the publishing transaction.

mod catalog;
mod finish;
mod links;
mod manifest;
mod obstacles;
mod publish;
mod waiting;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chainsink_engine::{
    Batch, Checkpoint, DraftSink, Horizon, Resources, Scope, Sink, Stage, StagedBatch, Stored,
    WriteCheckpoint, journal,
};
use chainsink_pages::{Damaged, Folder, FolderOptions, FormedRows, TableWriter};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::info;

use self::catalog::Catalog;
pub use self::manifest::{DraftFolder, DraftProgress};
use self::waiting::Waiting;
use crate::database::Database;

/// How often `status` is told how far the draft is.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// All that the draft holds besides its files.
#[derive(Serialize, Deserialize)]
struct Contents {
    /// By the tables' ordinals in the schema. A table gets its writer with its first row.
    tables: Vec<Option<TableWriter>>,
    waiting: Waiting,
    /// The journal's last page, after how many blocks.
    last_page: Option<(u64, Vec<u8>)>,
    horizon: Option<Horizon>,
    /// Whether no more blocks can be added. Those after a horizon would mark rows that are written.
    is_complete: bool,
    /// Whether its indexes are being written.
    is_sealed: bool,
}

struct Work {
    contents: Contents,
    /// It is false within a block, and for good after a failed write.
    ends_with_block: bool,
    last_checkpoint: Instant,
    last_progress: Instant,
}

pub struct Draft<'a, 'd> {
    database: &'a Database<'d>,
    resources: Resources<'a>,
    folder: &'a DraftFolder,
    catalog: Catalog,
    files: Folder,
    work: Mutex<Work>,
    /// The least time between two checkpoints.
    checkpoint_interval: Duration,
    began: Instant,
    time_of_earlier_runs: Duration,
}

impl<'a, 'd> Draft<'a, 'd> {
    /// Begins a draft for a database without blocks, or picks up the one that an earlier run left. The inner error says
    /// why this database must be loaded by `COPY`.
    pub fn open(
        database: &'a Database<'d>,
        folder: &'a DraftFolder,
        checkpoint_interval: Duration,
        resources: Resources<'a>,
    ) -> Result<Result<Self, String>> {
        folder.remove_links(&mut *database.pool.lease()?)?;
        if let Some(obstacle) = obstacles::to_drafting(database, folder, resources.stop)? {
            return Ok(Err(obstacle));
        }
        database.create()?;
        let catalog = match Catalog::read(&mut *database.pool.lease()?, database)? {
            Ok(catalog) => catalog,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let contents = folder.resume(&catalog.fingerprint)?.unwrap_or_else(|| Contents {
            tables: catalog.tables.iter().map(|_| None).collect(),
            waiting: Waiting::new(),
            last_page: None,
            horizon: None,
            is_complete: false,
            is_sealed: false,
        });
        // Only the large relations ever fill a buffer, and there are a few dozen of those.
        let buffer_bytes = (resources.budget.sort_bytes / 128).next_power_of_two().clamp(16 << 10, 1 << 20);
        let files = Folder::open(
            folder.files(),
            FolderOptions { has_checksums: catalog.has_checksums, buffer_bytes },
        );
        let began = Instant::now();
        let work = Mutex::new(Work {
            contents,
            ends_with_block: true,
            last_checkpoint: began,
            last_progress: began,
        });
        let time_of_earlier_runs = folder.time_spent();
        Ok(Ok(Self {
            database,
            resources,
            folder,
            catalog,
            files,
            work,
            checkpoint_interval,
            began,
            time_of_earlier_runs,
        }))
    }

    fn time_spent(&self) -> Duration {
        self.time_of_earlier_runs + self.began.elapsed()
    }

    /// How much work may be done between two checkpoints. It grows with the load, as a checkpoint's own cost does.
    fn work_at_risk(&self) -> Duration {
        const PARTS_OF_THE_LOAD: u32 = 20;
        self.checkpoint_interval.max(self.time_spent() / PARTS_OF_THE_LOAD)
    }

    /// Writes sorted runs, the largest first, until the keys in memory take no more than so much.
    fn spill_down_to(&self, limit: usize, contents: &mut Contents) -> Result<()> {
        let tables = contents.tables.iter_mut().zip(&self.catalog.tables);
        let tables = tables.filter_map(|(writer, table)| Some((writer.as_mut()?, &table.as_ref()?.layout)));
        let mut indexes: Vec<_> =
            tables.flat_map(|(writer, layout)| writer.indexes.iter_mut().zip(&layout.indexes)).collect();
        indexes.sort_by_key(|(writer, _)| writer.memory());
        let mut memory: usize = indexes.iter().map(|(writer, _)| writer.memory()).sum();
        while memory > limit
            && let Some((writer, layout)) = indexes.pop()
        {
            memory -= writer.memory();
            writer.spill(layout, &self.files)?;
        }
        Ok(())
    }

    /// Makes all that is written durable, as the state that a later run goes on from.
    fn save(&self, contents: &mut Contents) -> Result<()> {
        self.spill_down_to(0, contents)?;
        self.folder.save(&self.catalog.fingerprint, self.files.sync()?, contents, self.time_spent())
    }
}

impl Sink for Draft<'_, '_> {
    fn scope(&self) -> Scope {
        self.database.scope()
    }

    fn stored(&self) -> Result<Option<Stored>> {
        let Contents { last_page, horizon, .. } = &self.work.lock().contents;
        let Some((blocks, page)) = last_page else { return Ok(None) };
        let position = journal::last_position(page, *blocks)?;
        Ok(Some(Stored { position, horizon: *horizon, stage: Stage::Loading, pruned_to: 0 }))
    }

    fn stage(&self, batch: &Batch) -> Result<Box<dyn StagedBatch + '_>> {
        let mut staged = StagedRows { draft: self, tables: Vec::new() };
        staged.add(batch)?;
        Ok(Box::new(staged))
    }

    fn wants_checkpoint(&self) -> bool {
        // The reader asks this, and must not wait for a writer.
        self.work.try_lock().is_some_and(|work| work.last_checkpoint.elapsed() >= self.work_at_risk())
    }

    fn keep_checkpoint(&self, write: &mut WriteCheckpoint<'_>) -> Result<()> {
        let work = &mut *self.work.lock();
        let (blocks, _) = work.contents.last_page.as_ref().context("a checkpoint has no block")?;
        self.folder.write_keys(*blocks, write)?;
        work.ends_with_block = false;
        self.save(&mut work.contents)?;
        (work.ends_with_block, work.last_checkpoint) = (true, Instant::now());
        Ok(())
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        let Some(Stored { position, .. }) = self.stored()? else { return Ok(None) };
        Ok(self.folder.read_keys(position.blocks).map(|bytes| Checkpoint { position, bytes, way_out: None }))
    }
}

impl DraftSink for Draft<'_, '_> {
    fn is_complete(&self) -> bool {
        self.work.lock().contents.is_complete
    }

    fn can_be_published(&self) -> bool {
        let work = self.work.lock();
        work.ends_with_block && work.contents.last_page.is_some()
    }

    fn publish_as(&self, stage: Stage) -> Result<()> {
        let stored =
            Stored { stage, ..self.stored()?.context("a draft without genesis cannot be published")? };
        let work = &mut *self.work.lock();
        work.ends_with_block = false;
        let published = self
            .finish(work, stage)
            .and_then(|tables| self.publish_files(&tables, &work.contents.waiting, &stored));
        // Every later run would meet the same damage.
        let obstacle = published
            .or_else(|error| error.downcast::<Damaged>().map(|damaged| Some(damaged.to_string())))?;
        if let Some(obstacle) = obstacle {
            info!("the load starts again, by COPY, since {obstacle}");
        }
        self.database.discard_draft(self.folder)
    }
}

/// A batch's rows for the drafted tables, each with its table's ordinal.
struct StagedRows<'a, 'd> {
    draft: &'a Draft<'a, 'd>,
    tables: Vec<(usize, FormedRows)>,
}

impl StagedBatch for StagedRows<'_, '_> {
    fn add(&mut self, batch: &Batch) -> Result<()> {
        let drafted = &self.draft.catalog.tables;
        ensure!(
            batch.marks.iter().all(|(marked, _)| drafted[marked.table].is_none()),
            "a block changes a row whose page is written"
        );
        for (ordinal, (rows, table)) in batch.tables.iter().zip(drafted).enumerate() {
            let (1.., Some(table)) = (rows.count, table) else { continue };
            for buffer in rows.buffers() {
                self.tables.push((ordinal, FormedRows::new(&table.layout, &buffer)?));
            }
        }
        Ok(())
    }

    fn move_cursor(&mut self, batch: &Batch) -> Result<()> {
        let Draft { database, catalog, files, folder, resources, .. } = self.draft;
        database.pool.check_lock()?;
        let work = &mut *self.draft.work.lock();
        work.ends_with_block = false;
        let contents = &mut work.contents;
        for (ordinal, rows) in self.tables.drain(..) {
            let Some(table) = &catalog.tables[ordinal] else { continue };
            let writer = &mut contents.tables[ordinal];
            let writer = writer.get_or_insert_with(|| TableWriter::new(&ordinal.to_string(), &table.layout));
            writer.append(&table.layout, rows, files)?;
        }
        contents.waiting.add(batch, |ordinal| catalog.tables[ordinal].is_none(), files)?;
        self.draft.spill_down_to(resources.budget.sort_bytes, contents)?;
        if let Some(page) = batch.journal.last() {
            contents.last_page = Some((page.blocks, page.bytes.clone()));
            contents.is_complete |= contents.horizon.is_some() && batch.horizon.is_none();
            contents.horizon = batch.horizon;
        }
        if work.last_progress.elapsed() >= PROGRESS_INTERVAL {
            work.last_progress = Instant::now();
            folder.note_progress(DraftProgress { tip: batch.tip, stage: Stage::Loading })?;
        }
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.draft.work.lock().ends_with_block = true;
        Ok(())
    }
}

impl Database<'_> {
    /// Deletes a draft, which is either published or of no more use.
    pub fn discard_draft(&self, folder: &DraftFolder) -> Result<()> {
        folder.discard(&mut *self.pool.lease()?)
    }
}
