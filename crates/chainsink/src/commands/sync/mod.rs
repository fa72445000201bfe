//! `chainsink sync`

mod advice;
mod cardano;
mod off_chain;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_engine::{Backoff, Budget, Chain, History, Live, Progress, Stop, Syncer, describe, name_of};
use chainsink_postgres::{Database, Opening, Settings, is_transient};
use tracing::{info, warn};

use crate::console::Console;
use crate::location::{self, Location};
use crate::monitor;

/// More threads than this seldom help, and a server has only so many connections to give.
const MOST_BY_DEFAULT: usize = 16;
/// After a try that lasted this long, the pauses start short again.
const LONG_TRY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(subcommand)]
    chain: ChainOptions,

    /// Exit at the node's tip
    #[arg(long, global = true)]
    once: bool,

    /// Load no block above this height, then exit
    #[arg(long, global = true, value_name = "N")]
    stop_at_height: Option<u64>,

    /// First make the first block at or after this slot the tip. Acts once
    #[arg(long, global = true, value_name = "N")]
    rollback_to_slot: Option<u64>,

    /// First drop chainsink's tables. Acts once
    #[arg(long, global = true, conflicts_with = "rollback_to_slot")]
    resync_from_genesis: bool,

    /// Serve /metrics and /health on this port of loopback, or on HOST:PORT
    #[arg(long, global = true, value_name = "ADDR", env = "CHAINSINK_LISTEN")]
    listen: Option<String>,

    /// The most memory that chainsink uses, not counting the server's
    #[arg(long, global = true, value_name = "SIZE", default_value = "4GB", env = "CHAINSINK_MEMORY")]
    memory: ByteSize,

    /// Threads that decode blocks [default: one for each core, up to 16]
    #[arg(long, global = true, value_name = "N", env = "CHAINSINK_JOBS")]
    jobs: Option<NonZeroUsize>,

    /// Connections that write and build indexes [default: one more than the cores, up to 16]
    #[arg(long, global = true, value_name = "N", env = "CHAINSINK_CONNECTIONS")]
    connections: Option<NonZeroUsize>,
}

#[derive(clap::Subcommand)]
enum ChainOptions {
    /// Cardano, in the schema of cardano-db-sync
    Cardano(cardano::Options),
}

/// What a chain's own options come to.
struct Job<C> {
    chain: C,
    history: Option<Box<dyn History>>,
    live: Option<Live>,
    with_groups: Vec<String>,
    off_chain: chainsink_off_chain::Settings,
}

struct Run<'a> {
    options: &'a Options,
    location: &'a location::Options,
    console: &'a Console,
    budget: Budget,
    progress: Arc<Progress>,
    stop: &'a Stop,
}

pub fn run(options: &Options, location: &location::Options, console: &Console, stop: &Stop) -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    // With little memory the defaults shrink, so that they are never the reason for a refusal.
    let most = MOST_BY_DEFAULT.min(Budget::threads_for(options.memory.as_u64()) / 2);
    let jobs = options.jobs.map_or(cores.min(most), NonZeroUsize::get);
    let connections = options.connections.map_or((cores + 1).min(most), NonZeroUsize::get);
    let cache = location.data_dir()?.join("cache");
    let budget = Budget::new(options.memory.as_u64(), jobs, connections, cache.clone())?;
    let run = Run { options, location, console, budget, progress: Arc::default(), stop };
    match &options.chain {
        ChainOptions::Cardano(cardano) => run.sync(&cardano.job(options.once, &cache)?),
    }
}

impl Run<'_> {
    fn sync(&self, job: &Job<impl Chain>) -> Result<()> {
        let began = Instant::now();
        if let Some(address) = &self.options.listen {
            monitor::listen(address, self.progress.clone())?;
        }
        let identity = job.chain.identity();
        let mut location = self.location.for_chain(&identity)?;
        info!("syncing {} {} into {}", identity.chain, identity.network, location.target()?);
        self.console.show(&self.progress, || self.keep_trying(job, &mut location))?;
        info!(
            "done in {:.1?}: the database is at {}",
            began.elapsed(),
            name_of(self.progress.snapshot().tip)
        );
        Ok(())
    }

    /// Starts over from what is stored whenever the database is lost.
    fn keep_trying(&self, job: &Job<impl Chain>, location: &mut Location) -> Result<()> {
        let (mut backoff, mut has_opened) = (Backoff::default(), false);
        loop {
            let began = Instant::now();
            // A service may start before its database, but a one-off load should say at once that there is none.
            let waits_for_first = job.live.is_some() && !self.options.once;
            let mut error = match self.try_once(job, location, &mut has_opened) {
                Err(error) if is_transient(&error) && (has_opened || waits_for_first) => error,
                outcome => return outcome,
            };
            if location.server.is_some() {
                match self.location.for_chain(&job.chain.identity()) {
                    Ok(restarted) => *location = restarted,
                    Err(cause) => error = cause,
                }
            }
            if self.progress.set_trouble(Some(describe(&error))) {
                warn!("will try again: {}", describe(&error));
            }
            if began.elapsed() > LONG_TRY {
                backoff = Backoff::default();
            }
            backoff.failed(true);
            backoff.wait(self.stop)?;
        }
    }

    fn try_once(&self, job: &Job<impl Chain>, location: &Location, has_opened: &mut bool) -> Result<()> {
        let Self { options, budget, progress, stop, .. } = self;
        let settings = Settings {
            target: &location.target()?,
            connections: budget.writers,
            with_groups: &job.with_groups,
        };
        let opening = Opening {
            resync: options.resync_from_genesis,
            rollback_to_slot: options.rollback_to_slot,
            confirm: &|question| self.console.confirm(question),
            again: *has_opened,
        };
        let database =
            Database::open_to_sync(&settings, &opening, job.chain.schema(), job.chain.identity(), stop)?;
        progress.set_trouble(None);
        let syncer = Syncer {
            chain: &job.chain,
            sink: &database,
            budget,
            progress,
            stop,
            stop_at_height: options.stop_at_height,
        };
        if !std::mem::replace(has_opened, true) {
            advice::give(&database, job.history.as_deref(), location)?;
        }
        syncer.announce()?;
        off_chain::worker(&job.off_chain, settings.target, job.chain.schema(), &database).beside(stop, || {
            job.history.as_deref().map_or(Ok(()), |history| syncer.sync(history))?;
            job.live.as_ref().map_or(Ok(()), |live| syncer.follow(live))
        })
    }
}
