//! Which outputs are in the UTXO set.

use bitcoin::{Block, OutPoint};
use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{Flavour, GENESIS_UPGRADE, Ledger, forge};
use chainsink_testkit::command::{assert_same, digests};

use super::support::scene::Scene;
use super::support::{OP_TRUE, SUBSIDY, extend};

/// Blocks 1 and 3 have the same coinbase, as 91812 and 91842 do on mainnet. Block 4 spends it.
fn with_a_repeated_coinbase() -> Vec<Block> {
    let (mut blocks, reward) = (vec![forge::genesis()], || vec![forge::output(SUBSIDY, OP_TRUE)]);
    extend(&mut blocks, reward(), Vec::new());
    extend(&mut blocks, reward(), Vec::new());
    blocks.push(forge::block(&blocks[2].header, blocks[1].txdata.clone()));
    let repeated = OutPoint::new(blocks[1].txdata[0].compute_txid(), 0);
    extend(&mut blocks, reward(), vec![forge::spend([repeated], reward())]);
    blocks
}

#[test]
fn a_repeated_coinbase_replaces_the_first_and_a_rollback_brings_that_back() {
    let (blocks, scene) = (with_a_repeated_coinbase(), Scene::new(Flavour::Btc));
    let txid = blocks[1].txdata[0].compute_txid();
    let heights_in = |relation| {
        scene.database.query(&format!("SELECT height FROM {relation} WHERE txid = '\\x{txid}' ORDER BY 1"))
    };
    scene.load(&blocks).succeeds();
    assert_eq!(heights_in("tx"), "1\n3");
    assert_eq!(heights_in("tx JOIN output o ON o.tx_id = tx.id JOIN input ON output_id = o.id"), "3");
    for (tip, unspent) in [(4, ""), (3, "3"), (2, "1")] {
        scene.command(&["rollback"]).option("--to-height", tip).succeeds();
        assert_eq!(heights_in("utxo"), unspent);
        scene.assert_unspent(&Ledger::of(Flavour::Btc, &blocks[..=tip]));
    }
}

#[test]
fn a_repeated_coinbase_gives_the_same_rows_from_a_node_and_after_a_restart() {
    let [from_files, from_node, in_steps] = [(); 3].map(|()| Scene::new(Flavour::Btc));
    let blocks = with_a_repeated_coinbase();
    from_files.load(&blocks).succeeds();
    from_node.once(&MockNode::new(Program::Core, &blocks)).succeeds();
    for length in 3..=blocks.len() {
        in_steps.load(&blocks[..length]).succeeds();
    }
    assert_same(&digests(&from_node.database), &digests(&from_files.database));
    assert_same(&digests(&in_steps.database), &digests(&from_files.database));
}

#[test]
fn each_chain_leaves_out_of_its_set_what_its_own_node_does() {
    let scripts = [vec![0x6a, 1, 7], vec![0, 0x6a, 1, 7], vec![0x51; 10_000], vec![0x51; 10_001], Vec::new()];
    let mut blocks = vec![forge::genesis()];
    while blocks.len() <= GENESIS_UPGRADE as usize {
        let odd = scripts.iter().filter(|_| blocks.len() >= GENESIS_UPGRADE as usize - 1);
        let reward =
            odd.map(|script| forge::output(1, script.clone())).chain([forge::output(1, OP_TRUE)]).collect();
        extend(&mut blocks, reward, Vec::new());
    }
    for (flavour, before, after) in
        [(Flavour::Btc, "{1,2,4,5}", "{1,2,4,5}"), (Flavour::Bsv, "{2,4,5}", "{0,2,3,4,5}")]
    {
        let scene = Scene::new(flavour);
        scene.load(&blocks).succeeds();
        let kept = |height: u32| {
            scene
                .database
                .query(&format!("SELECT array_agg(index ORDER BY index) FROM utxo WHERE height = {height}"))
        };
        assert_eq!([0, GENESIS_UPGRADE - 1, GENESIS_UPGRADE].map(kept), ["", before, after]);
        scene.assert_holds(&blocks);
    }
}

#[test]
fn witness_programs_have_addresses_on_btc_and_none_on_bsv() {
    let program = |version: u8, length: u8| [vec![version, length], vec![0xab; length.into()]].concat();
    let scripts =
        [program(0, 20), program(0, 21), program(0x51, 32), program(0x60, 40), vec![0x51, 2, 0x4e, 0x73]];
    let mut blocks = vec![forge::genesis()];
    extend(&mut blocks, scripts.map(|script| forge::output(1, script)).to_vec(), Vec::new());
    for (flavour, types) in [(Flavour::Btc, "p2wpkh\np2tr\nwitness_unknown\nanchor"), (Flavour::Bsv, "")] {
        let scene = Scene::new(flavour);
        scene.load(&blocks).succeeds();
        assert_eq!(
            scene.database.query("SELECT script_type FROM utxo WHERE address IS NOT NULL ORDER BY index"),
            types
        );
        scene.assert_holds(&blocks);
    }
}
