//! Starting from a UTXO set ends with the same `utxo` as starting from genesis.

use std::fs;
use std::path::PathBuf;

use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::bitcoin::{Chain, DumpFormat, Flavour, Framing, SeedFormat};
use chainsink_testkit::command::{assert_same, digests};

use super::support::scene::Scene;
use super::support::{PAYMENTS, TIP, header_only, sample};

const BASE: u32 = 112;

fn teranode_set(scene: &Scene, chain: &Chain, framing: Framing) -> PathBuf {
    let format = SeedFormat { framing, ..SeedFormat::default() };
    format.write(&scene.folder(), chain.up_to(BASE), chain.ledger_at(BASE).records()).unwrap().set
}

/// It has no transactions up to the snapshot.
fn seeded_node(program: Program, chain: &Chain) -> MockNode {
    let headers = chain.up_to(BASE).iter().map(|block| header_only(block.header));
    MockNode::new(program, &Vec::from_iter(headers.chain(chain.blocks[BASE as usize + 1..].iter().cloned())))
}

#[track_caller]
fn assert_went_on_from_base(scene: &Scene, chain: &Chain) {
    let later = &chain.blocks[BASE as usize + 1..];
    scene.reference.assert_history(&scene.database, &chain.ledger_at(BASE), BASE + 1, later);
    scene.assert_unspent(&chain.ledger());
    assert_eq!(scene.database.query("SELECT min(height) FROM block"), BASE.to_string());
}

#[test]
fn each_version_of_dumptxoutset_and_then_a_node_give_the_utxo_of_a_load_from_genesis() {
    // Enough payments for every way in which a script or an amount is packed.
    let chain = Chain::new(5, Flavour::Btc, BASE, 300).grown(5, 100);
    let (node, from_genesis) = (seeded_node(Program::Core, &chain), Scene::holding(&chain));
    let utxo =
        |scene: &Scene| scene.database.query("SELECT md5(string_agg(u::text, '' ORDER BY u)) FROM utxo u");
    for format in DumpFormat::ALL {
        let scene = Scene::new(Flavour::Btc);
        scene.once(&node).arg("--snapshot").arg(scene.dump(format, &chain, BASE)).succeeds();
        assert_went_on_from_base(&scene, &chain);
        assert_eq!(utxo(&scene), utxo(&from_genesis), "{format:?}");
    }
}

#[test]
fn a_teranode_set_in_each_framing_loads_alone_and_a_seeded_teranode_is_followed_from_it() {
    let chain = sample(Flavour::Bsv);
    let node = seeded_node(Program::Teranode, &chain);
    for framing in [Framing::Old, Framing::Current] {
        let scene = Scene::new(Flavour::Bsv);
        scene.load_snapshot(&teranode_set(&scene, &chain, framing)).succeeds();
        scene.assert_unspent(&chain.ledger_at(BASE));
        assert_eq!(scene.status()["hash"], chain.blocks[BASE as usize].block_hash().to_string());
        scene.once(&node).succeeds();
        assert_went_on_from_base(&scene, &chain);
    }
}

#[test]
fn block_files_go_on_from_a_snapshot_whether_or_not_they_are_pruned() {
    let chain = sample(Flavour::Btc);
    for first in [0, 105, BASE as usize + 1] {
        let scene = Scene::new(Flavour::Btc);
        let dump = scene.dump(DumpFormat::Core28, &chain, BASE);
        scene.load(&chain.blocks[first..]).arg("--snapshot").arg(dump).succeeds();
        assert_went_on_from_base(&scene, &chain);
    }
}

#[test]
fn the_same_command_again_goes_on_and_does_not_open_the_snapshot() {
    let (chain, scene) = (sample(Flavour::Bsv), Scene::new(Flavour::Bsv));
    let set = teranode_set(&scene, &chain, Framing::Current);
    for height in [TIP - 3, TIP] {
        scene.load(chain.up_to(height)).arg("--snapshot").arg(&set).succeeds();
        fs::write(&set, "no snapshot any more").unwrap();
    }
    assert_went_on_from_base(&scene, &chain);
}

#[test]
fn a_rollback_or_a_fork_reaches_the_snapshots_block_and_no_further() {
    let (chain, scene) = (sample(Flavour::Bsv), Scene::new(Flavour::Bsv));
    scene
        .load(&chain.blocks)
        .arg("--snapshot")
        .arg(teranode_set(&scene, &chain, Framing::Current))
        .succeeds();
    let before = digests(&scene.database);
    scene.command(&["rollback"]).option("--to-height", BASE - 1).is_refused("snapshot", "chainsink reset");
    let too_deep = chain.fork_at(BASE - 1, 0).grown(20, PAYMENTS);
    scene
        .once(&MockNode::new(Program::SvNode, &too_deep.blocks))
        .is_refused("snapshot", "--resync-from-genesis");
    scene.load(&too_deep.blocks).is_refused("parts from it", "");
    assert_same(&digests(&scene.database), &before);

    let winner = chain.fork_at(BASE, 0).grown(10, PAYMENTS);
    scene.once(&MockNode::new(Program::SvNode, &winner.blocks)).succeeds();
    assert_went_on_from_base(&scene, &winner);
    scene.command(&["rollback"]).option("--to-height", BASE).succeeds();
    scene.assert_unspent(&chain.ledger_at(BASE));
}

#[test]
fn a_damaged_snapshot_leaves_no_row_and_a_sound_one_loads_after_it() {
    let (chain, scene) = (sample(Flavour::Bsv), Scene::new(Flavour::Bsv));
    let set = teranode_set(&scene, &chain, Framing::Current);
    let (sound, dump) =
        (fs::read(&set).unwrap(), fs::read(scene.dump(DumpFormat::Core28, &chain, BASE)).unwrap());
    let mut altered = sound.clone();
    // In the first record's txid, which only the sidecar vouches for.
    altered[80] ^= 1;
    fs::write(&set, altered).unwrap();
    let [cut_set, cut_dump] = [&sound, &dump].map(|bytes| scene.file("cut", &bytes[..bytes.len() - 50]));
    for file in [&set, &cut_set, &cut_dump] {
        scene.load(&chain.blocks).arg("--snapshot").arg(file).is_refused("bad snapshot", "again");
        assert_eq!(scene.height(), None);
        let outputs = "SELECT count(*) FROM pg_class WHERE relname = 'output' AND pg_relation_size(oid) > 0";
        assert_eq!(scene.database.query(outputs), "0");
    }
    fs::write(&set, sound).unwrap();
    scene.load(&chain.blocks).arg("--snapshot").arg(set).succeeds();
    assert_went_on_from_base(&scene, &chain);
}

#[test]
fn a_snapshot_that_repeats_an_output_or_is_off_the_chain_leaves_nothing() {
    let (chain, scene) = (sample(Flavour::Bsv), Scene::new(Flavour::Bsv));
    let mut records: Vec<_> = chain.ledger_at(BASE).records().cloned().collect();
    let repeated = records[0].outputs[0].clone();
    records[0].outputs.push(repeated);
    let set = SeedFormat::default().write(&scene.folder(), chain.up_to(BASE), records).unwrap().set;
    scene.load_snapshot(&set).is_refused("one output twice", "again");

    let stale = teranode_set(&scene, &chain.fork_at(BASE - 1, 0).grown(1, PAYMENTS), Framing::Current);
    scene.load(&chain.blocks).arg("--snapshot").arg(stale).is_refused("not on the chain", "--network");
    assert_eq!(scene.database.query("SELECT count(*) FROM pg_class WHERE relname = 'output'"), "0");
}

#[test]
fn a_resync_drops_nothing_for_a_snapshot_that_is_not_there_or_is_none() {
    let scene = Scene::holding(&sample(Flavour::Btc));
    let resync = scene.load_snapshot(&scene.folder().join("mistyped")).arg("--resync-from-genesis");
    resync.is_refused("there is no file", "--snapshot");
    let resync = scene.load_snapshot(&scene.file("junk", [0xff; 200])).arg("--resync-from-genesis");
    resync.is_refused("neither the magic", "dumptxoutset");
    assert_eq!(scene.height(), Some(TIP));
}

#[test]
fn a_resync_replaces_the_rows_only_with_a_whole_snapshot() {
    let (chain, scene) = (sample(Flavour::Bsv), Scene::new(Flavour::Bsv));
    scene.load(&chain.blocks).succeeds();
    scene.database.query("CREATE PUBLICATION reports FOR ALL TABLES");
    let before = digests(&scene.database);
    let set = teranode_set(&scene, &chain, Framing::Current);
    let whole = fs::read(&set).unwrap();
    let resync = |file| scene.load(&chain.blocks).arg("--snapshot").arg(file).arg("--resync-from-genesis");
    resync(scene.file("cut", &whole[..whole.len() - 50])).is_refused("bad snapshot", "again");
    assert_same(&digests(&scene.database), &before);
    resync(set).succeeds();
    assert_went_on_from_base(&scene, &chain);
}
