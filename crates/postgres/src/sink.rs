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

use crate::database::SNAPSHOT_NAMESPACE;
use crate::errors::{DEADLOCK, has_state};
use crate::pages::{self, next_id};
use crate::removal::Removal;
use crate::roster::Lane;
use crate::write::Blocks;
use crate::{Database, Staging, books, bulk, ddl, finality, groups, keys, prepare, prune, rewind};

impl Database<'_> {
    /// The tables whose indexes this lane sees to: the main one has those that nothing writes, too.
    fn own_tables(&self) -> Vec<&'static Table> {
        let back_fill = self.course().of_lane(Lane::BackFill).scope;
        let is_own = |table: &&Table| back_fill.writes(table) == (self.lane() == Lane::BackFill);
        self.schema.tables.iter().copied().filter(is_own).collect()
    }

    /// Where a snapshot is loaded before [`start_from`](Self::start_from).
    pub fn staging(&self, fingerprint: Hash) -> Result<Staging<'_>> {
        Staging::open(&self.pool, self.schema, SNAPSHOT_NAMESPACE, fingerprint)
            .map(Staging::hidden_from_publications)
    }

    /// Makes a whole snapshot the database's first state, with this journal page.
    pub fn start_from(&self, staging: &Staging<'_>, page: Page) -> Result<()> {
        staging.check_unique()?;
        self.pool.enter(self.schema.namespace)?;
        let empty_tables;
        let removal = match &self.replaced {
            None if self.has_tables.load(Ordering::Relaxed) => {
                empty_tables = Removal::of_tables(&self.pool, self.schema, &|_| Ok(false))?;
                Some(&empty_tables)
            }
            replaced => replaced.as_ref(),
        };
        self.pool.in_transaction(|connection| {
            match removal {
                Some(removal) => removal.run(connection)?,
                None => _ = connection.run(books::CREATE)?,
            }
            staging.publish(connection)?;
            connection.run(&ddl::create_views(self.schema))?;
            self.begin_books(connection)?;
            books::move_cursor(connection, Lane::Main, None, (page.blocks, page.tip), None)?;
            if self.replaced.is_some() {
                books::add_event(connection, None, None)?;
            }
            books::add_event(connection, page.tip, page.tip)?;
            pages::write(connection, Lane::Main, &[page])
        })?;
        if self.replaced.is_some() {
            info!("the snapshot has replaced chainsink's tables in {}", self.pool.target());
        }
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
        match self.lane() {
            Lane::Main => {}
            Lane::Rebuild => return Ok(()),
            _ => {
                return self
                    .pool
                    .change_tables(|connection| prepare::begin_loading(connection, &self.own_tables()));
            }
        }
        self.pool.in_transaction(|connection| {
            if self.resync.is_some() {
                connection.run(&format!("DROP SCHEMA IF EXISTS {SNAPSHOT_NAMESPACE} CASCADE"))?;
            } else if connection
                .run(&format!("SELECT FROM pg_namespace WHERE nspname = '{SNAPSHOT_NAMESPACE}'"))?
                > 0
            {
                refuse!(
                    "this database holds part of a snapshot";
                    "pass that --snapshot again to go on with it, or drop it with chainsink reset"
                );
            }
            if !self.has_tables.load(Ordering::Relaxed) {
                let types = ddl::existing_types(connection, self.schema)?;
                connection
                    .run(&format!("{};\n{}", books::CREATE, ddl::create_schema(self.schema, &types)))
                    .context("cannot create the tables")
                    .hint("connect as the database's owner")?;
            }
            self.begin_books(connection)
        })?;
        self.has_tables.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn stage<'b>(&'b self, batch: &Batch) -> Result<Box<dyn Staged + 'b>> {
        loop {
            match Blocks::stage(&self.pool, self.course(), batch) {
                // Users' triggers can make two of our batches deadlock. The other one has gone on, so try again.
                Err(error) if has_state(&error, DEADLOCK) => {}
                Err(error) => return Err(error),
                Ok(blocks) => return Ok(Box::new(blocks.noting(&self.source))),
            }
        }
    }
}

impl Sink for Database<'_> {
    fn expect_marks(&self) -> Result<()> {
        if self.lane() == Lane::Rebuild {
            return Ok(());
        }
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
        let ahead =
            self.schema.tables.iter().filter(|table| self.lane() != Lane::Main && table.ids.are_counted());
        let end = |table: &&Table| Some((table.name, next_id(position, self.schema.counter_of(table)?)));
        let ends: Vec<_> = ahead.filter_map(end).collect();
        let scan = self.schema.scripts.scans.iter().find(|(listed, _)| std::ptr::eq(*listed, space));
        if let Some((table, sql)) = scan.and(self.schema.scripts.before_scans) {
            let rows = next_id(position, self.schema.place_of(table)) - 1;
            let sql = sql.replace("{rows}", &rows.to_string());
            self.pool.lease()?.run(&sql).context("cannot read keys back")?;
        }
        let space = &KeySpace { from: scan.map_or(space.from, |(_, from)| from), ..*space };
        keys::scan(&mut *self.pool.lease()?, self.schema, &ends, space, next_spender, each)
            .context("cannot read keys back")
    }

    fn find_keys(&self, space: &KeySpace, keys: &[&[u8]]) -> Result<Vec<(usize, Words)>> {
        keys::find(&mut *self.pool.lease()?, self.schema, space, keys).context("cannot look keys up")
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
        match self.lane() {
            Lane::Main => {}
            Lane::Rebuild => return Ok(()),
            _ => return prepare::run(&self.pool, &self.own_tables(), true, progress),
        }
        let (stored, course) = (self.stored()?, self.course());
        let first = stored.as_ref().is_some_and(|stored| stored.stage != Stage::Ready);
        if first {
            books::set_stage(&mut *self.pool.lease()?, Stage::Indexing)?;
        }
        prepare::run(&self.pool, &self.own_tables(), first, progress)?;
        groups::require_columns(&self.pool, self.schema)?;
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
        self.pool.change_tables(|connection| {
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
        self.pool.check_lock().context("the database does not answer")?;
        if node_height.is_some() && self.lane() == Lane::Main && self.has_tables.load(Ordering::Relaxed) {
            books::note_node_height(&mut *self.pool.lease()?, node_height)?;
        }
        Ok(())
    }
}
