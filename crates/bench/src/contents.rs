//! What a loaded database holds, to prove that all contenders did the same work.

use anyhow::{Result, ensure};

use super::session::Session;
use super::workbench::Database;

pub struct Contents {
    /// The tables of `public` and `hafd`, largest first.
    pub tables: Vec<Table>,
    checksum_query: &'static str,
    checksum: String,
}

pub struct Table {
    /// Quoted as SQL needs it, with the schema.
    pub name: String,
    pub rows: u64,
    pub pages: u64,
    /// With its TOAST data, without its indexes.
    pub bytes: u64,
}

impl Contents {
    /// `checksum_query` gives one value, which sums up what row counts do not show.
    pub fn of(database: &Database, checksum_query: &'static str) -> Result<Self> {
        Self::read(database.session()?, checksum_query)
    }

    fn read(mut session: Session, checksum_query: &'static str) -> Result<Self> {
        let mut tables = Vec::new();
        for row in session.rows(
            "SELECT format('%s.%I', relnamespace::regnamespace, relname),
                 pg_relation_size(oid) / current_setting('block_size')::int, pg_table_size(oid)
             FROM pg_class WHERE relnamespace::regnamespace::text IN ('public', 'hafd') AND relkind = 'r'
             ORDER BY 3 DESC, 1",
        )? {
            let rows = session.value(&format!("SELECT count(*) FROM {}", row[0]))?;
            tables.push(Table { name: row[0].clone(), rows, pages: row[1].parse()?, bytes: row[2].parse()? });
        }
        Ok(Self { tables, checksum_query, checksum: session.value(checksum_query)? })
    }

    /// Leaves a table out of comparisons.
    pub fn without(mut self, name: &str) -> Self {
        self.tables.retain(|table| table.name != name);
        self
    }

    pub fn rows(&self) -> u64 {
        self.tables.iter().map(|table| table.rows).sum()
    }

    pub fn filled_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| table.rows > 0)
    }

    /// Fails unless `database` has the same row counts and checksum.
    pub fn expect_in(&self, database: &Database) -> Result<()> {
        self.expect_through(database.session()?, database.name)
    }

    /// The same, for a database on any server. `name` is for the error.
    pub fn expect_through(&self, session: Session, name: &str) -> Result<()> {
        let found = Self::read(session, self.checksum_query)?;
        for table in &self.tables {
            let rows = found.tables.iter().find(|other| other.name == table.name).map(|other| other.rows);
            ensure!(rows == Some(table.rows), "{name}: {} has {rows:?} rows, not {}", table.name, table.rows);
        }
        ensure!(
            found.checksum == self.checksum,
            "{name}: the checksum is {}, not {}",
            found.checksum,
            self.checksum,
        );
        Ok(())
    }

    pub fn analyze_statements(&self) -> Vec<String> {
        self.filled_tables().map(|table| format!("ANALYZE {}", table.name)).collect()
    }
}
