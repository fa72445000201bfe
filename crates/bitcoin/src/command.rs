//! `chainsink sync bitcoin`: which network, where it starts, and where its blocks come from.

use std::path::PathBuf;

use anyhow::Result;
use chainsink_cli::{ChainCommand, Job, Run, SnapshotFile, SyncArgs};
use chainsink_engine::schema::Schema;
use chainsink_engine::{Hash, History, Unusable, refuse};
use chainsink_postgres::Summary;

use crate::Bitcoin;
use crate::network::Network;
use crate::snapshot::SnapshotImport;
use crate::source::{Access, BlockFiles, RpcNode, Whereabouts};

/// Bitcoin or Bitcoin SV, from a UTXO snapshot, block files or a node
#[derive(clap::Parser)]
#[command(name = "bitcoin")]
#[group(skip)]
pub struct SyncBitcoin {
    /// btc, btc-testnet3, btc-testnet4, btc-signet, btc-regtest, bsv, bsv-testnet, bsv-stn, bsv-teratestnet,
    /// bsv-regtest, or a .toml file that describes another
    #[arg(long, value_name = "NAME", value_hint = clap::ValueHint::Other)]
    network: String,

    /// Start an empty database from this Teranode .utxo-set or dumptxoutset file
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,

    /// Load history from the node's blocks folder
    #[arg(long, value_name = "DIR")]
    blocks_dir: Option<PathBuf>,

    /// Follow the node at http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT
    #[arg(long, value_name = "URL", env = "CHAINSINK_RPC", hide_env_values = true)]
    rpc: Option<String>,

    /// The node's .cookie [default: for a node on this machine, beside --blocks-dir or under ~/.bitcoin]
    #[arg(long, value_name = "FILE", requires = "rpc")]
    rpc_cookie: Option<PathBuf>,

    /// Where a Teranode serves blocks [default: port 8090 of its host]
    #[arg(long, value_name = "URL", requires = "rpc", env = "CHAINSINK_ASSET_URL", hide_env_values = true)]
    asset_url: Option<String>,
}

impl ChainCommand for SyncBitcoin {
    type Chain = Bitcoin;

    fn schema(_: &str) -> Result<Schema> {
        Ok(crate::tables::schema())
    }

    fn summary() -> Option<Summary> {
        Some(crate::tables::set_hashes::SUMMARY)
    }

    fn job(&self, sync: &SyncArgs, run: &mut Run<'_>) -> Result<Job<Bitcoin>> {
        // While one connection takes a huge block, another must look up what it spends.
        run.budget.writers = run.budget.writers.max(2);
        let network = Network::named(&self.network)?;
        if self.snapshot.is_none() && self.blocks_dir.is_none() && self.rpc.is_none() {
            refuse!("no source of blocks is named"; "pass --blocks-dir, --rpc or --snapshot");
        }
        let (cookie, asset, blocks_dir) =
            (self.rpc_cookie.as_deref(), self.asset_url.as_deref(), self.blocks_dir.as_deref());
        let access = self.rpc.as_deref().map(|rpc| Access { rpc, cookie, asset, blocks_dir });
        let node = access.map(|access| RpcNode::new(&access, &network, &run.budget, run.stop)).transpose()?;
        // A wrong node is refused before hours of loading. One that is down is reported once it is needed.
        if let Some(node) = &node
            && let Err(error) = node.check_network()
            && error.is::<Unusable>()
        {
            return Err(error.context(node.to_string()));
        }
        let files = blocks_dir.map(|folder| {
            let node_tip = node.as_ref().and_then(|node| node.best_hash().ok());
            BlockFiles::open(folder, &network, node_tip, &run.budget, run.stop)
        });
        let files = files.transpose()?;
        let index_bytes = files.as_ref().map_or(0, BlockFiles::bytes);
        run.budget.key_bytes = run.budget.key_bytes.saturating_sub(index_bytes).max(run.budget.key_bytes / 8);
        let snapshot = self.snapshot.clone().map(|path| {
            let (network, budget, files, node) =
                (network.clone(), run.budget.clone(), files.clone(), node.clone());
            Box::new(move || {
                if !path.exists() {
                    refuse!("there is no file {}", path.display(); "check the path given to --snapshot");
                }
                let locate = |hash: &Hash| locate(hash, files.as_ref(), node.as_ref());
                Ok(Box::new(SnapshotImport::open(&path, &network, &budget, locate)?) as Box<dyn SnapshotFile>)
            }) as Box<_>
        });
        let history = files.map(|files| Box::new(files) as Box<dyn History>);
        Ok(Job {
            snapshot,
            ..Job::new(Bitcoin::new(network), history, node.map(|node| node.node_set(sync.once)))
        })
    }
}

fn locate(hash: &Hash, files: Option<&BlockFiles>, node: Option<&RpcNode>) -> Whereabouts {
    let in_files = files.map(|files| files.locate(hash)).unwrap_or_default();
    if in_files.height.is_none()
        && let Some(node) = node
        && let Ok(at_node) = node.locate(hash)
    {
        return at_node;
    }
    in_files
}
