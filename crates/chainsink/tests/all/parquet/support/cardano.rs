//! Commands that read Cardano's sample chain.

use chainsink_testkit::cardano::{Block, MAGIC};
use chainsink_testkit::command::Invocation;
use chainsink_testkit::node::MockNode;

use super::Lake;
use crate::support::cardano::sample::NETWORK;
use crate::support::cardano::write_db;

pub fn node(blocks: &[Block]) -> MockNode {
    MockNode::new(MAGIC, blocks)
}

impl Lake {
    fn cardano(&self) -> Invocation {
        let config = self.chainsink.home().join("config.json");
        let config =
            if config.exists() { config } else { NETWORK.write_config(self.chainsink.home()).unwrap() };
        self.command(&["sync", "cardano"]).arg("--node-config").arg(config)
    }

    pub fn cardano_files(&self, blocks: &[Block]) -> Invocation {
        let db = tempfile::tempdir_in(self.chainsink.home()).unwrap().keep();
        write_db(&db, NETWORK.security_parameter, blocks);
        self.cardano().arg("--node-db").arg(db)
    }

    pub fn cardano_node(&self, node: &MockNode) -> Invocation {
        self.cardano().option("--peer", node.peer())
    }
}
