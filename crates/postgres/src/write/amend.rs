//! What a back-fill does to the other groups' tables, and how it makes sure that it has their blocks.

use anyhow::{Context, Result, anyhow, ensure};
use chainsink_engine::schema::{Ids, Table};
use chainsink_engine::{Batch, Diverged, journal, name_of};
use itertools::Itertools;

use crate::bookkeeping::journal_pages;
use crate::bookkeeping::journal_pages::BlockAt;
use crate::bookkeeping::lanes::{Lane, LaneContext};
use crate::groups::rebuild;
use crate::server::connection::Connection;
use crate::tables::ddl::quote;

fn scratch(table: &Table) -> String {
    format!("pg_temp.{}", quote(&format!("amended_{}", table.name)))
}

/// Makes a table for the rows with which to amend one, and returns its name.
pub fn begin(connection: &mut Connection, context: &LaneContext<'_>, table: &Table) -> Result<String> {
    if is_put_off(context, table) {
        return Ok(rebuild::amendments(table));
    }
    let (scratch, table) = (scratch(table), quote(table.name));
    connection.run(&format!("CREATE TABLE IF NOT EXISTS {scratch} (LIKE {table}) ON COMMIT DROP"))?;
    Ok(scratch)
}

/// A rebuild changes the real tables only at its end.
fn is_put_off(context: &LaneContext<'_>, table: &Table) -> bool {
    context.lane == Lane::Rebuild && !context.scope.writes(table)
}

pub fn apply(connection: &mut Connection, context: &LaneContext<'_>, batch: &Batch) -> Result<()> {
    for rows in batch.tables.iter().filter(|rows| rows.count > 0 && !context.copies(rows.table)) {
        if is_put_off(context, rows.table) {
            continue;
        }
        let (table, scratch) = (quote(rows.table.name), scratch(rows.table));
        if rows.table.ids == Ids::FromContent {
            // The other lane may have added the same rows.
            connection.run(&format!(
                "INSERT INTO {table} SELECT DISTINCT ON (id) * FROM {scratch} AS new
                 WHERE NOT EXISTS (SELECT FROM ONLY {table} WHERE id = new.id); DROP TABLE {scratch}"
            ))?;
            continue;
        }
        let columns = context.scope.amends(rows.table).into_iter().map(quote);
        let changes = columns.map(|column| format!("{column} = a.{column}")).join(", ");
        // The scratch table has no index, and the penalty for scanning it would blind the planner.
        let amended = connection.run(&format!(
            "SET LOCAL enable_seqscan = on; UPDATE ONLY {table} AS t SET {changes} FROM {scratch} AS a WHERE t.id = a.id;
             SET LOCAL enable_seqscan = off; DROP TABLE {scratch}"
        ))?;
        let is_pruned = context.schema.is_pruned(rows.table);
        ensure!(is_pruned || amended == rows.count, "{} rows of {table} are missing", rows.count - amended);
    }
    Ok(())
}

/// The batch must end at a block of the main lane's, and with the same ids for its tables.
pub fn check_chain(connection: &mut Connection, context: &LaneContext<'_>, batch: &Batch) -> Result<()> {
    let page = batch.journal.last().context("a batch has no block")?;
    let (ours, main) = (journal::last_position(&page.bytes, page.blocks)?, context.of_lane(Lane::Main));
    let theirs =
        journal_pages::find(connection, &main, BlockAt::Blocks(batch.blocks))?.map(|(_, position)| position);
    let Some(theirs) = theirs.filter(|theirs| theirs.tip == ours.tip) else {
        return Err(anyhow!("the database lacks {}", name_of(ours.tip)).context(Diverged));
    };
    for table in main.scope.written().iter().filter(|table| !context.scope.writes(table)) {
        let Some(counter) = context.schema.counter_of(table) else { continue };
        let [ours, theirs] = [&ours, &theirs].map(|at| journal_pages::next_id(at, counter));
        ensure!(
            ours == theirs,
            "by {} the source gives other rows of {} than are stored",
            name_of(batch.tip),
            table.name
        );
    }
    Ok(())
}
