//! `chainsink sync`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use bytesize::ByteSize;
use chainsink_cardano::Cardano;
use chainsink_cardano::config::Genesis;
use chainsink_cardano::source::ImmutableDb;
use chainsink_cardano::tables::groups;
use chainsink_engine::{Budget, Chain, History, Located, Progress, Sink, Stop, Syncer};
use chainsink_postgres::{Database, Settings};
use clap::builder::PossibleValuesParser;
use tracing::{info, warn};

use crate::console::Console;
use crate::location::{self, Location};

/// More than this many seldom helps, and a server has only so many to give.
const MOST_CONNECTIONS_BY_DEFAULT: usize = 16;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(subcommand)]
    chain: ChainOptions,

    /// Load no block above this height
    #[arg(long, global = true, value_name = "N")]
    stop_at_height: Option<u64>,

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
    Cardano {
        /// The node's config.json, beside its genesis files
        #[arg(long, value_name = "FILE")]
        node_config: PathBuf,

        /// The node's database folder, its immutable folder, or an unpacked Mithril snapshot
        #[arg(long, value_name = "DIR")]
        node_db: PathBuf,

        /// Also fill this group of tables
        #[arg(long, value_name = "GROUP", value_delimiter = ',')]
        #[arg(value_parser = PossibleValuesParser::new(groups::OPTIONAL.map(|group| group.name)))]
        with: Vec<String>,
    },
}

pub fn run(options: &Options, location: &location::Options, console: &Console, stop: &Stop) -> Result<()> {
    let ChainOptions::Cardano { node_config, node_db, with } = &options.chain;
    let genesis = Genesis::read(node_config)?;
    let history = ImmutableDb::open(node_db, &genesis)?;
    sync(&Cardano::new(genesis), &history, with, options, location, console, stop)
}

fn sync(
    chain: &impl Chain,
    history: &dyn History,
    with_groups: &[String],
    options: &Options,
    location: &location::Options,
    console: &Console,
    stop: &Stop,
) -> Result<()> {
    let began = Instant::now();
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    // With little memory the defaults shrink, so that they are never the reason for a refusal.
    let most = MOST_CONNECTIONS_BY_DEFAULT.min(Budget::threads_for(options.memory.as_u64()) / 2);
    let jobs = options.jobs.map_or(cores.min(most), NonZeroUsize::get);
    let connections = options.connections.map_or((cores + 1).min(most), NonZeroUsize::get);
    let budget =
        &Budget::new(options.memory.as_u64(), jobs, connections, location.data_dir()?.join("cache"))?;

    let identity = chain.identity();
    let location = location.for_chain(&identity)?;
    let target = &location.target()?;
    info!("syncing {} {} into {target}", identity.chain, identity.network);
    let database =
        Database::open(&Settings { target, connections, with_groups }, chain.schema(), identity, stop)?;
    advise(&database, history, &location, options)?;

    let progress = &Progress::default();
    let syncer =
        Syncer { chain, sink: &database, budget, progress, stop, stop_at_height: options.stop_at_height };
    console.show(progress, || syncer.sync(history))?;
    let tip = progress.snapshot().tip.map_or("genesis".to_owned(), |tip| tip.to_string());
    info!("done in {:.1?}: the database is at {tip}", began.elapsed());
    Ok(())
}

/// Says, before a load, what would slow it and how much room it needs.
fn advise(
    database: &Database<'_>,
    history: &dyn History,
    location: &Location,
    options: &Options,
) -> Result<()> {
    let stored = database.stored()?;
    if stored.as_ref().is_some_and(|stored| stored.indexed) {
        return Ok(());
    }
    if let (Some(slow), None) = (database.slow_settings()?, &location.server) {
        warn!("these server settings will slow the load: {slow}");
    }
    let Located::Found { bytes, .. } =
        history.after(stored.and_then(|stored| stored.position.tip).as_ref())?
    else {
        return Ok(());
    };
    let needed = (bytes as f64 * database.growth()) as u64;
    let show = |bytes| ByteSize(bytes).display().si();
    let all = if options.stop_at_height.is_some() { "all " } else { "" };
    info!(
        "{all}{} of blocks will need about {} of disk, besides the server's write-ahead log",
        show(bytes),
        show(needed)
    );
    let disk =
        location.server.as_ref().and_then(|server| nix::sys::statvfs::statvfs(server.cluster_dir()).ok());
    match disk.map(|disk| disk.blocks_available() as u64 * disk.fragment_size() as u64) {
        Some(free) if free < needed => warn!("only {} is free under --data-dir", show(free)),
        _ => {}
    }
    Ok(())
}
