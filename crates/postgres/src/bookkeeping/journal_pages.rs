//! The journal's pages, in `chainsink.journal`. Each lane has its own.

use anyhow::Result;
use chainsink_engine::journal::{JournalBlock, Marked, Page};
use chainsink_engine::{Point, Position, RollbackTarget, journal};
use itertools::Itertools;

use crate::args;
use crate::bookkeeping::lanes::{Lane, LaneContext};
use crate::server::connection::Connection;

/// Bounds the memory of a deep rollback.
const PAGES_AT_ONCE: i64 = 256;

fn pages(
    connection: &mut Connection,
    lane: Lane,
    rest_of_query: &str,
    bound: i64,
) -> Result<Vec<(Vec<u8>, Vec<JournalBlock>)>> {
    let pages: Vec<(i64, Vec<u8>)> = connection.all(
        &format!(
            "SELECT blocks, page FROM {} WHERE lane = {lane} AND {rest_of_query}",
            lane.table("journal")
        ),
        args![bound],
    )?;
    pages
        .into_iter()
        .map(|(blocks, page)| journal::read(&page, blocks as u64).map(|entries| (page, entries)))
        .collect()
}

pub fn points_from(
    connection: &mut Connection,
    lane: Lane,
    height: Option<u64>,
) -> Result<Vec<Option<Point>>> {
    let pages = pages(connection, lane, "height >= $1 ORDER BY height, blocks", height.map_or(-1, signed))?;
    Ok(pages.into_iter().flat_map(|(_, entries)| entries).map(|journaled| journaled.position.tip).collect())
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// What the journal knows a block by. It has no slots.
#[derive(Clone, Copy)]
pub enum BlockAt {
    Blocks(u64),
    Height(u64),
}

/// `None` if no block is at or after the slot.
pub fn locate(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    to: RollbackTarget,
) -> Result<Option<BlockAt>> {
    Ok(match to {
        RollbackTarget::Blocks(blocks) => Some(BlockAt::Blocks(blocks)),
        RollbackTarget::Height(height) => Some(BlockAt::Height(height)),
        RollbackTarget::Slot(slot) => {
            let found = connection.all::<(i64,)>(context.schema.height_at_slot, args![signed(slot)])?.pop();
            found.map(|(height,)| BlockAt::Height(height as u64))
        }
    })
}

/// The page with the first block at or after `to`, cut after it.
pub fn find(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    to: BlockAt,
) -> Result<Option<(Page, Position)>> {
    let (column, bound) = match to {
        BlockAt::Blocks(blocks) => ("blocks", blocks),
        BlockAt::Height(height) => ("height", height),
    };
    let first = format!("{column} >= $1 ORDER BY {column}, blocks LIMIT 1");
    let Some((mut bytes, entries)) = pages(connection, context.lane, &first, signed(bound))?.pop() else {
        return Ok(None);
    };
    let is_reached = |JournalBlock { position, .. }: &JournalBlock| match to {
        BlockAt::Blocks(_) => position.blocks >= bound,
        BlockAt::Height(_) => position.tip.is_some_and(|tip| tip.height >= bound),
    };
    let Some(journaled) = entries.into_iter().find(is_reached) else { return Ok(None) };
    bytes.truncate(journaled.end);
    Ok(Some((
        Page { blocks: journaled.position.blocks, tip: journaled.position.tip, bytes },
        journaled.position,
    )))
}

/// Adds pages. A batch may write its own before its turn, since no other batch has those blocks.
pub fn write(connection: &mut Connection, lane: Lane, pages: &[Page]) -> Result<()> {
    let numbers = |of: fn(&Page) -> i64| pages.iter().map(of).collect::<Vec<_>>();
    connection.execute(
        &format!(
            "INSERT INTO {} SELECT *, $4 FROM unnest($1::bigint[], $2::bigint[], $3::bytea[])",
            lane.table("journal")
        ),
        args![
            numbers(|page| page.blocks as i64),
            // Genesis comes before height 0.
            numbers(|page| page.tip.map_or(-1, |tip| tip.height as i64)),
            pages.iter().map(|page| &page.bytes[..]).collect::<Vec<_>>(),
            lane as i16,
        ],
    )?;
    Ok(())
}

/// The next id of the table with this ordinal. A table that a later release added had no rows then.
pub fn next_id(position: &Position, table: usize) -> u64 {
    position.next_ids.get(table).copied().unwrap_or(1)
}

/// Gives the marks that the blocks after number `after` set, up to number `last`, some at a time and sorted.
pub fn for_marks(
    connection: &mut Connection,
    lane: Lane,
    after: u64,
    last: u64,
    mut each: impl FnMut(&mut Connection, Vec<Marked>) -> Result<()>,
) -> Result<()> {
    let mut done = after;
    while done < last {
        // Each page has a block at least.
        let count = signed(last - done).min(PAGES_AT_ONCE);
        let pages =
            pages(connection, lane, &format!("blocks > $1 ORDER BY blocks LIMIT {count}"), signed(done))?;
        let wanted = done + 1..=last;
        let Some(end) = pages.last().and_then(|(_, entries)| entries.last()) else { break };
        done = end.position.blocks;
        let entries = pages.into_iter().flat_map(|(_, entries)| entries);
        let entries = entries.filter(|journaled| wanted.contains(&journaled.position.blocks));
        each(connection, entries.flat_map(|journaled| journaled.marked).sorted_unstable().collect())?;
    }
    Ok(())
}
