//! The height up to which the stored blocks are final, and the deletion of those that are not to be kept.

use anyhow::Result;
use chainsink_engine::schema::{Schema, with_heights};

use crate::books;
use crate::connection::{Connection, args};
use crate::roster::Lane;

pub fn read(connection: &mut Connection) -> Result<Option<u64>> {
    let (height,): (Option<i64>,) = connection.one("SELECT final_height FROM chainsink.state", args![])?;
    Ok(height.map(i64::cast_unsigned))
}

/// Raises the mark, but not past the stored tip. Part of a transaction.
pub fn raise(connection: &mut Connection, schema: &Schema, height: u64) -> Result<()> {
    let raised: Vec<(i64, i64)> = connection.all(
        "UPDATE chainsink.state SET final_height = tip.height
         FROM (SELECT least(height, $1) AS height FROM chainsink.cursor
               WHERE lane = 0 AND height IS NOT NULL LIMIT 1) AS tip
         WHERE tip.height > coalesce(final_height, -1) RETURNING final_height, pruned_to",
        args![i64::try_from(height).unwrap_or(i64::MAX)],
    )?;
    let (Some(retention), &[(height, pruned_to)]) = (&schema.scripts.retention, &raised[..]) else {
        return Ok(());
    };
    let (first, last) = (pruned_to as u64 + 1, (height as u64).saturating_sub(retention.blocks));
    if first <= last {
        connection.run(&with_heights(retention.delete, first, last))?;
        books::note_pruned_to(connection, Lane::Main, last)?;
    }
    Ok(())
}

/// After a rollback that the user asked for.
pub fn lower(connection: &mut Connection, tip: Option<u64>) -> Result<()> {
    let sql = "UPDATE chainsink.state SET final_height = $1 WHERE final_height > coalesce($1, -1)";
    connection.execute(sql, args![tip.map(u64::cast_signed)]).map(drop)
}
