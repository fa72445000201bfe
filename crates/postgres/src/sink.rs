//! A database as the engine's sink.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use chainsink_engine::keys::{KeySpace, Words};
use chainsink_engine::schema::{Schema, Table};
use chainsink_engine::{Batch, Identity, Position, Progress, Sink, Staged, Stop, Stored, WithHint, refuse};

use crate::ddl::{self, quote};
use crate::pool::Pool;
use crate::write::Copied;
use crate::{Target, advice, books, claim, keys, prepare};

pub struct Settings<'a> {
    pub target: &'a Target,
    /// The most that are open at once.
    pub connections: usize,
    /// Groups to keep besides the default ones.
    pub with_groups: &'a [String],
}

/// Holds the database against other writers until it is dropped. After an error, open it again.
pub struct Database<'a> {
    schema: &'a Schema,
    identity: Identity,
    groups: Vec<String>,
    pool: Pool,
    connections: usize,
    has_tables: AtomicBool,
    indexed: AtomicBool,
}

impl<'a> Database<'a> {
    /// Creates the database if it is missing, and otherwise writes nothing.
    pub fn open(
        settings: &Settings<'_>,
        schema: &'a Schema,
        identity: Identity,
        stop: &Stop,
    ) -> Result<Self> {
        let pool = Pool::open(settings.target, schema.namespace, settings.connections, stop)?;
        let books = claim::check(&mut *pool.lease()?, schema, &identity)?;
        let has_tables = AtomicBool::new(books.is_some());
        let groups = match books.filter(|books| books.started) {
            Some(books) => {
                if let Some(group) = settings.with_groups.iter().find(|group| !books.groups.contains(group)) {
                    refuse!(
                        "this database was loaded without the group {group}, and a group cannot be added later";
                        "leave out --with {group}, or point --database at a new database"
                    );
                }
                books.groups
            }
            None => {
                let groups =
                    schema.groups().into_iter().map(|group| (group.name.to_owned(), group.by_default));
                groups
                    .filter(|(name, by_default)| *by_default || settings.with_groups.contains(name))
                    .map(|group| group.0)
                    .collect()
            }
        };
        let connections = settings.connections;
        let database =
            Self { schema, identity, groups, pool, connections, has_tables, indexed: AtomicBool::new(false) };
        database.indexed.store(database.stored()?.is_some_and(|stored| stored.indexed), Ordering::Relaxed);
        Ok(database)
    }

    /// About how many bytes the database takes for each byte of blocks.
    pub fn growth(&self) -> f64 {
        let kept = self
            .schema
            .groups()
            .into_iter()
            .filter(|group| self.groups.iter().any(|name| name == group.name));
        kept.map(|group| group.growth).sum()
    }

    pub fn slow_settings(&self) -> Result<Option<String>> {
        advice::slow_settings(&mut *self.pool.lease()?)
    }

    fn next_spender(&self, position: &Position) -> u64 {
        self.schema
            .spends
            .as_ref()
            .map_or(0, |spends| position.next_ids[self.schema.place_of(spends.spenders)])
    }
}

impl Sink for Database<'_> {
    fn stored(&self) -> Result<Option<Stored>> {
        if self.has_tables.load(Ordering::Relaxed) {
            books::stored(&mut *self.pool.lease()?)
        } else {
            Ok(None)
        }
    }

    fn wants(&self, table: &Table) -> bool {
        self.groups.iter().any(|group| group == table.group.name)
    }

    fn create(&self) -> Result<()> {
        let mut connection = self.pool.lease()?;
        connection.run("BEGIN")?;
        if !self.has_tables.load(Ordering::Relaxed) {
            connection
                .run(&format!("{};\n{}", books::CREATE, ddl::create_schema(self.schema)))
                .context("cannot create the tables")
                .hint("connect as the database's owner")?;
        }
        books::begin(&mut connection, &self.identity, &self.groups)?;
        connection.run("COMMIT")?;
        self.has_tables.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn expect_marks(&self) -> Result<()> {
        prepare::index_ids(&mut *self.pool.lease()?, self.schema)
    }

    fn stage<'b>(&'b self, batch: &'b Batch) -> Result<Box<dyn Staged + 'b>> {
        Ok(Box::new(Copied::new(
            self.pool.lease()?,
            self.schema,
            batch,
            self.indexed.load(Ordering::Relaxed),
        )?))
    }

    fn drop_horizon(&self, position: &Position) -> Result<()> {
        let Some(spends) = &self.schema.spends else { return Ok(()) };
        let table = spends.mark.table;
        self.pool.lease()?.run(&format!(
            "UPDATE {} SET {mark} = NULL WHERE {mark} >= {}; UPDATE chainsink.cursor SET horizon = NULL",
            quote(table.name),
            self.next_spender(position),
            mark = quote(table.marks[spends.mark.column].name),
        ))?;
        Ok(())
    }

    fn scan_keys(
        &self,
        space: &KeySpace,
        position: &Position,
        each: &mut dyn FnMut(&[u8], Words) -> Result<()>,
    ) -> Result<()> {
        keys::scan(&mut *self.pool.lease()?, space, self.next_spender(position), each)
            .context("cannot read keys back")
    }

    fn find_keys(&self, space: &KeySpace, keys: &[&[u8]]) -> Result<Vec<(usize, Words)>> {
        keys::find(&mut *self.pool.lease()?, space, keys).context("cannot look keys up")
    }

    fn prepare(&self, progress: &Progress) -> Result<()> {
        let first = !self.indexed.load(Ordering::Relaxed);
        prepare::run(&self.pool, self.connections, self.schema, first, progress)?;
        if first {
            self.pool.lease()?.run("UPDATE chainsink.meta SET indexed = true")?;
            self.indexed.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
