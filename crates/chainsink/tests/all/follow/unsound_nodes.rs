//! A node that sends what it should not is left for another, and nothing of its fault is stored.

use chainsink_testkit::cardano::{Block, Era, MAGIC, blake2b_256};
use serde_json::{Value, json};

use crate::support::cardano::sample::{K, NETWORK, TIP, block, height_before, rival, up_to};
use crate::support::cardano::{BOTH, Node, Scene, Sources, Via, height};
use crate::support::http::{await_health, await_trouble};

fn add_checkpoint(scene: &Scene, block: &Block) {
    let file =
        json!({"checkpoints": [{"blockNo": block.height, "hash": hex::encode(block.hash)}]}).to_string();
    std::fs::write(scene.config.with_file_name("checkpoints.json"), &file).unwrap();
    let mut config: Value = serde_json::from_slice(&std::fs::read(&scene.config).unwrap()).unwrap();
    config["CheckpointsFile"] = json!("checkpoints.json");
    config["CheckpointsFileHash"] = json!(hex::encode(blake2b_256(file.as_bytes())));
    std::fs::write(&scene.config, config.to_string()).unwrap();
}

#[test]
fn a_body_that_does_not_match_its_header_is_never_stored_in_any_era() {
    let (scene, node) = (Scene::new(), Node::new(up_to(1)));
    let mut running = scene.follow(&node, Via::Peer);
    for era in Era::ALL {
        let bad = height_before(NETWORK.first_epoch(era) + 1) - 10;
        node.spoil_body(Some(block(bad).hash));
        node.switch_to(up_to(bad + 2));
        await_trouble(&mut running, "does not match");
        let handshakes = node.activity().handshakes;
        running.wait_until("it has tried again", |_| node.activity().handshakes > handshakes);
        await_health(&mut running, 503, |body| body["height"] == bad - 1);
        node.spoil_body(None);
        await_health(&mut running, 200, |body| body["height"] == bad + 2);
    }
    scene.assert_holds(up_to(height(&scene.database).unwrap()));
}

#[test]
fn a_peer_with_a_bad_body_is_left_for_another_while_loading_history() {
    let (scene, liar, honest) = (Scene::new(), Node::new(up_to(TIP)), Node::new(up_to(TIP)));
    liar.spoil_body(Some(block(300).hash));
    scene.once(&liar, Via::Peer).node(&honest, Via::Peer).succeeds();
    scene.assert_holds(up_to(TIP));
    assert!(honest.activity().blocks >= TIP - 300);
}

#[test]
fn a_longer_fork_whose_bodies_are_bad_undoes_nothing() {
    let (scene, node) = (Scene::holding(up_to(TIP)), Node::new(up_to(TIP)));
    let mut running = scene.follow(&node, Via::Peer);
    let fork = rival(TIP - 6, TIP + 1);
    node.spoil_body(fork.last().map(|last| last.hash));
    node.switch_to(&fork);
    await_trouble(&mut running, "does not match");
    running.interrupt().success();
    scene.assert_holds(up_to(TIP));
}

#[test]
fn a_node_of_another_network_is_refused() {
    let (scene, node) = (Scene::new(), Node::new(up_to(TIP)));
    node.set_magic(MAGIC + 1);
    for via in BOTH {
        scene.sync().node(&node, via).is_refused("magic", "network");
    }
    assert_eq!(height(&scene.database), None);
}

#[test]
fn a_chain_that_contradicts_a_checkpoint_is_refused_before_that_block() {
    let (scene, wrong) = (Scene::new(), Node::new(&rival(299, TIP + 10)));
    add_checkpoint(&scene, block(300));
    for via in BOTH {
        scene.sync().node(&wrong, via).is_refused("checkpoint", "another node");
        assert!(height(&scene.database) < Some(300));
    }
    scene.once(&Node::new(up_to(TIP)), Via::Peer).succeeds();
    scene.assert_holds(up_to(TIP));
}

#[test]
fn a_peer_that_contradicts_a_checkpoint_is_left_for_one_that_does_not() {
    // What it sent before the checkpoint exposed it is a fork like any other, so k deep at most.
    let (wrong, right) = (Node::new(&rival(299 - K, TIP)), Node::new(up_to(TIP)));
    let scene = Scene::new();
    add_checkpoint(&scene, block(300));
    scene.once(&wrong, Via::Peer).node(&right, Via::Peer).succeeds();
    scene.assert_holds(up_to(TIP));
}

#[test]
fn we_stop_only_when_every_peer_is_unusable() {
    let scene = Scene::holding(up_to(TIP));
    add_checkpoint(&scene, block(TIP));
    let [foreign, sound] = [(); 2].map(|()| Node::new(up_to(TIP + 1)));
    foreign.set_magic(MAGIC + 1);
    let (deep, rejected) = (Node::new(&rival(100, TIP + 9)), Node::new(&rival(TIP - 2, TIP + 9)));
    let peers = [&foreign, &deep, &rejected, &sound];
    let running =
        scene.start(peers.into_iter().fold(scene.sync(), |sync, peer| sync.node(peer, Via::Peer)), &sound);
    sound.set_magic(MAGIC + 1);
    sound.drop_connections();
    assert_eq!(running.wait().status.code(), Some(1));
    scene.assert_holds(up_to(TIP + 1));
}
