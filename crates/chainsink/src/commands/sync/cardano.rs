//! `chainsink sync cardano`: which network, and where its blocks come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use chainsink_cardano::Cardano;
use chainsink_cardano::config::{GENESIS_URL, Genesis, NETWORKS};
use chainsink_cardano::source::{Endpoint, ImmutableDb, Network, Remote};
use chainsink_cardano::tables::groups;
use chainsink_engine::{History, Live, Node, refuse};
use clap::builder::PossibleValuesParser;

use super::Job;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
#[group(skip)]
pub struct Options {
    /// The node's config.json, beside its genesis files
    #[arg(long, value_name = "FILE", group = "which")]
    node_config: Option<PathBuf>,

    /// A public network, in place of --node-config. With no other source, its public relays are followed
    #[arg(long, value_name = "NAME", group = "which")]
    #[arg(value_parser = PossibleValuesParser::new(NETWORKS.iter().map(|network| network.name)))]
    network: Option<String>,

    /// Where --network gets genesis files
    #[arg(long, value_name = "URL", default_value = GENESIS_URL)]
    genesis_url: String,

    /// Load history from the node's database folder, its immutable folder, or an unpacked Mithril snapshot
    #[arg(long, value_name = "DIR")]
    node_db: Option<PathBuf>,

    /// Follow the node at this local socket
    #[arg(long, value_name = "PATH")]
    socket_path: Option<PathBuf>,

    /// Follow this peer. Give several for failover
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = host_and_port)]
    peer: Vec<String>,

    /// Also fill this group of tables
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(groups::OPTIONAL.map(|group| group.name)))]
    with: Vec<String>,

    #[command(flatten)]
    off_chain: super::off_chain::Options,
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => {
            Ok(text.to_owned())
        }
        _ => Err("write it as HOST:PORT, such as 127.0.0.1:3001"),
    }
}

impl Options {
    pub fn job(&self, once: bool, cache: &Path) -> Result<Job<Cardano>> {
        let public = NETWORKS.iter().find(|network| Some(network.name) == self.network.as_deref());
        let mut endpoints: Vec<Endpoint> = self.socket_path.iter().cloned().map(Endpoint::Socket).collect();
        endpoints.extend(self.peer.iter().cloned().map(Endpoint::Peer));
        if endpoints.is_empty() && self.node_db.is_none() {
            let Some(public) = public else {
                refuse!("no source of blocks is named"; "pass --node-db, --socket-path or --peer, or a --network alone");
            };
            endpoints.extend(public.relays.iter().map(|&relay| Endpoint::Peer(relay.to_owned())));
        }
        let genesis = match (public, &self.node_config) {
            (Some(public), _) => public.genesis(&self.genesis_url, cache)?,
            (None, config) => Genesis::read(config.as_deref().expect("clap requires one"))?,
        };
        let history = self.node_db.as_ref().map(|folder| ImmutableDb::open(folder, &genesis)).transpose()?;
        let mut live = None;
        if !endpoints.is_empty() {
            let network = Arc::new(Network::new(&genesis)?);
            let nodes = endpoints
                .into_iter()
                .map(|endpoint| Box::new(Remote { endpoint, network: network.clone() }) as Box<dyn Node>);
            live = Some(Live { nodes: nodes.collect(), finality: genesis.shelley.security, once });
        }
        let history = history.map(|files| Box::new(files) as Box<dyn History>);
        Ok(Job {
            chain: Cardano::new(genesis),
            history,
            live,
            with_groups: self.with.clone(),
            off_chain: self.off_chain.settings()?,
        })
    }
}
