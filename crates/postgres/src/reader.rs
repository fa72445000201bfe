//! Looks at a database, also while a sync writes to it.

use anyhow::Result;
use chainsink_engine::schema::Schema;
use chainsink_engine::{Identity, Point, Stage, Stop, refuse};

use crate::connection::{Connection, args};
use crate::ddl::quote;
use crate::pool::WRITER_LOCK;
use crate::verify::{self, Report};
use crate::{Target, books, drift};

/// Sees the database as it was when it was opened.
pub struct Reader {
    connection: Connection,
    chain: String,
}

pub struct Status {
    pub identity: Identity,
    pub stage: Stage,
    /// Whether a writer holds the database.
    pub running: bool,
    pub tip: Option<Point>,
    /// What a node last said.
    pub node_height: Option<u64>,
    /// The age of the last block.
    pub lag_seconds: Option<i64>,
    pub groups: Vec<String>,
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
        Ok(Self { connection, chain })
    }

    pub fn chain(&self) -> &str {
        &self.chain
    }

    /// Readers do not migrate, and refuse what a writer would.
    fn books(&mut self, schema: &Schema) -> Result<books::Books> {
        self.connection.run(&format!("SET search_path = {}", quote(schema.namespace)))?;
        if !books::pending_migrations(&mut self.connection, schema)?.is_empty() {
            refuse!("an older release of chainsink wrote this database"; "run chainsink sync, which migrates it");
        }
        drift::check(&mut self.connection, schema)?;
        books::read(&mut self.connection)
    }

    pub fn status(&mut self, schema: &Schema) -> Result<Status> {
        let books = self.books(schema)?;
        let connection = &mut self.connection;
        let stored = books::stored(connection)?;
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
        let next_ids = stored.iter().flat_map(|stored| &stored.position.next_ids);
        let tables = schema.tables.iter().zip(next_ids).zip(sizes).filter(|((table, next_id), _)| {
            **next_id > 1 && books.groups.iter().any(|group| group == table.group.name)
        });
        Ok(Status {
            stage,
            running,
            tip: stored.as_ref().and_then(|stored| stored.position.tip),
            node_height: node_height.map(i64::cast_unsigned),
            lag_seconds,
            database_bytes: database_bytes as u64,
            tables: tables.map(|((table, next_id), bytes)| (table.name, next_id - 1, bytes as u64)).collect(),
            identity: books.identity,
            groups: books.groups,
        })
    }

    pub fn identity(&mut self, schema: &Schema) -> Result<Identity> {
        Ok(self.books(schema)?.identity)
    }

    /// The other connections see the same moment as this one.
    pub fn verify(
        &mut self,
        schema: &Schema,
        target: &Target,
        connections: usize,
        stop: &Stop,
    ) -> Result<Report> {
        let groups = self.books(schema)?.groups;
        let stored = books::stored(&mut self.connection)?;
        let (snapshot,): (String,) = self.connection.one("SELECT pg_export_snapshot()", args![])?;
        let join = || {
            let mut connection = target.connect(stop)?;
            connection.run(&format!(
                "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET TRANSACTION SNAPSHOT '{snapshot}';
                 SET statement_timeout = 0; SET jit = off; SET search_path = {}",
                quote(schema.namespace)
            ))?;
            Ok(connection)
        };
        self.connection.run("SET idle_in_transaction_session_timeout = 0")?;
        verify::run(schema, &groups, stored.as_ref(), connections, &join)
    }
}
