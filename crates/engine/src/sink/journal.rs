//! The journal: for each block, what is needed to go on after it or to undo it.
//!
//! A rollback must not search the tables. Ids only rise, so it is enough to know each table's next id after every block. If
//! `tx` stood at 500 after block 90, then going back there deletes `tx` from id 500 up. The journal also has the marks that
//! a block set on older rows, which a rollback clears, and the chain's state, which it restores.
//!
//! The journal commits with the rows, so it always ends at the cursor. It is stored in pages. A page is a run of blocks in
//! postcard encoding: the id counters before its first block, then an entry for each. Genesis is block 0, and so is the
//! snapshot that a database starts from.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::block::Point;
use crate::sink::position::Position;

/// Keeps the page that a rollback must rewrite small.
const PAGE_BYTES: usize = 32 << 10;
/// Each block that is read gets a copy of the counters.
const MAX_TABLES: usize = 1000;

pub struct Page {
    /// How many blocks lead to the page's last.
    pub blocks: u64,
    /// The page's last block.
    pub tip: Option<Point>,
    pub bytes: Vec<u8>,
}

/// A mark that a block set on a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Marked {
    /// The table's ordinal in the schema.
    pub table: usize,
    /// The column's ordinal among the table's marks.
    pub column: usize,
    pub id: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub tip: Option<Point>,
    /// By how much the block moved each table's id counter.
    pub added: Vec<(usize, u64)>,
    pub marked: Vec<Marked>,
    pub state: Vec<u8>,
}

/// Adds the block that follows `before`.
pub(crate) fn append(pages: &mut Vec<Page>, before: &[u64], blocks: u64, entry: &Entry) -> Result<()> {
    let mut bytes = match pages.pop_if(|page| page.bytes.len() < PAGE_BYTES) {
        Some(page) => page.bytes,
        None => postcard::to_stdvec(before)?,
    };
    postcard::to_io(entry, &mut bytes)?;
    pages.push(Page { blocks, tip: entry.tip, bytes });
    Ok(())
}

/// A block of a page.
pub struct JournalBlock {
    /// Where the chain stood after the block.
    pub position: Position,
    pub marked: Vec<Marked>,
    /// Where the block's entry ends in the page.
    pub end: usize,
}

/// Reads a page whose last block is number `blocks`.
pub fn read(bytes: &[u8], blocks: u64) -> Result<Vec<JournalBlock>> {
    const DAMAGED: &str = "the journal in the schema chainsink is damaged";
    let (mut next_ids, mut rest): (Vec<u64>, _) = postcard::take_from_bytes(bytes).context(DAMAGED)?;
    ensure!(next_ids.len() <= MAX_TABLES, DAMAGED);
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let entry: Entry;
        (entry, rest) = postcard::take_from_bytes(rest).context(DAMAGED)?;
        for (table, added) in entry.added {
            let next_id = next_ids.get_mut(table).context(DAMAGED)?;
            *next_id = next_id.checked_add(added).context(DAMAGED)?;
        }
        let position = Position { blocks: 0, tip: entry.tip, next_ids: next_ids.clone(), state: entry.state };
        entries.push(JournalBlock { position, marked: entry.marked, end: bytes.len() - rest.len() });
    }
    // The count must leave room for a next block.
    ensure!(blocks < u64::MAX, DAMAGED);
    let before_last = entries.len().checked_sub(1).context(DAMAGED)?;
    let first = blocks.checked_sub(before_last as u64).context(DAMAGED)?;
    for (journaled, blocks) in entries.iter_mut().zip(first..=blocks) {
        journaled.position.blocks = blocks;
    }
    Ok(entries)
}

/// Where the chain stood at the end of a page.
pub fn last_position(bytes: &[u8], blocks: u64) -> Result<Position> {
    Ok(read(bytes, blocks)?.pop().context("the journal is empty")?.position)
}

/// The page of a database that starts at a snapshot, in place of genesis.
pub fn first_page(base: Point, next_ids: &[u64], state: &impl Serialize) -> Result<Page> {
    let mut pages = Vec::new();
    let entry = Entry { tip: Some(base), state: postcard::to_stdvec(state)?, ..Entry::default() };
    append(&mut pages, next_ids, 0, &entry)?;
    Ok(pages.remove(0))
}
