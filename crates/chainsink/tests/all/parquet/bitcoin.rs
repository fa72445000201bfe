//! Bitcoin, from block files, a snapshot and a node.

use std::fs;

use bitcoin::{Block, OutPoint};
use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{BlockFiles, Chain, DumpFormat, Flavour, REGTEST_MAGIC, forge};
use chainsink_testkit::command::Invocation;

use super::support::{Lake, database_of};

impl Lake {
    fn bitcoin(&self, flavour: Flavour) -> Invocation {
        self.command(&["sync", "bitcoin", "--network", flavour.network()])
    }

    pub fn bitcoin_files(&self, flavour: Flavour, blocks: &[Block]) -> Invocation {
        let folder = tempfile::tempdir_in(self.chainsink.home()).unwrap().keep();
        let mut files = BlockFiles::create(&folder, None).unwrap();
        files.magic = REGTEST_MAGIC;
        files.append(blocks).unwrap();
        self.bitcoin(flavour).arg("--blocks-dir").arg(folder)
    }
}

#[test]
fn the_newest_blocks_of_the_files_are_left_out_and_a_deeper_fork_is_refused() {
    let (lake, chain) = (Lake::new(), Chain::new(1, Flavour::Btc, 130, 12));
    let sync = |blocks| lake.fill(lake.bitcoin_files(Flavour::Btc, blocks)).arg("--partition-blocks=50");
    sync(&chain.blocks).succeeds();
    assert_eq!(lake.height(), None, "no block is 1,000 deep");

    let loser = chain.fork_at(115, 1).grown(6, 12);
    sync(&loser.blocks).arg("--finality=6").succeeds();
    assert_eq!(lake.height(), Some(115));
    sync(&chain.blocks).arg("--finality=6").succeeds();
    let database = database_of(lake.bitcoin_files(Flavour::Btc, chain.up_to(124)));
    lake.assert_equals(&database);
    assert_ne!(database.query("SELECT count(witness) FROM input"), "0");

    let deep = loser.clone().grown(20, 1);
    sync(&deep.blocks).arg("--finality=6").is_refused("taken as final", "new folder");
    let node = MockNode::new(Program::Core, &deep.blocks);
    let from_node = lake.bitcoin(Flavour::Btc).args(node.password_flags()).args(["--once", "--finality=6"]);
    lake.fill(from_node).is_refused("lacks block 124", "new folder");
    assert_eq!(lake.height(), Some(124));
}

#[test]
fn a_node_goes_on_from_a_snapshot_in_a_later_run() {
    const BASE: u32 = 112;
    let (lake, chain) = (Lake::new(), Chain::new(5, Flavour::Btc, 126, 20));
    let (dump, base) = (lake.chainsink.home().join("utxo.dat"), chain.blocks[BASE as usize].block_hash());
    fs::write(&dump, DumpFormat::Core28.encode(REGTEST_MAGIC, base, chain.ledger_at(BASE).records()))
        .unwrap();
    let from_snapshot = || lake.bitcoin(Flavour::Btc).arg("--snapshot").arg(&dump);
    lake.fill(from_snapshot()).succeeds();
    assert_eq!(lake.height(), Some(BASE.into()));

    let node = MockNode::new(Program::Core, &chain.blocks);
    let from_node = || from_snapshot().args(node.password_flags()).arg("--once");
    lake.fill(from_node()).arg("--finality=6").succeeds();
    lake.assert_equals(&database_of(from_node().arg("--stop-at-height=120")));

    fs::remove_file(lake.checkpoint()).unwrap();
    lake.fill(from_node()).is_refused("cannot read the checkpoint", "new folder");
}

#[test]
fn blocks_that_are_held_back_may_be_large_and_may_lose_to_a_fork() {
    let (lake, mut chain) = (Lake::new(), Chain::new(1, Flavour::Btc, 140, 2));
    chain.push(|generator| generator.grow_with_ballast(15, 20_000));
    let loser = chain.fork_at(141, 1).grown(4, 2);
    let winner = chain.grown(9, 2);
    let node = MockNode::new(Program::Core, &loser.blocks);
    let sync = lake.bitcoin(Flavour::Btc).args(node.password_flags());
    let mut running = lake.fill(sync).args(["--finality=6", "--publish-minutes=0"]).spawn();
    lake.await_height(&mut running, 139);
    node.switch_to(&winner.blocks);
    lake.await_height(&mut running, 144);
    running.interrupt().success();
    lake.assert_equals(&database_of(lake.bitcoin_files(Flavour::Btc, winner.up_to(144))));
}

#[test]
fn a_repeated_coinbase_is_found_by_the_documented_join() {
    let reward = || vec![forge::output(5_000_000_000, [0x51])];
    let coinbase = |height| forge::coinbase(height, b"/forged/", reward());
    let spend = forge::spend([OutPoint::new(coinbase(1).compute_txid(), 0)], reward());
    let mut blocks = vec![forge::genesis()];
    for txs in [vec![coinbase(1)], vec![coinbase(2)], vec![coinbase(1)], vec![coinbase(4), spend]] {
        blocks.push(forge::block(&blocks.last().unwrap().header, txs));
    }
    let lake = Lake::new();
    lake.fill(lake.bitcoin_files(Flavour::Btc, &blocks)).arg("--finality=0").succeeds();
    let database = database_of(lake.bitcoin_files(Flavour::Btc, &blocks));
    assert_eq!(database.query("SELECT count(spent_by_tx_id) FROM output"), "2");
    lake.assert_equals(&database);
}

#[test]
fn a_block_larger_than_the_memory_stays_within_it() {
    const MEMORY: u64 = 64_000_000;
    const BALLAST: usize = 20_000;
    let (lake, mut chain) = (Lake::new(), Chain::new(1, Flavour::Bsv, 120, 12));
    chain.push(|generator| generator.grow_with_ballast(3 * MEMORY as usize / 2 / BALLAST, BALLAST));
    let sync = lake.fill(lake.bitcoin_files(Flavour::Bsv, &chain.blocks)).arg("--finality=0");
    let (mut running, mut peak) = (sync.option("--memory", format!("{MEMORY}B")).spawn(), None);
    running.wait_until("it is done", |running| {
        peak = peak.max(running.peak_rss());
        running.stderr().contains("done in")
    });
    assert!(peak.unwrap() <= MEMORY, "it held {peak:?} bytes");
    let status = lake.fill(lake.command(&["status", "--json"])).succeeds().stdout;
    let outputs: usize = chain.blocks.iter().flat_map(|block| &block.txdata).map(|tx| tx.output.len()).sum();
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&status).unwrap()["tables"]["output"]["rows"],
        outputs
    );
}

#[test]
fn files_are_closed_at_their_size_and_no_block_is_split() {
    let (lake, mut chain) = (Lake::new(), Chain::new(1, Flavour::Bsv, 110, 12));
    (0..40).for_each(|_| chain.push(|generator| generator.grow_with_ballast(15, 20_000)));
    let sync = || lake.bitcoin_files(Flavour::Bsv, &chain.blocks);
    lake.fill(sync()).args(["--finality=0", "--memory=64MB", "--file-size=500KB"]).succeeds();
    let manifest = lake.manifest();
    let heights = |end: &str| {
        Vec::from_iter(
            manifest["ranges"].as_array().unwrap().iter().map(|range| range[end].as_u64().unwrap()),
        )
    };
    let (firsts, lasts) = (heights("first_height"), heights("last_height"));
    assert!(
        firsts.len() > 1 && lasts.iter().zip(&firsts[1..]).all(|(last, next)| last + 1 == *next),
        "{firsts:?} {lasts:?}"
    );
    lake.assert_equals(&database_of(sync()));
}
