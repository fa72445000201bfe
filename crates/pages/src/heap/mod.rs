//! A table's own pages, which PostgreSQL calls its heap.
//!
//! Every tuple is frozen, and the visibility map says so of every page. The server thus never has to visit them again,
//! and can answer from an index alone at once.

mod pglz;
pub mod toast;
pub mod tuple;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::files::folder::Folder;
use crate::files::relation::{Fork, Relation};
use crate::page::{HEADER_BYTES, PAGE_BYTES, Page, Tid};

const IS_ALL_VISIBLE: u16 = 4;
/// The map has two bits for each page: all visible, and all frozen (`visibilitymap.c`).
const PAGES_IN_A_MAP_BYTE: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Heap {
    name: String,
    fork: Fork,
    page: Page,
    /// How much of each page is left free for later changes.
    spare_bytes: usize,
    pub rows: u64,
}

impl Heap {
    pub fn new(name: String, fill_factor: usize) -> Self {
        let spare_bytes = PAGE_BYTES * (100 - fill_factor) / 100;
        Self { fork: Fork::new(name.clone()), name, page: Page::new(0), spare_bytes, rows: 0 }
    }

    #[inline]
    pub fn add(&mut self, tuple: &[u8], folder: &Folder) -> Result<Tid> {
        if !self.page.has_room(tuple.len(), self.spare_bytes) && self.page.count() > 0 {
            self.write_page(folder)?;
        }
        let tid = Tid::new(self.fork.blocks(), self.page.count() + 1);
        let item = self.page.add(tuple.len());
        item.copy_from_slice(tuple);
        tid.put(item, tuple::OWN_TID_AT);
        self.rows += 1;
        Ok(tid)
    }

    fn write_page(&mut self, folder: &Folder) -> Result<()> {
        self.fork.append(self.page.finish(IS_ALL_VISIBLE), folder)?;
        self.page.clear();
        Ok(())
    }

    /// There must be a row.
    pub fn finish(mut self, folder: &Folder) -> Result<Relation> {
        self.write_page(folder)?;
        let mut map = Fork::new(format!("{}_vm", self.name));
        let mut pages_left = self.fork.blocks() as usize;
        while pages_left > 0 {
            for byte in &mut self.page.contents()[..PAGE_BYTES - HEADER_BYTES] {
                let pages = pages_left.min(PAGES_IN_A_MAP_BYTE);
                *byte = ((1u16 << (2 * pages)) - 1) as u8;
                pages_left -= pages;
            }
            map.append(self.page.finish(0), folder)?;
        }
        let mut relation = self.fork.finish("", self.rows, folder)?;
        relation.files.extend(map.finish("_vm", 0, folder)?.files);
        Ok(relation)
    }
}
