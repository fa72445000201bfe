//! `sync bitcoin`: from genesis or a snapshot, from files or not, and from each kind of node.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use chainsink_server::PrivateServer;
use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{
    BlockFiles, Chain, DumpFormat, Flavour, REGTEST_MAGIC, Record, SeedFormat, random_set,
};
use chainsink_testkit::command::{Chainsink, Invocation};
use tempfile::TempDir;

use super::dice::Dice;
use super::plan::Phase;
use super::reader::{assert_whole_blocks, chain_query};
use super::scenario::{Node, Pace, SMALL, Scenario};
use super::server::Contents;

const BASE: u32 = 110;
/// The last block in the files. No fork reaches down to it.
const HISTORY: u32 = 210;
const TIP: u32 = 250;
const PAYMENTS: usize = 30;
/// A block with so many travels in several pieces.
const MANY_PAYMENTS: usize = 300;
/// Outputs from no block, which make a snapshot several batches long.
const OLD_OUTPUTS: u64 = 20_000;
/// No piece of a snapshot has so many.
pub const OUTPUTS_IN_A_PIECE: u64 = 1_000;
/// The last build sees more than these, whichever others run beside it.
const MOST_INDEXES: u64 = 6;

/// Spent marks, transactions, inputs and outputs.
type Counts = [u64; 4];

pub struct Bitcoin {
    chain: Chain,
    node: MockNode,
    database: String,
    /// By the hash of every block on any branch, up to and with it.
    counts: HashMap<String, Counts>,
    snapshot: Option<PathBuf>,
    files: Option<PathBuf>,
    by_cookie: bool,
    folder: TempDir,
    dice: Dice,
}

impl Bitcoin {
    /// Any two seeds in a row give both starts, and any sixteen every mix of start, files and node.
    pub fn new(seed: u64) -> Self {
        let (has_snapshot, has_files) = (seed & 1 == 1, (seed & 3).count_ones() != 1);
        let program = Program::ALL[((seed / 4 + seed * 3) % 4) as usize];
        let chain = Chain::new(seed, program.flavour(), TIP, PAYMENTS);
        let mut scenario = Self {
            node: MockNode::new(program, &chain.blocks),
            database: format!("bitcoin_{}", chain.flavour.network()),
            counts: HashMap::new(),
            snapshot: None,
            files: None,
            by_cookie: program != Program::Teranode,
            folder: TempDir::with_prefix("chainsink-test-").unwrap(),
            dice: Dice(seed),
            chain,
        };
        scenario.snapshot = has_snapshot.then(|| scenario.write_snapshot(seed));
        scenario.files = has_files.then(|| scenario.write_files(HISTORY));
        scenario.count_from(if has_snapshot { BASE + 1 } else { 0 });
        scenario
    }

    fn write_snapshot(&mut self, seed: u64) -> PathBuf {
        let (flavour, blocks) = (self.chain.flavour, self.chain.up_to(BASE));
        let mut records: Vec<Record> = self.chain.ledger_at(BASE).records().cloned().collect();
        records.extend(random_set(seed, flavour, OLD_OUTPUTS, BASE));
        records.sort_by_key(|record| record.txid);
        let (base, outputs) =
            (blocks[BASE as usize].block_hash(), records.iter().map(|record| record.outputs.len()));
        self.counts.insert(base.to_string(), [0, records.len() as u64, 0, outputs.sum::<usize>() as u64]);
        if flavour == Flavour::Bsv {
            return SeedFormat::default().write(self.folder.path(), blocks, &records).unwrap().set;
        }
        let dump = self.folder.path().join("utxo.dat");
        fs::write(&dump, DumpFormat::Core28.encode(REGTEST_MAGIC, base, records.iter())).unwrap();
        dump
    }

    fn write_files(&self, height: u32) -> PathBuf {
        let folder = tempfile::tempdir_in(&self.folder).unwrap().keep();
        BlockFiles::create(&folder, None).unwrap().append(self.chain.up_to(height)).unwrap();
        folder
    }

    fn count_from(&mut self, height: u32) {
        for block in &self.chain.blocks[height as usize..] {
            let parent = self.counts.get(&block.header.prev_blockhash.to_string());
            let [mut marks, mut txs, mut inputs, mut outputs] = parent.copied().unwrap_or_default();
            for tx in &block.txdata {
                marks += if tx.is_coinbase() { 0 } else { tx.input.len() as u64 };
                txs += 1;
                inputs += tx.input.len() as u64;
                outputs += tx.output.len() as u64;
            }
            self.counts.insert(block.block_hash().to_string(), [marks, txs, inputs, outputs]);
        }
    }

    fn sync(&self, chainsink: &Chainsink, files: Option<&Path>) -> Invocation {
        let sources = [("--snapshot", self.snapshot.as_deref()), ("--blocks-dir", files)];
        let flags =
            sources.into_iter().filter_map(|(flag, path)| Some(format!("{flag}={}", path?.display())));
        chainsink.command(["sync", "bitcoin", "--network", self.chain.flavour.network()]).args(flags)
    }
}

impl Scenario for Bitcoin {
    fn database(&self) -> &str {
        &self.database
    }

    fn phases(&self) -> &'static [Phase] {
        &Phase::ALL[usize::from(self.snapshot.is_none())..]
    }

    fn pace(&self, phase: Phase) -> Pace {
        match phase {
            Phase::Importing => Pace { step: 1..=4, most: OLD_OUTPUTS / OUTPUTS_IN_A_PIECE },
            Phase::Indexing => Pace { step: 0..=1, most: MOST_INDEXES },
            _ if self.snapshot.is_some() => Pace { step: 5..=20, most: (HISTORY - BASE - 1).into() },
            _ => Pace { step: 15..=40, most: HISTORY.into() },
        }
    }

    fn command(&self, chainsink: &Chainsink) -> Invocation {
        let node = if self.by_cookie { self.node.cookie_flags() } else { self.node.password_flags() };
        self.sync(chainsink, self.files.as_deref()).args(SMALL).args(node)
    }

    fn node(&mut self) -> Option<&mut dyn Node> {
        Some(self)
    }

    fn readers_query(&self) -> String {
        chain_query("output", "spent_by_tx_id", &["tx", "input", "output"])
    }

    fn assert_seen_whole(&self, answers: &[String]) {
        assert_whole_blocks(answers, |tip| self.counts[tip].to_vec());
    }

    fn assert_ended_well(&self, server: &PrivateServer) {
        let files = self.write_files(self.chain.height());
        let straight = Contents::after(server, |chainsink| self.sync(chainsink, Some(&files)));
        Contents::of(server, &self.database).assert_same(&straight);
    }
}

impl Node for Bitcoin {
    fn grow(&mut self, blocks: u64) {
        let first = self.chain.height() + 1;
        for _ in 0..blocks {
            let payments = if self.dice.one_in(10) { MANY_PAYMENTS } else { self.dice.roll(0..=8) as usize };
            self.chain.push(|generator| generator.grow(payments));
        }
        self.count_from(first);
        self.node.switch_to(&self.chain.blocks);
    }

    /// The better chain may be higher, as high, or lower.
    fn fork(&mut self, depth: u64) {
        self.chain = self.chain.fork_at(self.chain.height() - depth as u32, self.counts.len() as u64);
        let length = self.dice.roll(depth - 1..=depth + 1).max(1);
        self.grow(length);
    }

    fn drop_connections(&mut self) {
        self.node.cut_bodies(1);
        self.node.drop_connections();
    }

    fn stop(&mut self) {
        self.node.stop();
    }

    fn start(&mut self) {
        self.node.start(self.dice.roll(0..=1) as usize);
    }

    fn tip(&self) -> String {
        self.chain.tip().to_string()
    }
}
