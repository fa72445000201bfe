//! Blocks from a socket or a peer give the rows that files give, and history hands over to the tip.

use chainsink_testkit::cardano::MAGIC;
use chainsink_testkit::http::{Response, Server};
use chainsink_testkit::node::MockNode;

use crate::support::cardano::sample::{BLOCKS, K, TIP, block, up_to};
use crate::support::cardano::{BOTH, Node, Scene, Sources, Via, height};
use crate::support::gate::Moment;
use crate::support::http::{await_health, await_trouble};
use crate::support::tls::TlsProxy;

#[test]
fn every_era_loads_from_a_socket_as_from_files() {
    let scene = Scene::new();
    scene.once(&Node::new(&BLOCKS), Via::Socket).succeeds();
    scene.assert_holds(&BLOCKS);
}

#[test]
fn every_era_loads_from_a_peer_in_pipelined_ranges() {
    let scene = Scene::new();
    let node = Node(MockNode::from_files(MAGIC, &scene.files(&BLOCKS)).unwrap());
    scene.once(&node, Via::Peer).succeeds();
    scene.assert_holds(&BLOCKS);
    let activity = node.activity();
    assert!(activity.deepest_pipeline > 10 && activity.ranges < activity.blocks / 10, "{activity:?}");
}

#[test]
fn files_hand_over_to_the_node_and_then_to_its_tip_in_one_run() {
    for via in BOTH {
        let (scene, node) = (Scene::new(), Node::new(up_to(TIP - 5)));
        let sync = scene.sync().files(&scene.files(up_to(TIP - 5 - K))).node(&node, via);
        let mut running = scene.start(sync, &node);
        for height in TIP - 4..=TIP {
            node.switch_to(up_to(height));
            scene.await_tip(&mut running, &node);
        }
        scene.assert_holds(up_to(TIP));
        assert_eq!(node.activity().blocks, K + 5, "what the files have is not fetched");
    }
}

#[test]
fn a_network_is_followed_from_before_its_first_block() {
    for via in BOTH {
        let (scene, node) = (Scene::new(), Node::new(&[]));
        let mut running = scene.sync().node(&node, via).spawn();
        running.wait_until("it waits for a block", |_| node.activity().awaits > 0);
        // The first of them is a boundary block, which adds no height.
        for block in up_to(3) {
            node.append(std::slice::from_ref(block));
            scene.await_tip(&mut running, &node);
        }
        node.switch_to(up_to(TIP));
        scene.await_tip(&mut running, &node);
        scene.assert_holds(up_to(TIP));
    }
}

#[test]
fn a_height_limit_ends_the_run_in_history_and_at_the_tip() {
    let (scene, node) = (Scene::new(), Node::new(up_to(TIP + 3)));
    scene.sync().node(&node, Via::Peer).option("--stop-at-height", 100).succeeds();
    scene.assert_holds(up_to(100));
    scene.sync().node(&node, Via::Socket).option("--stop-at-height", TIP).succeeds();
    scene.assert_holds(up_to(TIP));
}

#[test]
fn a_load_from_files_that_was_killed_can_be_finished_from_a_node() {
    let scene = Scene::killed_at(Moment::Committing(400), &BLOCKS);
    assert!(height(&scene.database).is_some());
    // Shorter than the files, so that marks from their future would show.
    scene.once(&Node::new(up_to(TIP)), Via::Peer).succeeds();
    scene.assert_holds(up_to(TIP));
}

#[test]
fn a_node_is_awaited_at_the_start_and_after_it_is_lost() {
    for via in BOTH {
        let (scene, node) = (Scene::holding(up_to(TIP - 10)), Node::new(up_to(TIP - 10)));
        node.stop();
        let mut running = scene.sync().node(&node, via).option("--listen", "127.0.0.1:0").spawn();
        for height in [TIP - 8, TIP - 4] {
            await_trouble(&mut running, "connect");
            node.switch_to(up_to(height));
            node.start();
            await_health(&mut running, 200, |body| body["height"] == height);
            node.stop();
        }
        node.start();
        for height in TIP - 3..=TIP {
            node.drop_connections();
            node.switch_to(up_to(height));
            scene.await_tip(&mut running, &node);
        }
        scene.assert_holds(up_to(TIP));
        assert_eq!(scene.rollbacks(), [0; 0]);
    }
}

#[test]
fn another_peer_takes_over_from_one_that_is_lost() {
    let scene = Scene::holding(up_to(TIP - 10));
    let [dead, first, second] = [(); 3].map(|()| Node::new(up_to(TIP - 5)));
    dead.stop();
    let sync =
        [&dead, &first, &second].into_iter().fold(scene.sync(), |sync, peer| sync.node(peer, Via::Peer));
    let mut running = scene.start(sync, &first);
    first.stop();
    second.switch_to(up_to(TIP));
    scene.await_tip(&mut running, &second);
    await_health(&mut running, 200, |body| body["height"] == block(TIP).height);
    scene.assert_holds(up_to(TIP));
}

#[test]
fn the_users_own_node_is_taken_again_once_it_is_back_and_has_caught_up() {
    let scene = Scene::holding(up_to(TIP - 5));
    let (own, peer) = (Node::new(up_to(TIP - 8)), Node::new(up_to(TIP - 5)));
    own.stop();
    let mut running = scene.start(scene.sync().node(&own, Via::Socket).node(&peer, Via::Peer), &peer);
    own.start();
    running.wait_until("it has probed the node", |_| own.activity().handshakes > 0);
    peer.switch_to(up_to(TIP - 4));
    scene.await_tip(&mut running, &peer);
    assert!(!running.stderr().contains("going back"), "{}", running.stderr());

    own.switch_to(up_to(TIP));
    scene.await_tip(&mut running, &own);
    assert_eq!(running.stderr().matches("going back to the node at").count(), 1);
    scene.assert_holds(up_to(TIP));
}

#[test]
fn genesis_files_come_by_https_from_a_mirror_with_a_private_authority() {
    let (scene, mirror) = (Scene::new(), Server::start(|_| Some(Response::new(200, "{}"))).unwrap());
    let [proxy, stranger] = [(); 2].map(|()| TlsProxy::start(mirror.address));
    for (trusted, cause) in [(&stranger, "certificate"), (&proxy, "not the one that chainsink has pinned")] {
        let sync = scene.command(&["sync", "cardano", "--network", "preview"]).files(scene.chainsink.home());
        let sync = sync.env("CHAINSINK_GENESIS_URL", format!("https://me:secret@{}", proxy.address));
        let outcome = sync.env("SSL_CERT_FILE", trusted.authority_file()).is_refused(cause, "");
        assert!(!outcome.stderr.contains("secret"), "{}", outcome.stderr);
    }
}
