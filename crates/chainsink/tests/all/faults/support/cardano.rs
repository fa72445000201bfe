//! `sync cardano`, from files or not, and from a node by either protocol.

use std::path::PathBuf;

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Chainsink, Invocation};

use super::plan::Phase;
use super::reader::{assert_whole_blocks, chain_query};
use super::scenario::{Node, Pace, Scenario};
use super::server::Contents;
use super::world::{COUNTED, World};

const TRANSACTIONS: u64 = 2_000;
/// Fewer than the schema has, so that some build is always left to hold.
const MOST_INDEXES: u64 = 120;

pub struct Cardano {
    world: World,
    history: usize,
    files: Option<PathBuf>,
    by_socket: bool,
}

impl Cardano {
    /// Seeds 0 and 1 give both sources and both protocols, and any four in a row every mix of them.
    pub fn new(seed: u64) -> Self {
        let world = World::new(seed, TRANSACTIONS);
        let history = world.blocks.len() * 9 / 10;
        Self {
            files: ((seed & 3).count_ones() != 1).then(|| world.files(history)),
            by_socket: seed & 1 == 0,
            history,
            world,
        }
    }
}

impl Scenario for Cardano {
    fn database(&self) -> &str {
        &self.world.database
    }

    fn phases(&self) -> &'static [Phase] {
        &[Phase::Loading, Phase::Indexing, Phase::Following]
    }

    fn pace(&self, phase: Phase) -> Pace {
        match phase {
            Phase::Indexing => Pace { step: 4..=18, most: MOST_INDEXES },
            _ => Pace { step: 20..=80, most: self.history as u64 - 1 },
        }
    }

    fn command(&self, chainsink: &Chainsink) -> Invocation {
        self.world.sync(chainsink, self.files.as_deref(), self.by_socket)
    }

    fn node(&mut self) -> Option<&mut dyn Node> {
        Some(&mut self.world)
    }

    fn readers_query(&self) -> String {
        chain_query("tx_out", "consumed_by_tx_id", &COUNTED)
    }

    fn assert_seen_whole(&self, answers: &[String]) {
        assert_whole_blocks(answers, |tip| {
            let [txs, inputs, outputs, assets] = self.world.rows[tip];
            vec![inputs, txs, inputs, outputs, assets]
        });
    }

    fn assert_ended_well(&self, server: &PrivateServer) {
        Contents::of(server, self.database()).assert_same(&self.world.straight_load(server));
        assert_eq!(self.world.node.violations(), [""; 0]);
    }
}
