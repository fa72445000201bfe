//! Looks at a database, also while a sync writes to it.

use anyhow::Result;
use chainsink_engine::schema::{self, OwnPlace, Schema};
use chainsink_engine::{Identity, Point, Scope, Stage, Stop, Stored, refuse};

use crate::connection::{Connection, args};
use crate::ddl::quote;
use crate::pool::WRITER_LOCK;
use crate::roster::{Course, Lane, Roster};
use crate::verify::{self, Report};
use crate::{Target, books, bulk, ddl, drift, finality, migrate, own, pages};

/// Sees the database as it was when it was opened.
pub struct Reader {
    connection: Connection,
    chain: String,
    network: String,
    layout: Option<String>,
    source: Option<String>,
    own: Vec<OwnPlace>,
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
    /// Whether a writer holds the database.
    pub running: bool,
    pub tip: Option<Point>,
    /// What a node last said.
    pub node_height: Option<u64>,
    /// Up to where the stored blocks are final, on a chain that can tell.
    pub final_height: Option<u64>,
    /// The age of the last block.
    pub lag_seconds: Option<i64>,
    /// Those that are at the tip.
    pub groups: Vec<String>,
    /// In the order of their turns.
    pub back_fills: Vec<BackFill>,
    /// The earliest block that a rollback can go back to, if outputs are pruned.
    pub floor: Option<Point>,
    pub report: Option<schema::Report>,
    pub database_bytes: u64,
    /// The tables that have rows: name, rows, and bytes with indexes.
    pub tables: Vec<(&'static str, u64, u64)>,
}

impl Reader {
    pub fn open(target: &Target, stop: &Stop) -> Result<Self> {
        let mut connection = target.connect(stop)?;
        connection.run(
            "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET statement_timeout = 0; SET jit = off",
        )?;
        let Some(chain) = books::read_chain(&mut connection)? else {
            refuse!("nothing has been synced into {target}"; "run chainsink sync first, or name the database that it used");
        };
        // The first format has no layout and no source.
        let sql =
            "SELECT network, to_jsonb(s) ->> 'layout', to_jsonb(s) ->> 'source' FROM chainsink.state AS s";
        let (network, layout, source) = connection.one(sql, args![])?;
        let own = own::read(&mut connection)?;
        Ok(Self { connection, chain, network, layout, source, own })
    }

    pub fn chain(&self) -> &str {
        &self.chain
    }

    pub fn network(&self) -> &str {
        &self.network
    }

    pub fn layout(&self) -> &str {
        self.layout.as_deref().unwrap_or("{}")
    }

    pub fn own_places(&self) -> &[OwnPlace] {
        &self.own
    }

    /// What the last sync noted of where its blocks came from.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    fn lanes(&mut self, schema: &Schema, roster: &Roster) -> Result<[(Scope, Option<Stored>); 2]> {
        let mut read =
            |lane| books::stored(&mut self.connection, lane).map(|at| (roster.scope(schema, lane), at));
        Ok([read(Lane::Main)?, read(Lane::BackFill)?])
    }

    /// Readers do not migrate, and refuse what a writer would.
    fn books(&mut self, schema: &Schema) -> Result<books::Books> {
        self.connection.run(&format!("SET search_path = {}", ddl::search_path(schema.namespace)))?;
        if !migrate::pending(&mut self.connection, schema)?.is_empty() {
            refuse!("an older release of chainsink wrote this database"; "run chainsink sync, which migrates it");
        }
        let books = books::read(&mut self.connection)?;
        drift::check(&mut self.connection, schema, &books.roster.main)?;
        Ok(books)
    }

    pub fn status(&mut self, schema: &Schema) -> Result<Status> {
        let books = self.books(schema)?;
        let lanes = self.lanes(schema, &books.roster)?;
        let (connection, stored) = (&mut self.connection, &lanes[0].1);
        let stage = stored.as_ref().map_or(Stage::Loading, |stored| stored.stage);
        let names: Vec<&str> = schema.tables.iter().map(|table| table.name).collect();
        let (node_height, running, database_bytes, sizes): (Option<i64>, bool, i64, Vec<i64>) = connection.one(
            "SELECT node_height,
                 EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()
                         WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = $1),
                 pg_database_size(current_database()),
                 array(SELECT pg_total_relation_size(quote_ident(name)) FROM unnest($2::text[]) AS name)
             FROM chainsink.state",
            args![WRITER_LOCK, names],
        )?;
        // Without indexes the last block takes long to find.
        let age =
            format!("SELECT extract(epoch FROM (now() AT TIME ZONE 'UTC') - ({}))::bigint", schema.tip_time);
        let (lag_seconds,) = if stage == Stage::Ready { connection.one(&age, args![])? } else { (None,) };
        let (mut tables, upkeep) = (Vec::new(), &schema.storage.upkeep);
        for ((place, table), bytes) in schema.tables.iter().enumerate().zip(sizes) {
            let lane = lanes.iter().find(|(scope, _)| scope.writes(table)).and_then(|(_, at)| at.as_ref());
            let mut rows = lane.map_or(0, |lane| pages::next_id(&lane.position, place) - 1);
            if schema.is_pruned(table) || upkeep.spare_of(table).is_some() {
                rows = connection
                    .one::<(i64,)>(&format!("SELECT count(*) FROM {}", quote(table.name)), args![])?
                    .0 as u64;
            }
            tables.extend((rows > 0).then_some((table.name, rows, bytes as u64)));
        }
        let main = Course::new(schema, books.roster.clone(), Lane::Main);
        let floor = match stored.as_ref().map_or(0, |stored| stored.pruned_to) {
            0 => None,
            blocks => {
                pages::find(connection, &main, pages::Place::Blocks(blocks))?.and_then(|(_, floor)| floor.tip)
            }
        };
        let Roster { main: groups, back_fill, waiting } = books.roster;
        let back_fills = [(back_fill, lanes[1].1.as_ref().and_then(|at| at.position.tip)), (waiting, None)];
        let back_fills = back_fills.into_iter().filter(|(groups, _)| !groups.is_empty());
        let report = upkeep.report.zip(stored.as_ref()).and_then(|(report, at)| report(&at.position.state));
        Ok(Status {
            report: report.filter(|report| report.group.is_in(&groups)),
            stage,
            running,
            tip: stored.as_ref().and_then(|stored| stored.position.tip),
            node_height: node_height.map(i64::cast_unsigned),
            final_height: finality::read(connection)?,
            lag_seconds,
            database_bytes: database_bytes as u64,
            tables,
            floor,
            back_fills: back_fills.map(|(groups, tip)| BackFill { groups, tip }).collect(),
            identity: books.identity,
            groups,
        })
    }

    pub fn identity(&mut self, schema: &Schema) -> Result<Identity> {
        Ok(self.books(schema)?.identity)
    }

    /// Those that are not whole yet too.
    pub fn groups(&mut self, schema: &Schema) -> Result<Vec<String>> {
        Ok(self.books(schema)?.profile.groups)
    }

    /// The other connections see the same moment as this one.
    pub fn verify(
        &mut self,
        schema: &Schema,
        target: &Target,
        connections: usize,
        stop: &Stop,
    ) -> Result<Report> {
        let roster = self.books(schema)?.roster;
        let lanes = self.lanes(schema, &roster)?;
        let (snapshot,): (String,) = self.connection.one("SELECT pg_export_snapshot()", args![])?;
        let join = || {
            let mut connection = target.connect(stop)?;
            // The checks keep every core busy, and splitting one among workers only adds to its work.
            connection.run(&format!(
                "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT '{snapshot}';
                 SET statement_timeout = 0; SET jit = off; SET max_parallel_workers_per_gather = 0;
                 SET search_path = {}",
                ddl::search_path(schema.namespace)
            ))?;
            Ok(connection)
        };
        self.connection.run("SET idle_in_transaction_session_timeout = 0")?;
        let lacks_bulk = bulk::is_missing(&mut self.connection, schema)?;
        verify::run(schema, &lanes, lacks_bulk, connections, &join)
    }
}
