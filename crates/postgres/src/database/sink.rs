//! A database as the engine's sink.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use chainsink_engine::journal::Page;
use chainsink_engine::keys::{KeySpace, Words};
use chainsink_engine::schema::{Event, Index, Table};
use chainsink_engine::{
    Batch, FillDeferred, Hash, LiveSink, Point, Position, Progress, Retries, RollbackTarget, Scope, Sink,
    Stage, StagedBatch, Stop, Stored, TakeKey, WithHint, describe, refuse,
};
use tracing::{info, warn};

use super::SNAPSHOT_NAMESPACE;
use crate::args;
use crate::bookkeeping::journal_pages::next_id;
use crate::bookkeeping::lanes::Lane;
use crate::bookkeeping::{finality, journal_pages, metadata};
use crate::database::Database;
use crate::server::errors::{DEADLOCK, Persistence, has_state, persistence_of};
use crate::tables::removal::Removal;
use crate::tables::{ddl, indexes, key_queries, late_indexes};
use crate::undo::rollback;
use crate::write::blocks::Blocks;
use crate::write::copy::threads_beside_server;
use crate::write::staging::Staging;
use crate::write::{deferred, prune};

impl Database<'_> {
    /// The tables whose indexes this lane sees to: the main one has those that nothing writes, too.
    fn tables_of_lane(&self) -> Vec<&'static Table> {
        let back_fill = self.context().of_lane(Lane::BackFill).scope;
        let is_own = |table: &&Table| back_fill.writes(table) == (self.lane() == Lane::BackFill);
        self.schema.tables.iter().copied().filter(is_own).collect()
    }

    /// For a sync that ends: does what following would have left to [the background](LiveSink::build_late_indexes).
    pub fn finish_indexes(&self) -> Result<()> {
        if self.stored()?.is_none_or(|stored| stored.stage != Stage::Ready) {
            return Ok(());
        }
        late_indexes::build(&mut *self.pool.lease()?, &self.tables_of_lane())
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
                None => _ = connection.run(metadata::CREATE)?,
            }
            staging.publish(connection)?;
            connection.run(&ddl::create_views(self.schema))?;
            self.begin_metadata(connection)?;
            metadata::move_cursor(connection, Lane::Main, None, (page.blocks, page.tip), None)?;
            if self.replaced.is_some() {
                metadata::add_event(connection, None, None)?;
            }
            metadata::add_event(connection, page.tip, page.tip)?;
            journal_pages::write(connection, Lane::Main, std::slice::from_ref(&page))
        })?;
        if self.replaced.is_some() {
            info!("the snapshot has replaced chainsink's tables in {}", self.pool.target());
        }
        self.has_tables.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Sink for Database<'_> {
    fn stored(&self) -> Result<Option<Stored>> {
        if self.has_tables.load(Ordering::Relaxed) {
            metadata::stored(&mut *self.pool.lease()?, self.context().lane)
        } else {
            Ok(None)
        }
    }

    fn scope(&self) -> Scope {
        self.context().scope.clone()
    }

    fn create(&self) -> Result<()> {
        match self.lane() {
            Lane::Main => {}
            Lane::Rebuild => return Ok(()),
            _ => {
                return self
                    .pool
                    .change_tables(|connection| indexes::begin_loading(connection, &self.tables_of_lane()));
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
                    .run(&format!("{};\n{}", metadata::CREATE, ddl::create_schema(self.schema, &types)))
                    .context("cannot create the tables")
                    .hint("connect as the database's owner")?;
            }
            self.begin_metadata(connection)
        })?;
        self.has_tables.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn decoding_threads(&self, allowed: usize) -> usize {
        threads_beside_server(allowed)
    }

    fn as_live(&self) -> Option<&dyn LiveSink> {
        Some(self)
    }

    fn stage<'b>(&'b self, batch: &Batch) -> Result<Box<dyn StagedBatch + 'b>> {
        loop {
            match Blocks::stage(&self.pool, self.context(), batch) {
                // Users' triggers can make two of our batches deadlock. The other one has gone on, so try again.
                Err(error) if has_state(&error, DEADLOCK) => {}
                Err(error) => return Err(error),
                Ok(blocks) => return Ok(Box::new(blocks.noting(&self.source))),
            }
        }
    }
}

impl LiveSink for Database<'_> {
    fn build_early_indexes(&self) -> Result<()> {
        if self.lane() == Lane::Rebuild {
            return Ok(());
        }
        let context = self.context();
        indexes::build_early(&mut *self.pool.lease()?, &context, context.scope.written())
    }

    fn drop_horizon(&self, position: &Position) -> Result<()> {
        self.pool.in_transaction(|connection| rollback::drop_horizon(connection, &self.context(), position))
    }

    fn scan_keys(
        &self,
        spaces: &[&'static KeySpace],
        position: &Position,
        each: &mut TakeKey<'_>,
    ) -> Result<()> {
        let spenders = self.schema.spends.as_ref().map(|spends| self.schema.ordinal_of(spends.spenders));
        let next_spender = spenders.map_or(0, |ordinal| next_id(position, ordinal));
        let ahead =
            self.schema.tables.iter().filter(|table| self.lane() != Lane::Main && table.ids.are_in_rows());
        let end = |table: &&Table| Some((table.name, next_id(position, self.schema.counter_of(table)?)));
        let ends: Vec<_> = ahead.filter_map(end).collect();
        let rows_of = |table: &Table| next_id(position, self.schema.ordinal_of(table)) - 1;
        let mut scan = || {
            let connection = &mut *self.pool.lease()?;
            connection.run_at(self.schema, &Event::ScanningKeys(&rows_of))?;
            spaces.iter().try_for_each(|&space| {
                key_queries::scan(connection, self.schema, &ends, space, next_spender, &mut |key, value| {
                    each(space, key, value)
                })
            })
        };
        scan().context("cannot read keys back")
    }

    fn find_keys(&self, space: &KeySpace, keys: &[&[u8]]) -> Result<Vec<(usize, Words)>> {
        key_queries::find(&mut *self.pool.lease()?, self.schema, space, keys).context("cannot look keys up")
    }

    fn read(&self, sql: &str, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.pool.in_transaction(|connection| {
            deferred::exclude(connection, self.schema)?;
            connection.for_each(sql, args![], |row| each(sqlx::Row::try_get(&row, 0)?))
        })
    }

    fn lacks_deferred_rows(&self) -> Result<bool> {
        Ok(self.has_tables.load(Ordering::Relaxed)
            && deferred::is_missing(&mut *self.pool.lease()?, self.schema)?)
    }

    fn write_deferred_rows(&self, stop: &Stop, fill: Box<FillDeferred<'_>>) -> Result<()> {
        deferred::write(&self.pool.sibling(stop), self.schema, fill)
    }

    fn build_indexes(&self, progress: &Progress) -> Result<()> {
        let (tables, context) = (self.tables_of_lane(), self.context());
        let can_wait = |table: &'static Table, index: &Index| {
            self.puts_off_indexes && indexes::only_readers_need(self.schema, &context.scope, table, index)
        };
        match self.lane() {
            Lane::Main => {}
            Lane::Rebuild => return Ok(()),
            _ => return indexes::build_missing(&self.pool, &tables, Stage::Loading, can_wait, progress),
        }
        let stored = self.stored()?;
        let stage = stored.as_ref().map_or(Stage::Ready, |stored| stored.stage);
        if stage != Stage::Ready {
            metadata::set_stage(&mut *self.pool.lease()?, Stage::Indexing)?;
        }
        indexes::build_missing(&self.pool, &tables, stage, can_wait, progress)?;
        indexes::require_columns(&self.pool, self.schema)?;
        if let (Some(_), Some(tip)) = (&self.schema.pruning, stored.and_then(|stored| stored.position.tip)) {
            self.pool.in_transaction(|connection| prune::below_tip(connection, &context, tip, stage))?;
        }
        if stage != Stage::Ready {
            metadata::set_stage(&mut *self.pool.lease()?, Stage::Ready)?;
        }
        Ok(())
    }

    fn build_late_indexes(&self, stop: &Stop) {
        let mut retries = Retries::default();
        while let Err(error) =
            late_indexes::build_in_background(self.pool.sibling(stop), &self.tables_of_lane())
        {
            // A sync that has lost the writer's lock starts over, and this with it.
            if stop.is_cancelled() || self.pool.check_lock().is_err() {
                return;
            } else if persistence_of(&error) == Persistence::Permanent {
                return warn!("the next run will try again: {}", describe(&error));
            } else if retries.wait(format!("the build starts again: {}", describe(&error)), stop).is_err() {
                return;
            }
        }
    }

    fn drop_indexes(&self) -> Result<()> {
        info!("most of the chain is still to come, so chainsink's indexes are dropped until it is loaded");
        let (tables, scope) = (self.tables_of_lane(), self.scope());
        let early: Vec<Index> =
            tables.iter().flat_map(|table| indexes::early_indexes(self.schema, &scope, table)).collect();
        let is_late = |index: &&Index| early.iter().all(|early| early.name != index.name);
        self.pool.change_tables(|connection| {
            indexes::drop_spare(connection, tables.iter().flat_map(|table| table.indexes).filter(is_late))?;
            metadata::set_stage(connection, Stage::Loading)
        })
    }

    fn tip_age(&self) -> Result<Option<Duration>> {
        let seconds = self.pool.in_transaction(|connection| metadata::tip_age(connection, self.schema))?;
        Ok(seconds.map(|seconds| Duration::from_secs(seconds.max(0) as u64)))
    }

    fn block_bytes(&self) -> Result<u64> {
        // Unlike the size of a table, this waits for no lock. Users' tables count too, and so speak for keeping indexes.
        let bytes: i64 = self.pool.lease()?.value("SELECT pg_database_size(current_database())", args![])?;
        Ok((bytes as f64 / self.growth()) as u64)
    }

    fn points_from(&self, height: Option<u64>) -> Result<Vec<Option<Point>>> {
        journal_pages::points_from(&mut *self.pool.lease()?, self.context().lane, height)
    }

    fn undo_blocks(&self, to: RollbackTarget) -> Result<Option<(u64, Position)>> {
        self.pool
            .in_transaction(|connection| rollback::run(connection, &self.context(), to))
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
        self.pool.in_transaction(|connection| prune::note_final(connection, &self.context(), height))
    }

    fn heartbeat(&self, node_height: Option<u64>) -> Result<()> {
        self.pool.check_lock().context("the database does not answer")?;
        if node_height.is_some() && self.lane() == Lane::Main && self.has_tables.load(Ordering::Relaxed) {
            metadata::note_node_height(&mut *self.pool.lease()?, node_height)?;
        }
        Ok(())
    }
}
