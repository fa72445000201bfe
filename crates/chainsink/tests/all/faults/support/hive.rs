//! `sync hive`: from a log and a node, or from a node alone, which pages, fails and gives stale answers.

use std::collections::HashMap;
use std::path::PathBuf;

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Chainsink, Invocation};
use chainsink_testkit::hive::node::{ANY, MockNode, Trouble, VIRTUAL_OPS};
use chainsink_testkit::hive::{BlockLog, Chain, Totals};
use tempfile::TempDir;

use super::dice::Dice;
use super::plan::Phase;
use super::reader::assert_whole_blocks;
use super::scenario::{K, Node, Pace, SMALL, Scenario};
use super::server::Contents;

/// The last block in the log, and irreversible from the start.
const HISTORY: u32 = 210;
const TIP: u32 = 250;
const TRANSACTIONS: usize = 20;
/// Fewer than the schema has, so that some build is always left to hold.
const MOST_INDEXES: u64 = 6;

pub struct Hive {
    chain: Chain,
    node: MockNode,
    /// By the id of every block on any branch, up to and with it.
    totals: HashMap<String, Totals>,
    log: Option<PathBuf>,
    _folder: TempDir,
    dice: Dice,
}

impl Hive {
    /// Any two seeds in a row give both sources.
    pub fn new(seed: u64) -> Self {
        let chain = Chain::new(seed, TIP, TRANSACTIONS);
        let (node, folder) = (MockNode::new(&chain.blocks), TempDir::with_prefix("chainsink-test-").unwrap());
        node.shorten_pages(60, 500);
        let format = BlockLog { compressed: true, ..BlockLog::default() };
        let log =
            (seed & 1 == 0).then(|| format.write(folder.path(), chain.up_to(HISTORY).to_vec()).unwrap());
        let mut scenario =
            Self { chain, node, totals: HashMap::new(), log, _folder: folder, dice: Dice(seed) };
        scenario.count_from(1);
        scenario
    }

    fn count_from(&mut self, first: u32) {
        for number in first..=self.chain.height() {
            self.totals
                .insert(hex::encode(self.chain.block(number).id), Totals::of(self.chain.up_to(number)));
        }
    }
}

impl Scenario for Hive {
    fn database(&self) -> &str {
        "hive_mirrornet"
    }

    fn phases(&self) -> &'static [Phase] {
        &[Phase::Loading, Phase::Indexing, Phase::Following]
    }

    fn pace(&self, phase: Phase) -> Pace {
        match phase {
            Phase::Indexing => Pace { step: 0..=1, most: MOST_INDEXES },
            _ => Pace { step: 15..=40, most: (HISTORY - 1).into() },
        }
    }

    fn command(&self, chainsink: &Chainsink) -> Invocation {
        let log = self.log.as_ref().map(|log| format!("--block-log={}", log.display()));
        chainsink.command(["sync", "hive", "--api", &self.node.url()]).args(log).args(SMALL)
    }

    fn node(&mut self) -> Option<&mut dyn Node> {
        Some(self)
    }

    fn readers_query(&self) -> String {
        format!(
            "SELECT DISTINCT stage, encode(hash, 'hex'),
                 (SELECT encode(hash, 'hex') FROM hive.blocks_view ORDER BY num DESC LIMIT 1), ({})
             FROM chainsink.state, chainsink.cursor WHERE hash IS NOT NULL",
            Totals::query("")
        )
    }

    fn assert_seen_whole(&self, answers: &[String]) {
        assert_whole_blocks(answers, |tip| self.totals[tip].counts().map(|count| count as u64).to_vec());
    }

    fn assert_ended_well(&self, server: &PrivateServer) {
        let calm = MockNode::new(&self.chain.blocks);
        let straight = Contents::after(server, |chainsink| {
            chainsink.command(["sync", "hive", "--once", "--api", &calm.url()])
        });
        Contents::of(server, self.database()).assert_same(&straight);
    }
}

impl Node for Hive {
    fn grow(&mut self, blocks: u64) {
        let first = self.chain.height() + 1;
        for _ in 0..blocks {
            self.chain.push(self.dice.roll(0..=12) as usize, |_| {});
        }
        self.count_from(first);
        if self.node.troubles_left() == 0 && self.dice.one_in(4) {
            let trouble = if self.dice.one_in(2) { Trouble::Busy } else { Trouble::Behind(K as u32) };
            self.node.trouble(if self.dice.one_in(2) { ANY } else { VIRTUAL_OPS }, trouble, 1);
        }
        self.node.switch_to(&self.chain.blocks);
    }

    /// It stays above the irreversible mark, which trails by more than the deepest fork.
    fn fork(&mut self, depth: u64) {
        self.chain = self.chain.fork_at(self.chain.height() - depth as u32, self.totals.len() as u64);
        self.grow(depth + 1);
    }

    fn drop_connections(&mut self) {
        self.node.trouble(ANY, Trouble::CutShort, 1);
        self.node.drop_connections();
    }

    fn stop(&mut self) {
        self.node.stop();
    }

    fn start(&mut self) {
        self.node.start();
    }

    fn tip(&self) -> String {
        hex::encode(self.chain.tip().id)
    }
}
