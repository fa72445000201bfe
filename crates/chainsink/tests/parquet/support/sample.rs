//! A generated Cardano chain through all eras.

use std::sync::LazyLock;

use chainsink_testkit::cardano::{Block, Chain, ChainSpec, ImmutableWriter, MAGIC, Network};
use chainsink_testkit::command::Invocation;
use chainsink_testkit::node::MockNode;

use super::Lake;

/// The deepest fork. An epoch has about 20 blocks.
pub const K: u64 = 25;

static NETWORK: LazyLock<Network> =
    LazyLock::new(|| Network { deepest_fork: Some(K), ..generator().network().clone() });
pub static BLOCKS: LazyLock<Vec<Block>> = LazyLock::new(|| generator().collect());

fn generator() -> Chain {
    Chain::new(&ChainSpec::new(7, 3_000))
}

pub fn up_to(height: u64) -> &'static [Block] {
    &BLOCKS[..=BLOCKS.iter().position(|block| block.height == height).expect("a height of the sample")]
}

/// The sample up to the height `shared`, and other blocks from there to `tip`.
pub fn rival(shared: u64, tip: u64) -> Vec<Block> {
    let mut chain = generator();
    let mut blocks: Vec<_> = chain.by_ref().take(up_to(shared).len()).collect();
    blocks.extend(chain.fork(1).take_while(|block| block.height <= tip));
    blocks
}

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
        let mut writer = ImmutableWriter::create(&db, NETWORK.security_parameter).unwrap();
        blocks.iter().for_each(|block| writer.append(block).unwrap());
        writer.finish().unwrap();
        self.cardano().arg("--node-db").arg(db)
    }

    pub fn cardano_node(&self, node: &MockNode) -> Invocation {
        self.cardano().option("--peer", node.peer())
    }
}
