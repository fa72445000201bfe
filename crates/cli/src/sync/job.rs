//! A sync, from opening the database to following the tip.

use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_engine::journal::Page;
use chainsink_engine::schema::{Profile, StoredProfile};
use chainsink_engine::{
    Chain, Extended, Hash, History, IndexPolicy, LiveSink, NodeSet, Remedy, Resources, Scope, Sink, Sources,
    Stop, Syncer, WithHint, name_of, prove_sources,
};
use chainsink_postgres::{
    Attempt, Claim, Database, Opening, Resync, Settings, SyncPlan, Target, table_sizes,
};
use tracing::info;

use crate::commands::reset;
use crate::location::Location;
use crate::run::{FirstConnection, Run, ServerDown};
use crate::sync::{SyncArgs, advice};

const RESYNC_HAS_ACTED: &str =
    "--resync-from-genesis acts once, and has: to load this database again, run chainsink reset";

/// What a chain's flags come to. Start from [`Job::new`], and set what differs.
pub struct Job<C> {
    /// It tells the network. The one that writes rows comes from `resolve_profile`, if that is set.
    pub chain: C,
    pub history: Option<Box<dyn History>>,
    pub nodes: Option<NodeSet>,
    pub index_policy: IndexPolicy,
    /// Opens a snapshot. It is called only if one is needed, so a file that is loaded may be deleted, and its flag stay
    /// in a service file.
    pub snapshot: Option<Box<OpenSnapshot>>,
    /// Without this, a sink gets the default groups of `chain`.
    pub resolve_profile: Option<Box<ResolveProfile<C>>>,
    /// See [`SyncPlan::source`].
    pub source: Option<String>,
    pub side_task: Option<Box<RunSideTask<C>>>,
}

/// A first state, in place of genesis.
pub trait SnapshotFile {
    /// Tells whether an unfinished import is of this file.
    fn fingerprint(&self) -> Hash;

    /// Returns the page with which the journal begins.
    fn load(&self, sink: &dyn Sink, resources: Resources<'_>) -> Result<Page>;

    /// Whether an error of [`load`](Self::load) lies in the file, so that the rows so far are of no use.
    fn is_at_fault(&self, error: &anyhow::Error) -> bool;
}

type OpenSnapshot = dyn Fn() -> Result<Box<dyn SnapshotFile>>;

/// Weighs the flags against what a sink remembers. It gives the chain in the layout to go on with, and the groups.
type ResolveProfile<C> = dyn Fn(&C, StoredProfile<'_>) -> Result<(C, Vec<String>)>;

/// Runs the load that it is given, and does work of its own on the database meanwhile.
type RunSideTask<C> = dyn Fn(&SideTask<'_, C>, &dyn Fn() -> Result<()>) -> Result<()>;

/// What a chain's work beside the sync is given. It opens its own connections.
pub struct SideTask<'a, C> {
    pub chain: &'a C,
    pub scope: Scope,
    pub target: &'a Target,
    pub stop: &'a Stop,
}

impl<C: Chain + 'static> Job<C> {
    pub fn new(chain: C, history: Option<Box<dyn History>>, nodes: Option<NodeSet>) -> Self {
        let index_policy = IndexPolicy::default();
        Self {
            chain,
            history,
            nodes,
            index_policy,
            snapshot: None,
            resolve_profile: None,
            source: None,
            side_task: None,
        }
    }

    pub fn sources(&self) -> Sources<'_> {
        Sources {
            history: self.history.as_deref(),
            nodes: self.nodes.as_ref(),
            index_policy: self.index_policy,
        }
    }

    /// The chain in the layout to go on with, if it has layouts, and the groups.
    pub(super) fn profile_for(&self, stored: StoredProfile<'_>) -> Result<(Option<C>, Vec<String>)> {
        match &self.resolve_profile {
            Some(resolve) => resolve(&self.chain, stored).map(|(chain, groups)| (Some(chain), groups)),
            None => Ok((None, self.chain.schema().default_groups())),
        }
    }

    /// Opens the snapshot, if there is one and the sink keeps no rows.
    pub(super) fn snapshot_for(&self, stored: StoredProfile<'_>) -> Result<Option<Box<dyn SnapshotFile>>> {
        match (&self.snapshot, stored.binding()) {
            (Some(open), None) => open().map(Some),
            _ => Ok(None),
        }
    }

    pub fn sync(self, args: &SyncArgs, run: &Run<'_>) -> Result<()> {
        if let Some(target) = args.parquet_target(run)? {
            return self.sync_files(&target, args, run);
        }
        let (began, identity, environment) = (Instant::now(), self.chain.identity(), &run.environment);
        let mut location = environment.location.for_chain(&identity)?;
        let target = location.target()?;
        info!("syncing {} {} into {target}", identity.chain, identity.network);
        let is_service = self.nodes.is_some() && !args.once;
        let first_connection =
            if is_service { FirstConnection::IsAwaited } else { FirstConnection::MustSucceed };
        let mut has_failed = false;
        let synced = run.retry(first_connection, |attempt| {
            if has_failed && location.server.is_some() {
                location = environment.location.for_chain(&identity).context(ServerDown)?;
            }
            has_failed = true;
            let settings = Settings { target: &target, connections: run.budget.writers };
            let claim = Claim::take(&settings, self.chain.schema(), identity.clone(), *attempt, run.stop)?;
            claim.report_waits_to(run.progress.clone());
            let has_resynced = claim.has_resynced();
            let synced =
                Syncing { job: &self, args, run, location: &location, target: &target }.sync(claim, attempt);
            if has_resynced { synced.replace_hint(Remedy::Resync, RESYNC_HAS_ACTED) } else { synced }
        });
        synced.inspect_err(|error| {
            reset::undo_first_run(environment.program, &location, &target, error, run.stop)
        })?;
        let tip = name_of(run.progress.report().tip);
        info!("done in {:.1?}: the database is at {tip}", began.elapsed());
        Ok(())
    }
}

/// A sync from the claiming of its database until it ends, or the database is lost.
struct Syncing<'a, C> {
    job: &'a Job<C>,
    args: &'a SyncArgs,
    run: &'a Run<'a>,
    location: &'a Location,
    target: &'a Target,
}

impl<C: Chain + 'static> Syncing<'_, C> {
    fn sync(&self, claim: Claim, attempt: &mut Attempt) -> Result<()> {
        let Self { job, run, target, .. } = *self;
        let is_first = *attempt == Attempt::First;
        let resync = self.resync(&claim, *attempt);
        let keeps_rows = claim.has_rows() && resync.is_none();
        let stored = match claim.remembered_profile() {
            Some(profile) if keeps_rows => StoredProfile::Binding(profile),
            Some(profile) => StoredProfile::Defaults(profile),
            None => StoredProfile::None,
        };
        let snapshot = job.snapshot_for(stored)?;
        let (in_layout, groups) = job.profile_for(stored)?;
        let chain = in_layout.as_ref().unwrap_or(&job.chain);
        let extended =
            &run.environment.program.extend(chain, if keeps_rows { claim.own_ordinals() } else { &[] })?;
        let plan = SyncPlan {
            schema: extended.schema(),
            groups: extended.groups(groups)?,
            source: job.source.clone(),
        };
        if resync == Some(Resync::Now) && claim.has_rows() {
            prove_sources(extended, job.sources(), run.resources()).context("nothing was dropped")?;
        }

        let database = &self.open(claim, resync, *attempt, plan)?;
        if keeps_rows {
            database.change_profile()?;
        }
        *attempt = Attempt::Reconnect;
        match snapshot {
            Some(snapshot) => self.start_from(&*snapshot, database)?,
            None if job.snapshot.is_some() && is_first => {
                info!("the database is under way, so the snapshot is not loaded")
            }
            None => {}
        }
        if is_first {
            advice::give(database, job.history.as_deref(), self.location)?;
        }
        let load = || self.load(extended, database);
        match &job.side_task {
            Some(run_beside) => {
                run_beside(&SideTask { chain, scope: database.scope(), target, stop: run.stop }, &load)
            }
            None => load(),
        }
    }

    /// When the tables are to be dropped, if at all.
    fn resync(&self, claim: &Claim, attempt: Attempt) -> Option<Resync> {
        if !self.args.resync_from_genesis {
            None
        } else if !claim.has_resynced() {
            Some(if self.job.snapshot.is_some() { Resync::WithSnapshot } else { Resync::Now })
        } else {
            if attempt == Attempt::First {
                info!("{RESYNC_HAS_ACTED}");
            }
            None
        }
    }

    fn open<'s>(
        &self,
        claim: Claim,
        resync: Option<Resync>,
        attempt: Attempt,
        plan: SyncPlan<'s>,
    ) -> Result<Database<'s>> {
        let (Run { environment, progress, monitor, .. }, identity, schema) =
            (self.run, self.job.chain.identity(), plan.schema);
        let schema_of = |profile: &Profile| {
            environment.program.schema_of(&identity.chain, &profile.layout, claim.own_ordinals())
        };
        let former = claim.profile().map(schema_of).transpose()?;
        let stays_at_tip = self.job.nodes.is_some() && !self.args.once && self.args.stop_at_height.is_none();
        let opening = Opening {
            resync,
            rollback_to_slot: self.args.rollback_to_slot,
            confirm: &|question| environment.console.confirm(question),
            attempt,
            former: former.as_ref().unwrap_or(schema),
            puts_off_indexes: stays_at_tip && self.location.server.is_none(),
        };
        let database = Database::open_to_sync(claim, &opening, plan)?;
        progress.set_trouble(None);
        let (target, namespace, stop) = (self.target.clone(), schema.namespace, environment.stop.clone());
        monitor.show(&identity, move || table_sizes(&target, namespace, &stop));
        Ok(database)
    }

    /// The snapshot is loaded out of sight, and becomes the database's first state only when it is whole.
    fn start_from(&self, snapshot: &dyn SnapshotFile, database: &Database<'_>) -> Result<()> {
        let staging = database.staging(snapshot.fingerprint())?;
        match snapshot.load(&staging, self.run.resources()) {
            Err(error) if snapshot.is_at_fault(&error) => staging.discard().and(Err(error)),
            loaded => database.start_from(&staging, loaded?),
        }
    }

    fn load(&self, chain: &Extended<'_, C>, database: &Database<'_>) -> Result<()> {
        let (Resources { budget, progress, stop }, sources) = (self.run.resources(), self.job.sources());
        let syncer = Syncer {
            chain,
            sink: database,
            budget,
            progress,
            stop,
            stop_at_height: self.args.stop_at_height,
        };
        if !self.args.draft.load(&syncer, database, sources.history, self.location)? {
            syncer.announce()?;
        }
        syncer.sync_history(sources)?;
        let stop = stop.child_token();
        while let Some(behind) = database.back_fill(&stop) {
            syncer.back_fill(&behind, &stop, sources)?;
            database.take_over()?;
            database.build_indexes(progress)?;
        }
        syncer.follow(sources)?;
        database.finish_indexes()
    }
}
