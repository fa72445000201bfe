//! A node's blocks folder, however untidy, gives the rows of its best chain.

use std::fs;

use bitcoin::consensus::serialize;
use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{Chain, Flavour, REGTEST_MAGIC};
use chainsink_testkit::command::{assert_same, digests};

use super::support::scene::Scene;
use super::support::{PAYMENTS, TIP, sample};
use crate::support::assert_says;
use crate::support::gate::{Gate, Moment};

const KEY: Option<[u8; 8]> = Some(*b"\x9c\x01\x55\xe3\x00\x7a\xb2\x48");

#[test]
fn every_column_of_a_generated_chain_is_what_the_bitcoin_crate_makes_of_it() {
    // Some blocks are several pieces long, and the subsidy halves.
    for (flavour, script_types) in [(Flavour::Btc, 9), (Flavour::Bsv, 5)] {
        let chain = Chain::new(2, flavour, 155, 10).grown(3, 600);
        let scene = Scene::holding(&chain);
        scene.assert_holds(&chain.blocks);
        let found = scene.database.query("SELECT count(DISTINCT script_type) FROM output");
        assert_eq!(found, script_types.to_string());
        assert_eq!(
            scene.database.query("SELECT DISTINCT miner FROM block WHERE height > 0 ORDER BY 1"),
            "/Alder/\n/Birch Pool/\n/Damson/\n/cedar.example/"
        );
    }
}

#[test]
fn xor_arrival_order_stale_blocks_junk_and_unused_space_change_no_row() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let stale = chain.fork_at(108, 0).grown(4, PAYMENTS);
    let folder = scene.untidy_files(KEY, |files| {
        files.file_size = 20_000;
        files.append(chain.up_to(40))?;
        files.append_junk(b"odd bytes")?;
        files.append(&stale.blocks[109..])?;
        files.append(chain.blocks[80..].iter().rev())?;
        files.append_junk(&[&REGTEST_MAGIC[..], b"a magic with no block after it"].concat())?;
        files.append(&chain.blocks[60..85])?;
        files.end_with_zeros(5_000)?;
        files.append_torn(&serialize(&chain.blocks[41]), 120)?;
        files.append(&chain.blocks[41..60])?;
        files.end_with_zeros(70_001)
    });
    scene.load_folder(&folder).succeeds();
    assert_same(&digests(&scene.database), &digests(&Scene::holding(&chain).database));
}

#[test]
fn a_torn_tail_is_left_for_the_next_run() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let last = serialize(&chain.blocks[TIP as usize]);
    for (kept, unused) in [(last.len() / 2, 0), (last.len() / 2, 50_000), (30, 50_000), (last.len() - 1, 0)] {
        let folder = scene.untidy_files(KEY, |files| {
            files.append(chain.up_to(TIP - 1))?;
            files.append_torn(&last, kept)?;
            files.end_with_zeros(unused)
        });
        scene.load_folder(&folder).succeeds();
        assert_eq!(scene.height(), Some(TIP - 1), "with {kept} bytes, and then {unused} zeros");
    }
    scene.load(&chain.blocks).succeeds();
    scene.assert_holds(&chain.blocks);
}

#[test]
fn sv_nodes_64_bit_lengths_are_read() {
    let (chain, scene) = (sample(Flavour::Bsv), Scene::new(Flavour::Bsv));
    let folder = scene.untidy_files(None, |files| {
        chain.blocks.iter().try_for_each(|block| {
            files.long_lengths = !files.long_lengths;
            files.append([block])
        })
    });
    scene.load_folder(&folder).succeeds();
    scene.assert_holds(&chain.blocks);
}

#[test]
fn a_branch_that_has_overtaken_in_the_files_replaces_the_stored_one() {
    let chain = sample(Flavour::Btc);
    let (scene, rival) = (Scene::holding(&chain), chain.fork_at(TIP - 5, 0).grown(5, PAYMENTS));
    let with = |rival: &Chain| [&chain.blocks, &rival.blocks[TIP as usize - 4..]].concat();
    scene.load(&with(&rival)).succeeds();
    assert_eq!(scene.status()["hash"], chain.tip().to_string(), "of equal chains the first stays");

    let rival = rival.grown(1, PAYMENTS);
    scene.load(&with(&rival)).succeeds();
    assert_same(&digests(&scene.database), &digests(&Scene::holding(&rival).database));
}

#[test]
fn files_then_a_node_give_what_files_alone_do() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    let node = MockNode::new(Program::Core, &chain.blocks);
    // The files end on a branch that the node has since left.
    let stale = chain.fork_at(110, 0).grown(2, PAYMENTS);
    scene.load(&stale.blocks).args(node.password_flags()).arg("--once").succeeds();
    assert_same(&digests(&scene.database), &digests(&Scene::holding(&chain).database));
    assert_eq!(node.requests("rest"), TIP as usize - 110, "the files' blocks are not fetched again");
}

#[test]
fn a_load_in_steps_with_little_memory_gives_the_same_ids() {
    let (chain, scene) = (Chain::new(3, Flavour::Bsv, TIP, 200), Scene::new(Flavour::Bsv));
    let folder = scene.block_files(&chain.blocks);
    for height in [0, 105, 113] {
        scene.load_folder(&folder).args(["--memory", "64MB"]).option("--stop-at-height", height).succeeds();
        assert_eq!(scene.height(), Some(height));
    }
    scene.assert_holds(chain.up_to(113));
    scene.load_folder(&folder).args(["--jobs", "1", "--connections", "1"]).succeeds();
    assert_same(&digests(&scene.database), &digests(&Scene::holding(&chain).database));
}

#[test]
fn a_folder_that_lacks_its_key_a_file_or_genesis_is_refused() {
    let (chain, scene) = (sample(Flavour::Btc), Scene::new(Flavour::Btc));
    for (missing, cause, way_out) in [
        ("xor.dat", "no whole block", "xor.dat"),
        ("blk00001.dat", "blk00001.dat is missing", "restore"),
        ("blk00000.dat", "do not start at genesis", "--snapshot"),
    ] {
        let folder = scene.untidy_files(KEY, |files| {
            files.file_size = 10_000;
            files.append(&chain.blocks)
        });
        fs::remove_file(folder.join(missing)).unwrap();
        scene.load_folder(&folder).is_refused(cause, way_out);
    }
    scene.load_folder(&scene.folder()).is_refused("blk00000.dat", "--blocks-dir");
    scene.sync().is_refused("no source", "--blocks-dir");
    assert_eq!(scene.height(), None);
}

#[test]
fn shorter_files_are_refused_unless_they_are_of_the_stored_chain() {
    let chain = sample(Flavour::Btc);
    let scene = Scene::holding(&chain);
    assert_says(&scene.load(chain.up_to(60)).succeeds().stderr, "an earlier part of the database's chain");
    let stale = chain.fork_at(110, 0).grown(2, PAYMENTS);
    for other in [&Chain::new(7, Flavour::Btc, 60, 0), &Chain::new(7, Flavour::Btc, TIP, 0), &stale] {
        scene.load(&other.blocks).is_refused("another chain", "blocks that this database came from");
    }
    let node = MockNode::new(Program::Core, &chain.blocks);
    let outcome = scene.load(&stale.blocks).args(node.password_flags()).arg("--once").succeeds();
    assert_says(&outcome.stderr, "the node decides");
    scene.assert_holds(&chain.blocks);
}

#[test]
fn files_that_change_after_the_look_ahead_end_the_load_and_leave_no_mark_from_the_future() {
    let chain = sample(Flavour::Btc);
    let rival = chain.fork_at(110, 0).grown(TIP - 110, PAYMENTS);
    for replacement in [chain.up_to(110), &rival.blocks] {
        let scene = Scene::new(Flavour::Btc);
        let folder = scene.block_files(&chain.blocks);
        let after_look_ahead = Moment::Defining { command: "CREATE TABLE", object: "block" };
        let (gate, running) = Gate::hold(scene.load_folder(&folder), &scene.database, after_look_ahead);
        fs::copy(scene.block_files(replacement).join("blk00000.dat"), folder.join("blk00000.dat")).unwrap();
        gate.open();
        running.wait().refusal("the files have changed", "");
        gate.remove();
        assert_eq!(scene.database.query("SELECT count(horizon) FROM chainsink.cursor"), "0");
        scene.load_folder(&folder).succeeds();
        scene.assert_holds(replacement);
    }
}
