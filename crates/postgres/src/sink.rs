//! A database as the engine's sink.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use chainsink_engine::journal::Page;
use chainsink_engine::keys::{KeySpace, Words};
use chainsink_engine::schema::{Schema, Table};
use chainsink_engine::{
    Back, Batch, Hash, Identity, Point, Position, Progress, Sink, Stage, Staged, Stop, Store, Stored,
    WithHint, refuse, roll_back,
};
use tracing::info;

use crate::books::{self, Books, Requests};
use crate::pool::Pool;
use crate::write::{Blocks, Copied};
use crate::{Staging, Target, advice, claim, ddl, drift, keys, prepare, reset, rewind};

const SNAPSHOT_SCHEMA: &str = "chainsink_snapshot";

pub struct Settings<'a> {
    pub target: &'a Target,
    /// The most that are open at once.
    pub connections: usize,
    /// Groups to keep besides the default ones.
    pub with_groups: &'a [String],
}

/// What a sync asks for as it opens the database. Each request acts once, until a sync comes without it.
pub struct Opening<'a> {
    pub resync: bool,
    pub rollback_to_slot: Option<u64>,
    /// Asks the user whether to drop objects of theirs.
    pub confirm: &'a dyn Fn(&str) -> Result<bool>,
    /// This process has lost the database, and is coming back to it.
    pub again: bool,
}

/// Holds the database against other writers until it is dropped. After an error, open it again.
pub struct Database<'a> {
    schema: &'a Schema,
    identity: Identity,
    groups: Vec<String>,
    requests: Requests,
    pool: Pool,
    has_tables: AtomicBool,
}

impl<'a> Database<'a> {
    /// Creates the database if it is missing, and migrates it if it is old.
    pub fn open(
        settings: &Settings<'_>,
        schema: &'a Schema,
        identity: Identity,
        stop: &Stop,
    ) -> Result<Self> {
        let (mut database, books) = Self::lock(settings, schema, identity, false, stop)?;
        database.adopt(books, settings)?;
        Ok(database)
    }

    pub fn open_to_sync(
        settings: &Settings<'_>,
        opening: &Opening<'_>,
        schema: &'a Schema,
        identity: Identity,
        stop: &Stop,
    ) -> Result<Self> {
        let (mut database, books) = Self::lock(settings, schema, identity, opening.again, stop)?;
        let asked = Requests { resync: opening.resync, rollback_to_slot: opening.rollback_to_slot };
        database.requests = asked;
        let Some(books) = books else { return Ok(database) };
        if asked.resync && !books.done.resync {
            return database.resync(opening.confirm).map(|()| database);
        }
        // A run that was never meant for this database must not arm the flags again.
        claim::check_network(&books, schema, &database.identity)?;
        let new_slot =
            asked.rollback_to_slot.filter(|_| asked.rollback_to_slot != books.done.rollback_to_slot);
        let done = if new_slot.is_some() { Requests::default() } else { asked };
        if done != books.done {
            books::note_done(&mut *database.pool.lease()?, done)?;
        }
        database.adopt(Some(books), settings)?;
        if done != Requests::default() && !opening.again {
            info!(
                "--resync-from-genesis and --rollback-to-slot act once, and have; a run without them arms them again"
            );
        }
        new_slot.map_or(Ok(()), |slot| database.roll_back_once(slot))?;
        Ok(database)
    }

    fn lock(
        settings: &Settings<'_>,
        schema: &'a Schema,
        identity: Identity,
        again: bool,
        stop: &Stop,
    ) -> Result<(Self, Option<Books>)> {
        let pool = Pool::open(settings.target, schema.namespace, settings.connections, again, stop)?;
        let books = claim::check(&mut *pool.lease()?, schema, &identity)?;
        let groups = schema.groups().into_iter().map(|group| (group.name.to_owned(), group.by_default));
        let groups = groups.filter(|(name, by_default)| *by_default || settings.with_groups.contains(name));
        let groups = groups.map(|(name, _)| name).collect();
        let has_tables = AtomicBool::new(books.is_some());
        Ok((Self { schema, identity, groups, requests: Requests::default(), pool, has_tables }, books))
    }

    /// Checks that what the database holds is what we are to go on with.
    fn adopt(&mut self, books: Option<Books>, settings: &Settings<'_>) -> Result<()> {
        let Some(books) = books else { return Ok(()) };
        claim::check_network(&books, self.schema, &self.identity)?;
        drift::check(&mut *self.pool.lease()?, self.schema)?;
        if !books.started {
            return Ok(());
        }
        if let Some(group) = settings.with_groups.iter().find(|group| !books.groups.contains(group)) {
            refuse!(
                "this database was loaded without the group {group}, and a group cannot be added later";
                "leave out --with {group}, or load again with --resync-from-genesis"
            );
        }
        self.groups = books.groups;
        Ok(())
    }

    fn resync(&self, confirm: &dyn Fn(&str) -> Result<bool>) -> Result<()> {
        let connection = &mut *self.pool.lease()?;
        reset::begin(connection, self.schema, confirm)?;
        books::begin(connection, self.schema, &self.identity, &self.groups, self.requests)?;
        books::add_event(connection, None, None)?;
        connection.run("COMMIT")?;
        info!("dropped chainsink's tables, to load them again");
        Ok(())
    }

    /// A crash between the two steps repeats a rollback that has nothing left to undo.
    fn roll_back_once(&self, slot: u64) -> Result<()> {
        if roll_back(self, Back::ToSlot(slot))?.is_none() {
            info!("the database has no block at or after slot {slot}, so there is nothing to roll back");
        }
        books::note_done(&mut *self.pool.lease()?, self.requests)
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

    /// Where a snapshot is loaded before [`start_from`](Self::start_from). The database holds no block.
    pub fn staging(&self, fingerprint: Hash) -> Result<Staging<'_>> {
        Staging::open(&self.pool, self.schema, SNAPSHOT_SCHEMA, fingerprint)
    }

    /// Makes a whole snapshot the database's first state, with this journal page.
    pub fn start_from(&self, staging: &Staging<'_>, page: Page) -> Result<()> {
        self.pool.enter(self.schema.namespace)?;
        self.pool.in_transaction(|connection| {
            if self.has_tables.load(Ordering::Relaxed) {
                connection
                    .run(&reset::drop_statements(self.schema).join("; "))
                    .context("cannot replace the empty tables with the snapshot's")
                    .hint("drop what depends on them, and run this again")?;
            } else {
                connection.run(books::CREATE)?;
            }
            staging.publish(connection)?;
            connection.run(&ddl::create_views(self.schema))?;
            books::begin(connection, self.schema, &self.identity, &self.groups, self.requests)?;
            books::move_cursor(connection, None, (page.blocks, page.tip), None)?;
            books::add_event(connection, page.tip, page.tip)?;
            books::write_journal(connection, &[page])
        })?;
        self.has_tables.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Store for Database<'_> {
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
        self.pool.in_transaction(|connection| {
            if self.requests.resync {
                connection.run(&format!("DROP SCHEMA IF EXISTS {SNAPSHOT_SCHEMA} CASCADE"))?;
            } else if connection
                .run(&format!("SELECT FROM pg_namespace WHERE nspname = '{SNAPSHOT_SCHEMA}'"))?
                > 0
            {
                refuse!(
                    "this database holds part of a snapshot";
                    "pass that --snapshot again to go on with it, or --resync-from-genesis to drop it"
                );
            }
            if !self.has_tables.load(Ordering::Relaxed) {
                connection
                    .run(&format!("{};\n{}", books::CREATE, ddl::create_schema(self.schema, &[])))
                    .context("cannot create the tables")
                    .hint("connect as the database's owner")?;
            }
            books::begin(connection, self.schema, &self.identity, &self.groups, self.requests)
        })?;
        self.has_tables.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn stage<'b>(&'b self, batch: &Batch) -> Result<Box<dyn Staged + 'b>> {
        let mut blocks = Blocks { copied: Copied::begin(&self.pool)?, schema: self.schema };
        blocks.add(batch)?;
        Ok(Box::new(blocks))
    }
}

impl Sink for Database<'_> {
    fn expect_marks(&self) -> Result<()> {
        prepare::index_ids(&mut *self.pool.lease()?, self.schema)
    }

    fn drop_horizon(&self, position: &Position) -> Result<()> {
        self.pool.in_transaction(|connection| {
            rewind::clear_marks_past(connection, self.schema, position)?;
            connection.run("UPDATE chainsink.cursor SET horizon = NULL").map(drop)
        })
    }

    fn scan_keys(
        &self,
        space: &KeySpace,
        position: &Position,
        each: &mut dyn FnMut(&[u8], Words) -> Result<()>,
    ) -> Result<()> {
        let spenders = self.schema.spends.as_ref().map(|spends| self.schema.place_of(spends.spenders));
        let next_spender = spenders.map_or(0, |place| rewind::next_id(position, place));
        keys::scan(&mut *self.pool.lease()?, space, next_spender, each).context("cannot read keys back")
    }

    fn find_keys(&self, space: &KeySpace, keys: &[&[u8]]) -> Result<Vec<(usize, Words)>> {
        keys::find(&mut *self.pool.lease()?, space, keys).context("cannot look keys up")
    }

    fn prepare(&self, progress: &Progress) -> Result<()> {
        let first = self.stored()?.is_some_and(|stored| stored.stage != Stage::Ready);
        if first {
            books::set_stage(&mut *self.pool.lease()?, Stage::Indexing)?;
        }
        prepare::run(&self.pool, self.schema, first, progress)?;
        if first {
            books::set_stage(&mut *self.pool.lease()?, Stage::Ready)?;
        }
        Ok(())
    }

    fn unprepare(&self) -> Result<()> {
        info!("most of the chain is still to come, so chainsink's indexes are dropped until it is loaded");
        self.pool.in_transaction(|connection| {
            prepare::drop_spare_indexes(connection, self.schema)?;
            books::set_stage(connection, Stage::Loading)
        })
    }

    fn points_from(&self, height: Option<u64>) -> Result<Vec<Option<Point>>> {
        rewind::points_from(&mut *self.pool.lease()?, height)
    }

    fn rewind(&self, to: Back) -> Result<Option<(u64, Position)>> {
        self.pool
            .in_transaction(|connection| rewind::run(connection, self.schema, to))
            .context("cannot roll back; nothing was undone")
    }

    fn heartbeat(&self, node_height: Option<u64>) -> Result<()> {
        self.pool.ping().context("the database does not answer")?;
        if node_height.is_some() && self.has_tables.load(Ordering::Relaxed) {
            books::note_node_height(&mut *self.pool.lease()?, node_height)?;
        }
        Ok(())
    }
}
