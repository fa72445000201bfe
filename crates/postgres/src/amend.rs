//! What a back-fill does to the other groups' tables, and how it makes sure that it has their blocks.

use anyhow::{Context, Result, anyhow, ensure};
use chainsink_engine::schema::Table;
use chainsink_engine::{Batch, Diverged, journal, name_of};
use itertools::Itertools;

use crate::connection::Connection;
use crate::ddl::quote;
use crate::roster::{Course, Lane};
use crate::{pages, pooled, prune, rebuild};

fn scratch(table: &Table) -> String {
    format!("pg_temp.{}", quote(&format!("amended_{}", table.name)))
}

/// Makes a table for the rows with which to amend one, and returns its name.
pub fn begin(connection: &mut Connection, course: &Course<'_>, table: &Table) -> Result<String> {
    if is_put_off(course, table) {
        return Ok(rebuild::amendments(table));
    }
    let (scratch, table) = (scratch(table), quote(table.name));
    connection.run(&format!("CREATE TABLE IF NOT EXISTS {scratch} (LIKE {table}) ON COMMIT DROP"))?;
    Ok(scratch)
}

/// A rebuild changes the real tables only at its end.
fn is_put_off(course: &Course<'_>, table: &Table) -> bool {
    course.lane == Lane::Rebuild && !course.scope.writes(table)
}

pub fn apply(connection: &mut Connection, course: &Course<'_>, batch: &Batch) -> Result<()> {
    for rows in batch.tables.iter().filter(|rows| rows.count > 0 && !course.copies(rows.table)) {
        if is_put_off(course, rows.table) {
            continue;
        }
        if course.schema.ties.is_pooled(rows.table) {
            pooled::add_missing(connection, rows.table, &scratch(rows.table))?;
            continue;
        }
        let columns = course.scope.amends(rows.table).into_iter().map(quote);
        let changes = columns.map(|column| format!("{column} = a.{column}")).join(", ");
        let (table, scratch) = (quote(rows.table.name), scratch(rows.table));
        // The scratch table has no index, and the penalty for scanning it would blind the planner.
        let amended = connection.run(&format!(
            "SET LOCAL enable_seqscan = on; UPDATE ONLY {table} AS t SET {changes} FROM {scratch} AS a WHERE t.id = a.id;
             SET LOCAL enable_seqscan = off; DROP TABLE {scratch}"
        ))?;
        let is_pruned = prune::rule(course).is_some_and(|(_, outputs)| outputs == rows.table);
        ensure!(is_pruned || amended == rows.count, "{} rows of {table} are missing", rows.count - amended);
    }
    Ok(())
}

/// The batch must end at a block of the main lane's, and with the same ids for its tables.
pub fn check_chain(connection: &mut Connection, course: &Course<'_>, batch: &Batch) -> Result<()> {
    let page = batch.journal.last().context("a batch has no block")?;
    let (ours, main) = (journal::last_position(&page.bytes, page.blocks)?, course.of_lane(Lane::Main));
    let theirs =
        pages::find(connection, &main, pages::Place::Blocks(batch.blocks))?.map(|(_, position)| position);
    let Some(theirs) = theirs.filter(|theirs| theirs.tip == ours.tip) else {
        return Err(anyhow!("the database lacks {}", name_of(ours.tip)).context(Diverged));
    };
    for table in main.scope.written().iter().filter(|table| !course.scope.writes(table)) {
        let Some(counter) = course.schema.counter_of(table) else { continue };
        let [ours, theirs] = [&ours, &theirs].map(|at| pages::next_id(at, counter));
        ensure!(
            ours == theirs,
            "by {} the source gives other rows of {} than are stored",
            name_of(batch.tip),
            table.name
        );
    }
    Ok(())
}
