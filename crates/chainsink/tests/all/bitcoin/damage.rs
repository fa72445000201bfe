//! No row of a damaged block is ever stored, whether it comes from a file or a node.

use bitcoin::{Amount, Block, OutPoint, Witness};
use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{Chain, Flavour, forge};

use super::support::scene::Scene;
use super::support::{OP_TRUE, SUBSIDY, extend, sample};
use crate::support::assert_says;

const DAMAGED: u32 = 110;

type Damage = fn(&mut Block);

/// Each with what the error says of it. None changes the header.
const DAMAGES: [(Damage, &str); 4] = [
    (|block| block.txdata[3].output[0].value += Amount::ONE_SAT, "merkle root"),
    (|block| drop(block.txdata.pop()), "merkle root"),
    // Doubling the last of an odd number of transactions keeps the root.
    (|block| block.txdata.push(block.txdata[12].clone()), "merkle root"),
    (|block| block.txdata[5].input[0].witness = Witness::from_slice(&[b"another"]), "witnesses"),
];

fn damaged(chain: &Chain, damage: Damage) -> Vec<Block> {
    let mut blocks = chain.blocks.clone();
    damage(&mut blocks[DAMAGED as usize]);
    blocks
}

#[test]
fn a_damaged_block_in_a_file_is_named_and_the_load_goes_on_once_it_is_restored() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    for (damage, cause) in DAMAGES {
        let said = scene.load(&damaged(&chain, damage)).is_refused(cause, "restore").stderr;
        assert_says(&said, &format!("block {DAMAGED}"));
        assert_says(&said, "blk00000.dat");
        assert!(scene.height() < Some(DAMAGED));
    }
    scene.load(&chain.blocks).succeeds();
    scene.assert_holds(&chain.blocks);
}

#[test]
fn damage_early_in_a_long_block_is_not_taken_for_a_missing_output() {
    let (chain, scene) =
        (Chain::new(1, Flavour::Btc, DAMAGED - 1, 0).grown(1, 1_000), Scene::new(Flavour::Btc));
    // Its txid changes, and later transactions of the block spend it.
    let blocks = damaged(&chain, |block| block.txdata[1].version.0 += 1);
    assert_says(&scene.load(&blocks).is_refused("merkle root", "restore").stderr, "blk00000.dat");
    assert!(scene.height() < Some(DAMAGED));
}

#[test]
fn a_damaged_block_from_a_node_is_reported_and_fetched_again() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let node = MockNode::new(Program::Core, chain.up_to(DAMAGED - 1));
    let mut running = scene.follow(&node);
    for (damage, cause) in [DAMAGES[0], DAMAGES[3]] {
        node.reset_to(&damaged(&chain, damage));
        running.wait_until("it reports the damage", |running| running.stderr().contains(cause));
        assert_eq!(scene.height(), Some(DAMAGED - 1));
    }
    node.reset_to(&chain.blocks);
    scene.await_tip(&mut running, chain.tip());
    scene.assert_holds(&chain.blocks);
}

#[test]
fn a_block_without_its_proof_of_work_is_not_loaded() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let mut blocks = chain.up_to(DAMAGED).to_vec();
    let header = &mut blocks[DAMAGED as usize].header;
    while header.validate_pow(header.target()).is_ok() {
        header.nonce += 1;
    }
    assert_says(&scene.load(&blocks).succeeds().stderr, "proof of work");
    assert_eq!(scene.height(), Some(DAMAGED - 1));

    let node = MockNode::new(Program::Core, &blocks);
    let mut running = scene.sync().args(node.password_flags()).spawn();
    running.wait_until("it reports the block", |running| running.stderr().contains("proof of work"));
    assert_eq!(scene.height(), Some(DAMAGED - 1));
}

#[test]
fn a_block_that_spends_what_is_not_there_stops_the_load() {
    let mut blocks = vec![forge::genesis()];
    extend(&mut blocks, vec![forge::output(SUBSIDY, OP_TRUE)], Vec::new());
    let coin = OutPoint::new(blocks[1].txdata[0].compute_txid(), 0);
    let pay = |coin, value| forge::spend([coin], vec![forge::output(value, OP_TRUE)]);
    for (payments, cause) in [
        (vec![pay(OutPoint { vout: 1, ..coin }, 1)], "spends an output"),
        (vec![pay(coin, 1), pay(coin, 2)], "spends an output"),
        (vec![pay(coin, SUBSIDY + 1)], "spends only"),
    ] {
        let (scene, mut blocks) = (Scene::new(Flavour::Btc), blocks.clone());
        extend(&mut blocks, vec![forge::output(SUBSIDY, OP_TRUE)], payments);
        let said = scene.load(&blocks).is_refused(cause, "").stderr;
        assert_says(&said, "block 2");
        assert!(scene.height() < Some(2));
    }
}
