//! Deletes the outputs whose spends are final. The journal lists them, so no table is searched.

use anyhow::Result;
use chainsink_engine::Batch;
use chainsink_engine::schema::{Pruning, Table};
use itertools::Itertools;

use crate::connection::{Connection, args};
use crate::ddl::{only, quote};
use crate::roster::{Course, Lane};
use crate::{books, pages};

/// How the outputs are pruned, and their table.
pub fn rule(course: &Course<'_>) -> Option<(Pruning, &'static Table)> {
    let schema = course.schema;
    schema.storage.pruning.zip(schema.spends.as_ref().map(|spends| spends.mark.table))
}

/// Prunes what blocks `depth` or more below this height spent. Part of a transaction.
pub fn run(connection: &mut Connection, course: &Course<'_>, height: u64, depth: u64) -> Result<()> {
    let Some((Pruning { contents: (contents, output), .. }, outputs)) = rule(course) else { return Ok(()) };
    // The main lane waits for a back-fill, which may have to read the outputs back.
    let waits = course.lane == Lane::Main && course.has_back_fill();
    let Some(height) = height.checked_sub(depth).filter(|_| course.scope.writes(outputs) && !waits) else {
        return Ok(());
    };
    let Some((_, to)) = pages::find(connection, course, pages::Place::Height(height))? else { return Ok(()) };
    let from = books::pruned_to(connection, course.lane)?;
    if to.blocks <= from {
        return Ok(());
    }
    let place = course.schema.place_of(outputs);
    pages::for_marks(connection, course.lane, from, to.blocks, |connection, marks| {
        let ids = marks.iter().filter(|mark| mark.table == place).map(|mark| mark.id as i64).collect_vec();
        for (table, column) in [(contents, output), (outputs, "id")] {
            if course.scope.writes(table) && !ids.is_empty() {
                let sql = format!("DELETE FROM {} WHERE {} = ANY ($1)", only(table), quote(column));
                connection.execute(&sql, args![&ids])?;
            }
        }
        Ok(())
    })?;
    books::note_pruned_to(connection, course.lane, to.blocks)
}

/// Prunes after a batch's marks are set.
pub fn after(connection: &mut Connection, course: &Course<'_>, batch: &Batch) -> Result<()> {
    let Some((Pruning { depth, contents: (contents, output), .. }, outputs)) = rule(course) else {
        return Ok(());
    };
    if let Some(blocks) = batch.pruned_to {
        books::note_pruned_to(connection, course.lane, blocks)?;
    }
    let rows = &batch.tables[course.schema.place_of(contents)];
    if rows.count > 0 && !course.scope.writes(outputs) {
        // A back-fill does not know which outputs are gone.
        let sql = format!(
            "DELETE FROM {} AS c WHERE id >= $1 AND NOT EXISTS (SELECT FROM {} AS o WHERE o.id = c.{})",
            only(contents),
            only(outputs),
            quote(output)
        );
        connection.execute(&sql, args![rows.first_id as i64])?;
    }
    batch.tip.map_or(Ok(()), |tip| run(connection, course, tip.height, depth))
}
