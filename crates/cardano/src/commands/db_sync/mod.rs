//! `chainsink db-sync`: cardano-db-sync's command line and config, translated to `chainsink sync cardano`.

mod arguments;
mod config;
mod insert_options;
mod pgpass;
mod section;

use std::path::PathBuf;

use anyhow::{Context, Result};
use chainsink_cli::{Behaviour, Command, Environment, Job, LocationArgs, Run, RunArgs, SyncArgs};
use config::Config;
use tracing::{info, warn};

use super::sync::SourceArgs;
use crate::chain::Cardano;
use crate::groups::TX_IN;
use crate::off_chain;

const MISFIT: &str =
    "insert_options do not fit this database, and are best set back; in terms of chainsink sync";

/// Sync Cardano with the command line and the config of cardano-db-sync
#[derive(clap::Parser)]
#[command(name = "db-sync")]
#[group(skip)]
pub struct DbSync {
    /// cardano-db-sync's config, in JSON or YAML
    #[arg(long, value_name = "FILE")]
    config: PathBuf,

    /// Follow the node at this local socket
    #[arg(long, value_name = "PATH", required_unless_present = "node_db")]
    socket_path: Option<PathBuf>,

    /// The variable that names the pgpass file, whose first line names the database
    #[arg(long, value_name = "NAME", default_value = "PGPASSFILE")]
    pg_pass_env: String,

    /// Let links on the chain lead to private and local addresses. Only for a test network of your own
    #[arg(long)]
    allow_private_offchain_urls: bool,

    /// Load history from the node's database folder, which is quicker than from its socket
    #[arg(long, value_name = "DIR", env = "CHAINSINK_NODE_DB")]
    node_db: Option<PathBuf>,

    #[command(flatten)]
    sync: SyncArgs,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    idle: IdleFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Accepted, with no effect")]
#[group(skip)]
struct IdleFlags {
    /// Nothing in it is read, written or deleted
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,

    /// The schema is built in
    #[arg(long, value_name = "DIR")]
    schema_dir: Option<PathBuf>,

    /// Indexes are built once history is loaded
    #[arg(long)]
    force_indexes: bool,

    /// See --memory
    #[arg(long)]
    disable_cache: bool,

    /// cardano-db-sync 13.7 ignores it too. See tx_out in the config
    #[arg(long)]
    disable_in_out: bool,

    /// Stands for whatever was between +RTS and -RTS.
    #[arg(long, hide = true)]
    haskell_runtime: bool,
}

impl Command for DbSync {
    fn run(&self, environment: &Environment<'_>) -> Result<()> {
        let Environment { location, .. } = *environment;
        let config = Config::read(&self.config)?;
        report_ignored(&self.idle, &config);
        let location = location.or_database(|| pgpass::database_url(&self.pg_pass_env))?;
        let run = Run::start(&self.run, &environment.at(&location))?;
        // cardano-db-sync listens on every interface too, and goes on if the port is taken, as it is in a cut-over.
        if self.run.listen.is_none()
            && let Some(port) = config.prometheus_port
            && let Err(error) = run.monitor.serve_metrics(&format!("0.0.0.0:{port}"))
        {
            warn!("no metrics are served at PrometheusPort {port}: {}", error.root_cause());
        }

        let source = SourceArgs {
            node_config: Some(config.node_config),
            node_db: self.node_db.clone(),
            socket_path: self.socket_path.clone(),
            ..SourceArgs::default()
        };
        let profile_args = config.insert_options.profile_args();
        let wants_inputs = profile_args.with.iter().any(|group| group == TX_IN.name);
        let downloads = off_chain::Settings {
            ipfs_gateways: config.ipfs_gateways,
            allow_private_urls: self.allow_private_offchain_urls,
        };
        let job = Job {
            resolve_profile: Some(Box::new(move |chain: &Cardano, stored| {
                let (mut groups, layout) = profile_args.resolve(stored, None).context(MISFIT)?;
                // Unlike --without, a config that does not ask for tx_in is content with a database that has it.
                let has_inputs = wants_inputs || stored.binding().is_some_and(|stored| stored.has(&TX_IN));
                groups.retain(|group| has_inputs || group != TX_IN.name);
                Ok((chain.in_layout(layout), groups))
            })),
            side_task: Some(Box::new(move |task, load| off_chain::download_during(&downloads, task, load))),
            ..source.job(self.sync.once, &run)?
        };
        let stop_at_height = self.sync.stop_at_height.or(config.insert_options.stop_at_block);
        job.sync(&SyncArgs { stop_at_height, ..self.sync.clone() }, &run)
    }

    fn behaviour(&self, location: &LocationArgs) -> Behaviour {
        Behaviour { is_service: true, uses_private_server: false, ..Behaviour::of_a_task(location) }
    }

    fn translate(given: Vec<std::ffi::OsString>) -> Vec<std::ffi::OsString> {
        arguments::translate(given)
    }
}

fn report_ignored(flags: &IdleFlags, Config { ignored, .. }: &Config) {
    let flags = [
        ("--state-dir", flags.state_dir.is_some()),
        ("--schema-dir", flags.schema_dir.is_some()),
        ("--force-indexes", flags.force_indexes),
        ("--disable-cache", flags.disable_cache),
        ("--disable-in-out", flags.disable_in_out),
        ("+RTS", flags.haskell_runtime),
    ];
    let flags = flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag));
    let idle: Vec<&str> = flags.chain(ignored.idle.iter().map(String::as_str)).collect();
    if !idle.is_empty() {
        info!("these have no effect in chainsink: {}", idle.join(", "));
    }
    if !ignored.unknown.is_empty() {
        let keys = ignored.unknown.join(", ");
        warn!("these have no effect, since cardano-db-sync reads no such keys in their places: {keys}");
    }
    for sentence in &ignored.unusable {
        warn!("{sentence}");
    }
}
