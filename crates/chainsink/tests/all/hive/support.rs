//! A scene for `sync hive`.

use std::path::PathBuf;
use std::sync::Arc;

use chainsink_testkit::command::{Invocation, Running};
use chainsink_testkit::hive::node::{MockNode, PROPERTIES};
use chainsink_testkit::hive::{Block, BlockLog, assert_holds};

use crate::support::scene::{self, Setup};

pub type Scene = scene::Scene<Hive>;

pub struct Hive;

impl Setup for Hive {
    type Height = u32;
}

impl Scene {
    pub fn new() -> Self {
        Self::with(|_| Hive)
    }

    /// After a finished load from a node that has these blocks.
    #[track_caller]
    pub fn holding(blocks: &[Arc<Block>]) -> Self {
        let scene = Self::new();
        scene.once(&MockNode::new(blocks)).succeeds();
        scene
    }

    /// Still without a source.
    pub fn sync(&self) -> Invocation {
        self.command(&["sync", "hive"])
    }

    pub fn once(&self, node: &MockNode) -> Invocation {
        self.sync().args(["--once", "--api", &node.url()])
    }

    /// Follows the nodes, with a monitor on loopback.
    pub fn start(&self, nodes: &[&MockNode]) -> Running {
        let flags = nodes.iter().map(|node| format!("--api={}", node.url()));
        self.sync().args(flags).args(["--listen", "127.0.0.1:0"]).spawn()
    }

    /// Writes a log in a new folder, and returns what `--block-log` is given.
    pub fn log(&self, format: &BlockLog, blocks: &[Arc<Block>]) -> PathBuf {
        format.write(&self.folder(), blocks.iter().cloned()).unwrap()
    }

    /// Returns when the database is indexed and ends with this block.
    #[track_caller]
    pub fn await_tip(&self, running: &mut Running, block: &Block) {
        let query = "SELECT encode(hash, 'hex') FROM hive.blocks_view
                     WHERE (SELECT stage FROM chainsink.state) = 'ready' ORDER BY num DESC LIMIT 1";
        self.await_answer(running, query, hex::encode(block.id));
    }

    /// The number of the last block, or 0.
    pub fn height(&self) -> u32 {
        let answer = self.database.try_query("SELECT max(num) FROM hive.blocks_view");
        answer.ok().and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    /// The rows of exactly these generated blocks.
    #[track_caller]
    pub fn assert_holds(&self, blocks: &[Arc<Block>]) {
        assert_holds(&self.database, blocks);
    }
}

/// Waits until chainsink has looked at the node as it is now, and has come back for another look.
#[track_caller]
pub fn await_a_look(running: &mut Running, node: &MockNode) {
    let looks = node.calls(PROPERTIES);
    running.wait_until("it has looked at the node", |_| node.calls(PROPERTIES) > looks + 2);
}
