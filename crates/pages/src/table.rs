//! Writes one table: its heap, its long values and the keys of its indexes.

use anyhow::{Context, Result, ensure};
use chainsink_engine::copy_format::split_rows;
use serde::{Deserialize, Serialize};

use crate::files::folder::Folder;
use crate::files::relation::Relation;
use crate::heap::Heap;
use crate::heap::toast::Toast;
use crate::heap::tuple::{TupleFormer, Tuples};
use crate::index::{FormedKeys, IndexWriter};
use crate::layout::{Row, TableLayout};
use crate::page::aligned;

/// Rows as tuples and keys, which have no place in the table yet. Most of the work is in making these.
pub struct FormedRows {
    tuples: Tuples,
    keys: Vec<FormedKeys>,
}

impl FormedRows {
    /// The buffer holds whole rows in binary `COPY` format.
    pub fn new(layout: &TableLayout, buffer: &[u8]) -> Result<Self> {
        let keys = layout.indexes.iter().map(|_| FormedKeys::default()).collect();
        let mut formed = Self { tuples: Tuples::default(), keys };
        formed.add(layout, buffer).with_context(|| format!("cannot write to the table {}", layout.name))?;
        Ok(formed)
    }

    fn add(&mut self, layout: &TableLayout, buffer: &[u8]) -> Result<()> {
        let (mut cells, mut generated) = (Vec::with_capacity(buffer.len() / 8), Vec::new());
        split_rows(buffer, layout.fields.len(), &mut cells)?;
        let (mut former, rows) = (TupleFormer::default(), cells.len() / layout.fields.len());
        self.tuples.reserve(rows, buffer.len());
        self.keys.iter_mut().for_each(|keys| keys.reserve(rows));
        for fields in cells.chunks_exact(layout.fields.len()) {
            let named = |name: &str| {
                let ordinal = layout.fields.iter().position(|field| *field == name);
                ordinal.and_then(|ordinal| fields[ordinal]).unwrap_or_default()
            };
            generated.clear();
            generated.extend(layout.generated.iter().map(|compute| compute(&named).to_be_bytes()));
            let (row, ordinal) = (Row { fields, generated: &generated }, self.tuples.ends.len());
            former.form(layout, row, &mut self.tuples)?;
            for (keys, index) in self.keys.iter_mut().zip(&layout.indexes) {
                keys.form(&index.key, row, ordinal)?;
            }
        }
        Ok(())
    }
}

/// After an error it must be dropped.
#[derive(Serialize, Deserialize)]
pub struct TableWriter {
    name: String,
    heap: Heap,
    toast: Option<Toast>,
    /// In the order of [`TableLayout::indexes`].
    pub indexes: Vec<IndexWriter>,
}

impl TableWriter {
    /// Its files' names start with `name`, and then a dot.
    pub fn new(name: &str, layout: &TableLayout) -> Self {
        let indexes = layout.indexes.iter().enumerate();
        let indexes =
            indexes.map(|(ordinal, index)| IndexWriter::new(format!("{name}.index_{ordinal}"), &index.key));
        let heap = Heap::new(format!("{name}.heap"), layout.fill_factor);
        Self { name: name.to_owned(), heap, toast: None, indexes: indexes.collect() }
    }

    pub fn append(&mut self, layout: &TableLayout, mut rows: FormedRows, folder: &Folder) -> Result<()> {
        let Tuples { bytes, ends, long_values } = &mut rows.tuples;
        if !long_values.is_empty() {
            self.toast.get_or_insert_with(|| Toast::new(&self.name)).store(long_values, bytes, folder)?;
        }
        let (mut tids, mut start) = (Vec::with_capacity(ends.len()), 0);
        for &end in &*ends {
            tids.push(self.heap.add(&bytes[start..end], folder)?);
            start = aligned(end);
        }
        for ((writer, index), keys) in self.indexes.iter_mut().zip(&layout.indexes).zip(&rows.keys) {
            writer.add(index, keys, &tids, folder)?;
        }
        Ok(())
    }

    /// Writes the rest of the heap. It returns that, the TOAST table and its index if there are long values, and
    /// the indexes, which can be finished on any threads.
    pub fn finish(self, folder: &Folder) -> Result<(Relation, Option<[Relation; 2]>, Vec<IndexWriter>)> {
        ensure!(self.heap.rows > 0, "a table without rows has no files");
        let toast = self.toast.map(|toast| toast.finish(folder)).transpose()?;
        Ok((self.heap.finish(folder)?, toast, self.indexes))
    }
}
