//! A connection for work beside the sync. It takes none of the writer's locks, and gives way to it.

use anyhow::Result;
use chainsink_engine::schema::{Row, Table};
use chainsink_engine::{Stage, Stop};
use sqlx::FromRow;
use sqlx::postgres::{PgArguments, PgRow};

use crate::args;
use crate::bookkeeping::lanes::Lane;
use crate::bookkeeping::metadata;
use crate::server::connection::Connection;
use crate::server::target::Target;
use crate::tables::ddl;
use crate::tables::ddl::quote;

const SESSION: &str = "
    SELECT set_config(name, value, false) FROM (VALUES
        -- Shorter than the wait for a deadlock, so that the sync is never the one to lose.
        ('lock_timeout', '200ms'), ('statement_timeout', '30s'), ('idle_session_timeout', '0'),
        -- Row locks are not held while a commit waits for a disk or a standby. Lost work is done again.
        ('synchronous_commit', 'off'), ('default_transaction_isolation', 'read committed'),
        ('max_parallel_workers_per_gather', '0'), ('jit', 'off'), ('search_path', $1),
        ('application_name', current_setting('application_name') || ' downloads')
    ) AS wanted (name, value)";

/// Each statement is a transaction of its own, unless one of them is `BEGIN`.
pub struct SideConnection(Connection);

impl SideConnection {
    pub fn open(target: &Target, namespace: &str, stop: &Stop) -> Result<Self> {
        let mut connection = target.connect(stop)?;
        connection.execute(SESSION, args![quote(namespace)])?;
        Ok(Self(connection))
    }

    /// `None` until the sync has committed something.
    pub fn stage(&mut self) -> Result<Option<Stage>> {
        if metadata::read_chain(&mut self.0)?.is_none() {
            return Ok(None);
        }
        Ok(metadata::stored(&mut self.0, Lane::Main)?.map(|stored| stored.stage))
    }

    /// Whether every group has its history, and the tables have their indexes.
    pub fn is_indexed(&mut self) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM chainsink.state WHERE stage = 'ready')
                   AND NOT EXISTS (SELECT FROM chainsink.cursor WHERE lane <> 0)";
        Ok(metadata::read_chain(&mut self.0)?.is_some() && self.0.one::<(bool,)>(sql, args![])?.0)
    }

    pub fn all<T: for<'r> FromRow<'r, PgRow>>(
        &mut self,
        sql: &str,
        arguments: PgArguments,
    ) -> Result<Vec<T>> {
        self.0.all(sql, arguments)
    }

    pub fn execute(&mut self, sql: &str, arguments: PgArguments) -> Result<()> {
        self.0.execute(sql, arguments).map(drop)
    }

    pub fn copy(&mut self, SideRows { table, bytes }: &SideRows) -> Result<()> {
        let Some(table) = table else { return Ok(()) };
        self.0
            .copy(&ddl::copy_into(&format!("chainsink.{}", quote(table.name)), table), [bytes].iter())
            .map(drop)
    }
}

/// Rows for one internal table whose ids the server counts.
#[derive(Default)]
pub struct SideRows {
    table: Option<&'static Table>,
    bytes: Vec<u8>,
}

impl SideRows {
    pub fn push<R: Row>(&mut self, row: &R) {
        self.table = Some(R::table());
        self.bytes.extend_from_slice(&(R::table().columns.len() as u16).to_be_bytes());
        row.encode(&mut self.bytes);
    }
}
