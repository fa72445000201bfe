//! A generated chain through all eras, and what an undisturbed load makes of it.

use std::sync::LazyLock;

use chainsink_testkit::cardano::{Block, Chain, ChainSpec, Network, Totals};
use chainsink_testkit::command::{Digests, assert_same, digests};
use chainsink_testkit::postgres::TestDatabase;

use super::node::Node;
use super::structure;

pub static SAMPLE: LazyLock<Sample> = LazyLock::new(|| Sample::new(&ChainSpec::new(7, 3_000)));

static STRAIGHT: LazyLock<(Digests, String)> = LazyLock::new(|| {
    let database = SAMPLE.node().load();
    (digests(&database), structure(&database))
});

pub struct Sample {
    pub network: Network,
    pub blocks: Vec<Block>,
    pub totals: Totals,
}

impl Sample {
    pub fn new(spec: &ChainSpec) -> Self {
        let mut chain = Chain::new(spec);
        let blocks = chain.by_ref().collect();
        Self { network: chain.network().clone(), blocks, totals: chain.totals().clone() }
    }

    pub fn node(&self) -> Node {
        Node::new(&self.network, &self.blocks)
    }

    /// The height that is this far along the chain.
    pub fn height_at(&self, percent: u64) -> u64 {
        self.blocks.last().unwrap().height * percent / 100
    }

    pub fn up_to(&self, height: u64) -> &[Block] {
        &self.blocks[..self.blocks.partition_point(|block| block.height <= height)]
    }
}

#[track_caller]
pub fn assert_holds_the_sample(database: &TestDatabase) {
    assert_same(&digests(database), &STRAIGHT.0);
    assert_eq!(structure(database), STRAIGHT.1);
}

/// The same rows as from files that end at this height.
#[track_caller]
pub fn assert_holds_the_sample_up_to(database: &TestDatabase, height: u64) {
    assert_same(&digests(database), &Node::new(&SAMPLE.network, SAMPLE.up_to(height)).digests());
}
