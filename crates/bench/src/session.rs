//! A blocking connection that gives every value as text.

use std::str::FromStr;

use anyhow::{Context, Result};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tokio::runtime::{Builder, Runtime};

pub struct Session {
    connection: PgConnection,
    runtime: Runtime,
}

impl Session {
    pub fn open(url: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { connection: runtime.block_on(PgConnection::connect(url))?, runtime })
    }

    pub fn run(&mut self, sql: &str) -> Result<()> {
        self.rows(sql).map(drop)
    }

    /// NULL is the empty string.
    pub fn rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let fetch = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut self.connection);
        let rows = self.runtime.block_on(fetch).with_context(|| format!("in `{sql}`"))?;
        let mut table = Vec::new();
        for row in rows {
            let cell = |at| row.try_get_unchecked::<Option<String>, _>(at).map(Option::unwrap_or_default);
            table.push((0..row.len()).map(cell).collect::<Result<_, _>>()?);
        }
        Ok(table)
    }

    /// The values of a query that has one column.
    pub fn column(&mut self, sql: &str) -> Result<Vec<String>> {
        Ok(self.rows(sql)?.concat())
    }

    pub fn value<T: FromStr>(&mut self, sql: &str) -> Result<T> {
        let value = self.column(sql)?.first().and_then(|text| text.parse().ok());
        value.with_context(|| format!("`{sql}` gave no usable value"))
    }
}
