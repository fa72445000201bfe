//! `--outputs pruned` and `--outputs bootstrap`.

use chainsink_testkit::command::digests;

use super::profiles::{ALL, Flags, SMALL_BATCHES};
use crate::support::cardano::sample::{K, TIP, rival, up_to};
use crate::support::cardano::{Node, Scene, Via};
use crate::support::gate::{Gate, Moment};

const PRUNED: &str = "--preset everything-no-ledger --outputs pruned";
const BOOTSTRAP: &str = "--preset everything-no-ledger --outputs bootstrap";

#[test]
fn only_outputs_with_final_spends_are_gone() {
    for (flags, floor) in [(PRUNED, TIP - K), (BOOTSTRAP, TIP)] {
        let (pruned, full) = (Scene::loaded(flags), Scene::loaded(ALL));
        let before = full.count("tx_out");
        full.database.query(&format!(
            "WITH gone AS (
                 DELETE FROM tx_out o USING tx, block b
                 WHERE tx.id = consumed_by_tx_id AND b.id = block_id AND block_no <= {floor} RETURNING o.id
             ) DELETE FROM ma_tx_out WHERE tx_out_id IN (SELECT id FROM gone)"
        ));
        assert!(full.count("tx_out") < before);
        assert_eq!(digests(&pruned.database), digests(&full.database));
        assert_eq!(pruned.status()["rollback_floor"], floor);
        pruned.verify();
        let too_deep = pruned.command(&["rollback"]).option("--to-height", floor - 1);
        too_deep.is_refused(&format!("spent up to block {floor} "), "that block at most");
    }
}

#[test]
fn pruning_from_a_node_and_through_the_deepest_fork_gives_the_same() {
    let (scene, node) = (Scene::new(), Node::new(up_to(TIP)));
    scene.once(&node, Via::Peer).flags(PRUNED).succeeds();
    scene.assert_equals(up_to(TIP), PRUNED);
    let winner = rival(TIP - K, TIP + 3);
    node.switch_to(&winner);
    scene.once(&node, Via::Peer).succeeds();
    scene.assert_equals(&winner, PRUNED);
}

#[test]
fn a_killed_bootstrap_is_finished_from_its_files_only() {
    let scene = Scene::new();
    let sync = scene.load(up_to(TIP), BOOTSTRAP).flags(SMALL_BATCHES);
    let (gate, mut running) = Gate::hold(sync, &scene.database, Moment::Copying(TIP - 20));
    scene.await_answer(&mut running, "SELECT count(*) > 0 FROM block", "t");
    running.kill();
    gate.remove();
    scene.once(&Node::new(up_to(TIP)), Via::Socket).is_refused("unfinished", "--node-db");
    scene.load(up_to(TIP - 10), "").is_refused("unfinished", "--node-db");
    scene.load(up_to(TIP), "").succeeds();
    scene.assert_equals(up_to(TIP), BOOTSTRAP);
}

#[test]
fn groups_are_added_to_pruned_outputs_and_pruned_outputs_to_other_groups() {
    for before in ["--preset utxo-only", "--without utxo,ledger"] {
        let scene = Scene::loaded(&format!("{before} --outputs pruned"));
        scene.kill_back_fill(scene.load(up_to(TIP), ALL), "tx_cbor");
        // The files end before the blocks that the back-fill has to read again do.
        let (node, rest) = (Node::new(up_to(TIP)), if before == "--without utxo,ledger" { TIP } else { 20 });
        scene.once(&node, Via::Socket).arg("--node-db").arg(scene.files(up_to(rest))).succeeds();
        scene.assert_equals(up_to(TIP), PRUNED);
    }
}

#[test]
fn a_full_database_is_pruned_on_request_and_made_whole_by_a_rebuild() {
    let scene = Scene::loaded(ALL);
    scene.load(up_to(TIP), "--outputs pruned").succeeds();
    scene.assert_equals(up_to(TIP), PRUNED);
    scene.load(up_to(TIP), "--outputs all").is_refused("--outputs pruned", "chainsink rebuild utxo");
    scene.command(&["rebuild", "utxo", "--outputs", "all"]).succeeds();
    scene.assert_equals(up_to(TIP), ALL);
    scene.roll_back_to(TIP - 2 * K);
    scene.verify();
}

#[test]
fn a_full_database_is_not_pruned_by_a_request_for_something_else() {
    let scene = Scene::loaded(ALL);
    scene.load(up_to(TIP), "--outputs bootstrap").is_refused("a first load", "--outputs pruned");
    scene.command(&["rebuild", "metadata", "--outputs", "pruned"]).is_refused("--outputs", "rebuild utxo");
    scene.assert_equals(up_to(TIP), ALL);
}
