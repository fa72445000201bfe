//! Which groups move together.
//!
//! While a group is back-filled, the database stands at two blocks at once: the old groups at the tip, and the new one
//! somewhere in the past. Each set of groups is a lane, with a cursor and a journal of its own. The main lane is never
//! behind another, and when a back-fill has caught up, its lane becomes the main one.

use anyhow::Result;
use chainsink_engine::Scope;
use chainsink_engine::schema::{Group, Ids, Schema, Table};

use crate::args;
use crate::server::connection::Connection;
use crate::server::writer_lock::TURN_LOCK;

/// The SQL schema in which a group is rebuilt.
pub const REBUILD_NAMESPACE: &str = "chainsink_rebuild";

/// Groups that share a cursor and a journal. The number is in `chainsink.cursor` and `chainsink.journal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The groups that are whole, and follow the tip.
    Main = 0,
    /// The groups that are catching up from genesis.
    BackFill = 1,
    /// The groups that were added after a back-fill began, and are next in turn.
    Waiting = 2,
    /// A group that is computed again, [beside the real tables](crate::groups::rebuild).
    Rebuild = 3,
}

impl Lane {
    /// The full name of the lane's `state`, `cursor` or `journal`.
    pub fn table(self, name: &str) -> String {
        match self {
            Self::Rebuild => format!("{}.chainsink_{name}", REBUILD_NAMESPACE),
            _ => format!("chainsink.{name}"),
        }
    }
}

impl std::fmt::Display for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (*self as i16).fmt(f)
    }
}

#[derive(Clone, Default)]
pub struct GroupsByLane {
    pub main: Vec<String>,
    pub back_fill: Vec<String>,
    pub waiting: Vec<String>,
    /// Only the process that rebuilds it knows of this one.
    pub rebuilt: Option<&'static Group>,
}

impl GroupsByLane {
    pub fn read(connection: &mut Connection) -> Result<Self> {
        let lanes = [Lane::Main, Lane::BackFill, Lane::Waiting].map(|lane| {
            format!("array(SELECT table_group FROM chainsink.cursor WHERE lane = {lane} ORDER BY 1)")
        });
        let (main, back_fill, waiting) = connection.one(&format!("SELECT {}", lanes.join(", ")), args![])?;
        Ok(Self { main, back_fill, waiting, rebuilt: None })
    }

    pub fn all(&self) -> Vec<String> {
        [&self.main[..], &self.back_fill, &self.waiting].concat()
    }

    /// The groups that may have rows.
    pub fn begun(&self) -> Vec<String> {
        [&self.main[..], &self.back_fill].concat()
    }

    pub fn scope(&self, schema: &Schema, lane: Lane) -> Scope {
        match (lane, self.rebuilt) {
            (Lane::Main, _) => Scope::of(schema, &self.main),
            (Lane::Rebuild, Some(group)) => Scope::rebuilding(schema, &self.main, group),
            _ => Scope::adding(schema, &self.main, &self.back_fill),
        }
    }
}

/// What a writer needs to know of the lane that it writes.
pub struct LaneContext<'a> {
    pub schema: &'a Schema,
    pub groups_by_lane: GroupsByLane,
    pub lane: Lane,
    pub scope: Scope,
}

impl<'a> LaneContext<'a> {
    pub fn new(schema: &'a Schema, groups_by_lane: GroupsByLane, lane: Lane) -> Self {
        Self { schema, scope: groups_by_lane.scope(schema, lane), groups_by_lane, lane }
    }

    pub fn of_lane(&self, lane: Lane) -> Self {
        Self::new(self.schema, self.groups_by_lane.clone(), lane)
    }

    /// Whether a second lane is being written. A rebuild counts as a back-fill.
    pub fn has_back_fill(&self) -> bool {
        !self.groups_by_lane.back_fill.is_empty() || self.groups_by_lane.rebuilt.is_some()
    }

    /// Whether a batch's rows go straight into the table. If their ids come from their content,
    /// the other lane may add the same rows, so they do not.
    pub fn copies(&self, table: &Table) -> bool {
        self.scope.writes(table) && !(self.has_back_fill() && table.ids == Ids::FromContent)
    }

    /// Keeps the other lane's commits and rollbacks out until the transaction ends. Both change rows of the
    /// main lane's tables, and a back-fill must not commit blocks that are being undone.
    pub fn take_turn(&self, connection: &mut Connection) -> Result<()> {
        if self.has_back_fill() {
            connection.run(&format!("SELECT pg_advisory_xact_lock({})", TURN_LOCK))?;
        }
        Ok(())
    }
}

/// Lets waiting groups be back-filled, unless a back-fill is under way.
pub fn admit_waiting(connection: &mut Connection) -> Result<()> {
    let (back_fill, waiting) = (Lane::BackFill, Lane::Waiting);
    let is_free =
        format!("NOT EXISTS (SELECT FROM chainsink.cursor WHERE lane = {back_fill} AND blocks IS NOT NULL)");
    let sql = format!(
        "DELETE FROM chainsink.journal WHERE lane = {back_fill} AND {is_free};
         UPDATE chainsink.cursor SET lane = {back_fill} WHERE lane = {waiting} AND {is_free}"
    );
    connection.run(&sql).map(drop)
}
