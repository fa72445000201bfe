//! Rollback: delete each table's rows from an id up, and clear the marks that the undone blocks set.
//! The journal has both, so the cost follows the rows undone and not the size of the database.

use anyhow::{Context, Result};
use chainsink_engine::journal::Page;
use chainsink_engine::schema::{Spends, with_heights};
use chainsink_engine::{Back, Position, Stage, Stored, WithHint, name_of, refuse};
use itertools::Itertools;

use crate::connection::{Connection, args};
use crate::ddl::{self, only, quote};
use crate::errors::{FOREIGN_KEY_VIOLATION, has_state};
use crate::pages::{self, Place, next_id};
use crate::roster::{Course, Lane};
use crate::{books, bulk, finality, orphans, pooled, prepare, rebuild};

const AFRESH: &str = "or run chainsink reset and load again";

/// To be run in a transaction. Returns how many blocks it undid. A back-fill never stays ahead.
pub fn run(connection: &mut Connection, course: &Course<'_>, asked: Back) -> Result<Option<(u64, Position)>> {
    course.take_turn(connection)?;
    let Some(asked) = pages::place_of(connection, course, asked)? else { return Ok(None) };
    let Some((from, (page, to))) =
        books::stored(connection, Lane::Main)?.zip(pages::find(connection, course, asked)?)
    else {
        return Ok(None);
    };
    let height_at = |position: &Position| position.tip.map_or(0, |tip| tip.height);
    let first = height_at(&to).max(course.schema.first_height);
    if let Place::Height(height) = asked
        && height < first
        && first <= height_at(&from.position)
    {
        if let Some(base) = to.tip.filter(|_| to.blocks == 0) {
            refuse!(
                "the database starts from a snapshot at {base}, and has nothing earlier to go back to";
                "go back to that block at most, {AFRESH}"
            );
        }
        refuse!("the database starts at block {first}, and has no block {height}"; "go back to that block at most, {AFRESH}");
    }
    if to.blocks < from.pruned_to {
        match pages::find(connection, course, Place::Blocks(from.pruned_to))? {
            Some((_, floor)) if course.schema.scripts.retention.is_some() => {
                refuse!("the blocks up to {} are pruned", name_of(floor.tip); "go back to that block at most, {AFRESH}")
            }
            Some((_, floor)) => refuse!(
                "the outputs that were spent up to {} are pruned", name_of(floor.tip);
                "go back to that block at most, run chainsink drop utxo first, {AFRESH}"
            ),
            None => refuse!("a load that leaves out spent outputs is unfinished"; "let it finish, {AFRESH}"),
        }
    }
    if from.position.blocks == to.blocks && from.horizon.is_none() {
        return Ok(Some((0, to)));
    }
    bulk::exclude(connection, course.schema)?;
    if course.roster.rebuilt.is_some() {
        connection.run(&format!("SET LOCAL search_path = {}", rebuild::search_path(course.schema)))?;
        run_on_back_fill(connection, &course.of_lane(Lane::Rebuild), to.blocks)?;
        connection.run(&format!("SET LOCAL search_path = {}", ddl::search_path(course.schema.namespace)))?;
    } else if course.has_back_fill() {
        run_on_back_fill(connection, &course.of_lane(Lane::BackFill), to.blocks)?;
    }
    undo(connection, course, &from, page, &to)?;
    finality::lower(connection, to.tip.map(|tip| tip.height))?;
    books::add_event(connection, None, to.tip)?;
    Ok(Some((from.position.blocks - to.blocks, to)))
}

fn run_on_back_fill(connection: &mut Connection, course: &Course<'_>, blocks: u64) -> Result<()> {
    let Some(from) = books::stored(connection, course.lane)? else { return Ok(()) };
    if from.position.blocks > blocks {
        let (page, to) =
            pages::find(connection, course, Place::Blocks(blocks))?.context("the journal has a gap")?;
        undo(connection, course, &from, page, &to)?;
    } else if from.horizon.is_some_and(|horizon| horizon.blocks > blocks) {
        drop_horizon(connection, course, &from.position)?;
    }
    Ok(())
}

fn undo(
    connection: &mut Connection,
    course: &Course<'_>,
    from: &Stored,
    page: Page,
    to: &Position,
) -> Result<()> {
    let (&Course { schema, lane, .. }, Stored { position: from, horizon, stage, .. }) = (course, from);
    if horizon.is_some() {
        clear_marks_past(connection, course, to)?;
    }
    if lane == Lane::Rebuild {
        rebuild::undo_amendments(connection, course, to)?;
    } else if *stage != Stage::Ready {
        prepare::index_early(connection, course)?;
    }
    clear_marks(connection, course, to)?;
    let at_height = |sql| with_heights(sql, 0, to.tip.map_or(0, |tip| tip.height));
    if !schema.scripts.before_undo.is_empty() {
        connection.run(&at_height(schema.scripts.before_undo))?;
    }
    let written = course.scope.written().iter().filter_map(|&table| Some((schema.counter_of(table)?, table)));
    let grown = written.filter(|(place, _)| next_id(from, *place) > next_id(to, *place));
    let by_condition = grown.clone().filter_map(|(_, table)| {
        Some(format!(
            "DELETE FROM {} WHERE {};",
            only(table),
            at_height(schema.storage.upkeep.undo_of(table)?)
        ))
    });
    let grown = grown.filter(|(_, table)| table.ids.are_counted());
    let deletes = grown
        .clone()
        .map(|(place, table)| format!("DELETE FROM {} WHERE id >= {};", only(table), next_id(to, place)));
    match connection.run(&format!(
        "{} DELETE FROM {} WHERE lane = {lane} AND blocks >= {}",
        deletes.chain(by_condition).join(" "),
        lane.table("journal"),
        to.blocks
    )) {
        Err(error) if has_state(&error, FOREIGN_KEY_VIOLATION) => {
            return Err(error).hint("give that foreign key ON DELETE CASCADE, or drop it");
        }
        deleted => deleted?,
    };
    // What was downloaded goes with the real rows, whose ids a rebuild's need not have.
    for (place, table) in grown.filter(|_| lane != Lane::Rebuild) {
        orphans::delete(connection, schema, table, next_id(to, place))?;
    }
    pooled::delete_unused(connection, schema)?;
    pages::write(connection, lane, &[page])?;
    books::move_cursor(connection, lane, Some((from.blocks, from.tip)), (to.blocks, to.tip), None)
}

fn clear_marks(connection: &mut Connection, course: &Course<'_>, to: &Position) -> Result<()> {
    let schema = course.schema;
    if let Some(Spends { mark, inputs: Some((inputs, output)), .. }) = schema.spends {
        let [next_row, next_input] = [mark.table, inputs].map(|table| next_id(to, schema.place_of(table)));
        let [table, mark, inputs, output] =
            [mark.table.name, mark.table.marks[mark.column].name, inputs.name, output].map(quote);
        connection.run(&format!(
            "UPDATE ONLY {table} AS t SET {mark} = NULL FROM ONLY {inputs} AS i
             WHERE i.id >= {next_input} AND i.{output} < {next_row} AND t.id = i.{output}"
        ))?;
    }
    pages::for_marks(connection, course.lane, to.blocks, u64::MAX, |connection, mut on_kept_rows| {
        on_kept_rows.retain(|mark| {
            mark.id < next_id(to, mark.table) && course.scope.sets_marks(schema.tables[mark.table])
        });
        for marks in on_kept_rows.chunk_by(|a, b| (a.table, a.column) == (b.table, b.column)) {
            let table = schema.tables[marks[0].table];
            let (name, column) = (quote(table.name), quote(table.marks[marks[0].column].name));
            let ids: Vec<i64> = marks.iter().map(|mark| mark.id as i64).collect();
            connection.execute(
                &format!("UPDATE ONLY {name} SET {column} = NULL WHERE id = ANY ($1)"),
                args![ids],
            )?;
        }
        Ok(())
    })
}

/// To be run in a transaction.
pub fn drop_horizon(connection: &mut Connection, course: &Course<'_>, position: &Position) -> Result<()> {
    if books::pruned_to(connection, course.lane)? > position.blocks {
        refuse!(
            "this load leaves out the outputs that later blocks of its files spend, and is unfinished";
            "finish it with the same --node-db and no lower --stop-at-height, or run chainsink reset"
        );
    }
    clear_marks_past(connection, course, position)?;
    connection
        .run(&format!(
            "UPDATE {} SET horizon = NULL WHERE lane = {}",
            course.lane.table("cursor"),
            course.lane
        ))
        .map(drop)
}

/// Clears what a look-ahead wrote of spends after `position`. No index helps, so it reads the whole table.
fn clear_marks_past(
    connection: &mut Connection,
    &Course { schema, .. }: &Course<'_>,
    position: &Position,
) -> Result<()> {
    let Some(spends) = &schema.spends else { return Ok(()) };
    let table = spends.mark.table;
    let (name, mark) = (quote(table.name), quote(table.marks[spends.mark.column].name));
    let [next_row, next_spender] =
        [table, spends.spenders].map(|table| next_id(position, schema.place_of(table)));
    connection
        .run(&format!(
            "UPDATE ONLY {name} SET {mark} = NULL WHERE {mark} >= {next_spender} AND id < {next_row}"
        ))
        .map(drop)
}
