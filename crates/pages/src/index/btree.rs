//! Writes a B-tree from keys in order (`nbtree.h`, and the README beside it).
//!
//! The leaves come first, in a row. Each page but the last of a level starts with a *high key*, which parts it from the
//! next page. Those keys are put aside, and make up the level above. Block 0 is the metapage, which names the root.

use std::cmp::Ordering;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::files::folder::Folder;
use crate::files::relation::{Fork, Relation};
use crate::files::spool::{Spool, take_bytes};
use crate::index::compare;
use crate::index::key::{KeyFormat, Value, push_integer};
use crate::page::{PAGE_BYTES, Page, Tid, aligned, items, put_u16, put_u32, u16_at};
use crate::value::{Datum, pad_to};

const SPECIAL_BYTES: usize = 16;
const IS_LEAF: u16 = 1;
const IS_ROOT: u16 = 2;
const IS_METAPAGE: u16 = 8;

/// A tuple starts with a TID, and then its length together with these flags (`itup.h`).
const INFO_AT: usize = 6;
const TUPLE_HEADER_BYTES: usize = 8;
const HAS_NULL: u16 = 0x8000;
const HAS_VARLENA: u16 = 0x4000;
/// The tuple's TID names no row, and its line number holds a count and one of the next two flags.
const IS_TID_REUSED: u16 = 0x2000;
const IS_POSTING_LIST: u16 = 0x2000;
const ENDS_WITH_TID: u16 = 0x1000;

/// The rows of one key share a tuple, up to this size.
const LONGEST_POSTING_TUPLE: usize = 808;
/// What the server leaves free for later keys. A high key always fits into it.
const SPARE_IN_A_LEAF: usize = PAGE_BYTES / 10;
const SPARE_IN_AN_INNER_PAGE: usize = PAGE_BYTES * 3 / 10;

#[derive(Serialize, Deserialize)]
pub struct Btree {
    name: String,
    fork: Fork,
    page: Page,
    /// The first block of the level that is being written, and the high keys of its pages.
    first_of_level: u32,
    high_keys: Spool,
    /// The last key that was added, the tuple that holds it, and those of its rows that are not yet in the page.
    key: Vec<u8>,
    tuple: Vec<u8>,
    tids: Vec<Tid>,
    /// The key and the row that the page ends with.
    placed_key: Vec<u8>,
    placed_tid: Tid,
    rows: u64,
}

/// Replaces `tuple` with one that holds the first so many columns of a key, and no TID yet.
#[inline]
fn form_tuple(format: &KeyFormat, key: &[u8], columns: usize, tuple: &mut Vec<u8>) {
    tuple.clear();
    tuple.extend_from_slice(&[0; TUPLE_HEADER_BYTES]);
    let mut flags = 0;
    if format.fixed_bytes.is_none() {
        let is_set = format.values(key).take(columns).map(|value| value != Value::Null);
        let bitmap =
            is_set.enumerate().fold(0u64, |bitmap, (column, is_set)| bitmap | u64::from(is_set) << column);
        if (bitmap.count_ones() as usize) < columns {
            tuple.extend_from_slice(&bitmap.to_le_bytes());
            flags |= HAS_NULL;
        }
    }
    for value in format.values(key).take(columns) {
        match value {
            Value::Null => {}
            Value::Integer(number, bytes) => Datum::Fixed(number as u64, bytes).append_to(tuple),
            Value::Bytes(bytes) => {
                Datum::Varlena(&bytes).append_to(tuple);
                flags |= HAS_VARLENA;
            }
        }
    }
    let length = aligned(tuple.len());
    pad_to(tuple, length);
    put_u16(tuple, INFO_AT, flags | length as u16);
}

/// Gives a tuple its length, and uses its TID for other things than a row.
fn reuse_tid(tuple: &mut [u8], tid: Tid) {
    let info = u16_at(tuple, INFO_AT) & (HAS_NULL | HAS_VARLENA) | IS_TID_REUSED | tuple.len() as u16;
    put_u16(tuple, INFO_AT, info);
    tid.put(tuple, 0);
}

impl Btree {
    pub fn new(name: String) -> Self {
        Self {
            fork: Fork::new(name.clone()),
            page: Page::new(SPECIAL_BYTES),
            first_of_level: 1,
            high_keys: Spool::new(&format!("{name}.level_1")),
            name,
            key: Vec::new(),
            tuple: Vec::new(),
            tids: Vec::new(),
            placed_key: Vec::new(),
            placed_tid: Tid::default(),
            rows: 0,
        }
    }

    pub fn is_small(&self) -> bool {
        self.rows < 1 << 16
    }

    /// Whether the key may be added next.
    #[inline]
    pub fn can_add(&self, key: &[u8]) -> bool {
        self.rows == 0 || compare(key, &self.key).is_ge()
    }

    /// Keys must come in order, and so must the rows of one key, which may take several calls.
    #[inline]
    pub fn add(&mut self, format: &KeyFormat, key: &[u8], tids: &[Tid], folder: &Folder) -> Result<()> {
        let order = if self.rows == 0 { Ordering::Greater } else { compare(key, &self.key) };
        ensure!(order.is_ge(), "the keys of an index are out of order");
        if format.is_unique && (order.is_eq() || tids.len() > 1) && !format.has_null(key) {
            bail!("the key ({}) is there twice", format.show(key));
        }
        if order.is_gt() {
            self.place(format, folder)?;
            std::mem::swap(&mut self.key, &mut self.placed_key);
            self.key.clear();
            self.key.extend_from_slice(key);
            form_tuple(format, key, format.column_count(), &mut self.tuple);
        }
        for &tid in tids {
            if self.tuple.len() + Tid::BYTES * (self.tids.len() + 1) > LONGEST_POSTING_TUPLE {
                self.place(format, folder)?;
                self.placed_key.clone_from(&self.key);
            }
            self.tids.push(tid);
        }
        self.rows += tids.len() as u64;
        Ok(())
    }

    /// Puts the waiting rows into the page, as one tuple.
    #[inline]
    fn place(&mut self, format: &KeyFormat, folder: &Folder) -> Result<()> {
        let Some(&last) = self.tids.last() else { return Ok(()) };
        let key_bytes = self.tuple.len();
        let list_bytes = if self.tids.len() == 1 { 0 } else { aligned(Tid::BYTES * self.tids.len()) };
        if !self.page.has_room(key_bytes + list_bytes, SPARE_IN_A_LEAF) {
            let high_key = self.high_key(format);
            self.write_page(0, Some(&high_key), folder)?;
        }
        let item = self.page.add(key_bytes + list_bytes);
        item[..key_bytes].copy_from_slice(&self.tuple);
        if list_bytes == 0 {
            last.put(item, 0);
        } else {
            reuse_tid(item, Tid::new(key_bytes as u32, IS_POSTING_LIST | self.tids.len() as u16));
            for (ordinal, tid) in self.tids.iter().enumerate() {
                tid.put(item, key_bytes + Tid::BYTES * ordinal);
            }
        }
        self.placed_tid = last;
        self.tids.clear();
        Ok(())
    }

    /// The fewest columns of the waiting key that part it from the page. If all are equal, the page's last row does.
    #[cold]
    fn high_key(&self, format: &KeyFormat) -> Vec<u8> {
        let differing =
            format.values(&self.placed_key).zip(format.values(&self.key)).position(|(a, b)| a != b);
        let columns = differing.map_or(format.column_count(), |column| column + 1);
        let (mut tuple, mut count) = (Vec::new(), columns as u16);
        form_tuple(format, &self.key, columns, &mut tuple);
        if differing.is_none() {
            let end = tuple.len() + aligned(Tid::BYTES);
            tuple.resize(end, 0);
            self.placed_tid.put(&mut tuple, end - Tid::BYTES);
            count |= ENDS_WITH_TID;
        }
        reuse_tid(&mut tuple, Tid::new(0, count));
        tuple
    }

    /// Only the last page of a level has no high key.
    fn write_page(&mut self, level: u32, high_key: Option<&[u8]>, folder: &Folder) -> Result<()> {
        if self.fork.blocks() == 0 {
            // The metapage is written last.
            self.fork.allocate()?;
        }
        let block = self.fork.allocate()?;
        let is_first = block == self.first_of_level;
        if let Some(high_key) = high_key {
            self.page.add_first(high_key);
            self.high_keys.put_bytes(high_key);
            self.high_keys.end_record(folder)?;
        }
        let leaf_flag = if level == 0 { IS_LEAF } else { 0 };
        let root_flag = if is_first && high_key.is_none() { IS_ROOT } else { 0 };
        let special = self.page.special();
        put_u32(special, 0, if is_first { 0 } else { block - 1 });
        put_u32(special, 4, if high_key.is_some() { block + 1 } else { 0 });
        put_u32(special, 8, level);
        put_u16(special, 12, leaf_flag | root_flag);
        self.fork.write(block, self.page.finish(0), folder)?;
        self.page.clear();
        Ok(())
    }

    /// Writes the level above the one that has just ended.
    fn write_level(&mut self, level: u32, folder: &Folder) -> Result<()> {
        let next_keys = Spool::new(&format!("{}.level_{}", self.name, level + 1));
        let keys = std::mem::replace(&mut self.high_keys, next_keys);
        let mut child = std::mem::replace(&mut self.first_of_level, self.fork.blocks());
        // The first child of an inner page has no key, since the page's own lower bound serves for it.
        let add_first_child =
            |page: &mut Page, child| reuse_tid(page.add(TUPLE_HEADER_BYTES), Tid::new(child, 0));
        add_first_child(&mut self.page, child);
        keys.for_each(folder, |record| {
            let key = take_bytes(record)?;
            child += 1;
            if self.page.has_room(key.len(), SPARE_IN_AN_INNER_PAGE) {
                let item = self.page.add(key.len());
                item.copy_from_slice(key);
                Tid::new(child, Tid::at(key, 0).line()).put(item, 0);
            } else {
                self.write_page(level, Some(key), folder)?;
                add_first_child(&mut self.page, child);
            }
            Ok(())
        })?;
        self.write_page(level, None, folder)
    }

    pub fn finish(mut self, format: &KeyFormat, folder: &Folder) -> Result<Relation> {
        const MAGIC: u32 = 0x053162;
        const VERSION: u32 = 4;
        self.place(format, folder)?;
        self.write_page(0, None, folder)?;
        let mut level = 0;
        while !self.high_keys.is_empty() {
            level += 1;
            self.write_level(level, folder)?;
        }
        let root = self.fork.blocks() - 1;
        // The root is named twice, since a search may start below it once pages have been deleted.
        let words = [MAGIC, VERSION, root, level, root, level, 0, 0];
        let mut metadata: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        // No vacuum has counted the rows yet, and equal keys have equal bytes, which posting lists depend on.
        metadata.extend((-1f64).to_le_bytes());
        metadata.extend(1u64.to_le_bytes());
        self.page.set_metadata(&metadata);
        put_u16(self.page.special(), 12, IS_METAPAGE);
        self.fork.write(0, self.page.finish(0), folder)?;
        self.fork.finish("", self.rows, folder)
    }

    /// Gives back all that was added, for keys of a [fixed length](KeyFormat::fixed_bytes).
    pub fn take_apart(
        mut self,
        format: &KeyFormat,
        folder: &Folder,
        mut each: impl FnMut(&[u8], &[Tid]) -> Result<()>,
    ) -> Result<()> {
        self.place(format, folder)?;
        self.write_page(0, None, folder)?;
        let (mut key, mut tids) = (Vec::new(), Vec::new());
        self.fork.read_from(1, folder, |page| {
            let has_high_key = page[PAGE_BYTES - SPECIAL_BYTES + 4..][..4] != [0; 4];
            for tuple in items(page).skip(has_high_key.into()) {
                key.clear();
                let mut end = TUPLE_HEADER_BYTES;
                for bytes in format.column_bytes() {
                    end = Datum::Fixed(0, bytes).end_after(end);
                    let value =
                        tuple[end - bytes..end].iter().rfold(0, |value, &byte| value << 8 | i64::from(byte));
                    push_integer(value, bytes, &mut key);
                }
                let tid = Tid::at(tuple, 0);
                tids.clear();
                if u16_at(tuple, INFO_AT) & IS_TID_REUSED == 0 {
                    tids.push(tid);
                } else {
                    let (list, count) = (tid.block() as usize, usize::from(tid.line() & !IS_POSTING_LIST));
                    tids.extend((0..count).map(|ordinal| Tid::at(tuple, list + Tid::BYTES * ordinal)));
                }
                each(&key, &tids)?;
            }
            Ok(())
        })
    }
}
