//! Which groups move together.

use anyhow::Result;
use chainsink_engine::Scope;
use chainsink_engine::schema::{Group, Schema, Table};

use crate::connection::{Connection, args};

/// Groups that share a cursor and a journal. The number is in `chainsink.cursor` and `chainsink.journal`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Main = 0,
    BackFill = 1,
    /// Added after a back-fill began, and next in turn.
    Waiting = 2,
    /// A group that is computed again, [beside the real tables](crate::rebuild).
    Rebuild = 3,
}

impl Lane {
    /// The full name of the lane's `state`, `cursor` or `journal`.
    pub fn table(self, name: &str) -> String {
        match self {
            Self::Rebuild => format!("{}.chainsink_{name}", crate::rebuild::NAMESPACE),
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
pub struct Roster {
    pub main: Vec<String>,
    pub back_fill: Vec<String>,
    pub waiting: Vec<String>,
    /// Only the process that rebuilds it knows of this one.
    pub rebuilt: Option<&'static Group>,
}

impl Roster {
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
pub struct Course<'a> {
    pub schema: &'a Schema,
    pub roster: Roster,
    pub lane: Lane,
    pub scope: Scope,
}

impl<'a> Course<'a> {
    pub fn new(schema: &'a Schema, roster: Roster, lane: Lane) -> Self {
        Self { schema, scope: roster.scope(schema, lane), roster, lane }
    }

    pub fn of_lane(&self, lane: Lane) -> Self {
        Self::new(self.schema, self.roster.clone(), lane)
    }

    /// A rebuild counts as one.
    pub fn has_back_fill(&self) -> bool {
        !self.roster.back_fill.is_empty() || self.roster.rebuilt.is_some()
    }

    /// Whether a batch's rows go straight into the table. The other lane may add the same to a pooled one.
    pub fn copies(&self, table: &Table) -> bool {
        self.scope.writes(table) && !(self.has_back_fill() && self.schema.ties.is_pooled(table))
    }

    /// Keeps the other lane's commits and rollbacks out until the transaction ends. Both change rows of the
    /// main lane's tables, and a back-fill must not commit blocks that are being undone.
    pub fn take_turn(&self, connection: &mut Connection) -> Result<()> {
        if self.has_back_fill() {
            connection.run(&format!("SELECT pg_advisory_xact_lock({})", crate::writer_lock::TURN_LOCK))?;
        }
        Ok(())
    }
}
