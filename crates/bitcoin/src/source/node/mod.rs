//! A running Bitcoin Core, SV Node or Teranode.

mod client;
mod download;
mod feed;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use chainsink_engine::{
    Budget, Feed, Node, NodeSet, Point, PollingFeed, Stop, TipRule, Unusable, until_stopped,
};
use serde::Deserialize;
use serde_json::json;

use self::client::{Client, Cookie, Server};
use self::feed::PolledRpcNode;
use super::Whereabouts;
use crate::hash::{Hash, from_hex, to_hex};
use crate::network::Network;

/// No block is final, but a deeper fork is more likely a wrong node, and is left to the user.
pub const DEEPEST_FORK: u64 = 1000;
const TIP_BLOCKS: u64 = 6;
const BLOCKS_IN_FLIGHT: usize = 4;

/// How to reach a node.
pub struct Access<'a> {
    pub rpc: &'a str,
    pub cookie: Option<&'a Path>,
    /// Teranode's asset server.
    pub asset: Option<&'a str>,
    /// The node's blocks folder, beside which its cookie may lie.
    pub blocks_dir: Option<&'a Path>,
}

#[derive(Clone)]
pub struct RpcNode(Arc<Shared>);

struct Shared {
    client: Arc<Client>,
    asset: Option<Server>,
    network: Network,
    budget: Budget,
}

#[derive(Deserialize)]
struct HeaderFacts {
    height: u64,
    previousblockhash: Option<String>,
}

#[derive(Deserialize)]
struct ChainTip {
    hash: String,
    height: u64,
    branchlen: u64,
    status: String,
}

/// Where to look for a cookie that was not named. Only a node on this machine can have one there.
fn usual_cookies(server: &Server, blocks_dir: Option<&Path>, network: &Network) -> Vec<PathBuf> {
    if !server.url.is_local() || server.has_login() {
        return Vec::new();
    }
    let beside_blocks = blocks_dir
        .into_iter()
        .flat_map(|named| [named.join(network.folder), named.to_owned(), named.join("..")]);
    let in_home = std::env::home_dir().map(|home| home.join(".bitcoin").join(network.folder));
    beside_blocks.chain(in_home).map(|folder| folder.join(".cookie")).collect()
}

fn parse_hash(text: &str) -> Result<Hash> {
    from_hex(text).context("it sent a hash that is not 64 hex digits")
}

impl RpcNode {
    /// Once `stop` fires, nothing waits for the node any more.
    pub fn new(access: &Access<'_>, network: &Network, budget: &Budget, stop: &Stop) -> Result<Self> {
        let server = Server::parse(access.rpc, "--rpc")?;
        let cookie = match access.cookie {
            Some(path) => Cookie::Named(path.to_owned()),
            None => Cookie::Sought(usual_cookies(&server, access.blocks_dir, network)),
        };
        let asset = access.asset.map(|url| Server::parse(url, "--asset-url")).transpose()?;
        let client = Arc::new(Client::new(server, cookie, stop.clone()));
        Ok(Self(Arc::new(Shared { client, asset, network: network.clone(), budget: budget.clone() })))
    }

    pub fn node_set(&self, once: bool) -> NodeSet {
        NodeSet {
            nodes: vec![Box::new(self.clone())],
            finality: DEEPEST_FORK,
            tip_rule: TipRule::NewestBlocks(TIP_BLOCKS),
            once,
        }
    }

    /// Returns the node's height. Another network's node is [`Unusable`].
    pub fn check_network(&self) -> Result<u64> {
        let node_height = self.tip_height()?;
        for height in self.0.network.landmarks().filter(|&height| height <= node_height) {
            if let Some(hash) = self.hash_at(height)? {
                self.0.network.check_block(height, &hash).context(Unusable)?;
            }
        }
        Ok(node_height)
    }

    pub fn best_hash(&self) -> Result<Hash> {
        parse_hash(&self.0.client.call::<String>("getbestblockhash", json!([]))?.context("it has no tip")?)
    }

    pub fn locate(&self, hash: &Hash) -> Result<Whereabouts> {
        Ok(Whereabouts { reach: Some(self.tip_height()?), height: self.height_of(hash)? })
    }

    fn tip_height(&self) -> Result<u64> {
        self.height_of(&self.best_hash()?)?.context("it lacks its own tip")
    }

    fn height_of(&self, hash: &Hash) -> Result<Option<u64>> {
        Ok(self.header(hash)?.map(|header| header.height))
    }

    fn header(&self, hash: &Hash) -> Result<Option<HeaderFacts>> {
        self.0.client.call("getblockheader", json!([to_hex(hash), true]))
    }

    fn hash_at(&self, height: u64) -> Result<Option<Hash>> {
        self.0.client.call::<String>("getblockhash", json!([height]))?.as_deref().map(parse_hash).transpose()
    }

    /// Whether a block that follows the node's tip is on a branch that it calls invalid.
    fn rejects(&self, height: u64, hash: &Hash) -> Result<bool> {
        let tips: Vec<ChainTip> = self.0.client.call("getchaintips", json!([]))?.unwrap_or_default();
        for tip in tips.iter().filter(|tip| {
            tip.status == "invalid" && tip.height.checked_sub(tip.branchlen) == height.checked_sub(1)
        }) {
            let mut block = parse_hash(&tip.hash)?;
            for _ in height..tip.height {
                let parent = self.header(&block)?.and_then(|header| header.previousblockhash);
                block = parse_hash(&parent.context("it lacks a header of a branch that it lists")?)?;
            }
            if block == *hash {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl fmt::Display for RpcNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the node at {}", self.0.client.server)
    }
}

impl Node for RpcNode {
    fn connect(&self, known: &[Option<Point>], stop: &Stop) -> Result<Box<dyn Feed>> {
        let node = self.clone();
        let node_height = until_stopped(stop, move || node.check_network())?;
        Ok(Box::new(PollingFeed::new(PolledRpcNode::new(self.clone(), node_height), known)))
    }

    fn is_trusted(&self) -> bool {
        true
    }
}
