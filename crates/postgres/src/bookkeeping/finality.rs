//! The height up to which the stored blocks are final.

use anyhow::Result;

use crate::args;
use crate::server::connection::Connection;

pub fn read(connection: &mut Connection) -> Result<Option<u64>> {
    let (height,): (Option<i64>,) = connection.one("SELECT final_height FROM chainsink.state", args![])?;
    Ok(height.map(i64::cast_unsigned))
}

/// Raises the final height, but not past the stored tip, and returns it if it has risen. Part of a transaction.
pub fn raise(connection: &mut Connection, height: u64) -> Result<Option<u64>> {
    let mut raised: Vec<(i64,)> = connection.all(
        "UPDATE chainsink.state SET final_height = tip.height
         FROM (SELECT least(height, $1) AS height FROM chainsink.cursor
               WHERE lane = 0 AND height IS NOT NULL LIMIT 1) AS tip
         WHERE tip.height > coalesce(final_height, -1) RETURNING final_height",
        args![i64::try_from(height).unwrap_or(i64::MAX)],
    )?;
    Ok(raised.pop().map(|(height,)| height as u64))
}

/// Lowers the final height to the tip, after a rollback that the user asked for.
pub fn lower(connection: &mut Connection, tip: Option<u64>) -> Result<()> {
    let sql = "UPDATE chainsink.state SET final_height = $1 WHERE final_height > coalesce($1, -1)";
    connection.execute(sql, args![tip.map(u64::cast_signed)]).map(drop)
}
