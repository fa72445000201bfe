//! What the tests share.

#[allow(dead_code, reason = "shared with the tests of history")]
#[path = "../../history/support/gate.rs"]
pub mod gate;
pub mod http;
pub mod sample;
pub mod scene;

use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use chainsink_testkit::cardano::{Block, MAGIC};
use chainsink_testkit::command::Invocation;
use chainsink_testkit::node::MockNode;
use chainsink_testkit::postgres::TestDatabase;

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

/// A folder of the real data beside the checkout. If it is absent, says that the test is skipped.
pub fn shared(path: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    if folder.is_dir() {
        return Some(folder);
    }
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Not `eprintln!`, whose output the test harness hides.
    let _ = writeln!(std::io::stderr(), "skipped {test}: ../shared is absent");
    None
}

/// The height of the last block, if there are tables and they hold one.
pub fn height(database: &TestDatabase) -> Option<u64> {
    database.try_query("SELECT max(block_no) FROM block").ok()?.parse().ok()
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}
