//! The databases of Teranode's two stores, which may be one.

mod finish;
mod layout;
mod merge;
mod replace;

use anyhow::{Context, Result};
use chainsink_engine::schema::Schema;
use chainsink_engine::{Hash, Progress, Stop, WithHint, refuse};
use chainsink_postgres::{Attempt, Connection, Pool, Staging, Target, args, without_queueing};
use layout::STATE_TABLE;
use tracing::{info, warn};

pub use finish::RepeatedKey;
pub use layout::{BLOCKS, StoreLayout, UTXOS};

/// This schema exists from the publishing of the UTXO tables to the end of the seeding, and names the set's block.
const NOTE_SCHEMA: &str = "chainsink_seed_note";

/// Statements that detach other schemas' tables from those in the schema `$1` that they inherit from.
const DETACH_CHILDREN: &str = "
    SELECT format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass)
    FROM pg_inherits JOIN pg_class AS parent ON parent.oid = inhparent JOIN pg_class AS child ON child.oid = inhrelid
    WHERE parent.relnamespace = to_regnamespace($1) AND child.relnamespace <> parent.relnamespace";

/// A block as the blockchain store has it.
pub struct StoredBlock {
    pub height: u32,
    pub header: Vec<u8>,
}

/// One of Teranode's stores. It holds the database's writer lock, so only one may be open at a time.
pub struct TeranodeStore {
    pool: Pool,
    target: Target,
    layout: &'static StoreLayout,
    /// Where Teranode's unqualified names lead, quoted.
    home: String,
    /// Those of the layout's tables that were there when the store was opened.
    existing: Vec<&'static str>,
}

impl TeranodeStore {
    pub fn open(
        target: &Target,
        layout: &'static StoreLayout,
        connections: usize,
        attempt: Attempt,
        stop: &Stop,
    ) -> Result<Self> {
        let pool = Pool::open(target, layout.staging, connections, attempt, stop)?;
        let (home, may_create): (Option<String>, Option<bool>) = pool.in_transaction(|connection| {
            connection.run("SET LOCAL search_path TO DEFAULT")?;
            let sql =
                "SELECT quote_ident(current_schema()), has_schema_privilege(current_schema(), 'CREATE')";
            connection.one(sql, args![])
        })?;
        let (Some(home), Some(true)) = (home, may_create) else {
            refuse!(
                "this user may not create tables in the default schema of {target}";
                "connect as the database's owner, or GRANT CREATE ON SCHEMA public to Teranode's user"
            );
        };
        let mut store = Self { pool, target: target.clone(), layout, home, existing: Vec::new() };
        for &(table, telltale) in layout.tables {
            if store.has_table(table, telltale)? {
                store.existing.push(table);
            }
        }
        Ok(store)
    }

    pub fn report_waits_to(&self, progress: std::sync::Arc<Progress>) {
        self.pool.report_waits_to(progress);
    }

    fn has_table(&self, table: &str, telltale: &str) -> Result<bool> {
        let sql = "SELECT to_regclass($1) IS NOT NULL,
                       EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = $2)";
        let name = format!("{}.{table}", self.home);
        match self.pool.lease()?.one(sql, args![&name, telltale])? {
            (true, false) => {
                refuse!("the table {name} is not Teranode's"; "seed another database, or rename that table")
            }
            (exists, _) => Ok(exists),
        }
    }

    fn has_main_table(&self) -> bool {
        self.existing.contains(&self.layout.tables[0].0)
    }

    pub fn is_empty(&self) -> Result<bool> {
        let sql = format!("SELECT NOT EXISTS (TABLE {}.{})", self.home, self.layout.tables[0].0);
        Ok(!self.has_main_table() || self.pool.lease()?.one::<(bool,)>(&sql, args![])?.0)
    }

    pub fn staging<'a>(&'a self, schema: &'a Schema, fingerprint: Hash) -> Result<Staging<'a>> {
        self.detach_children()?;
        Staging::open(&self.pool, schema, self.layout.staging, fingerprint)
    }

    /// Deletes the rows that were loaded from a bad file.
    pub fn discard(&self, staging: &Staging<'_>) -> Result<()> {
        info!("deleting the unfinished import from {}", self.target);
        self.detach_children()?;
        staging.discard()
    }

    /// A user's table that inherits from a staged one would otherwise be altered, emptied or dropped with it.
    fn detach_children(&self) -> Result<()> {
        let connection = &mut *self.pool.lease()?;
        for (statement,) in connection.all::<(String,)>(DETACH_CHILDREN, args![self.layout.staging])? {
            warn!("a table in {} inherits from a temporary one, and is detached: {statement}", self.target);
            connection.run(&statement)?;
        }
        Ok(())
    }

    /// Makes Teranode's tables of the loaded ones, and shows them all at once. `set` is the block of a UTXO
    /// set, for [`published_set`](Self::published_set).
    pub fn publish(&self, set: Option<&Hash>, progress: &Progress) -> Result<()> {
        let Self { pool, target, layout, home, existing } = self;
        self.detach_children()?;
        finish::run(pool, layout, progress)?;
        let published = pool.in_transaction(|connection| {
            if !without_queueing(connection, |connection| replace::run(connection, layout, home, existing))? {
                info!("{} is in use, so the new rows are added to it", layout.tables[0].0);
                merge::run(connection, layout, home, progress)?;
            } else if !existing.is_empty() {
                info!("replacing these empty tables in {target}: {}", existing.join(", "));
            }
            connection.run(&format!("DROP SCHEMA {} CASCADE", layout.staging))?;
            match set {
                Some(set) => note(connection, set),
                None => self.create_state(connection),
            }
        });
        published
            .with_context(|| format!("cannot publish {}", layout.tables[0].0))
            .hint("stop Teranode, connect as the owner of its tables, and run again: nothing is loaded twice")
    }

    /// The block of a set whose tables are published, while the rest of its seeding is not known to be done.
    pub fn published_set(&self) -> Result<Option<Hash>> {
        let connection = &mut *self.pool.lease()?;
        if !connection.one::<(bool,)>("SELECT to_regnamespace($1) IS NOT NULL", args![NOTE_SCHEMA])?.0 {
            return Ok(None);
        }
        Ok(Some(connection.one::<(Hash,)>(&format!("TABLE {NOTE_SCHEMA}.published"), args![])?.0))
    }

    pub fn forget_published_set(&self) -> Result<()> {
        self.pool.lease()?.run(&format!("DROP SCHEMA IF EXISTS {NOTE_SCHEMA} CASCADE")).map(drop)
    }

    pub fn genesis(&self) -> Result<Option<Hash>> {
        if !self.has_main_table() {
            return Ok(None);
        }
        let sql = format!("SELECT hash FROM {}.blocks ORDER BY id LIMIT 1", self.home);
        Ok(self.pool.lease()?.all::<(Hash,)>(&sql, args![])?.pop().map(|(hash,)| hash))
    }

    pub fn block(&self, hash: &Hash) -> Result<Option<StoredBlock>> {
        if !self.has_main_table() {
            return Ok(None);
        }
        let sql = format!(
            "SELECT height, version, previous_hash || merkle_root, block_time, n_bits, nonce FROM {}.blocks WHERE hash = $1",
            self.home
        );
        let found =
            self.pool.lease()?.all::<(i64, i32, Vec<u8>, i64, Vec<u8>, i64)>(&sql, args![hash])?.pop();
        Ok(found.map(|(height, version, hashes, time, bits, nonce)| {
            let [time, nonce] = [time, nonce].map(|number| (number as u32).to_le_bytes());
            let header = [&version.to_le_bytes()[..], &hashes, &time, &bits, &nonce].concat();
            StoredBlock { height: height as u32, header }
        }))
    }

    /// The height at which block assembly stands, if it has a state.
    pub fn assembler_height(&self) -> Result<Option<u32>> {
        if !self.has_table("state", "data")? {
            return Ok(None);
        }
        let sql = format!("SELECT data FROM {}.state WHERE key = 'BlockAssembler' AND data <> ''", self.home);
        let state = self.pool.lease()?.all::<(Vec<u8>,)>(&sql, args![])?.pop();
        Ok(state.map(|(data,)| data.first_chunk().copied().map_or(0, u32::from_le_bytes)))
    }

    pub fn set_assembler(&self, block: &StoredBlock) -> Result<()> {
        let sql = format!(
            "INSERT INTO {}.state (key, data) VALUES ('BlockAssembler', $1)
             ON CONFLICT (key) DO UPDATE SET data = $1, updated_at = CURRENT_TIMESTAMP WHERE state.data <> $1",
            self.home
        );
        self.pool.in_transaction(|connection| {
            self.create_state(connection)?;
            connection
                .execute(&sql, args![[&block.height.to_le_bytes()[..], &block.header].concat()])
                .map(drop)
        })
    }

    fn create_state(&self, connection: &mut Connection) -> Result<()> {
        connection.run(&format!("CREATE TABLE IF NOT EXISTS {}.{STATE_TABLE}", self.home)).map(drop)
    }
}

fn note(connection: &mut Connection, set: &Hash) -> Result<()> {
    connection.run(&format!(
        "DROP SCHEMA IF EXISTS {NOTE_SCHEMA} CASCADE; CREATE SCHEMA {NOTE_SCHEMA};
         CREATE TABLE {NOTE_SCHEMA}.published (block bytea NOT NULL)"
    ))?;
    connection.execute(&format!("INSERT INTO {NOTE_SCHEMA}.published VALUES ($1)"), args![set]).map(drop)
}
