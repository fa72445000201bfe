//! The flags of `sync` that delete rows. A database remembers each that has acted for as long as it has our tables, so
//! that one left in a service file never acts again.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::args;
use crate::bookkeeping::metadata;
use crate::server::connection::Connection;

#[derive(Clone, Default, PartialEq)]
pub struct OnceOnly {
    /// `--resync-from-genesis`
    pub resync: bool,
    /// The values of `--rollback-to-slot`.
    pub rollback_slots: BTreeSet<u64>,
}

/// `chainsink.state` has room for one slot. All that most databases ever see is that one, so the table for more is
/// made only when it is needed.
const MORE_SLOTS: &str = "rollback_done";

pub fn read(connection: &mut Connection) -> Result<OnceOnly> {
    let (resync, slot): (bool, Option<String>) =
        connection.one("SELECT resync_done, rollback_done_to_slot::text FROM chainsink.state", args![])?;
    let mut slots = Vec::from_iter(slot);
    if metadata::has_table(connection, MORE_SLOTS)? {
        let sql = format!("SELECT array(SELECT slot::text FROM chainsink.{MORE_SLOTS})");
        slots.extend(connection.value::<Vec<String>>(&sql, args![])?);
    }
    let rollback_slots = slots.iter().map(|slot| slot.parse()).collect::<Result<_, _>>()?;
    Ok(OnceOnly { resync, rollback_slots })
}

/// Part of a transaction.
pub fn note(connection: &mut Connection, done: &OnceOnly) -> Result<()> {
    let slots: Vec<String> = done.rollback_slots.iter().map(u64::to_string).collect();
    let sql = "UPDATE chainsink.state SET resync_done = $1, rollback_done_to_slot = $2::text::numeric";
    connection.execute(sql, args![done.resync, slots.first()])?;
    if let [_, more @ ..] = &slots[..]
        && !more.is_empty()
    {
        connection
            .run(&format!("CREATE TABLE IF NOT EXISTS chainsink.{MORE_SLOTS} (slot numeric PRIMARY KEY)"))?;
        let sql = format!(
            "INSERT INTO chainsink.{MORE_SLOTS} SELECT unnest($1::text[])::numeric ON CONFLICT DO NOTHING"
        );
        connection.execute(&sql, args![more])?;
    }
    Ok(())
}
