//! Cardano's sample chain, its mock node and its scene.

pub mod sample;
mod scene;

use std::ops::Deref;
use std::path::Path;

use chainsink_testkit::cardano::{Block, ImmutableWriter, MAGIC};
use chainsink_testkit::command::Invocation;
use chainsink_testkit::node::MockNode;
use chainsink_testkit::postgres::TestDatabase;

pub use scene::Scene;

#[derive(Clone, Copy, Debug)]
pub enum Via {
    Socket,
    Peer,
}

pub const BOTH: [Via; 2] = [Via::Socket, Via::Peer];

/// A mock node that fails the test if a client has departed from the specification.
pub struct Node(pub MockNode);

impl Node {
    pub fn new(blocks: &[Block]) -> Self {
        Self(MockNode::new(MAGIC, blocks))
    }
}

impl Deref for Node {
    type Target = MockNode;

    fn deref(&self) -> &MockNode {
        &self.0
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let violations = self.0.violations();
        assert!(violations.is_empty() || std::thread::panicking(), "{violations:#?}");
    }
}

pub trait Sources {
    fn node(self, node: &Node, via: Via) -> Self;

    fn files(self, db: &Path) -> Self;
}

impl Sources for Invocation {
    fn node(self, node: &Node, via: Via) -> Self {
        match via {
            Via::Socket => self.arg("--socket-path").arg(node.socket_path()),
            Via::Peer => self.option("--peer", node.peer()),
        }
    }

    fn files(self, db: &Path) -> Self {
        self.arg("--node-db").arg(db)
    }
}

/// Writes the blocks as a node's ImmutableDB.
pub fn write_db(db: &Path, security_parameter: u64, blocks: &[Block]) {
    let mut writer = ImmutableWriter::create(db, security_parameter).unwrap();
    blocks.iter().for_each(|block| writer.append(block).unwrap());
    writer.finish().unwrap();
}

/// The height of the last block, if there are tables and they hold one.
pub fn height(database: &TestDatabase) -> Option<u64> {
    database.try_query("SELECT max(block_no) FROM block").ok()?.parse().ok()
}
