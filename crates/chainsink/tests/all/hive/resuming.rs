//! A first load that ends before its indexes, and what going on with it costs.

use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::hive::node::MockNode;
use chainsink_testkit::hive::{BlockLog, Chain};

use super::support::Scene;

const INDEXES: &str = "SELECT count(*) FROM pg_indexes WHERE schemaname = 'hafd'";
/// As the load does after a gigabyte. No batch is under way, so no page needs reading again.
const NOTE: &str = "SELECT chainsink.note_lengths(0, 0)";

/// Loads a log of so many blocks, and then finds the node down.
fn load_log(scene: &Scene, chain: &Chain, height: u32) {
    let (log, node) = (scene.log(&BlockLog::default(), chain.up_to(height)), MockNode::new(&chain.blocks));
    node.stop();
    scene.once(&node).args(["--no-virtual-ops", "--block-log"]).arg(log).is_refused("the node at", "is up");
    assert_eq!(scene.height(), height);
}

fn finish(scene: &Scene, chain: &Chain) {
    let (straight, node) = (Scene::new(), MockNode::new(&chain.blocks));
    scene.once(&node).succeeds();
    straight.once(&node).arg("--no-virtual-ops").succeeds();
    assert_same(&digests(&scene.database), &digests(&straight.database));
    assert_eq!(scene.database.query(INDEXES), straight.database.query(INDEXES));
}

#[test]
fn after_a_short_log_indexes_wait_for_the_nodes_history() {
    let (chain, scene) = (Chain::new(1, 50, 4), Scene::new());
    load_log(&scene, &chain, 10);
    assert_eq!(scene.database.query(INDEXES), "0");
    let log = scene.log(&BlockLog::default(), chain.up_to(15));
    let said = scene.once(&MockNode::new(&chain.blocks)).arg("--block-log").arg(log).succeeds().stderr;
    assert!(said.find("connected to").unwrap() < said.find("indexed and analysed").unwrap(), "{said}");
    finish(&scene, &chain);
}

#[test]
fn a_resume_reads_only_the_history_since_the_last_note() {
    let (chain, scene) = (Chain::new(2, 70, 12), Scene::new());
    load_log(&scene, &chain, 30);
    scene.database.query(NOTE);
    // Reading it all would begin by emptying the notes, which gives them a new file.
    let file = || scene.database.query("SELECT pg_relation_filenode('chainsink.history_lengths')");
    let before = file();
    load_log(&scene, &chain, 40);
    scene.database.query(NOTE);
    assert_ne!(scene.database.query("SELECT pages FROM chainsink.history_read"), "0");
    finish(&scene, &chain);
    assert_eq!(file(), before);
}

#[test]
fn notes_that_a_rollback_or_moved_rows_have_made_wrong_are_not_believed() {
    let (chain, scene) = (Chain::new(3, 70, 12), Scene::new());
    load_log(&scene, &chain, 30);
    scene.database.query(NOTE);
    scene.command(&["rollback", "--to-height=20"]).succeeds();
    load_log(&scene, &chain, 40);
    // As if the last blocks' rows had gone into early pages.
    scene.database.query("UPDATE chainsink.history_read SET pages = 1000000");
    finish(&scene, &chain);
}
