//! Looks at a database, also while a sync writes to it.

use anyhow::Result;
use chainsink_engine::schema::{Ids, OwnOrdinal, Schema, Table};
use chainsink_engine::{Hint, Identity, Point, Scope, Stage, Stop, Stored, refuse};

use crate::args;
use crate::bookkeeping::journal_pages::BlockAt;
use crate::bookkeeping::lanes::{GroupsByLane, Lane, LaneContext};
use crate::bookkeeping::{finality, journal_pages, metadata, migrate, own_tables};
use crate::inspect::verify;
use crate::inspect::verify::{Report, Summary};
use crate::server::connection::Connection;
use crate::server::errors::{LOCK_NOT_AVAILABLE, has_state};
use crate::server::target::Target;
use crate::server::{locks, writer_lock};
use crate::tables::ddl::{only, quote};
use crate::tables::{ddl, drift, late_indexes};
use crate::write::deferred;

/// Sees the database as it was when it was opened.
pub struct Reader {
    connection: Connection,
    chain: String,
    network: String,
    layout: String,
    source: Option<String>,
    own: Vec<OwnOrdinal>,
}

/// Groups that are not whole yet.
pub struct BackFill {
    pub groups: Vec<String>,
    /// `None` until the first block.
    pub tip: Option<Point>,
}

pub struct Status {
    pub identity: Identity,
    pub stage: Stage,
    /// The indexes that were put off until following had begun, and are not there yet.
    pub missing_indexes: Vec<String>,
    /// Whether a writer holds the database.
    pub running: bool,
    /// Says who keeps that writer waiting.
    pub blocked: Option<String>,
    pub tip: Option<Point>,
    /// What a node last said.
    pub node_height: Option<u64>,
    /// Up to where the stored blocks are final, on a chain that can tell.
    pub final_height: Option<u64>,
    /// The age of the last block.
    pub lag_seconds: Option<i64>,
    /// The groups that are at the tip.
    pub groups: Vec<String>,
    /// In the order of their turns.
    pub back_fills: Vec<BackFill>,
    /// The earliest block that a rollback can go back to, if outputs are pruned.
    pub floor: Option<Point>,
    /// The chain's state after the last block, serialised.
    pub state: Option<Vec<u8>>,
    pub database_bytes: u64,
    /// The tables that have rows: name, rows, and bytes with indexes. Those of a locked table are estimates.
    pub tables: Vec<(&'static str, u64, u64)>,
}

impl Reader {
    pub fn open(target: &Target, stop: &Stop) -> Result<Self> {
        let mut connection = target.connect(stop)?;
        // A role may be allowed no second connection, and reading needs none.
        if let Ok(mut other) = target.connect(stop) {
            target.refuse_transaction_pooler(&mut connection, &mut other)?;
        }
        connection.run(
            "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET jit = off;
             SET lock_timeout = '3s'",
        )?;
        connection.run("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")?;
        let writer = writer_lock::find_writer(&mut connection)?;
        // Going back to this savepoint lets go of all locks, and keeps the snapshot.
        connection.run("SAVEPOINT unlocked")?;
        Self::read(connection, target).map_err(|error| explain_lock(error, writer))
    }

    fn read(mut connection: Connection, target: &Target) -> Result<Self> {
        let Some(chain) = metadata::read_chain(&mut connection)? else {
            refuse!("nothing has been synced into {target}"; "run chainsink sync first, or name the database that it used");
        };
        // These locks are taken now, so that no later query waits for them.
        connection.run("SELECT FROM chainsink.cursor, chainsink.journal LIMIT 0")?;
        let (network, layout, source) =
            connection.one("SELECT network, layout, source FROM chainsink.state", args![])?;
        let own = own_tables::read(&mut connection)?;
        Ok(Self { connection, chain, network, layout, source, own })
    }

    pub fn chain(&self) -> &str {
        &self.chain
    }

    pub fn network(&self) -> &str {
        &self.network
    }

    pub fn layout(&self) -> &str {
        &self.layout
    }

    pub fn own_ordinals(&self) -> &[OwnOrdinal] {
        &self.own
    }

    /// What the last sync noted of where its blocks came from.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    fn lanes(
        &mut self,
        schema: &Schema,
        groups_by_lane: &GroupsByLane,
    ) -> Result<[(Scope, Option<Stored>); 2]> {
        let mut read = |lane| {
            metadata::stored(&mut self.connection, lane).map(|at| (groups_by_lane.scope(schema, lane), at))
        };
        Ok([read(Lane::Main)?, read(Lane::BackFill)?])
    }

    /// Readers do not migrate, and refuse what a writer would. This also gives the [new tables](migrate::new_tables),
    /// which only a writer creates. They would be empty, so a reader passes them over.
    fn metadata(&mut self, schema: &Schema) -> Result<(metadata::Metadata, Vec<&'static Table>)> {
        self.connection.run(&format!("SET search_path = {}", ddl::search_path(schema.namespace)))?;
        if !migrate::pending(&mut self.connection, schema)?.is_empty() {
            refuse!("an older release of chainsink wrote this database"; "run chainsink sync, which migrates it");
        }
        let metadata = metadata::read(&mut self.connection)?;
        let new_tables = migrate::new_tables(&mut self.connection, schema, &metadata.groups_by_lane)?;
        drift::check(&mut self.connection, schema, &metadata.groups_by_lane.main, &new_tables)?;
        Ok((metadata, new_tables))
    }

    pub fn status(&mut self, schema: &Schema) -> Result<Status> {
        let (metadata, new_tables) = self.metadata(schema)?;
        let lanes = self.lanes(schema, &metadata.groups_by_lane)?;
        let (connection, stored) = (&mut self.connection, &lanes[0].1);
        let stage = stored.as_ref().map_or(Stage::Loading, |stored| stored.stage);
        let writer = writer_lock::find_writer(connection)?;
        let (node_height, database_bytes): (Option<i64>, i64) = connection
            .one("SELECT node_height, pg_database_size(current_database()) FROM chainsink.state", args![])?;
        let (mut lag_seconds, mut missing_indexes) = (None, Vec::new());
        // Without indexes the last block takes long to find.
        if stage == Stage::Ready {
            lag_seconds = metadata::tip_age(connection, schema)?;
            missing_indexes = late_indexes::missing(connection, lanes[0].0.written())?;
        }
        let mut tables = Vec::new();
        for (ordinal, table) in
            schema.tables.iter().enumerate().filter(|(_, table)| !new_tables.contains(table))
        {
            let lane = lanes.iter().find(|(scope, _)| scope.writes(table)).and_then(|(_, at)| at.as_ref());
            let written = lane.map_or(0, |lane| journal_pages::next_id(&lane.position, ordinal) - 1);
            // A chain may delete from an internal table that two loads do not share.
            let may_lose_rows =
                schema.is_pruned(table) || (table.is_internal() && table.ids == Ids::Observed);
            let has_all_written = written > 0 && table.ids != Ids::WithGaps && !may_lose_rows;
            let (rows, bytes) = measure(connection, table, has_all_written.then_some(written))?;
            tables.extend((rows > 0).then_some((table.name, rows, bytes)));
        }
        let main = LaneContext::new(schema, metadata.groups_by_lane.clone(), Lane::Main);
        let floor = match stored.as_ref().map_or(0, |stored| stored.pruned_to) {
            0 => None,
            blocks => journal_pages::find(connection, &main, BlockAt::Blocks(blocks))?
                .and_then(|(_, floor)| floor.tip),
        };
        let GroupsByLane { main: groups, back_fill, waiting, .. } = metadata.groups_by_lane;
        let back_fills = [(back_fill, lanes[1].1.as_ref().and_then(|at| at.position.tip)), (waiting, None)];
        let back_fills = back_fills.into_iter().filter(|(groups, _)| !groups.is_empty());
        Ok(Status {
            state: stored.as_ref().map(|stored| stored.position.state.clone()),
            stage,
            missing_indexes,
            running: writer.is_some(),
            blocked: writer.and_then(|writer| writer.blocked),
            tip: stored.as_ref().and_then(|stored| stored.position.tip),
            node_height: node_height.map(i64::cast_unsigned),
            final_height: finality::read(connection)?,
            lag_seconds,
            database_bytes: database_bytes as u64,
            tables,
            floor,
            back_fills: back_fills.map(|(groups, tip)| BackFill { groups, tip }).collect(),
            identity: metadata.identity,
            groups,
        })
    }

    pub fn identity(&mut self, schema: &Schema) -> Result<Identity> {
        self.metadata(schema).map(|(metadata, _)| metadata.identity)
    }

    /// The groups, with those that are not whole yet.
    pub fn groups(&mut self, schema: &Schema) -> Result<Vec<String>> {
        self.metadata(schema).map(|(metadata, _)| metadata.profile.groups)
    }

    /// The other connections see the same moment as this one.
    pub fn verify(
        &mut self,
        schema: &Schema,
        summary: Option<&Summary>,
        target: &Target,
        connections: usize,
        stop: &Stop,
    ) -> Result<Report> {
        let (metadata, new_tables) = self.metadata(schema)?;
        let lanes = self.lanes(schema, &metadata.groups_by_lane)?;
        let lacks_deferred_rows = locks::read_without_queueing(&mut self.connection, |connection| {
            deferred::is_missing(connection, schema)
        })?;
        let late_tables = if lacks_deferred_rows { schema.deferred_tables() } else { &[] };
        // This connection waits for the others, so it must hold no lock that they could queue behind.
        self.connection.run("ROLLBACK TO unlocked; RELEASE unlocked")?;
        let snapshot: String = self.connection.value("SELECT pg_export_snapshot()", args![])?;
        let join = || {
            let mut connection = target.connect(stop)?;
            // The checks keep every core busy, and splitting one among workers only adds to its work.
            connection.run(&format!(
                "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT '{snapshot}';
                 SET statement_timeout = 0; SET lock_timeout = 0; SET jit = off; SET max_parallel_workers_per_gather = 0;
                 SET search_path = {}",
                ddl::search_path(schema.namespace)
            ))?;
            Ok(connection)
        };
        let mut tasks = verify::plan(schema, summary, &lanes, late_tables);
        tasks.retain(|task| !matches!(task, verify::Task::Digest(table, _) if new_tables.contains(table)));
        let report = verify::run(schema, tasks, connections, &join);
        self.ensure_not_replaced(schema).and(report)
    }

    /// A snapshot does not protect against `TRUNCATE` or `DROP`: the rows are simply gone.
    fn ensure_not_replaced(&mut self, schema: &Schema) -> Result<()> {
        let sql = "SELECT relname::text FROM pg_class
                   WHERE relname = ANY ($1) AND relnamespace IN (to_regnamespace(quote_ident($2)), to_regnamespace('chainsink'))
                       AND relkind = 'r' AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)";
        let names: Vec<&str> = schema.tables.iter().map(|table| table.name).collect();
        if let Some((name,)) = self.connection.all::<(String,)>(sql, args![names, schema.namespace])?.pop() {
            refuse!("the table {name} was emptied or written anew while it was being checked"; "run chainsink verify again");
        }
        Ok(())
    }
}

/// A table's rows and bytes. It is counted unless its rows are `known`.
fn measure(connection: &mut Connection, table: &Table, known: Option<u64>) -> Result<(u64, u64)> {
    let rows = known
        .map_or_else(|| format!("(SELECT count(*) FROM {})", only(table)), |rows| format!("{rows}::bigint"));
    let (name, exact) =
        (quote(table.name), format!("SELECT {rows}, pg_total_relation_size($1::text::regclass)"));
    let estimate =
        "SELECT greatest(reltuples, 0)::bigint, relpages::bigint * current_setting('block_size')::bigint
                    FROM pg_class WHERE oid = to_regclass($1)";
    let (rows, bytes): (i64, i64) =
        match locks::unless_locked(connection, |connection| connection.one(&exact, args![&name]))? {
            Some(exact) => exact,
            None => connection.one(estimate, args![&name])?,
        };
    Ok((known.unwrap_or(rows as u64), bytes as u64))
}

/// Our own tables may be the ones that are locked, and then the writer's report is all that there is to say.
fn explain_lock(error: anyhow::Error, writer: Option<writer_lock::Writer>) -> anyhow::Error {
    if !has_state(&error, LOCK_NOT_AVAILABLE) {
        return error;
    }
    let cause = writer
        .and_then(|writer| writer.blocked)
        .unwrap_or("a table in the schema chainsink is locked".to_owned());
    error.context(cause).context(Hint("find the session in pg_locks, and let it finish or end it".to_owned()))
}
