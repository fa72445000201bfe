//! `chainsink sync`

mod advice;
mod bitcoin;
mod cardano;

use std::time::Instant;

use anyhow::{Context, Result};
use chainsink_engine::{Chain, History, Importer, Live, Stop, Syncer, name_of};
use chainsink_postgres::{Database, Opening, Settings};
use tracing::info;

use crate::console::Console;
use crate::location::{self, Location};
use crate::run::{self, Passing, Run};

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

    #[command(flatten)]
    run: run::Options,
}

#[derive(clap::Subcommand)]
enum ChainOptions {
    /// Cardano, in the schema of cardano-db-sync
    Cardano(cardano::Options),
    /// Bitcoin or Bitcoin SV, from a UTXO snapshot, block files or a node
    Bitcoin(bitcoin::Options),
}

/// What a chain's own options come to.
struct Job<C> {
    chain: C,
    history: Option<Box<dyn History>>,
    live: Option<Live>,
    start: Option<Box<Start>>,
    with_groups: Vec<String>,
}

/// Gives an empty database its first state, in place of genesis.
type Start = dyn Fn(&Database<'_>, &Importer<'_>) -> Result<()>;

pub fn run(options: &Options, location: &location::Options, console: &Console, stop: &Stop) -> Result<()> {
    let mut run = Run::start(&options.run, location, console, stop)?;
    match &options.chain {
        ChainOptions::Bitcoin(bitcoin) => {
            // While one connection takes a huge block, another must look up what it spends.
            run.budget.writers = run.budget.writers.max(2);
            bitcoin.job(options.once, &run)?.sync(options, location, &run)
        }
        ChainOptions::Cardano(cardano) => {
            cardano.job(options.once, &run.budget.spill_folder)?.sync(options, location, &run)
        }
    }
}

impl<C: Chain> Job<C> {
    fn sync(&self, options: &Options, named: &location::Options, run: &Run<'_>) -> Result<()> {
        let began = Instant::now();
        let identity = self.chain.identity();
        let mut location = named.for_chain(&identity)?;
        info!("syncing {} {} into {}", identity.chain, identity.network, location.target()?);
        let mut is_first_try = true;
        // A service may start before its database, but a one-off load should say at once that there is none.
        run.keep_trying(self.live.is_some() && !options.once, |has_opened| {
            if !std::mem::take(&mut is_first_try) && location.server.is_some() {
                location = named.for_chain(&identity).context(Passing)?;
            }
            self.try_once(options, &location, run, has_opened)
        })?;
        let tip = name_of(run.progress.snapshot().tip);
        info!("done in {:.1?}: the database is at {tip}", began.elapsed());
        Ok(())
    }

    fn try_once(
        &self,
        options: &Options,
        location: &Location,
        run: &Run<'_>,
        has_opened: &mut bool,
    ) -> Result<()> {
        let (Self { chain, history, live, start, with_groups }, Run { budget, progress, stop, .. }) =
            (self, run);
        let settings = Settings { target: &location.target()?, connections: budget.writers, with_groups };
        let opening = Opening {
            resync: options.resync_from_genesis,
            rollback_to_slot: options.rollback_to_slot,
            confirm: &|question| run.console.confirm(question),
            again: *has_opened,
        };
        let database = Database::open_to_sync(&settings, &opening, chain.schema(), chain.identity(), stop)?;
        progress.set_trouble(None);
        let is_first = !std::mem::replace(has_opened, true);
        start.as_ref().map_or(Ok(()), |start| start(&database, &run.importer()))?;
        if is_first {
            advice::give(&database, history.as_deref(), location)?;
        }
        let syncer =
            Syncer { chain, sink: &database, budget, progress, stop, stop_at_height: options.stop_at_height };
        syncer.announce()?;
        history.as_deref().map_or(Ok(()), |history| syncer.sync(history))?;
        live.as_ref().map_or(Ok(()), |live| syncer.follow(live))
    }
}
