//! The baseline at the tip: a transaction for each block, a prepared statement for each row and each mark.
//!
//! Decoding and look-ups are free: the rows are chainsink's own, read beforehand, and are sent in binary.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Result, anyhow};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArgumentBuffer, PgRow, PgTypeInfo, PgValueRef};
use sqlx::{
    AssertSqlSafe, Connection, Encode, PgConnection, Postgres, Row, SqlSafeStr, SqlStr, Type, ValueRef,
};
use tokio::runtime::{Builder, Runtime};

use crate::workbench::Database;

/// The rows in each table, as the generator counts them.
pub type RowCounts = BTreeMap<&'static str, u64>;

/// Each table that has ids, its columns, and the expressions that give a new row.
const TABLES: &str = "
    SELECT relname, string_agg(quote_ident(attname), ', ' ORDER BY attnum), count(*),
        string_agg(CASE WHEN (relname, attname) = ('tx_out', 'consumed_by_tx_id') THEN 'NULL::bigint'
            ELSE quote_ident(attname) END, ', ' ORDER BY attnum)
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
        AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    GROUP BY relname HAVING bool_or(attname = 'id') ORDER BY relname";

pub struct Replay {
    /// Marks come last, since a block may spend its own outputs.
    statements: Vec<Statement>,
    blocks: usize,
    runtime: Runtime,
}

struct Statement {
    sql: SqlStr,
    rows: Vec<PgRow>,
    /// Where each block's rows start, and where the last one's end.
    bounds: Vec<usize>,
}

impl Replay {
    /// The rows that `finished` has and `target` lacks. `counts` is before each block, and after the last.
    pub fn of(finished: &Database, target: &Database, counts: &[RowCounts]) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let mut source = runtime.block_on(PgConnection::connect(&finished.url()))?;
        let mut fetch =
            |sql: String| runtime.block_on(sqlx::query(AssertSqlSafe(sql)).fetch_all(&mut source));
        let mut target = target.session()?;
        let blocks = counts.len() - 1;
        let mut statements = Vec::new();
        for table in target.rows(TABLES)? {
            let [name, columns, count, values] = table.try_into().map_err(|_| anyhow!("four columns"))?;
            let last: i64 = target.value(&format!("SELECT coalesce(max(id), 0) FROM {name}"))?;
            let rows = fetch(format!("SELECT {values} FROM {name} WHERE id > {last} ORDER BY id"))?;
            let places = (1..=count.parse()?).map(|n: usize| format!("${n}")).collect::<Vec<_>>().join(", ");
            let bound = |block: usize| match (counts[block].get(&*name), counts[0].get(&*name)) {
                (Some(now), Some(before)) => (now - before) as usize,
                // The few rows that the generator does not count are spread evenly.
                _ => rows.len() * block / blocks,
            };
            let sql = format!("INSERT INTO {name} ({columns}) OVERRIDING SYSTEM VALUE VALUES ({places})");
            statements.push(Statement::new(sql, (0..=blocks).map(bound).collect(), rows));
        }

        let last_tx: i64 = target.value("SELECT max(id) FROM tx")?;
        let marks = fetch(format!(
            "SELECT consumed_by_tx_id, id FROM tx_out WHERE consumed_by_tx_id > {last_tx} ORDER BY 1, 2"
        ))?;
        let bound = |now: &RowCounts| {
            let last = last_tx + (now["tx"] - counts[0]["tx"]).cast_signed();
            marks.partition_point(|mark| mark.get::<i64, _>(0) <= last)
        };
        let sql = "UPDATE tx_out SET consumed_by_tx_id = $1 WHERE id = $2".to_owned();
        statements.push(Statement::new(sql, counts.iter().map(bound).collect(), marks));
        Ok(Self { statements, blocks, runtime })
    }

    /// Returns each block's seconds. Every commit waits for the disk, as the server's settings ask.
    pub fn write(&self, target: &Database) -> Result<Vec<f64>> {
        self.runtime.block_on(async {
            let mut connection = PgConnection::connect(&target.url()).await?;
            let mut seconds = Vec::new();
            for block in 0..self.blocks {
                target.bench.check_interrupt()?;
                let start = Instant::now();
                let mut transaction = connection.begin().await?;
                for Statement { sql, rows, bounds } in &self.statements {
                    for row in &rows[bounds[block]..bounds[block + 1]] {
                        // The connection prepares each text once.
                        let mut query = sqlx::query(sql.clone());
                        for column in 0..row.len() {
                            query = query.bind(AsRead(row.try_get_raw(column)?));
                        }
                        query.execute(&mut *transaction).await?;
                    }
                }
                transaction.commit().await?;
                seconds.push(start.elapsed().as_secs_f64());
            }
            Ok(seconds)
        })
    }
}

impl Statement {
    fn new(sql: String, bounds: Vec<usize>, rows: Vec<PgRow>) -> Self {
        Self { sql: AssertSqlSafe(sql).into_sql_str(), rows, bounds }
    }
}

/// A value of any type, sent as the server gave it. A copy of a database has the same type ids.
struct AsRead<'a>(PgValueRef<'a>);

impl Type<Postgres> for AsRead<'_> {
    /// Never used, because each value names its own.
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_name("unknown")
    }
}

impl Encode<'_, Postgres> for AsRead<'_> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        if self.0.is_null() {
            return Ok(IsNull::Yes);
        }
        buffer.extend_from_slice(self.0.as_bytes()?);
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(self.0.type_info().into_owned())
    }
}
