//! The options of the groups `off_chain_pools` and `off_chain_votes`, and the worker that fills them.

use anyhow::Result;
use chainsink_cli::SideTask;
use chainsink_engine::Chain;

use crate::chain::Cardano;
use crate::off_chain::{DEFAULT_GATEWAY, LinkKind, Settings, Surroundings, Worker};

#[derive(clap::Args)]
#[command(next_help_heading = "Off-chain metadata")]
#[group(skip)]
pub struct Options {
    /// What to put in place of ipfs:// in a link. Give several to try them in turn
    #[arg(long, value_name = "URL", value_delimiter = ',', default_value = DEFAULT_GATEWAY)]
    #[arg(env = "CHAINSINK_IPFS_GATEWAY", hide_env_values = true)]
    ipfs_gateway: Vec<String>,

    /// Let links on the chain lead to private and local addresses. Only for a test network of your own
    #[arg(long, env = "CHAINSINK_ALLOW_PRIVATE_OFFCHAIN_URLS")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    allow_private_offchain_urls: bool,
}

impl Options {
    /// Gateways are not parsed by clap, whose error would quote their passwords.
    pub fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            ipfs_gateways: self.ipfs_gateway.iter().map(|url| url.parse()).collect::<Result<_>>()?,
            allow_private_urls: self.allow_private_offchain_urls,
        })
    }
}

/// Downloads while `load` runs. There is nothing to do unless the database keeps one of the groups.
pub fn download_during(
    settings: &Settings,
    task: &SideTask<'_, Cardano>,
    load: &dyn Fn() -> Result<()>,
) -> Result<()> {
    let kinds = LinkKind::ALL.into_iter().filter(|kind| task.scope.writes(kind.table())).collect();
    let (target, namespace) = (task.target, task.chain.schema().namespace);
    Worker { kinds, settings, surroundings: Surroundings::default(), target, namespace }
        .beside(task.stop, load)
}
