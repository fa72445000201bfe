//! A generated chain that grows and forks, and the node that serves it.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use chainsink_server::PrivateServer;
use chainsink_testkit::cardano::{Block, Chain, ChainSpec, MAGIC, Network};
use chainsink_testkit::command::{Chainsink, Invocation};
use chainsink_testkit::node::MockNode;
use tempfile::TempDir;

use super::dice::Dice;
use super::scenario::{K, Node, SMALL};
use super::server::Contents;
use crate::support::cardano::write_db;
use crate::support::chainsink;

pub const COUNTED: [&str; 4] = ["tx", "tx_in", "tx_out", "ma_tx_out"];

type Forge = fn(&mut Chain, &mut Dice) -> Block;

fn small_block(chain: &mut Chain, dice: &mut Dice) -> Block {
    chain.grow(dice.roll(0..=8))
}

pub struct World {
    pub node: MockNode,
    /// What the private server calls this network's database.
    pub database: String,
    /// The winning chain.
    pub blocks: Vec<Block>,
    /// By the hash of every block on any branch: the generator's row counts up to and with it.
    pub rows: HashMap<String, [u64; COUNTED.len()]>,
    /// The generator after each block that a fork can start from.
    recent: VecDeque<Chain>,
    network: Network,
    config: PathBuf,
    folder: TempDir,
    dice: Dice,
}

impl World {
    /// A chain through all eras, and k more blocks.
    pub fn new(seed: u64, transactions: u64) -> Self {
        Self::of(&ChainSpec::new(seed, transactions))
    }

    pub fn of(spec: &ChainSpec) -> Self {
        let mut chain = Chain::new(spec);
        let network = Network { deepest_fork: Some(K), ..chain.network().clone() };
        let folder = TempDir::with_prefix("chainsink-test-").unwrap();
        let mut world = Self {
            node: MockNode::new(MAGIC, &[]),
            database: String::new(),
            blocks: Vec::new(),
            rows: HashMap::new(),
            recent: VecDeque::new(),
            config: network.write_config(folder.path()).unwrap(),
            network,
            folder,
            dice: Dice(spec.seed),
        };
        while let Some(block) = chain.next() {
            world.add(block, &chain);
        }
        world.recent.push_back(chain);
        world.grow(K);
        world.database = world.database_name();
        world
    }

    /// The name has a fingerprint of the genesis in it. A sync tells it, even one that finds no server.
    fn database_name(&self) -> String {
        let chainsink = chainsink();
        let nowhere = format!("postgresql:///none?host={}", chainsink.home().display());
        let log = self.sync(&chainsink, None, true).args(["--once", "--database", &nowhere]).run().stderr;
        let network = log.split_once("syncing cardano ").and_then(|(_, rest)| rest.split(' ').next());
        format!("cardano_{}", network.expect(&log))
    }

    fn grow_with(&mut self, blocks: u64, forge: Forge) {
        for _ in 0..blocks {
            let mut chain = self.recent.back().unwrap().clone();
            let block = forge(&mut chain, &mut self.dice);
            self.add(block, &chain);
            self.recent.push_back(chain);
        }
        self.recent.drain(..self.recent.len().saturating_sub(K as usize + 1));
        self.node.switch_to(&self.blocks);
    }

    /// Replaces the last `depth` blocks with a branch that is one longer.
    pub fn fork_with(&mut self, depth: u64, forge: Forge) {
        self.blocks.truncate(self.blocks.len() - depth as usize);
        self.recent.truncate(self.recent.len() - depth as usize);
        let parent = self.recent.back_mut().unwrap();
        *parent = parent.fork(self.rows.len() as u64);
        self.grow_with(depth + 1, forge);
    }

    fn add(&mut self, block: Block, chain: &Chain) {
        self.rows.insert(hex::encode(block.hash), COUNTED.map(|table| chain.totals().rows[table]));
        self.blocks.push(block);
    }

    /// Writes the first so many blocks as an ImmutableDB, and returns its folder.
    pub fn files(&self, blocks: usize) -> PathBuf {
        let db = tempfile::tempdir_in(&self.folder).unwrap().keep();
        write_db(&db, self.network.security_parameter, &self.blocks[..blocks]);
        db
    }

    pub fn sync(&self, chainsink: &Chainsink, files: Option<&Path>, by_socket: bool) -> Invocation {
        let mut sync =
            chainsink.command(["sync", "cardano"]).args(SMALL).arg("--node-config").arg(&self.config);
        if let Some(files) = files {
            sync = sync.arg("--node-db").arg(files);
        }
        match by_socket {
            true => sync.arg("--socket-path").arg(self.node.socket_path()),
            false => sync.option("--peer", self.node.peer()),
        }
    }

    /// From files alone.
    pub fn load(&self, chainsink: &Chainsink, files: &Path) -> Invocation {
        chainsink.sync(&self.config, files).args(SMALL)
    }

    /// What one undisturbed load of the winning chain gives.
    pub fn straight_load(&self, server: &PrivateServer) -> Contents {
        Contents::after(server, |chainsink| chainsink.sync(&self.config, &self.files(self.blocks.len())))
    }
}

impl Node for World {
    fn grow(&mut self, blocks: u64) {
        self.grow_with(blocks, small_block);
    }

    fn fork(&mut self, depth: u64) {
        self.fork_with(depth, small_block);
    }

    fn drop_connections(&mut self) {
        self.node.drop_connections();
    }

    fn stop(&mut self) {
        self.node.stop();
    }

    fn start(&mut self) {
        self.node.start();
    }

    fn tip(&self) -> String {
        hex::encode(self.blocks.last().unwrap().hash)
    }
}
