//! Opening a database to write to it, and changing which groups it has.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use chainsink_engine::schema::{Group, Schema};
use chainsink_engine::{Back, Identity, Stop, roll_back};
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::books::{self, Books, Requests};
use crate::connection::{Connection, args};
use crate::roster::{Course, Lane, Roster};
use crate::{Claim, Pool, Settings, advice, claim, drift, groups, own, reset};

/// What a sync asks for as it opens the database. Each request acts once, until a sync comes without it.
pub struct Opening<'a> {
    pub resync: bool,
    pub rollback_to_slot: Option<u64>,
    /// The command has neither flag, so it must not arm them again.
    pub keeps_requests: bool,
    /// Asks the user whether to drop objects of theirs.
    pub confirm: &'a dyn Fn(&str) -> Result<bool>,
    /// This process has lost the database, and is coming back to it.
    pub again: bool,
    /// The tables in the layout that the database has so far.
    pub former: &'a Schema,
}

/// What a database is to keep.
pub struct Wanted<'a> {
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
    identity: Identity,
    course: Mutex<Arc<Course<'a>>>,
    wanted_groups: Vec<String>,
    /// Until a batch has taken it along.
    pub(crate) source: Mutex<Option<String>>,
    pub(crate) requests: Requests,
}

impl<'a> Database<'a> {
    /// With the groups that it has, or else the default ones.
    pub fn open(
        settings: &Settings<'_>,
        schema: &'a Schema,
        identity: Identity,
        stop: &Stop,
    ) -> Result<Self> {
        let claim = Claim::take(settings, schema, identity, false, stop)?;
        let groups =
            claim.profile().map_or_else(|| schema.default_groups(), |profile| profile.groups.clone());
        let (database, books) = Self::new(claim, Wanted { schema, groups, source: None })?;
        books.map_or(Ok(()), |books| database.adopt(books))?;
        Ok(database)
    }

    /// A database that has rows gets what is `wanted` only from [`change_profile`](Self::change_profile).
    pub fn open_to_sync(claim: Claim, opening: &Opening<'_>, wanted: Wanted<'a>) -> Result<Self> {
        let (mut database, books) = Self::new(claim, wanted)?;
        let asked = Requests { resync: opening.resync, rollback_to_slot: opening.rollback_to_slot };
        database.requests = asked;
        let Some(books) = books else { return Ok(database) };
        if opening.keeps_requests {
            database.requests = books.done;
            return database.adopt(books).map(|()| database);
        }
        let has_unfit_empty_tables = !books.started
            && (books.profile.layout != database.schema.storage.layout
                || books.own != database.schema.own_places());
        if (asked.resync && !books.done.resync) || has_unfit_empty_tables {
            return database.resync(opening, &books).map(|()| database);
        }
        // A run that was never meant for this database must not arm the flags again.
        claim::check_network(&books, database.schema, &database.identity)?;
        let new_slot =
            asked.rollback_to_slot.filter(|_| asked.rollback_to_slot != books.done.rollback_to_slot);
        let done = if new_slot.is_some() { Requests::default() } else { asked };
        if done != books.done {
            books::note_done(&mut *database.pool.lease()?, done)?;
        }
        database.adopt(books)?;
        if done != Requests::default() && !opening.again {
            info!(
                "--resync-from-genesis and --rollback-to-slot act once, and have; a run without them arms them again"
            );
        }
        new_slot.map_or(Ok(()), |slot| database.roll_back_once(slot))?;
        Ok(database)
    }

    fn new(
        Claim { pool, identity, books }: Claim,
        Wanted { schema, groups, source }: Wanted<'a>,
    ) -> Result<(Self, Option<Books>)> {
        if books.is_none() {
            claim::check_names_are_free(&mut *pool.lease()?, schema)?;
        }
        let course = Course::new(schema, Roster { main: groups.clone(), ..Roster::default() }, Lane::Main);
        let (course, has_tables) = (Mutex::new(Arc::new(course)), AtomicBool::new(books.is_some()));
        let (requests, source) = (Requests::default(), Mutex::new(source));
        Ok((
            Self { schema, pool, has_tables, identity, course, wanted_groups: groups, source, requests },
            books,
        ))
    }

    /// Checks that what the database holds is what we are to go on with.
    fn adopt(&self, books: Books) -> Result<()> {
        claim::check_network(&books, self.schema, &self.identity)?;
        self.pool.in_transaction(|connection| own::add_missing(connection, self.schema))?;
        drift::check(&mut *self.pool.lease()?, self.schema, &books.roster.main)?;
        if books.started {
            self.set_roster(books.roster);
        }
        Ok(())
    }

    fn resync(&self, opening: &Opening<'_>, former: &Books) -> Result<()> {
        let connection = &mut *self.pool.lease()?;
        reset::begin(connection, opening.former, self.schema, opening.confirm)?;
        self.begin_books(connection)?;
        books::add_event(connection, None, None)?;
        connection.run("COMMIT")?;
        info!("dropped chainsink's tables of {}, to load them again", former.identity.network);
        let (old, new) = (&former.profile.layout, &self.schema.storage.layout);
        if former.started && old != new {
            warn!("they had the options {old}, and the new ones have {new}");
        }
        Ok(())
    }

    pub(crate) fn begin_books(&self, connection: &mut Connection) -> Result<()> {
        books::begin(connection, &self.course(), &self.identity, self.requests)
    }

    /// A crash between the two steps repeats a rollback that has nothing left to undo.
    fn roll_back_once(&self, slot: u64) -> Result<()> {
        if roll_back(self, Back::ToSlot(slot))?.is_none() {
            info!("the database has no block at or after slot {slot}, so there is nothing to roll back");
        }
        books::note_done(&mut *self.pool.lease()?, self.requests)
    }

    pub(crate) fn course(&self) -> Arc<Course<'a>> {
        self.course.lock().clone()
    }

    pub(crate) fn is_back_fill(&self) -> bool {
        self.course.lock().lane == Lane::BackFill
    }

    fn set_roster(&self, roster: Roster) {
        *self.course.lock() = Arc::new(Course::new(self.schema, roster, Lane::Main));
    }

    fn regroup(&self, change: impl FnOnce(&mut Connection) -> Result<()>) -> Result<()> {
        let roster = self
            .pool
            .in_transaction(|connection| change(connection).and_then(|()| Roster::read(connection)))?;
        self.set_roster(roster);
        Ok(())
    }

    /// For a database with rows: notes the wanted layout, and that the wanted groups that it lacks are to be
    /// back-filled. A group that is `rebuilt` is emptied first.
    pub fn change_profile(&self, rebuilt: Option<&'static Group>) -> Result<()> {
        let schema = self.schema;
        self.regroup(|connection| {
            let held = Roster::read(connection)?.all();
            let is_new = |group: &&Group| {
                group.is_in(&self.wanted_groups) && (!group.is_in(&held) || rebuilt == Some(*group))
            };
            let added: Vec<_> = schema.groups().into_iter().filter(is_new).collect();
            rebuilt.map_or(Ok(()), |group| groups::remove(connection, schema, &[group], false))?;
            added.iter().try_for_each(|group| groups::add(connection, schema, group))?;
            if let Some(source) = self.source.lock().as_deref().filter(|_| !added.is_empty()) {
                books::note_source(connection, source)?;
            }
            let sql = "UPDATE chainsink.state SET layout = $1 WHERE layout <> $1";
            if connection.execute(sql, args![&schema.storage.layout])? > 0 {
                connection.run(&schema.storage.on_change)?;
            }
            Ok(())
        })
    }

    /// Empties the group's tables, and its columns in others. Returns it with the parts that went too.
    pub fn drop_group(&self, group: &'static Group) -> Result<Vec<&'static Group>> {
        let dropped = groups::to_drop(self.schema, &self.course().roster, group)?;
        self.regroup(|connection| groups::remove(connection, self.schema, &dropped, true))?;
        Ok(dropped)
    }

    /// The sink of the groups that are being back-filled, if any. `stop` ends its work alone.
    pub fn back_fill(&self, stop: &Stop) -> Option<Self> {
        let course = Some(self.course()).filter(|course| course.has_back_fill())?;
        Some(Self {
            schema: self.schema,
            pool: self.pool.sibling(stop),
            has_tables: AtomicBool::new(true),
            identity: self.identity.clone(),
            course: Mutex::new(Arc::new(course.of_lane(Lane::BackFill))),
            wanted_groups: Vec::new(),
            source: Mutex::default(),
            requests: self.requests,
        })
    }

    /// Takes over the groups of a back-fill that stands at the same block.
    pub fn take_over(&self) -> Result<()> {
        self.regroup(|connection| groups::hand_over(connection, self.schema))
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
