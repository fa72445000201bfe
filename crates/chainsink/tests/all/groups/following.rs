//! Back-filling from a node, while the other groups follow it.

use chainsink_testkit::command::Running;

use super::profiles::{ALL, Flags, SMALL_BATCHES};
use crate::support::assert_says;
use crate::support::cardano::sample::{K, TIP, rival, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};

fn await_hand_over(scene: &Scene, running: &mut Running, node: &Node) {
    running.wait_until("the groups are handed over", |running| {
        running
            .stderr()
            .split_once("back-filled")
            .is_some_and(|(_, after)| after.contains("following the chain"))
    });
    scene.await_tip(running, node);
}

#[test]
fn the_other_groups_follow_forks_while_a_back_fill_is_held_in_history_or_at_the_hand_over() {
    let (winner, last) = (rival(TIP - 10, TIP + 5), rival(TIP - 10, TIP + 8));
    for (held_at, before) in [(TIP / 2, "--preset utxo-only"), (TIP - K / 2, "--without utxo,ledger")] {
        let (scene, node) = (Scene::new(), Node::new(up_to(TIP)));
        scene.load(up_to(TIP), before).succeeds();
        let sync = scene.sync().node(&node, Via::Peer).flags(ALL).flags(SMALL_BATCHES);
        let (gate, mut running) = scene.hold_at(sync, "tx_cbor", held_at);
        node.switch_to(&winner);
        scene.await_tip(&mut running, &node);
        assert_eq!(scene.rollbacks(), [TIP - 10]);
        assert_eq!(scene.status()["back_fills"].as_array().unwrap().len(), 1);
        gate.open();
        await_hand_over(&scene, &mut running, &node);
        node.switch_to(&last);
        scene.await_tip(&mut running, &node);
        running.interrupt().success();
        gate.remove();
        scene.assert_equals(&last, ALL);
    }
}

#[test]
fn the_hand_over_waits_until_the_node_and_the_database_are_on_one_fork() {
    let scene = Scene::loaded("--preset spo");
    // A peer's chain wins only by being longer.
    let node = Node::new(&rival(TIP - 10, TIP));
    let mut running = scene.sync().node(&node, Via::Peer).flags(ALL).spawn();
    running.wait_until("it waits", |running| running.stderr().contains("the back-fill waits"));
    let winner = rival(TIP - 10, TIP + 8);
    node.switch_to(&winner);
    await_hand_over(&scene, &mut running, &node);
    running.interrupt().success();
    scene.assert_equals(&winner, ALL);
}

#[test]
fn a_back_fill_begun_from_files_ends_from_a_node_that_has_forked_below_it() {
    let scene = Scene::loaded("--preset minimal");
    scene.load(up_to(TIP - 5), ALL).is_refused("does not lead on", "a node");
    let winner = rival(TIP - 10, TIP + 8);
    let said = scene.once(&Node::new(&winner), Via::Socket).succeeds().stderr;
    assert_says(&said, "resuming the back-fill");
    scene.assert_equals(&winner, ALL);
}

#[test]
fn a_back_fill_that_looked_ahead_in_files_and_was_killed_ends_from_a_node() {
    let scene = Scene::loaded("--without utxo,ledger");
    scene.kill_back_fill(scene.load(up_to(TIP), ALL), "tx_cbor");
    let winner = rival(TIP - 10, TIP + 8);
    scene.once(&Node::new(&winner), Via::Peer).succeeds();
    scene.assert_equals(&winner, ALL);
}
