//! `chainsink sync cardano`: which network, and where its blocks come from.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use chainsink_cli::{ChainCommand, GroupReport, Job, Run, SyncArgs};
use chainsink_engine::schema::Schema;
use chainsink_engine::{History, Node, NodeSet, TipRule, refuse};
use clap::builder::PossibleValuesParser;
use serde::{Deserialize, Serialize};

use crate::chain::Cardano;
use crate::config::{GENESIS_URL, Genesis, NETWORKS};
use crate::metrics;
use crate::off_chain;
use crate::profile::{Layout, ProfileArgs};
use crate::source::{Endpoint, ImmutableDb, Network, Remote};
use crate::tables;

/// Cardano, in the schema of cardano-db-sync
#[derive(clap::Parser)]
#[command(name = "cardano", group = clap::ArgGroup::new("which").required(true))]
#[group(skip)]
pub struct SyncCardano {
    #[command(flatten)]
    source: SourceArgs,

    #[command(flatten)]
    pub profile: ProfileArgs,

    #[command(flatten)]
    off_chain: off_chain::Options,
}

#[derive(clap::Args, Clone, Default, Serialize, Deserialize)]
#[group(skip)]
#[serde(default)]
pub struct SourceArgs {
    /// The node's config.json, beside its genesis files
    #[arg(long, value_name = "FILE", group = "which", env = "CHAINSINK_NODE_CONFIG")]
    pub node_config: Option<PathBuf>,

    /// A public network, in place of --node-config. With no other source, its public relays are followed
    #[arg(long, value_name = "NAME", group = "which", env = "CHAINSINK_NETWORK")]
    #[arg(value_parser = PossibleValuesParser::new(NETWORKS.iter().map(|network| network.name)))]
    pub network: Option<String>,

    /// Where --network gets genesis files [default: the Cardano operations book]
    #[arg(long, value_name = "URL", env = "CHAINSINK_GENESIS_URL")]
    #[serde(skip)]
    pub genesis_url: Option<String>,

    /// Load history from the node's database folder, its immutable folder, or an unpacked Mithril snapshot
    #[arg(long, value_name = "DIR", env = "CHAINSINK_NODE_DB")]
    pub node_db: Option<PathBuf>,

    /// Follow the node at this local socket
    #[arg(long, value_name = "PATH", env = "CHAINSINK_SOCKET_PATH")]
    pub socket_path: Option<PathBuf>,

    /// Follow this peer. Give several for failover
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', env = "CHAINSINK_PEER")]
    #[arg(value_parser = host_and_port)]
    pub peer: Vec<String>,
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => {
            Ok(text.to_owned())
        }
        _ => Err("write it as HOST:PORT, such as 127.0.0.1:3001"),
    }
}

impl ChainCommand for SyncCardano {
    type Chain = Cardano;

    fn schema(layout: &str) -> Result<Schema> {
        Ok(tables::schema_in(&Layout::read(layout)?, u64::MAX))
    }

    fn job(&self, sync: &SyncArgs, run: &mut Run<'_>) -> Result<Job<Cardano>> {
        let (downloads, profile_args) = (self.off_chain.settings()?, self.profile.clone());
        Ok(Job {
            resolve_profile: Some(Box::new(move |chain, stored| {
                let (groups, layout) = profile_args.resolve(stored, None)?;
                Ok((chain.in_layout(layout), groups))
            })),
            side_task: Some(Box::new(move |task, load| off_chain::download_during(&downloads, task, load))),
            ..self.source.job(sync.once, run)?
        })
    }

    fn report(state: &[u8]) -> Result<Option<GroupReport>> {
        tables::ledger::report(state).map(Some)
    }
}

impl SourceArgs {
    /// Takes the network and the blocks' source from what a database noted, unless they are given.
    pub fn or_remembered(mut self, noted: Option<&str>) -> Self {
        let noted: Self = noted.and_then(|noted| serde_json::from_str(noted).ok()).unwrap_or_default();
        if self.node_config.is_none() && self.network.is_none() {
            (self.node_config, self.network) = (noted.node_config, noted.network);
        }
        if self.node_db.is_none() && self.socket_path.is_none() && self.peer.is_empty() {
            (self.node_db, self.socket_path, self.peer) = (noted.node_db, noted.socket_path, noted.peer);
        }
        self
    }

    /// The arguments as JSON for the database to remember. Paths are absolute, so they hold in any working folder.
    fn note(&self) -> Option<String> {
        let mut noted = self.clone();
        for path in [&mut noted.node_config, &mut noted.node_db, &mut noted.socket_path].into_iter().flatten()
        {
            *path = std::path::absolute(&path).ok()?;
        }
        serde_json::to_string(&noted).ok()
    }

    /// Opens the sources, and adds Cardano's metrics to the run's. The job has no profile yet.
    pub fn job(&self, once: bool, run: &Run<'_>) -> Result<Job<Cardano>> {
        metrics::register(&mut run.monitor.registry.lock(), run.progress.clone());
        let public = NETWORKS.iter().find(|network| Some(network.name) == self.network.as_deref());
        let mut endpoints: Vec<Endpoint> = self.socket_path.iter().cloned().map(Endpoint::Socket).collect();
        endpoints.extend(self.peer.iter().cloned().map(Endpoint::Peer));
        if endpoints.is_empty() && self.node_db.is_none() {
            let Some(public) = public else {
                refuse!(
                    "no source of blocks is named";
                    "pass --node-db, --socket-path or --peer, or a --network alone"
                );
            };
            endpoints.extend(public.relays.iter().map(|&relay| Endpoint::Peer(relay.to_owned())));
        }
        let genesis = match (public, &self.node_config) {
            (Some(public), _) => public
                .genesis(self.genesis_url.as_deref().unwrap_or(GENESIS_URL), &run.budget.spill_folder)?,
            (None, Some(config)) => Genesis::read(config)?,
            (None, None) => refuse!("no network is named"; "pass --node-config or --network"),
        };
        let history = self.node_db.as_ref().map(|folder| ImmutableDb::open(folder, &genesis)).transpose()?;
        let mut live = None;
        if !endpoints.is_empty() {
            let network = Arc::new(Network::new(&genesis, &endpoints)?);
            let nodes = endpoints
                .into_iter()
                .map(|endpoint| Box::new(Remote { endpoint, network: network.clone() }) as Box<dyn Node>);
            let finality = genesis.shelley.security;
            live = Some(NodeSet {
                nodes: nodes.collect(),
                finality,
                tip_rule: TipRule::NewestBlocks(finality),
                once,
            });
        }
        let history = history.map(|files| Box::new(files) as Box<dyn History>);
        Ok(Job { source: self.note(), ..Job::new(Cardano::new(genesis), history, live) })
    }
}
