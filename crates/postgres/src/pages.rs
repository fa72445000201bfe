//! The journal's pages, in `chainsink.journal`. Each lane has its own.

use anyhow::Result;
use chainsink_engine::journal::{self, Marked, Page, Step};
use chainsink_engine::{Back, Point, Position};
use itertools::Itertools;

use crate::connection::{Connection, args};
use crate::roster::{Course, Lane};

/// Bounds the memory of a deep rollback.
const PAGES_AT_ONCE: i64 = 256;

fn pages(
    connection: &mut Connection,
    lane: Lane,
    rest_of_query: &str,
    bound: i64,
) -> Result<Vec<(Vec<u8>, Vec<Step>)>> {
    let pages: Vec<(i64, Vec<u8>)> = connection.all(
        &format!(
            "SELECT blocks, page FROM {} WHERE lane = {lane} AND {rest_of_query}",
            lane.table("journal")
        ),
        args![bound],
    )?;
    pages
        .into_iter()
        .map(|(blocks, page)| journal::read(&page, blocks as u64).map(|steps| (page, steps)))
        .collect()
}

pub fn points_from(
    connection: &mut Connection,
    lane: Lane,
    height: Option<u64>,
) -> Result<Vec<Option<Point>>> {
    let pages = pages(connection, lane, "height >= $1 ORDER BY height, blocks", height.map_or(-1, signed))?;
    Ok(pages.into_iter().flat_map(|(_, steps)| steps).map(|step| step.position.tip).collect())
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// What the journal knows a block by. It has no slots.
#[derive(Clone, Copy)]
pub enum Place {
    Blocks(u64),
    Height(u64),
}

/// `None` if no block is at or after the slot.
pub fn place_of(connection: &mut Connection, course: &Course<'_>, to: Back) -> Result<Option<Place>> {
    Ok(match to {
        Back::ToBlocks(blocks) => Some(Place::Blocks(blocks)),
        Back::ToHeight(height) => Some(Place::Height(height)),
        Back::ToSlot(slot) => {
            let found = connection.all::<(i64,)>(course.schema.height_at_slot, args![signed(slot)])?.pop();
            found.map(|(height,)| Place::Height(height as u64))
        }
    })
}

/// The page with the first block at or after that place, cut after it.
pub fn find(connection: &mut Connection, course: &Course<'_>, to: Place) -> Result<Option<(Page, Position)>> {
    let (column, bound) = match to {
        Place::Blocks(blocks) => ("blocks", blocks),
        Place::Height(height) => ("height", height),
    };
    let first = format!("{column} >= $1 ORDER BY {column}, blocks LIMIT 1");
    let Some((mut bytes, steps)) = pages(connection, course.lane, &first, signed(bound))?.pop() else {
        return Ok(None);
    };
    let is_reached = |Step { position, .. }: &Step| match to {
        Place::Blocks(_) => position.blocks >= bound,
        Place::Height(_) => position.tip.is_some_and(|tip| tip.height >= bound),
    };
    let Some(step) = steps.into_iter().find(is_reached) else { return Ok(None) };
    bytes.truncate(step.end);
    Ok(Some((Page { blocks: step.position.blocks, tip: step.position.tip, bytes }, step.position)))
}

/// Adds pages. A batch's need not wait for its turn.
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

/// A table that a migration added later had no rows then.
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
        let Some(end) = pages.last().and_then(|(_, steps)| steps.last()) else { break };
        done = end.position.blocks;
        let steps = pages.into_iter().flat_map(|(_, steps)| steps);
        let steps = steps.filter(|step| wanted.contains(&step.position.blocks));
        each(connection, steps.flat_map(|step| step.marked).sorted_unstable().collect())?;
    }
    Ok(())
}

/// Sets the id counters of tables that a migration has numbered anew. It lists their rows in the temporary
/// table `recount`: each one's table, by its `place` in the schema, and the `height` of its block.
pub fn recount(connection: &mut Connection) -> Result<()> {
    if connection.one::<(bool,)>("SELECT to_regclass('pg_temp.recount') IS NULL", args![])?.0 {
        return Ok(());
    }
    let tables: Vec<(i32, Vec<i64>)> = connection.all(
        "SELECT place, array_agg(height::bigint ORDER BY height) FROM pg_temp.recount GROUP BY 1",
        args![],
    )?;
    let Some(first) = tables.iter().map(|(_, heights)| heights[0]).min() else { return Ok(()) };
    let set = |height: Option<u64>, next_ids: &mut [u64]| {
        for (place, heights) in &tables {
            if let Some(next_id) = next_ids.get_mut(*place as usize) {
                *next_id = 1 + heights.partition_point(|&row| row <= height.map_or(-1, signed)) as u64;
            }
        }
    };
    let next = format!(
        "SELECT lane, height, blocks, page FROM chainsink.journal
         WHERE lane = $1 AND (height, blocks) > ($2, $3) ORDER BY height, blocks LIMIT {PAGES_AT_ONCE}"
    );
    for lane in [Lane::Main, Lane::BackFill] {
        let mut done = (first, -1);
        loop {
            let pages: Vec<(i16, i64, i64, Vec<u8>)> =
                connection.all(&next, args![lane as i16, done.0, done.1])?;
            let Some(&(_, height, blocks, _)) = pages.last() else { break };
            done = (height, blocks);
            for (lane, _, blocks, page) in pages {
                let counted = journal::recount(&page, blocks as u64, set)?;
                if counted != page {
                    let sql = "UPDATE chainsink.journal SET page = $3 WHERE lane = $1 AND blocks = $2";
                    connection.execute(sql, args![lane, blocks, counted])?;
                }
            }
        }
    }
    Ok(())
}
