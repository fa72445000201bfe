//! Rollback: delete each table's rows from an id up, and clear the marks that the undone blocks set.
//! The journal has both, so the cost follows the rows undone and not the size of the database.

use anyhow::Result;
use chainsink_engine::journal::{self, Marked, Page, Step};
use chainsink_engine::schema::Schema;
use chainsink_engine::{Back, Point, Position, Stage, Stored, WithHint};
use itertools::Itertools;

use crate::connection::{Connection, args, sql_state};
use crate::ddl::quote;
use crate::{books, prepare};

const FOREIGN_KEY_VIOLATION: &str = "23503";
/// Bounds the memory of a deep rollback.
const PAGES_AT_ONCE: i64 = 256;

fn pages(connection: &mut Connection, rest_of_query: &str, bound: i64) -> Result<Vec<(Vec<u8>, Vec<Step>)>> {
    let pages: Vec<(i64, Vec<u8>)> = connection
        .all(&format!("SELECT blocks, page FROM chainsink.journal WHERE {rest_of_query}"), args![bound])?;
    pages
        .into_iter()
        .map(|(blocks, page)| journal::read(&page, blocks as u64).map(|steps| (page, steps)))
        .collect()
}

pub fn points_from(connection: &mut Connection, height: Option<u64>) -> Result<Vec<Option<Point>>> {
    let pages = pages(connection, "height >= $1 ORDER BY height, blocks", height.map_or(-1, signed))?;
    Ok(pages.into_iter().flat_map(|(_, steps)| steps).map(|step| step.position.tip).collect())
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The page with the block, cut after it.
fn find(connection: &mut Connection, schema: &Schema, to: Back) -> Result<Option<(Page, Position)>> {
    let (column, bound) = match to {
        Back::ToBlocks(blocks) => ("blocks", blocks),
        Back::ToHeight(height) => ("height", height),
        Back::ToSlot(slot) => {
            match connection.all::<(i64,)>(schema.height_at_slot, args![signed(slot)])?.pop() {
                Some((height,)) => ("height", height as u64),
                None => return Ok(None),
            }
        }
    };
    let first = format!("{column} >= $1 ORDER BY {column}, blocks LIMIT 1");
    let Some((mut bytes, steps)) = pages(connection, &first, signed(bound))?.pop() else { return Ok(None) };
    let is_reached = |Step { position, .. }: &Step| match to {
        Back::ToBlocks(_) => position.blocks >= bound,
        _ => position.tip.is_some_and(|tip| tip.height >= bound),
    };
    let Some(step) = steps.into_iter().find(is_reached) else { return Ok(None) };
    bytes.truncate(step.end);
    Ok(Some((Page { blocks: step.position.blocks, tip: step.position.tip, bytes }, step.position)))
}

/// To be run in a transaction. Returns how many blocks it undid.
pub fn run(connection: &mut Connection, schema: &Schema, to: Back) -> Result<Option<(u64, Position)>> {
    let Some((Stored { position: from, horizon, stage }, (page, to))) =
        books::stored(connection)?.zip(find(connection, schema, to)?)
    else {
        return Ok(None);
    };
    if from.blocks == to.blocks && horizon.is_none() {
        return Ok(Some((0, to)));
    }
    if horizon.is_some() {
        clear_marks_past(connection, schema, &to)?;
    }
    if stage != Stage::Ready {
        prepare::index_ids(connection, schema)?;
    }
    clear_marks(connection, schema, &to)?;
    let grown =
        schema.tables.iter().enumerate().filter(|(place, table)| {
            table.ids.are_counted() && next_id(&from, *place) > next_id(&to, *place)
        });
    let deletes = grown.clone().map(|(place, table)| {
        format!("DELETE FROM {} WHERE id >= {};", quote(table.name), next_id(&to, place))
    });
    match connection.run(&format!(
        "{} DELETE FROM chainsink.journal WHERE blocks >= {}",
        { deletes }.join(" "),
        to.blocks
    )) {
        Err(error) if sql_state(&error).as_deref() == Some(FOREIGN_KEY_VIOLATION) => {
            return Err(error).hint("give that foreign key ON DELETE CASCADE, or drop it");
        }
        deleted => deleted?,
    };
    for (place, table) in grown {
        crate::orphans::delete(connection, schema, table, next_id(&to, place))?;
    }
    books::write_journal(connection, &[page])?;
    books::move_cursor(connection, Some((from.blocks, from.tip)), (to.blocks, to.tip), None)?;
    books::add_event(connection, None, to.tip)?;
    Ok(Some((from.blocks - to.blocks, to)))
}

/// A table that a migration added later had no rows then.
pub fn next_id(position: &Position, table: usize) -> u64 {
    position.next_ids.get(table).copied().unwrap_or(1)
}

fn clear_marks(connection: &mut Connection, schema: &Schema, to: &Position) -> Result<()> {
    let mut done = to.blocks;
    loop {
        let pages =
            pages(connection, &format!("blocks > $1 ORDER BY blocks LIMIT {PAGES_AT_ONCE}"), signed(done))?;
        let is_last = pages.len() < PAGES_AT_ONCE as usize;
        let steps =
            pages.into_iter().flat_map(|(_, steps)| steps).filter(|step| step.position.blocks > to.blocks);
        let marks = steps.inspect(|step| done = step.position.blocks).flat_map(|step| step.marked);
        let on_kept_rows: Vec<Marked> =
            marks.filter(|mark| mark.id < next_id(to, mark.table)).sorted_unstable().collect();
        for marks in on_kept_rows.chunk_by(|a, b| (a.table, a.column) == (b.table, b.column)) {
            let table = schema.tables[marks[0].table];
            let (name, column) = (quote(table.name), quote(table.marks[marks[0].column].name));
            let ids: Vec<i64> = marks.iter().map(|mark| mark.id as i64).collect();
            connection
                .execute(&format!("UPDATE {name} SET {column} = NULL WHERE id = ANY ($1)"), args![ids])?;
        }
        if is_last {
            return Ok(());
        }
    }
}

/// Clears what a look-ahead wrote of spends after `position`. No index helps, so it reads the whole table.
pub fn clear_marks_past(connection: &mut Connection, schema: &Schema, position: &Position) -> Result<()> {
    let Some(spends) = &schema.spends else { return Ok(()) };
    let table = spends.mark.table;
    let (name, mark) = (quote(table.name), quote(table.marks[spends.mark.column].name));
    let [next_row, next_spender] =
        [table, spends.spenders].map(|table| next_id(position, schema.place_of(table)));
    connection
        .run(&format!("UPDATE {name} SET {mark} = NULL WHERE {mark} >= {next_spender} AND id < {next_row}"))
        .map(drop)
}
