//! A database as the engine's sink.

use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use chainsink_engine::journal::Page;
use chainsink_engine::keys::{KeySpace, Words};
use chainsink_engine::schema::Table;
use chainsink_engine::{
    Back, Batch, FillBulk, Hash, Point, Position, Progress, Scope, Sink, Stage, Staged, Stop, Store, Stored,
    WithHint, refuse,
};
use tracing::info;

use crate::pages::{self, next_id};
use crate::roster::Lane;
use crate::write::{Blocks, Copied};
use crate::{Database, Staging, books, bulk, ddl, finality, groups, keys, prepare, prune, reset, rewind};

const SNAPSHOT_SCHEMA: &str = "chainsink_snapshot";

impl Database<'_> {
    /// The tables whose indexes this lane sees to: the main one has those that nothing writes, too.
    fn own_tables(&self) -> Vec<&'static Table> {
        let back_fill = self.course().of_lane(Lane::BackFill).scope;
        let is_own = |table: &&Table| back_fill.writes(table) == self.is_back_fill();
        self.schema.tables.iter().copied().filter(is_own).collect()
    }

    /// Where a snapshot is loaded before [`start_from`](Self::start_from). The database holds no block.
    pub fn staging(&self, fingerprint: Hash) -> Result<Staging<'_>> {
        Staging::open(&self.pool, self.schema, SNAPSHOT_SCHEMA, fingerprint)
    }

    /// Makes a whole snapshot the database's first state, with this journal page.
    pub fn start_from(&self, staging: &Staging<'_>, page: Page) -> Result<()> {
        staging.check_unique()?;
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
            self.begin_books(connection)?;
            books::move_cursor(connection, Lane::Main, None, (page.blocks, page.tip), None)?;
            books::add_event(connection, page.tip, page.tip)?;
            pages::write(connection, Lane::Main, &[page])
        })?;
        self.has_tables.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Store for Database<'_> {
    fn stored(&self) -> Result<Option<Stored>> {
        if self.has_tables.load(Ordering::Relaxed) {
            books::stored(&mut *self.pool.lease()?, self.course().lane)
        } else {
            Ok(None)
        }
    }

    fn scope(&self) -> Scope {
        self.course().scope.clone()
    }

    fn create(&self) -> Result<()> {
        if self.is_back_fill() {
            return prepare::begin_loading(&mut *self.pool.lease()?, &self.own_tables());
        }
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
            self.begin_books(connection)
        })?;
        self.has_tables.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn stage<'b>(&'b self, batch: &Batch) -> Result<Box<dyn Staged + 'b>> {
        let source = self.source.lock().take();
        let mut blocks = Blocks { source, copied: Copied::begin(&self.pool)?, course: self.course() };
        blocks.add(batch)?;
        Ok(Box::new(blocks))
    }
}

impl Sink for Database<'_> {
    fn expect_marks(&self) -> Result<()> {
        prepare::run(&self.pool, &self.schema.scripts.indexed_early, true, &Progress::default())?;
        prepare::index_early(&mut *self.pool.lease()?, &self.course())
    }

    fn drop_horizon(&self, position: &Position) -> Result<()> {
        self.pool.in_transaction(|connection| rewind::drop_horizon(connection, &self.course(), position))
    }

    fn scan_keys(
        &self,
        space: &KeySpace,
        position: &Position,
        each: &mut dyn FnMut(&[u8], Words) -> Result<()>,
    ) -> Result<()> {
        let spenders = self.schema.spends.as_ref().map(|spends| self.schema.place_of(spends.spenders));
        let next_spender = spenders.map_or(0, |place| next_id(position, place));
        let ahead = self.schema.tables.iter().filter(|table| self.is_back_fill() && table.ids.are_counted());
        let end = |table: &&Table| Some((table.name, next_id(position, self.schema.counter_of(table)?)));
        let ends: Vec<_> = ahead.filter_map(end).collect();
        let scan = self.schema.scripts.scans.iter().find(|(listed, _)| std::ptr::eq(*listed, space));
        if let Some((table, sql)) = scan.and(self.schema.scripts.before_scans) {
            let rows = next_id(position, self.schema.place_of(table)) - 1;
            let sql = sql.replace("{rows}", &rows.to_string());
            self.pool.lease()?.run(&sql).context("cannot read keys back")?;
        }
        let space = &KeySpace { from: scan.map_or(space.from, |(_, from)| from), ..*space };
        keys::scan(&mut *self.pool.lease()?, &ends, space, next_spender, each)
            .context("cannot read keys back")
    }

    fn find_keys(&self, space: &KeySpace, keys: &[&[u8]]) -> Result<Vec<(usize, Words)>> {
        keys::find(&mut *self.pool.lease()?, space, keys).context("cannot look keys up")
    }

    fn read(&self, sql: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.pool.in_transaction(|connection| {
            bulk::exclude(connection, self.schema)?;
            bulk::read(connection, sql, each)
        })
    }

    fn lacks_bulk(&self) -> Result<bool> {
        Ok(self.has_tables.load(Ordering::Relaxed)
            && bulk::is_missing(&mut *self.pool.lease()?, self.schema)?)
    }

    fn write_bulk(&self, stop: &Stop, fill: Box<FillBulk<'_>>) -> Result<()> {
        bulk::write(&self.pool.sibling(stop), self.schema, fill)
    }

    fn prepare(&self, progress: &Progress) -> Result<()> {
        if self.is_back_fill() {
            return prepare::run(&self.pool, &self.own_tables(), true, progress);
        }
        let (stored, course) = (self.stored()?, self.course());
        let first = stored.as_ref().is_some_and(|stored| stored.stage != Stage::Ready);
        if first {
            books::set_stage(&mut *self.pool.lease()?, Stage::Indexing)?;
        }
        prepare::run(&self.pool, &self.own_tables(), first, progress)?;
        groups::require_columns(&mut *self.pool.lease()?, self.schema)?;
        if let Some((pruning, tip)) =
            self.schema.storage.pruning.zip(stored.and_then(|stored| stored.position.tip))
        {
            // A load of history ends at a final block.
            let depth = if first && pruning.at_once { 0 } else { pruning.depth };
            self.pool.in_transaction(|connection| prune::run(connection, &course, tip.height, depth))?;
        }
        if first {
            books::set_stage(&mut *self.pool.lease()?, Stage::Ready)?;
        }
        Ok(())
    }

    fn unprepare(&self) -> Result<()> {
        info!("most of the chain is still to come, so chainsink's indexes are dropped until it is loaded");
        self.pool.in_transaction(|connection| {
            let mut tables = self.own_tables();
            tables.retain(|table| !self.schema.scripts.indexed_early.contains(table));
            prepare::drop_spare_indexes(connection, &tables)?;
            books::set_stage(connection, Stage::Loading)
        })
    }

    fn points_from(&self, height: Option<u64>) -> Result<Vec<Option<Point>>> {
        pages::points_from(&mut *self.pool.lease()?, self.course().lane, height)
    }

    fn rewind(&self, to: Back) -> Result<Option<(u64, Position)>> {
        self.pool
            .in_transaction(|connection| rewind::run(connection, &self.course(), to))
            .context("cannot roll back; nothing was undone")
    }

    fn final_height(&self) -> Result<Option<u64>> {
        if self.has_tables.load(Ordering::Relaxed) {
            finality::read(&mut *self.pool.lease()?)
        } else {
            Ok(None)
        }
    }

    fn note_final(&self, height: u64) -> Result<()> {
        self.pool.in_transaction(|connection| finality::raise(connection, self.schema, height))
    }

    fn heartbeat(&self, node_height: Option<u64>) -> Result<()> {
        self.pool.ping().context("the database does not answer")?;
        if node_height.is_some() && !self.is_back_fill() && self.has_tables.load(Ordering::Relaxed) {
            books::note_node_height(&mut *self.pool.lease()?, node_height)?;
        }
        Ok(())
    }
}
