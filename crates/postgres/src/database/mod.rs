//! Opening a database to write to it, and changing which groups it has.

mod advice;
pub mod claim;
pub mod reset;
mod sink;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use chainsink_engine::schema::{Group, Schema};
use chainsink_engine::{Identity, RollbackTarget, Stop, roll_back};
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::bookkeeping::lanes::{GroupsByLane, Lane, LaneContext};
use crate::bookkeeping::metadata::Metadata;
use crate::bookkeeping::once::OnceOnly;
use crate::bookkeeping::{metadata, migrate, once, own_tables};
use crate::database::claim::{Claim, Settings};
use crate::groups::{change, rebuild};
use crate::server::connection::Connection;
use crate::server::pool::{Attempt, Pool};
use crate::tables::removal::{Confirm, Removal};
use crate::tables::{ddl, drift, replication};

/// The SQL schema in which a snapshot is loaded.
pub(crate) const SNAPSHOT_NAMESPACE: &str = "chainsink_snapshot";

/// What a sync asks for as it opens the database.
pub struct Opening<'a> {
    pub resync: Option<Resync>,
    /// Each value acts once.
    pub rollback_to_slot: Option<u64>,
    /// Asks the user whether to drop objects of theirs.
    pub confirm: Confirm<'a>,
    pub attempt: Attempt,
    /// The tables in the layout that the database has so far.
    pub former: &'a Schema,
    /// Following begins without the indexes that only readers need, and they are built beside it.
    pub puts_off_indexes: bool,
}

/// When the tables are dropped for `--resync-from-genesis`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resync {
    /// The sources have been found good.
    Now,
    /// A snapshot is known to be good only once it is loaded, so [`Database::start_from`] drops them.
    WithSnapshot,
}

/// What a database is to keep.
pub struct SyncPlan<'a> {
    pub schema: &'a Schema,
    pub groups: Vec<String>,
    /// Where the blocks come from, in the chain's own words, for a command that is not told. It is noted
    /// only by a run that adds something.
    pub source: Option<String>,
}

/// Holds the database against other writers until it is dropped. After an error, open it again.
pub struct Database<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) pool: Pool,
    pub(crate) has_tables: AtomicBool,
    pub(crate) identity: Identity,
    context: Mutex<Arc<LaneContext<'a>>>,
    wanted_groups: Vec<String>,
    /// See [`SyncPlan::source`]. The first batch that commits takes it along.
    pub(crate) source: Mutex<Option<String>>,
    /// The once-only flags that count as used, this run's among them.
    done: OnceOnly,
    pub(crate) resync: Option<Resync>,
    /// Drops the tables whose place a snapshot takes.
    pub(crate) replaced: Option<Removal>,
    /// See [`Opening::puts_off_indexes`].
    puts_off_indexes: bool,
}

impl<'a> Database<'a> {
    /// Opens a database with the groups that it has, or else the default ones.
    pub fn open(
        settings: &Settings<'_>,
        schema: &'a Schema,
        identity: Identity,
        stop: &Stop,
    ) -> Result<Self> {
        Self::open_claimed(Claim::take(settings, schema, identity, Attempt::First, stop)?, schema)
    }

    /// Opens a database that is claimed already, with the groups that it has.
    pub fn open_claimed(claim: Claim, schema: &'a Schema) -> Result<Self> {
        let groups =
            claim.profile().map_or_else(|| schema.default_groups(), |profile| profile.groups.clone());
        let (database, metadata) = Self::new(claim, SyncPlan { schema, groups, source: None })?;
        if let Some(metadata) = metadata {
            database.adopt(metadata)?;
        }
        Ok(database)
    }

    /// A database that has rows gets what is `wanted` only from [`change_profile`](Self::change_profile).
    pub fn open_to_sync(claim: Claim, opening: &Opening<'_>, wanted: SyncPlan<'a>) -> Result<Self> {
        let (mut database, metadata) = Self::new(claim, wanted)?;
        database.resync = opening.resync;
        database.puts_off_indexes = opening.puts_off_indexes;
        database.done.resync |= opening.resync.is_some();
        let is_new_slot =
            opening.rollback_to_slot.is_some_and(|slot| database.done.rollback_slots.insert(slot));
        if opening.attempt == Attempt::First {
            database.warn_of_search_path()?;
        }
        let Some(metadata) = metadata else { return Ok(database) };
        let has_unfit_empty_tables = !metadata.started
            && (metadata.profile.layout != database.schema.layout
                || metadata.own != database.schema.own_ordinals());
        if opening.resync.is_some() || has_unfit_empty_tables {
            let removal = Removal::of_tables(&database.pool, opening.former, opening.confirm)?;
            if opening.resync == Some(Resync::WithSnapshot) {
                database.replaced = Some(removal);
            } else {
                database.start_over(&removal, &metadata)?;
            }
            return Ok(database);
        }
        database.adopt(metadata)?;
        match opening.rollback_to_slot {
            Some(slot) if is_new_slot => database.roll_back_once(slot)?,
            Some(slot) if opening.attempt == Attempt::First => info!(
                "--rollback-to-slot {slot} has acted on this database before, and does nothing until chainsink reset; \
                 to go back there again, run chainsink rollback"
            ),
            _ => {}
        }
        Ok(database)
    }

    fn new(
        Claim { pool, identity, metadata }: Claim,
        SyncPlan { schema, groups, source }: SyncPlan<'a>,
    ) -> Result<(Self, Option<Metadata>)> {
        if metadata.is_none() {
            claim::check_names_are_free(&mut *pool.lease()?, schema)?;
        }
        let context = LaneContext::new(
            schema,
            GroupsByLane { main: groups.clone(), ..GroupsByLane::default() },
            Lane::Main,
        );
        let (context, has_tables) = (Mutex::new(Arc::new(context)), AtomicBool::new(metadata.is_some()));
        let database = Self {
            schema,
            pool,
            has_tables,
            identity,
            context,
            wanted_groups: groups,
            source: Mutex::new(source),
            done: metadata.as_ref().map(|metadata| metadata.done.clone()).unwrap_or_default(),
            resync: None,
            replaced: None,
            puts_off_indexes: false,
        };
        Ok((database, metadata))
    }

    fn warn_of_search_path(&self) -> Result<()> {
        if let Some(path) =
            self.pool.in_transaction(|connection| advice::hiding_search_path(connection, self.schema))?
        {
            warn!(
                "the search_path of {} is {path}, which hides chainsink's tables from other clients\n  \
                 hint: they are in the schema public: name it in queries, or put it first in search_path",
                self.pool.target()
            );
        }
        Ok(())
    }

    /// Checks that what the database holds is what we are to go on with.
    fn adopt(&self, metadata: Metadata) -> Result<()> {
        migrate::refuse_unknown_groups(self.schema, &metadata.groups_by_lane)?;
        self.pool.in_transaction(|connection| {
            let new_tables = migrate::new_tables(connection, self.schema, &metadata.groups_by_lane)?;
            ddl::add_tables(connection, self.schema, &new_tables)?;
            own_tables::add_missing(connection, self.schema)
        })?;
        drift::check(&mut *self.pool.lease()?, self.schema, &metadata.groups_by_lane.main, &[])?;
        self.pool.in_transaction(|connection| {
            replication::give_identities(connection, self.schema)?;
            // A process that was killed may have left these beside the real tables.
            rebuild::discard(connection)?;
            if metadata.started {
                connection.run(&format!("DROP SCHEMA IF EXISTS {SNAPSHOT_NAMESPACE} CASCADE"))?;
            }
            Ok(())
        })?;
        if metadata.started {
            self.set_groups(metadata.groups_by_lane);
        }
        Ok(())
    }

    fn start_over(&self, removal: &Removal, former: &Metadata) -> Result<()> {
        self.pool.in_transaction(|connection| {
            removal.replace_with(connection, self.schema)?;
            rebuild::discard(connection)?;
            self.begin_metadata(connection)?;
            metadata::add_event(connection, None, None)
        })?;
        info!(
            "dropped chainsink's tables of {} in {}, to load them again",
            former.identity.network,
            self.pool.target()
        );
        let (old, new) = (&former.profile.layout, &self.schema.layout);
        if former.started && old != new {
            warn!("they had the options {old}, and the new ones have {new}");
        }
        Ok(())
    }

    pub(crate) fn begin_metadata(&self, connection: &mut Connection) -> Result<()> {
        metadata::begin(connection, &self.context(), &self.identity, &self.done)
    }

    /// A crash between the two steps repeats a rollback that has nothing left to undo.
    fn roll_back_once(&self, slot: u64) -> Result<()> {
        info!("rolling {} back to slot {slot}", self.pool.target());
        if roll_back(self, RollbackTarget::Slot(slot))?.is_none() {
            info!("the database has no block at or after slot {slot}, so there is nothing to roll back");
        }
        self.pool.in_transaction(|connection| once::note(connection, &self.done))
    }

    pub(crate) fn context(&self) -> Arc<LaneContext<'a>> {
        self.context.lock().clone()
    }

    pub(crate) fn lane(&self) -> Lane {
        self.context.lock().lane
    }

    fn set_groups(&self, groups_by_lane: GroupsByLane) {
        *self.context.lock() = Arc::new(LaneContext::new(self.schema, groups_by_lane, Lane::Main));
    }

    fn regroup(&self, mut change: impl FnMut(&mut Connection) -> Result<()>) -> Result<()> {
        let groups_by_lane = self
            .pool
            .in_transaction(|connection| change(connection).and_then(|()| GroupsByLane::read(connection)))?;
        self.set_groups(groups_by_lane);
        Ok(())
    }

    /// For a database with rows: notes the wanted layout, and that the wanted groups that it lacks are to be
    /// back-filled.
    pub fn change_profile(&self) -> Result<()> {
        let schema = self.schema;
        self.regroup(|connection| {
            let held = GroupsByLane::read(connection)?.all();
            let is_new = |group: &&Group| group.is_in(&self.wanted_groups) && !group.is_in(&held);
            let added: Vec<_> = schema.groups().into_iter().filter(is_new).collect();
            added.iter().try_for_each(|group| change::add(connection, schema, group))?;
            if !added.is_empty()
                && let Some(source) = self.source.lock().as_deref()
            {
                metadata::note_source(connection, source)?;
            }
            metadata::note_layout(connection, schema)
        })
    }

    /// Empties the group's tables, and its columns in others. Returns it with the parts that went too.
    pub fn drop_group(&self, group: &'static Group) -> Result<Vec<&'static Group>> {
        let dropped = change::to_drop(self.schema, &self.context().groups_by_lane, group)?;
        self.regroup(|connection| change::remove(connection, self.schema, &dropped))?;
        Ok(dropped)
    }

    /// The sink of the groups that are being back-filled, if any. `stop` ends its work alone.
    pub fn back_fill(&self, stop: &Stop) -> Option<Self> {
        let context = self.context();
        context
            .has_back_fill()
            .then(|| self.other_lane(context.of_lane(Lane::BackFill), self.pool.sibling(stop)))
    }

    fn other_lane(&self, context: LaneContext<'a>, pool: Pool) -> Self {
        Self {
            schema: context.schema,
            pool,
            has_tables: AtomicBool::new(true),
            identity: self.identity.clone(),
            context: Mutex::new(Arc::new(context)),
            wanted_groups: Vec::new(),
            source: Mutex::default(),
            done: OnceOnly::default(),
            resync: None,
            replaced: None,
            puts_off_indexes: false,
        }
    }

    /// Computes a group again, in the layout of `schema`. `fill` is given the sink of the new rows, which `stop` ends,
    /// and must bring it to the block where this one stands. Unless all succeeds, the group is as it was.
    /// Open the database again before any further use.
    pub fn rebuild(
        &self,
        group: &'static Group,
        schema: &'a Schema,
        stop: &Stop,
        fill: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let groups_by_lane = GroupsByLane { rebuilt: Some(group), ..self.context().groups_by_lane.clone() };
        let context = LaneContext::new(schema, groups_by_lane.clone(), Lane::Rebuild);
        self.pool.in_transaction(|connection| {
            rebuild::check(connection, schema, &groups_by_lane, group)?;
            rebuild::create(connection, &context, group)
        })?;
        self.set_groups(groups_by_lane.clone());
        let beside = self.other_lane(context, self.pool.sibling_with(rebuild::search_path(schema), stop));
        let rebuilt = fill(&beside).and_then(|()| {
            self.pool.in_transaction(|connection| {
                rebuild::check(connection, schema, &groups_by_lane, group)?;
                rebuild::swap(connection, &beside.context())
            })
        });
        drop(beside);
        if rebuilt.is_err() {
            // The work may have been stopped, and this must not be. If it fails, the next writer does it.
            _ = self.pool.sibling(&Stop::new()).in_transaction(rebuild::discard);
        }
        rebuilt
    }

    /// Takes over the groups of a back-fill that stands at the same block.
    pub fn take_over(&self) -> Result<()> {
        self.regroup(|connection| change::hand_over(connection, self.schema))
    }

    /// About how many bytes the database takes for each byte of blocks.
    pub fn growth(&self) -> f64 {
        let kept = self.schema.groups().into_iter().filter(|group| group.is_in(&self.wanted_groups));
        kept.map(|group| group.growth).sum()
    }

    pub fn slow_settings(&self) -> Result<Option<String>> {
        advice::slow_settings(&mut *self.pool.lease()?)
    }
}
