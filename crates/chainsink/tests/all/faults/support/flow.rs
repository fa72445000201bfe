//! `sync flow`: with or without execution data, receipt calls and streams. Its blocks never fork, but results do.

use std::collections::HashMap;

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Chainsink, Invocation};
use chainsink_testkit::flow::node::MockNode;
use chainsink_testkit::flow::{Chain, Fork, Spec, Totals};

use super::dice::Dice;
use super::plan::Phase;
use super::reader::assert_whole_blocks;
use super::scenario::{Node, Pace, SMALL, Scenario};
use super::server::Contents;

const HISTORY: u64 = 250;
/// Fewer than the schema has, so that some build is always left to hold.
const MOST_INDEXES: u64 = 12;

pub struct Flow {
    chain: Chain,
    node: MockNode,
    rivals: u8,
    dice: Dice,
}

impl Flow {
    /// Any four seeds in a row give an old node and a current one, each with and without execution data.
    pub fn new(seed: u64) -> Self {
        let chain = Chain::new(Spec { transactions: 8, ..Spec::new(seed) }).grown(HISTORY);
        chain.seal(chain.finalized());
        let node = MockNode::with(&chain, |node| {
            node.lacks_execution_data = seed & 1 == 1;
            (node.lacks_receipt_calls, node.lacks_streams) = (seed & 2 == 2, seed & 2 == 2);
            (node.stale_one_in, node.stale_by) = (Some(50), 5);
            node.streams_repeat_every = Some(7);
            node.prefers_rivals = true;
        });
        Self { chain, node, rivals: 0, dice: Dice(seed) }
    }
}

impl Scenario for Flow {
    fn database(&self) -> &str {
        "flow_emulator"
    }

    fn phases(&self) -> &'static [Phase] {
        &[Phase::Loading, Phase::Indexing, Phase::Following]
    }

    fn pace(&self, phase: Phase) -> Pace {
        match phase {
            Phase::Indexing => Pace { step: 0..=2, most: MOST_INDEXES },
            _ => Pace { step: 15..=40, most: HISTORY - 50 },
        }
    }

    fn command(&self, chainsink: &Chainsink) -> Invocation {
        // A forest so small that the deepest forks fill it.
        chainsink.command(["sync", "flow", "--access", &self.node.url(), "--forest-blocks", "10"]).args(SMALL)
    }

    fn node(&mut self) -> Option<&mut dyn Node> {
        Some(self)
    }

    fn readers_query(&self) -> String {
        format!(
            "SELECT DISTINCT stage, encode(hash, 'hex'), (SELECT encode(hash, 'hex') FROM block ORDER BY id DESC LIMIT 1), totals.*
             FROM chainsink.state, chainsink.cursor, ({}) AS totals WHERE hash IS NOT NULL",
            Totals::query()
        )
    }

    fn assert_seen_whole(&self, answers: &[String]) {
        let (mut totals, mut figures) = (Totals::default(), HashMap::new());
        for height in self.chain.root()..=self.chain.sealed() {
            totals = totals.and(&self.chain, height..=height);
            figures.insert(hex::encode(self.chain.block_id(height)), totals.figures());
        }
        assert_whole_blocks(answers, |tip| figures[tip].clone());
    }

    fn assert_ended_well(&self, server: &PrivateServer) {
        let calm = MockNode::new(&self.chain);
        let straight = Contents::after(server, |chainsink| {
            chainsink.command(["sync", "flow", "--once", "--access", &calm.url()])
        });
        Contents::of(server, self.database()).assert_same(&straight);
    }
}

impl Node for Flow {
    /// Seals at least one block if it adds any.
    fn grow(&mut self, blocks: u64) {
        if blocks > 0 {
            self.chain.grow(blocks);
            let unsealed = self.chain.sealed() + 1..=self.chain.finalized();
            self.chain.seal(self.dice.roll(unsealed));
        }
    }

    /// Two executors agree on wrong results for so many blocks. They stand until a seal comes for the first.
    fn fork(&mut self, depth: u64) {
        self.chain.seal(self.chain.finalized());
        let first = self.chain.sealed() + 1;
        while self.chain.finalized() < first + depth {
            self.chain.finalize();
        }
        (first..first + depth)
            .for_each(|height| self.chain.execute(height, Fork::Rival(self.rivals), &[2, 3]));
        self.chain.finalize();
        self.rivals += 1;
    }

    fn drop_connections(&mut self) {
        self.node.start();
    }

    fn stop(&mut self) {
        self.node.stop();
    }

    fn start(&mut self) {
        self.node.start();
    }

    fn tip(&self) -> String {
        hex::encode(self.chain.block_id(self.chain.sealed()))
    }
}
