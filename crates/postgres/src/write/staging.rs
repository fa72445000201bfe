//! A schema in which an import's tables grow unseen, until they are published by renaming.

use anyhow::{Context, Result, ensure};
use chainsink_engine::schema::{IndexKind, Schema};
use chainsink_engine::{Batch, Hash, Scope, Sink, Stage, StagedBatch, Stored, WithHint, journal, refuse};
use itertools::Itertools;
use tracing::info;

use crate::args;
use crate::server::connection::Connection;
use crate::server::errors::UNIQUE_VIOLATION;
use crate::server::locks;
use crate::server::pool::Pool;
use crate::tables::ddl;
use crate::tables::ddl::quote;
use crate::write::copy::{CopyTransaction, threads_beside_server};

pub struct Staging<'a> {
    pool: &'a Pool,
    schema: &'a Schema,
    name: &'static str,
    fingerprint: Hash,
    /// Whether the tables may be unlogged until [`publish`](Self::publish).
    may_hide: bool,
}

impl<'a> Staging<'a> {
    /// Points the pool at the SQL schema `name`. What an import with another fingerprint left there is dropped.
    pub fn open(pool: &'a Pool, schema: &'a Schema, name: &'static str, fingerprint: Hash) -> Result<Self> {
        pool.enter(name)?;
        let staging = Self { pool, schema, name, fingerprint, may_hide: false };
        match staging.held()? {
            Some(held) if held == fingerprint => info!("resuming an unfinished import"),
            Some(_) => {
                info!("dropping an unfinished import that cannot be resumed, in {}", pool.target());
                staging.discard()?;
            }
            None => {}
        }
        Ok(staging)
    }

    /// A publication of all tables would send these too, and stall its subscribers, which do not have them. Under
    /// such a publication they are unlogged, so a crash of the server makes the import start over.
    pub(crate) fn hidden_from_publications(self) -> Self {
        Self { may_hide: true, ..self }
    }

    fn held(&self) -> Result<Option<Hash>> {
        let connection = &mut *self.pool.lease()?;
        match connection.one("SELECT to_regclass('import_cursor') IS NOT NULL", args![])? {
            (true,) => {
                // A crash empties unlogged tables.
                let row = connection.all::<(Hash,)>("SELECT fingerprint FROM import_cursor", args![])?.pop();
                Ok(Some(row.unwrap_or_default().0))
            }
            (false,) => Ok(None),
        }
    }

    /// Builds the unique indexes, which a bad file could fail. It is then discarded.
    pub(crate) fn check_unique(&self) -> Result<()> {
        for table in &self.schema.tables {
            for index in table.indexes.iter().filter(|index| index.kind == IndexKind::Unique) {
                let sql = format!(
                    "DROP INDEX IF EXISTS {}; {}",
                    quote(&index.name),
                    ddl::create_index(table, index)
                );
                let repeat = self.pool.lease()?.run_expecting(&sql, UNIQUE_VIOLATION)?;
                if let Some(detail) = repeat {
                    self.discard()?;
                    refuse!("the snapshot has one {} twice: {detail}", table.name; "download, copy or export it again");
                }
            }
        }
        Ok(())
    }

    pub fn discard(&self) -> Result<()> {
        self.pool.lease()?.run(&format!("DROP SCHEMA IF EXISTS {} CASCADE", quote(self.name))).map(drop)
    }

    /// Moves the tables to the schema's own namespace, as part of the caller's transaction.
    pub(crate) fn publish(&self, connection: &mut Connection) -> Result<()> {
        let (from, to) = (quote(self.name), quote(self.schema.namespace));
        let tables = self.schema.tables.iter().map(|table| quote(table.name));
        let publish = |table| {
            format!("ALTER TABLE {from}.{table} SET LOGGED; ALTER TABLE {from}.{table} SET SCHEMA {to};")
        };
        let moves = tables.map(publish).join(" ");
        connection.run(&format!("{moves} DROP SCHEMA {from} CASCADE")).map(drop)
    }
}

impl Sink for Staging<'_> {
    fn stored(&self) -> Result<Option<Stored>> {
        if self.held()?.is_none() {
            return Ok(None);
        }
        let sql = "SELECT pieces, page FROM import_cursor WHERE pieces IS NOT NULL";
        let Some((pieces, page)) = self.pool.lease()?.all::<(i64, Vec<u8>)>(sql, args![])?.pop() else {
            return Ok(None);
        };
        let position = journal::last_position(&page, pieces as u64)?;
        Ok(Some(Stored { position, horizon: None, stage: Stage::Loading, pruned_to: 0 }))
    }

    fn scope(&self) -> Scope {
        Scope::without_keys(self.schema)
    }

    fn create(&self) -> Result<()> {
        if self.held()?.is_some() {
            return Ok(());
        }
        let tables = self.schema.tables.iter().map(|table| ddl::create_table(table, self.schema)).join(";\n");
        let created = self.pool.in_transaction(|connection| {
            connection.run(&format!(
                "CREATE SCHEMA {}; {tables};
                 CREATE TABLE import_cursor (fingerprint bytea NOT NULL, pieces bigint, page bytea);
                 ALTER TABLE import_cursor REPLICA IDENTITY FULL",
                quote(self.name)
            ))?;
            if self.may_hide
                && connection
                    .value("SELECT EXISTS (SELECT FROM pg_publication WHERE puballtables)", args![])?
            {
                let names = self.schema.tables.iter().map(|table| table.name).chain(["import_cursor"]);
                connection
                    .run(&names.map(|name| format!("ALTER TABLE {} SET UNLOGGED", quote(name))).join("; "))?;
            }
            connection.execute("INSERT INTO import_cursor VALUES ($1)", args![self.fingerprint]).map(drop)
        });
        created
            .with_context(|| format!("cannot create the schema {}", self.name))
            .hint("connect as the database's owner")
    }

    fn decoding_threads(&self, allowed: usize) -> usize {
        threads_beside_server(allowed)
    }

    fn stage<'b>(&'b self, batch: &Batch) -> Result<Box<dyn StagedBatch + 'b>> {
        let mut transaction = CopyTransaction::begin(self.pool, &[])?;
        // A lost commit is simply made again, and publishing waits for the disk.
        transaction.run("SET LOCAL synchronous_commit = off")?;
        transaction.copy(&batch.tables)?;
        Ok(Box::new(Pieces(transaction)))
    }
}

struct Pieces<'a>(CopyTransaction<'a>);

impl StagedBatch for Pieces<'_> {
    fn add(&mut self, batch: &Batch) -> Result<()> {
        self.0.copy(&batch.tables)
    }

    fn move_cursor(&mut self, batch: &Batch) -> Result<()> {
        let moved = self.0.execute(
            "UPDATE import_cursor SET pieces = $2, page = $3 WHERE pieces IS NOT DISTINCT FROM $1",
            args![
                batch.follows.map(|(pieces, _)| pieces as i64),
                batch.blocks as i64,
                batch.journal.last().map(|page| &page.bytes[..]),
            ],
        )?;
        ensure!(moved > 0, "something else has moved the import's cursor");
        Ok(())
    }

    fn ensure_nobody_waits(&mut self) -> Result<()> {
        locks::ensure_nobody_waits(&mut self.0)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.0.commit()
    }
}
