//! Deletes the rows that [`Pruning`] gives up, and notes the floor below which no rollback can go.

use anyhow::Result;
use chainsink_engine::schema::{Event, Mark, PrunedRows, Pruning, Spends, Table};
use chainsink_engine::{Batch, Point, Stage};
use itertools::Itertools;

use crate::args;
use crate::bookkeeping::journal_pages::BlockAt;
use crate::bookkeeping::lanes::{Lane, LaneContext};
use crate::bookkeeping::{finality, journal_pages, metadata};
use crate::server::connection::Connection;
use crate::tables::ddl::{only, quote};
use crate::tables::indexes::writes_outputs;

/// Prunes the blocks that are `depth` or more below this height. Part of a transaction.
fn prune_below(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    pruning: &Pruning,
    height: u64,
    depth: u64,
) -> Result<()> {
    let Some(height) = height.checked_sub(depth) else { return Ok(()) };
    let Some((_, to)) = journal_pages::find(connection, context, BlockAt::Height(height))? else {
        return Ok(());
    };
    let from = metadata::pruned_to(connection, context.lane)?;
    if to.blocks <= from || to.tip.is_none_or(|tip| tip.height > height) {
        return Ok(());
    }
    match pruning.rows {
        PrunedRows::OldBlocks => connection.run_at(context.schema, &Event::Pruning(from + 1..=to.blocks))?,
        PrunedRows::SpentOutputs { contents, .. } => {
            delete_spent(connection, context, contents, from, to.blocks)?
        }
    }
    metadata::note_pruned_to(connection, context.lane, to.blocks)
}

/// The journal lists the outputs that the blocks after number `from` spent, so no table is searched.
fn delete_spent(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    contents: (&Table, &str),
    from: u64,
    to: u64,
) -> Result<()> {
    let Some(Spends { mark: Mark { table: outputs, .. }, .. }) = context.schema.spends else { return Ok(()) };
    let ordinal = context.schema.ordinal_of(outputs);
    journal_pages::for_marks(connection, context.lane, from, to, |connection, marks| {
        let ids = marks.iter().filter(|mark| mark.table == ordinal).map(|mark| mark.id as i64).collect_vec();
        for (table, column) in [contents, (outputs, "id")] {
            if context.scope.writes(table) && !ids.is_empty() {
                let sql = format!("DELETE FROM {} WHERE {} = ANY ($1)", only(table), quote(column));
                connection.execute(&sql, args![&ids])?;
            }
        }
        Ok(())
    })
}

/// Prunes spent outputs below the tip. `stage` is that of a load that has just ended, or else [`Stage::Ready`].
pub fn below_tip(
    connection: &mut Connection,
    context: &LaneContext<'_>,
    tip: Point,
    stage: Stage,
) -> Result<()> {
    let Some(pruning @ Pruning { rows: PrunedRows::SpentOutputs { first_load_depth, .. }, .. }) =
        &context.schema.pruning
    else {
        return Ok(());
    };
    // The main lane waits for a back-fill, which may have to read the outputs back.
    let waits = context.lane == Lane::Main && context.has_back_fill();
    if waits || !writes_outputs(context.schema, &context.scope) {
        return Ok(());
    }
    let depth = if stage == Stage::Ready { pruning.depth } else { *first_load_depth };
    prune_below(connection, context, pruning, tip.height, depth)
}

/// Raises the final height, and prunes the old blocks that this frees.
pub fn note_final(connection: &mut Connection, context: &LaneContext<'_>, height: u64) -> Result<()> {
    match (finality::raise(connection, height)?, &context.schema.pruning) {
        (Some(height), Some(pruning)) if pruning.rows == PrunedRows::OldBlocks => {
            prune_below(connection, context, pruning, height, pruning.depth)
        }
        _ => Ok(()),
    }
}

/// Prunes spent outputs after a batch's marks are set.
pub fn after_batch(connection: &mut Connection, context: &LaneContext<'_>, batch: &Batch) -> Result<()> {
    let (
        Some(Pruning { rows: PrunedRows::SpentOutputs { contents: (contents, output), .. }, .. }),
        Some(spends),
    ) = (&context.schema.pruning, &context.schema.spends)
    else {
        return Ok(());
    };
    if let Some(blocks) = batch.pruned_to {
        metadata::note_pruned_to(connection, context.lane, blocks)?;
    }
    let rows = &batch.tables[context.schema.ordinal_of(contents)];
    if rows.count > 0 && !context.scope.writes(spends.mark.table) {
        // A back-fill does not know which outputs are gone.
        let sql = format!(
            "DELETE FROM {} AS c WHERE id >= $1 AND NOT EXISTS (SELECT FROM {} AS o WHERE o.id = c.{})",
            only(contents),
            only(spends.mark.table),
            quote(output)
        );
        connection.execute(&sql, args![rows.first_id as i64])?;
    }
    let Some(tip) = batch.tip else { return Ok(()) };
    below_tip(connection, context, tip, Stage::Ready)
}
