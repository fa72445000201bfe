//! A fork leaves the database that a straight load of the winner gives, and only a winner undoes anything.

use chainsink_testkit::cardano::{Block, Era};
use chainsink_testkit::command::Running;

use crate::support::cardano::sample::{K, NETWORK, TIP, height_before, rival, up_to};
use crate::support::cardano::{BOTH, Node, Scene, Sources, Via, height};
use crate::support::gate::{Gate, Moment};
use crate::support::http::await_trouble;

/// Returns once the node has sent all of `chain`, and has been asked for more.
#[track_caller]
fn offer(running: &mut Running, node: &Node, chain: &[Block]) {
    let awaits = node.activity().awaits;
    node.switch_to(chain);
    running.wait_until("it has heard of the whole chain", |_| node.activity().awaits > awaits);
}

#[test]
fn a_fork_of_any_depth_up_to_k_leaves_no_trace() {
    for via in BOTH {
        let (scene, node) = (Scene::holding(up_to(TIP)), Node::new(up_to(TIP)));
        let mut running = scene.follow(&node, via);
        // Each rival leaves the one before it at a greater depth, and is one block longer.
        for (shared, tip) in [(TIP - 1, TIP + 1), (TIP - 6, TIP + 2), (TIP + 2 - K, TIP + 3)] {
            let winner = rival(shared, tip);
            node.switch_to(&winner);
            scene.await_tip(&mut running, &node);
            scene.assert_holds(&winner);
        }
        assert_eq!(scene.rollbacks(), [TIP - 1, TIP - 6, TIP + 2 - K]);
    }
}

#[test]
fn forks_across_epoch_and_era_boundaries_leave_no_trace() {
    // Epoch 1 opens with a boundary block, and a parameter update takes effect in epoch 3.
    let epochs = [1, 2, 3].into_iter().chain(Era::ALL[2..].iter().map(|&era| NETWORK.first_epoch(era)));
    let (scene, node) = (Scene::new(), Node::new(up_to(5)));
    let mut running = scene.follow(&node, Via::Peer);
    for last in epochs.map(height_before) {
        // The rival is the loser here, so that the sample can go on to the next boundary.
        node.switch_to(&rival(last - 3, last + 3));
        scene.await_tip(&mut running, &node);
        node.switch_to(up_to(last + 4));
        scene.await_tip(&mut running, &node);
    }
    node.switch_to(up_to(TIP));
    scene.await_tip(&mut running, &node);
    scene.assert_holds(up_to(TIP));
    assert_eq!(scene.rollbacks().len(), 8);
    let epochs = "SELECT array_agg(no::int ORDER BY no) FROM";
    assert_eq!(
        scene.database.query(&format!("SELECT ({epochs} epoch_sync_time) = ({epochs} epoch_finalized)")),
        "t"
    );
}

#[test]
fn a_fork_may_start_at_a_boundary_block_or_at_the_first_block() {
    for (via, shared) in [(Via::Socket, 0), (Via::Peer, height_before(1))] {
        let (scene, winner) = (Scene::holding(up_to(shared + 2)), rival(shared, shared + 3));
        scene.once(&Node::new(&winner), via).succeeds();
        scene.assert_holds(&winner);
    }
}

#[test]
fn a_fork_while_we_were_down_is_found_at_the_start() {
    let winner = rival(TIP - K, TIP + 60);
    for via in BOTH {
        let scene = Scene::holding(up_to(TIP));
        scene.once(&Node::new(&winner), via).succeeds();
        scene.assert_holds(&winner);
        assert_eq!(scene.rollbacks(), [TIP - K]);
    }
}

#[test]
fn a_fork_that_has_reached_the_nodes_files_while_we_were_down_is_found_there() {
    let (scene, winner) = (Scene::holding(up_to(TIP)), rival(TIP - K, TIP + 60));
    let files = scene.files(&winner[..winner.len() - K as usize]);
    scene.once(&Node::new(&winner), Via::Socket).files(&files).succeeds();
    scene.assert_holds(&winner);
}

#[test]
fn a_fork_is_found_in_a_load_that_was_killed_while_indexing() {
    let indexing = Moment::Defining { command: "CREATE INDEX", object: "idx_tx_out_address" };
    let (scene, winner) = (Scene::killed_at(indexing, up_to(TIP)), rival(TIP - 6, TIP + 2));
    scene.once(&Node::new(&winner), Via::Peer).succeeds();
    scene.assert_holds(&winner);
}

#[test]
fn a_peers_fork_must_be_longer_to_win() {
    let (scene, node) = (Scene::holding(up_to(TIP)), Node::new(up_to(TIP)));
    for tip in [TIP - 2, TIP] {
        scene.once(&Node::new(&rival(TIP - 6, tip)), Via::Peer).succeeds();
    }
    scene.assert_holds(up_to(TIP));

    let mut running = scene.follow(&node, Via::Peer);
    offer(&mut running, &node, &rival(TIP - 6, TIP));
    // Had we left our chain for its equal, coming back would show as a rollback.
    node.switch_to(up_to(TIP + 1));
    scene.await_tip(&mut running, &node);
    assert_eq!(scene.rollbacks(), [0; 0]);
}

#[test]
fn a_fork_that_comes_block_by_block_wins_when_it_overtakes() {
    for via in BOTH {
        let (scene, node) = (Scene::holding(up_to(TIP)), Node::new(up_to(TIP)));
        let mut running = scene.follow(&node, via);
        for tip in TIP - 5..TIP {
            offer(&mut running, &node, &rival(TIP - 6, tip));
        }
        assert_eq!(height(&scene.database), Some(TIP));
        let winner = rival(TIP - 6, TIP + 2);
        node.switch_to(&winner);
        scene.await_tip(&mut running, &node);
        scene.assert_holds(&winner);
        assert_eq!(scene.rollbacks(), [TIP - 6]);
    }
}

#[test]
fn the_local_node_settles_a_tie_but_cannot_shorten_the_chain() {
    let scene = Scene::holding(up_to(TIP));
    scene.once(&Node::new(&rival(TIP - 6, TIP - 1)), Via::Socket).succeeds();
    assert_eq!(scene.rollbacks(), [0; 0]);
    let equal = rival(TIP - 6, TIP);
    scene.once(&Node::new(&equal), Via::Socket).succeeds();
    scene.assert_holds(&equal);
}

#[test]
fn a_node_that_is_behind_deletes_nothing_however_far_behind_it_is() {
    let scene = Scene::holding(up_to(TIP));
    for via in BOTH {
        for chain in [up_to(TIP - 1), up_to(TIP - K - 1), &rival(100, 200), &[]] {
            scene.once(&Node::new(chain), via).succeeds();
        }
    }
    scene.assert_holds(up_to(TIP));
    assert_eq!(scene.rollbacks(), [0; 0]);
}

#[test]
fn a_node_that_falls_behind_is_waited_for() {
    for via in BOTH {
        let (scene, node) = (Scene::holding(up_to(TIP - 2)), Node::new(up_to(TIP - 2)));
        let mut running = scene.follow(&node, via);
        node.shrink(5);
        await_trouble(&mut running, &format!("at block {}", TIP - 7));
        node.switch_to(up_to(TIP - 1));
        scene.await_tip(&mut running, &node);

        // Restored from an old backup, it replays what we have.
        node.stop();
        node.switch_to(up_to(100));
        node.start();
        await_trouble(&mut running, "at block 100");
        node.switch_to(up_to(TIP));
        scene.await_tip(&mut running, &node);
        scene.assert_holds(up_to(TIP));
        assert_eq!(scene.rollbacks(), [0; 0]);
    }
}

#[test]
fn a_peer_that_is_behind_is_passed_over_for_one_that_is_not() {
    let scene = Scene::holding(up_to(TIP - 5));
    let (behind, ahead) = (Node::new(up_to(TIP - 8)), Node::new(up_to(TIP)));
    scene.once(&behind, Via::Peer).node(&ahead, Via::Peer).succeeds();
    scene.assert_holds(up_to(TIP));
}

#[test]
fn a_fork_deeper_than_k_stops_us_with_the_way_out_and_deletes_nothing() {
    let (scene, deep) = (Scene::holding(up_to(TIP)), rival(TIP - K - 1, TIP + 5));
    let cause = format!("more than {K} blocks");
    for via in BOTH {
        let node = Node::new(up_to(TIP));
        let running = scene.follow(&node, via);
        node.switch_to(&deep);
        running.wait().refusal(&cause, "chainsink rollback");
        scene.sync().node(&node, via).is_refused(&cause, "chainsink rollback");
    }
    scene.assert_holds(up_to(TIP));

    scene.command(&["rollback"]).option("--to-height", TIP - K - 1).succeeds();
    scene.once(&Node::new(&deep), Via::Peer).succeeds();
    scene.assert_holds(&deep);
}

#[test]
fn files_that_change_after_the_look_ahead_end_the_load_and_leave_no_mark_from_the_future() {
    let other = rival(TIP - 100, TIP);
    for is_replaced in [false, true] {
        let scene = Scene::new();
        let files = scene.files(up_to(TIP));
        let after_look_ahead = Moment::Defining { command: "CREATE TABLE", object: "tx_out" };
        let (gate, running) = Gate::hold(scene.sync().files(&files), &scene.database, after_look_ahead);
        let chunks = files.join("immutable");
        if is_replaced {
            std::fs::remove_dir_all(&chunks).unwrap();
            std::fs::rename(scene.files(&other).join("immutable"), &chunks).unwrap();
        } else {
            let paths = chunks.read_dir().unwrap().map(|entry| entry.unwrap().path());
            let last = paths.filter(|path| path.extension().unwrap() == "chunk").max().unwrap();
            std::fs::write(last, "").unwrap();
        }
        gate.open();
        running.wait().refusal("the files have changed", "again");
        gate.remove();
        let unmet = "SELECT count(*) FROM tx_out WHERE consumed_by_tx_id > (SELECT max(id) FROM tx);
                     SELECT count(horizon) FROM chainsink.cursor; SELECT stage FROM chainsink.state";
        assert_eq!(scene.database.query(unmet), "0\n0\nloading");

        let blocks = if is_replaced { &other } else { up_to(TIP) };
        scene.sync().files(&scene.files(blocks)).succeeds();
        scene.assert_holds(blocks);
    }
}
