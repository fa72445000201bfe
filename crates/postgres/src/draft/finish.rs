//! Completes the draft's files once its last block is in: the ends of the heaps, and the indexes.

use std::time::Instant;

use anyhow::Result;
use chainsink_engine::schema::Index;
use chainsink_engine::{Phase, Stage, on_threads};
use chainsink_pages::{IndexLayout, IndexWriter, Relation};
use parking_lot::Mutex;
use tracing::info;

use super::catalog::DraftedTable;
use super::{Draft, DraftProgress, Work};

/// A table with rows, whose files are whole and durable.
pub struct FinishedTable<'a> {
    pub drafted: &'a DraftedTable,
    /// The heap, and the TOAST table and its index if there are long values. Each has its relation's OID.
    pub storage: Vec<(u32, Relation)>,
    pub indexes: Vec<(&'a Index, Relation)>,
}

struct IndexTask<'a> {
    /// The ordinal among the finished tables.
    table: usize,
    writer: IndexWriter,
    layout: &'a IndexLayout,
    /// The file that says when it is done.
    note: String,
}

impl Draft<'_, '_> {
    /// The indexes are left out unless `stage` is [`Stage::Indexing`].
    pub(super) fn finish(&self, work: &mut Work, stage: Stage) -> Result<Vec<FinishedTable<'_>>> {
        let (began, contents) = (Instant::now(), &mut work.contents);
        // Writing the indexes takes up to a quarter as long as the load.
        let unsaved_by_the_end = work.last_checkpoint.elapsed() + self.time_spent() / 4;
        if stage == Stage::Indexing && !contents.is_sealed && unsaved_by_the_end > self.work_at_risk() {
            (contents.is_complete, contents.is_sealed) = (true, true);
            self.save(contents)?;
        }
        let (mut tables, mut tasks) = (Vec::new(), Vec::new());
        for (writer, drafted) in std::mem::take(&mut contents.tables).into_iter().zip(&self.catalog.tables) {
            let (Some(writer), Some(drafted)) = (writer, drafted) else { continue };
            let (heap, toast, indexes) = writer.finish(&self.files)?;
            let toast_oids = drafted.layout.toast.into_iter().flat_map(|toast| [toast.table, toast.index]);
            let storage =
                [(drafted.oid, heap)].into_iter().chain(toast_oids.zip(toast.into_iter().flatten()));
            for (ordinal, (writer, layout)) in indexes.into_iter().zip(&drafted.layout.indexes).enumerate() {
                let note = format!("done.{}.{ordinal}", drafted.oid);
                tasks.push(IndexTask { table: tables.len(), writer, layout, note });
            }
            tables.push(FinishedTable { drafted, storage: storage.collect(), indexes: Vec::new() });
        }
        if stage == Stage::Indexing {
            let tip = self.resources.progress.report().tip;
            self.folder.note_progress(DraftProgress { tip, stage })?;
            for (table, index, relation) in self.write_indexes(tasks, contents.is_sealed)? {
                tables[table].indexes.push((index, relation));
            }
        }
        let relations = tables.iter().flat_map(|table| {
            table
                .storage
                .iter()
                .map(|(_, relation)| relation)
                .chain(table.indexes.iter().map(|(_, relation)| relation))
        });
        self.files.sync_relations(relations)?;
        let indexes: usize = tables.iter().map(|table| table.indexes.len()).sum();
        info!(
            "finished the files of {} tables and {indexes} indexes in {:.1?}",
            tables.len(),
            began.elapsed()
        );
        Ok(tables)
    }

    /// The largest go first, so that none is left to run alone at the end.
    fn write_indexes<'a>(
        &self,
        mut tasks: Vec<IndexTask<'a>>,
        is_sealed: bool,
    ) -> Result<Vec<(usize, &'a Index, Relation)>> {
        let (progress, cost) =
            (self.resources.progress, |task: &IndexTask<'_>| task.writer.work_left(task.layout));
        progress.begin(Phase::Indexing, tasks.iter().map(cost).sum());
        tasks.sort_by_key(cost);
        let queue = Mutex::new(tasks);
        let take_tasks = || {
            let mut written = Vec::new();
            while let Some(task) = { queue.lock().pop() } {
                let (table, index, cost) = (task.table, &task.layout.index, cost(&task));
                let relation = self.write_index(task, is_sealed).inspect_err(|_| queue.lock().clear())?;
                written.extend(relation.map(|relation| (table, index, relation)));
                progress.advance(cost);
            }
            Ok(written)
        };
        Ok(on_threads(self.resources.budget.jobs, take_tasks)?.concat())
    }

    fn write_index(&self, task: IndexTask<'_>, is_sealed: bool) -> Result<Option<Relation>> {
        /// A smaller index is quicker to write again than to note.
        const BLOCKS_WORTH_A_NOTE: u32 = 16_384;
        if let Ok(Some(relation)) = self.folder.read::<Relation>(&task.note)
            && self.files.has(&relation)
        {
            return Ok(Some(relation));
        }
        let relation = task.writer.finish(task.layout, &self.files, self.resources.stop)?;
        if let Some(relation) = &relation
            && is_sealed
            && relation.blocks >= BLOCKS_WORTH_A_NOTE
        {
            self.files.sync_relations([relation])?;
            self.folder.write(&task.note, relation)?;
        }
        Ok(relation)
    }
}
