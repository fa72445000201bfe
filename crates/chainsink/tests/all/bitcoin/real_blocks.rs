//! Single mainnet blocks, each loaded on a forged snapshot of the outputs that it spends.

use std::collections::{BTreeMap, HashSet};
use std::fs;

use bitcoin::consensus::deserialize;
use bitcoin::hashes::Hash;
use bitcoin::{Block, BlockHash};
use chainsink_testkit::bitcoin::{DumpFormat, Flavour, Ledger, MAINNET_MAGIC, Record, SeedFormat, forge};

use super::support::scene::Scene;
use super::support::{OP_TRUE, shared};
use crate::support::assert_says;

const BSV_GENESIS_UPGRADE: u32 = 620_538;

/// Each transaction's first input from outside the block covers all that it pays.
fn spent_by(block: &Block, height: u32) -> Vec<Record> {
    let inside: HashSet<_> = block.txdata.iter().map(|tx| tx.compute_txid()).collect();
    let mut outputs = BTreeMap::<_, BTreeMap<_, _>>::new();
    for tx in &block.txdata[1..] {
        let mut unpaid: u64 = tx.output.iter().map(|output| output.value.to_sat()).sum();
        for spent in
            tx.input.iter().map(|input| input.previous_output).filter(|spent| !inside.contains(&spent.txid))
        {
            let output = forge::output(std::mem::take(&mut unpaid) + 1, OP_TRUE);
            outputs.entry(spent.txid).or_default().insert(spent.vout, output);
        }
    }
    let record = |(txid, outputs)| Record { txid, height, coinbase: false, outputs: Vec::from_iter(outputs) };
    outputs.into_iter().map(record).collect()
}

/// `recorded` is the block's hash; its transactions, inputs and outputs; its transactions with witnesses, its
/// taproot outputs, its largest transaction and its largest witness stack.
#[track_caller]
fn assert_loads(flavour: Flavour, height: u32, recorded: &str, miner: &str) {
    let Some(folder) = shared(if flavour == Flavour::Btc { "btc-blocks" } else { "bsv-blocks" }) else {
        return;
    };
    let blocks: [Block; 1] =
        [deserialize(&fs::read(folder.join(format!("{height}.block"))).unwrap()).unwrap()];
    let upgrade = (flavour == Flavour::Bsv).then_some(BSV_GENESIS_UPGRADE);
    let mut ledger = Ledger::starting_at(height, upgrade, spent_by(&blocks[0], height - 1));
    let (scene, parent) = (Scene::on_mainnet(flavour), blocks[0].header.prev_blockhash);
    let mut set = Vec::new();
    match flavour {
        Flavour::Btc => set = DumpFormat::Core28.encode(MAINNET_MAGIC, parent, ledger.records()),
        Flavour::Bsv => {
            let base = (parent, height - 1, BlockHash::from_byte_array([1; 32]));
            SeedFormat::default().write_set(&mut set, base, ledger.records()).unwrap();
        }
    }
    scene.load(&blocks).arg("--snapshot").arg(scene.file("forged", set)).succeeds();

    let found = scene.database.query(&format!(
        "SELECT concat_ws(' ', encode(hash, 'hex'), tx_count, count(*), (SELECT sum(output_count) FROM tx),
             count(DISTINCT tx_id) FILTER (WHERE witness IS NOT NULL),
             (SELECT count(*) FROM output WHERE script_type = 'p2tr'), (SELECT max(size) FROM tx),
             coalesce(max(cardinality(witness)), 0))
         FROM block, input WHERE height = {height} GROUP BY hash, tx_count"
    ));
    assert_eq!(found, recorded);
    assert_says(
        &scene.database.query(&format!("SELECT '<' || miner || '>' FROM block WHERE height = {height}")),
        miner,
    );
    scene.reference.assert_history(&scene.database, &ledger, height, &blocks);
    ledger.apply(&blocks[0]);
    scene.reference.assert_unspent(&scene.database, &ledger);
}

#[test]
fn a_block_with_a_transaction_of_840_kb_loads() {
    let recorded =
        "000000000000000012ea0ca9579299ec120e3f57e7c309216884872592b29970 420 20818 853 0 0 840022 0";
    assert_loads(Flavour::Btc, 367_891, recorded, "<七彩神仙鱼");
}

#[test]
fn a_full_block_from_before_segwit_loads() {
    let recorded =
        "0000000000000000025aff8be8a55df8f89c77296db6198f272d6577325d4069 1557 4887 3581 0 0 65244 0";
    assert_loads(Flavour::Btc, 413_567, recorded, "Mined by chenguanghai>");
}

#[test]
fn a_block_whose_only_witness_is_its_coinbases_loads() {
    let recorded =
        "000000000000000000917cba69f69b758fe396c8e30ae97bbcf08c4eb975e726 2020 5247 5146 1 0 28115 1";
    assert_loads(Flavour::Btc, 481_829, recorded, "</Bixin/>");
}

#[test]
fn a_block_that_is_mostly_witnesses_loads() {
    let recorded =
        "00000000000000000021868c2cefc52a480d173c849412fe81c4e5ab806f94ab 230 7033 472 104 0 65838 4";
    assert_loads(Flavour::Btc, 540_107, recorded, "</BTC.COM/>");
}

#[test]
fn a_block_with_a_witness_of_13_items_loads() {
    let recorded =
        "0000000000000000001602407ac49862a7bca9d00f7f402db20b7be2f5de59d2 3315 5055 8150 1341 0 17096 13";
    assert_loads(Flavour::Btc, 574_200, recorded, "</BTC.COM/>");
}

#[test]
fn a_block_with_one_slash_in_its_coinbase_loads() {
    let recorded =
        "000000000000000000000c835b2adcaedc20fdf6ee440009c249452c726dafae 2500 6518 6015 2065 0 170363 5";
    assert_loads(Flavour::Btc, 702_861, recorded, "</fr214");
}

#[test]
fn a_block_with_taproot_loads() {
    let recorded =
        "000000000000000000014ce9ba7c6760053c3c82ce6ab43d60afb101d3c8f1f1 4864 7973 10327 4806 2757 149366 5";
    assert_loads(Flavour::Btc, 866_342, recorded, "MARA Made in USA 🇺🇸");
}

#[test]
fn a_bsv_block_from_before_the_genesis_upgrade_loads() {
    let recorded = "0000000000000000065f5cd65ab43226317d3b1966eb9bf057467d156d34782f 26 26 51 0 0 347 0";
    assert_loads(Flavour::Bsv, 587_603, recorded, "[BSV]");
}

#[test]
fn bsv_blocks_from_after_it_load() {
    let recorded = "0000000000000000000988036522057056727ae85ad7cea92b2198418c9bb8f7 222 646 533 0 0 44144 0";
    assert_loads(Flavour::Bsv, 825_188, recorded, "</taal.com/>");
    let recorded = "000000000000000006f0fc3708a93be758307b16ea39f57c7e62026355cb6bf4 910 910 919 0 0 2500 0";
    assert_loads(Flavour::Bsv, 881_016, recorded, "</SA100/>");
}
