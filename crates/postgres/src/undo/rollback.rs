//! Undoes blocks: it deletes each table's rows from an id up, and clears the marks that those blocks set on older rows.
//!
//! The journal has both, so the cost follows the rows undone, and not the size of the database. All of it is one
//! transaction, with the cursor and the event, and afterwards the tables are those of a load that ended at that block.

use anyhow::{Context, Result};
use chainsink_engine::journal::Page;
use chainsink_engine::schema::{Event, PrunedRows, Schema, Spends};
use chainsink_engine::{Position, RollbackTarget, Stage, Stored, WithHint, name_of, refuse};
use itertools::Itertools;

use crate::args;
use crate::bookkeeping::journal_pages::{BlockAt, next_id};
use crate::bookkeeping::lanes::{Lane, LaneContext};
use crate::bookkeeping::{finality, journal_pages, metadata};
use crate::groups::rebuild;
use crate::server::connection::Connection;
use crate::server::errors::{FOREIGN_KEY_VIOLATION, has_state};
use crate::tables::ddl::{only, quote};
use crate::tables::{ddl, indexes};
use crate::undo::orphans;
use crate::write::deferred;

const AFRESH: &str = "or run chainsink reset and load again";

/// To be run in a transaction. Returns how many blocks it undid. A back-fill that is past that block is rolled back too.
pub fn run(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    asked: RollbackTarget,
) -> Result<Option<(u64, Position)>> {
    context.take_turn(connection)?;
    let Some(asked) = journal_pages::locate(connection, context, asked)? else { return Ok(None) };
    let Some(from) = metadata::stored(connection, Lane::Main)? else { return Ok(None) };
    let Some((page, to)) = journal_pages::find(connection, context, asked)? else { return Ok(None) };
    check_floor(connection, context, asked, &from, &to)?;
    if from.position.blocks == to.blocks && from.horizon.is_none() {
        return Ok(Some((0, to)));
    }
    deferred::exclude(connection, context.schema)?;
    if context.groups_by_lane.rebuilt.is_some() {
        connection.run(&format!("SET LOCAL search_path = {}", rebuild::search_path(context.schema)))?;
        run_on_back_fill(connection, &context.of_lane(Lane::Rebuild), to.blocks)?;
        connection.run(&format!("SET LOCAL search_path = {}", ddl::search_path(context.schema.namespace)))?;
    } else if context.has_back_fill() {
        run_on_back_fill(connection, &context.of_lane(Lane::BackFill), to.blocks)?;
    }
    undo(connection, context, &from, page, &to)?;
    finality::lower(connection, to.tip.map(|tip| tip.height))?;
    metadata::add_event(connection, None, to.tip)?;
    Ok(Some((from.position.blocks - to.blocks, to)))
}

/// Refuses to go back to before the database's first block, or to before what is pruned.
fn check_floor(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    asked: BlockAt,
    from: &Stored,
    to: &Position,
) -> Result<()> {
    let height_at = |position: &Position| position.tip.map_or(0, |tip| tip.height);
    let first = height_at(to).max(context.schema.first_height);
    if let BlockAt::Height(height) = asked
        && height < first
        && first <= height_at(&from.position)
    {
        if to.blocks == 0
            && let Some(base) = to.tip
        {
            refuse!(
                "the database starts from a snapshot at {base}, and has nothing earlier to go back to";
                "go back to that block at most, {AFRESH}"
            );
        }
        refuse!("the database starts at block {first}, and has no block {height}"; "go back to that block at most, {AFRESH}");
    }
    if to.blocks < from.pruned_to {
        match journal_pages::find(connection, context, BlockAt::Blocks(from.pruned_to))? {
            Some((_, floor)) => refuse!(
                "{} up to {} are pruned", what_is_pruned(context.schema), name_of(floor.tip);
                "go back to that block at most, {}{AFRESH}", drop_pruned(context.schema)
            ),
            None => refuse!("a load that leaves out spent outputs is unfinished"; "let it finish, {AFRESH}"),
        }
    }
    Ok(())
}

fn what_is_pruned(schema: &Schema) -> &'static str {
    match schema.pruning.as_ref().map(|pruning| pruning.rows) {
        Some(PrunedRows::OldBlocks) => "the blocks",
        _ => "the outputs that were spent",
    }
}

/// The way out of dropping the pruned group, if the database can be without it.
fn drop_pruned(schema: &Schema) -> String {
    match schema.pruning.as_ref().map(|pruning| pruning.tables[0].group) {
        Some(group) if group != schema.tables[0].group => {
            format!("run chainsink drop {} first, ", group.name)
        }
        _ => String::new(),
    }
}

fn run_on_back_fill(connection: &mut Connection, context: &LaneContext<'_>, blocks: u64) -> Result<()> {
    let Some(from) = metadata::stored(connection, context.lane)? else { return Ok(()) };
    if from.position.blocks > blocks {
        let (page, to) = journal_pages::find(connection, context, BlockAt::Blocks(blocks))?
            .context("the journal has a gap")?;
        undo(connection, context, &from, page, &to)?;
    } else if from.horizon.is_some_and(|horizon| horizon.blocks > blocks) {
        drop_horizon(connection, context, &from.position)?;
    }
    Ok(())
}

fn undo(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    from: &Stored,
    page: Page,
    to: &Position,
) -> Result<()> {
    let (&LaneContext { schema, lane, .. }, Stored { position: from, horizon, stage, .. }) = (context, from);
    if horizon.is_some() {
        clear_marks_past(connection, context, to)?;
    }
    if lane == Lane::Rebuild {
        rebuild::undo_amendments(connection, context, to)?;
    } else if *stage != Stage::Ready {
        indexes::build_early(connection, context, context.scope.written())?;
    }
    clear_marks(connection, context, to)?;
    connection.run_at(schema, &Event::Undoing(to.tip.map_or(0, |tip| tip.height)))?;
    delete_rows(connection, context, from, to)?;
    orphans::delete_unused(connection, schema)?;
    journal_pages::write(connection, lane, &[page])?;
    metadata::move_cursor(connection, lane, Some((from.blocks, from.tip)), (to.blocks, to.tip), None)
}

/// Deletes the rows and the journal pages that were added after `to`. Only the tables that have grown are touched.
fn delete_rows(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    from: &Position,
    to: &Position,
) -> Result<()> {
    let &LaneContext { schema, lane, .. } = context;
    let height = to.tip.map_or(0, |tip| tip.height).to_string();
    let (mut first_ids, mut by_condition) = (Vec::new(), Vec::new());
    for &table in context.scope.written() {
        let Some(counter) = schema.counter_of(table) else { continue };
        if next_id(from, counter) <= next_id(to, counter) {
            continue;
        }
        if table.ids.are_in_rows() {
            first_ids.push((table, next_id(to, counter)));
        }
        if let Some(condition) = table.undo {
            by_condition.push(format!(
                "DELETE FROM {} WHERE {}",
                only(table),
                condition.replace("{height}", &height)
            ));
        }
    }
    let by_id = first_ids.iter().map(|(table, id)| format!("DELETE FROM {} WHERE id >= {id}", only(table)));
    let pages =
        format!("DELETE FROM {} WHERE lane = {lane} AND blocks >= {}", lane.table("journal"), to.blocks);
    match connection.run(&by_id.chain(by_condition).chain([pages]).join("; ")) {
        Err(error) if has_state(&error, FOREIGN_KEY_VIOLATION) => {
            return Err(error).hint("give that foreign key ON DELETE CASCADE, or drop it");
        }
        deleted => deleted?,
    };
    // What was downloaded goes with the real rows, whose ids a rebuild's need not have.
    if lane != Lane::Rebuild {
        for (table, id) in first_ids {
            orphans::delete(connection, schema, table, id)?;
        }
    }
    Ok(())
}

fn clear_marks(connection: &mut Connection, context: &LaneContext<'_>, to: &Position) -> Result<()> {
    let schema = context.schema;
    if let Some(Spends { mark, inputs: Some((inputs, output)), .. }) = schema.spends {
        let [next_row, next_input] = [mark.table, inputs].map(|table| next_id(to, schema.ordinal_of(table)));
        let [table, mark, inputs, output] =
            [mark.table.name, mark.table.marks[mark.column].name, inputs.name, output].map(quote);
        connection.run(&format!(
            "UPDATE ONLY {table} AS t SET {mark} = NULL FROM ONLY {inputs} AS i
             WHERE i.id >= {next_input} AND i.{output} < {next_row} AND t.id = i.{output}"
        ))?;
    }
    journal_pages::for_marks(connection, context.lane, to.blocks, u64::MAX, |connection, mut on_kept_rows| {
        on_kept_rows.retain(|mark| {
            mark.id < next_id(to, mark.table) && context.scope.sets_marks(schema.tables[mark.table])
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
pub fn drop_horizon(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    position: &Position,
) -> Result<()> {
    if metadata::pruned_to(connection, context.lane)? > position.blocks {
        let files = context.schema.flags.files.unwrap_or("files");
        refuse!(
            "this load leaves out the outputs that later blocks of its files spend, and is unfinished";
            "finish it with the same {files} and no lower --stop-at-height, or run chainsink reset"
        );
    }
    clear_marks_past(connection, context, position)?;
    connection
        .run(&format!(
            "UPDATE {} SET horizon = NULL WHERE lane = {}",
            context.lane.table("cursor"),
            context.lane
        ))
        .map(drop)
}

/// Clears what a look-ahead wrote of spends after `position`. No index helps, so it reads the whole table.
fn clear_marks_past(
    connection: &mut Connection,
    &LaneContext { schema, .. }: &LaneContext<'_>,
    position: &Position,
) -> Result<()> {
    let Some(spends) = &schema.spends else { return Ok(()) };
    let table = spends.mark.table;
    let (name, mark) = (quote(table.name), quote(table.marks[spends.mark.column].name));
    let [next_row, next_spender] =
        [table, spends.spenders].map(|table| next_id(position, schema.ordinal_of(table)));
    connection
        .run(&format!(
            "UPDATE ONLY {name} SET {mark} = NULL WHERE {mark} >= {next_spender} AND id < {next_row}"
        ))
        .map(drop)
}
