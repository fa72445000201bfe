//! The Parquet files as the engine sees them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use chainsink_engine::journal::Page;
use chainsink_engine::schema::encode_field;
use chainsink_engine::{
    Batch, Checkpoint, Position, Scope, Sink, Stage, StagedBatch, Stored, WithHint, WriteCheckpoint, journal,
};
use parking_lot::Mutex;

use crate::shape::{Content, Shape};
use crate::writer::Writer;

pub struct Parquet {
    scope: Scope,
    shapes: Vec<Arc<Shape>>,
    writer: Mutex<Writer>,
    /// Whether blocks were published since the last checkpoint. It is kept outside the writer, which is locked
    /// during an upload.
    has_outrun_checkpoint: AtomicBool,
}

impl Parquet {
    pub(crate) fn new(scope: Scope, shapes: Vec<Arc<Shape>>, writer: Writer) -> Self {
        Self { scope, shapes, writer: Mutex::new(writer), has_outrun_checkpoint: AtomicBool::new(false) }
    }

    /// Gives an empty target its first rows, in place of genesis. `load` returns the page that says where they end.
    pub fn import(&self, load: impl FnOnce(&dyn Sink) -> Result<Page>) -> Result<()> {
        self.writer.lock().is_importing = true;
        let page = load(self)?;
        self.writer.lock().start_from(journal::last_position(&page.bytes, page.blocks)?)
    }

    fn note(&self, has_published: bool) {
        self.has_outrun_checkpoint.fetch_or(has_published, Ordering::Relaxed);
    }

    fn pieces_of(&self, batch: &Batch) -> Vec<(usize, Vec<u8>)> {
        let mut pieces = Vec::new();
        for (index, shape) in self.shapes.iter().enumerate() {
            if shape.content == Content::Marks {
                let rows = marks_as_rows(batch, shape.ordinal);
                if !rows.is_empty() {
                    pieces.push((index, rows));
                }
            } else if shape.ordinal < batch.tables.len() {
                // A snapshot's batches lack a program's own tables.
                pieces.extend(
                    batch.tables[shape.ordinal].unmarked().iter().map(|piece| (index, piece.clone())),
                );
            }
        }
        pieces
    }
}

fn marks_as_rows(batch: &Batch, table: usize) -> Vec<u8> {
    let mut rows = Vec::new();
    for (marked, value) in batch.marks.iter().filter(|(marked, _)| marked.table == table) {
        let name = batch.tables[table].table.marks[marked.column].name;
        let fields = [&marked.id.to_be_bytes(), name.as_bytes(), &value.to_be_bytes()];
        rows.extend((fields.len() as u16).to_be_bytes());
        fields.into_iter().for_each(|field| encode_field(&[field], &mut rows));
    }
    rows
}

impl Sink for Parquet {
    fn stored(&self) -> Result<Option<Stored>> {
        let position = self.writer.lock().committed.clone();
        Ok(position.map(|position| Stored { position, horizon: None, stage: Stage::Loading, pruned_to: 0 }))
    }

    fn scope(&self) -> Scope {
        self.scope.clone()
    }

    fn stage<'a>(&'a self, batch: &Batch) -> Result<Box<dyn StagedBatch + 'a>> {
        let mut staged = StagedRows { sink: self, pieces: Vec::new(), end: None };
        staged.add(batch)?;
        Ok(Box::new(staged))
    }

    fn keep_checkpoint(&self, write: &mut WriteCheckpoint<'_>) -> Result<()> {
        self.has_outrun_checkpoint.store(false, Ordering::Relaxed);
        self.writer.lock().keep_checkpoint(write)
    }

    fn checkpoint(&self) -> Result<Option<Checkpoint>> {
        const WAY_OUT: &str = "restore the folder _chainsink, or load the snapshot into a new folder";
        let writer = self.writer.lock();
        // There is no way from genesis to a snapshot's ids.
        let way_out = writer.manifest.from_snapshot.then_some(WAY_OUT);
        match writer.read_checkpoint()? {
            Some((position, bytes)) => Ok(Some(Checkpoint { position, bytes, way_out })),
            None if way_out.is_some() => {
                Err(anyhow!("cannot read the checkpoint: it is missing")).hint(WAY_OUT)
            }
            None => Ok(None),
        }
    }

    fn wants_checkpoint(&self) -> bool {
        self.has_outrun_checkpoint.load(Ordering::Relaxed)
    }

    fn publish(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let has_published = writer.publish()?;
        self.note(has_published);
        // A run can follow a node for months, so a check at its start is not enough.
        if has_published { writer.check_files() } else { Ok(()) }
    }
}

struct StagedRows<'a> {
    sink: &'a Parquet,
    pieces: Vec<(usize, Vec<u8>)>,
    /// The position after the last whole block.
    end: Option<Position>,
}

impl StagedBatch for StagedRows<'_> {
    fn add(&mut self, batch: &Batch) -> Result<()> {
        self.pieces = self.sink.pieces_of(batch);
        if let Some(page) = batch.journal.last() {
            self.end = Some(journal::last_position(&page.bytes, page.blocks)?);
        }
        Ok(())
    }

    fn move_cursor(&mut self, batch: &Batch) -> Result<()> {
        let mut writer = self.sink.writer.lock();
        let held = writer.committed.as_ref().map(|position| position.blocks);
        ensure!(held <= batch.follows.map(|(blocks, _)| blocks), "these blocks are in the files already");
        writer.add(batch, std::mem::take(&mut self.pieces)).map(|has_published| self.sink.note(has_published))
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let end = self.end.context("a commit has no whole block")?;
        self.sink.writer.lock().commit(end).map(|has_published| self.sink.note(has_published))
    }
}
