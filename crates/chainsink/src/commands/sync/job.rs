//! A sync, from opening the database to following the tip.

use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_engine::journal::Page;
use chainsink_engine::schema::Profile;
use chainsink_engine::{
    Chain, Extended, History, Importer, Live, NoHistory, Proof, Sink, Sources, Stop, Store, Syncer, WithHint,
    name_of,
};
use chainsink_postgres::{Claim, Database, Opening, Resync, Settings, Target, Wanted, table_sizes};
use tracing::info;

use super::{Terms, advice, off_chain};
use crate::commands::reset;
use crate::location::{self, Location};
use crate::run::{Passing, Run};
use crate::{chains, own};

const RESYNC_HAS_ACTED: &str =
    "--resync-from-genesis acts once, and has: to load this database again, run chainsink reset";

/// What a chain's own options come to.
pub struct Job<C> {
    pub chain: C,
    pub history: Option<Box<dyn History>>,
    pub live: Option<Live>,
    /// Opens a snapshot. Once that is loaded it may be deleted, and its flag stay in a service file.
    pub snapshot: Option<Box<OpenSnapshot>>,
    pub tailor: Option<Box<Tailor<C>>>,
    /// See [`Wanted::source`].
    pub source: Option<String>,
    pub off_chain: Option<chainsink_off_chain::Settings>,
    pub beside: Option<Box<Beside<C>>>,
}

/// A first state, in place of genesis.
pub trait Start {
    /// Returns the page with which the journal begins.
    fn load(&self, importer: &Importer<'_>, store: &dyn Store) -> Result<Page>;

    /// The same through a staging schema of an empty database.
    fn fill(&self, database: &Database<'_>, importer: &Importer<'_>) -> Result<()>;
}

type OpenSnapshot = dyn Fn() -> Result<Box<dyn Start>>;

/// From a database's profile, and whether it has rows: the chain in the layout to go on with, and the groups.
type Tailor<C> = dyn Fn(&C, Option<&Profile>, bool) -> Result<(C, Vec<String>)>;

/// Runs the load that it is given, with work of its own on the database meanwhile.
type Beside<C> = dyn Fn(&C, &Target, &Stop, &dyn Fn() -> Result<()>) -> Result<()>;

impl<C: Chain + 'static> Job<C> {
    pub fn new(chain: C, history: Option<Box<dyn History>>, live: Option<Live>) -> Self {
        Self {
            chain,
            history,
            live,
            snapshot: None,
            tailor: None,
            source: None,
            off_chain: None,
            beside: None,
        }
    }

    /// The chain in the layout to go on with, if it has layouts, and the groups.
    pub fn tailored(&self, profile: Option<&Profile>, has_rows: bool) -> Result<(Option<C>, Vec<String>)> {
        match &self.tailor {
            Some(tailor) => {
                tailor(&self.chain, profile, has_rows).map(|(chain, groups)| (Some(chain), groups))
            }
            None => Ok((None, self.chain.schema().default_groups())),
        }
    }

    pub fn sync(self, terms: &Terms, named: &location::Options, run: &Run<'_>) -> Result<()> {
        if let Some(target) = terms.parquet_target(named, run)? {
            return self.sync_files(&target, terms, run).hint_in_place_of(
                &["--resync-from-genesis", "chainsink drop"],
                "Parquet files keep the options of their first run: use those, or write to a new folder",
            );
        }
        let began = Instant::now();
        let identity = self.chain.identity();
        let mut location = named.for_chain(&identity)?;
        let target = location.target()?;
        info!("syncing {} {} into {target}", identity.chain, identity.network);
        let mut is_first_try = true;
        // A service may start before its database, but a one-off load should say at once that there is none.
        let synced = run.keep_trying(self.live.is_some() && !terms.once, |has_opened| {
            if !std::mem::take(&mut is_first_try) && location.server.is_some() {
                location = named.for_chain(&identity).context(Passing)?;
            }
            self.try_once(terms, &location, &target, run, has_opened)
        });
        synced.inspect_err(|error| reset::undo_first_run(&target, error, run.stop))?;
        let tip = name_of(run.progress.snapshot().tip);
        info!("done in {:.1?}: the database is at {tip}", began.elapsed());
        Ok(())
    }

    fn try_once(
        &self,
        terms: &Terms,
        location: &Location,
        target: &Target,
        run: &Run<'_>,
        has_opened: &mut bool,
    ) -> Result<()> {
        let (Run { budget, progress, stop, .. }, identity, again) = (run, self.chain.identity(), *has_opened);
        let settings = Settings { target, connections: budget.writers };
        let claim = Claim::take(&settings, self.chain.schema(), identity.clone(), again, stop)?;
        claim.report_waits_to(progress.clone());
        let has_resynced = claim.has_resynced();
        let resync = match self.snapshot {
            _ if has_resynced || !terms.resync_from_genesis => None,
            Some(_) => Some(Resync::WithSnapshot),
            None => Some(Resync::Now),
        };
        if has_resynced && terms.resync_from_genesis && !again {
            info!("{RESYNC_HAS_ACTED}");
        }
        let keeps_rows = claim.has_rows() && resync.is_none();
        let start = self.snapshot.as_ref().filter(|_| !keeps_rows).map(|open| open()).transpose()?;
        let mut tailored = self.tailored(claim.remembered_profile(), keeps_rows);
        if has_resynced {
            tailored = tailored.hint_in_place_of(&["--resync-from-genesis"], RESYNC_HAS_ACTED);
        }
        let (tailored, groups) = tailored?;
        let chain = tailored.as_ref().unwrap_or(&self.chain);
        let places = claim.own_places();
        let chain = &Extended::new(chain, own::for_chain(), if keeps_rows { places } else { &[] })?;
        let (schema, groups) = (chain.schema(), chain.groups(groups)?);
        if resync == Some(Resync::Now) && claim.has_rows() {
            let proof = Proof { chain, budget, progress, stop };
            proof.sources_give_the_chain(self.sources()).context("nothing was dropped")?;
        }
        let former = claim
            .profile()
            .map(|profile| chains::schema_of(&identity.chain, &profile.layout, places))
            .transpose()?;
        let opening = Opening {
            resync,
            rollback_to_slot: terms.rollback_to_slot,
            confirm: &|question| run.console.confirm(question),
            again,
            former: former.as_ref().unwrap_or(schema),
        };
        let database =
            Database::open_to_sync(claim, &opening, Wanted { schema, groups, source: self.source.clone() })?;
        progress.set_trouble(None);
        let (target, namespace, until) = (settings.target.clone(), schema.namespace, Stop::clone(stop));
        run.monitor.show(&identity, move || table_sizes(&target, namespace, &until));
        let syncer =
            Syncer { chain, sink: &database, budget, progress, stop, stop_at_height: terms.stop_at_height };
        if keeps_rows {
            database.change_profile()?;
        }
        *has_opened = true;
        if let Some(start) = start {
            start.fill(&database, &run.importer())?;
        } else if self.snapshot.is_some() && !again {
            info!("the database is under way, so the snapshot is not loaded");
        }
        if !again {
            advice::give(&database, self.history.as_deref(), location)?;
        }
        let load = || database.with_chore(stop, || self.load(&syncer, &database));
        if let Some(beside) = &self.beside {
            return beside(tailored.as_ref().unwrap_or(&self.chain), settings.target, stop, &load);
        }
        match &self.off_chain {
            Some(options) => {
                off_chain::worker(options, settings.target, schema, &database).beside(stop, load)
            }
            None => load(),
        }
    }

    pub fn sources(&self) -> Sources<'_> {
        Sources { history: self.history.as_deref(), live: self.live.as_ref() }
    }

    fn load(&self, syncer: &Syncer<'_, Extended<'_, C>>, database: &Database<'_>) -> Result<()> {
        let live = self.live.as_ref();
        syncer.announce()?;
        match &self.history {
            Some(history) => syncer.sync_before(&**history, live)?,
            None if live.is_none() => syncer.sync(&NoHistory)?,
            None => {}
        }
        let stop = syncer.stop.child_token();
        while let Some(behind) = database.back_fill(&stop) {
            syncer.back_fill(&behind, &stop, self.sources())?;
            database.take_over()?;
            database.prepare(syncer.progress)?;
        }
        live.map_or(Ok(()), |live| syncer.follow(live))
    }
}
