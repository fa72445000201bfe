//! A start says what it will do, and a signal ends any phase cleanly.

use nix::sys::signal::Signal::{SIGINT, SIGTERM};

use crate::support::assert_says;
use crate::support::cardano::sample::{TIP, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};
use crate::support::gate::{Gate, Moment};
use crate::support::http::await_trouble;

#[test]
fn a_signal_ends_each_phase_cleanly_and_the_next_start_says_where_it_goes_on() {
    let (scene, node) = (Scene::new(), Node::new(up_to(TIP)));
    let sync = || {
        scene.sync().node(&node, Via::Peer).args(["--memory", "64MB", "--jobs", "2", "--connections", "4"])
    };
    let indexing = Moment::Defining { command: "CREATE INDEX", object: "idx_tx_out_address" };
    for (moment, signal, said_at_start, phase_left) in [
        (Moment::Copying(400), SIGTERM, "fresh load", "loading"),
        (indexing, SIGINT, "resuming", "indexing"),
        (Moment::Copying(TIP), SIGTERM, "finishing the indexes", "ready"),
    ] {
        let (gate, running) = Gate::hold(sync(), &scene.database, moment);
        assert_says(&running.end_with(signal).success().stderr, said_at_start);
        gate.remove();
        assert_eq!(scene.status()["phase"], phase_left);
    }
    for signal in [SIGINT, SIGTERM] {
        let log = scene.start(sync(), &node).end_with(signal).success().stderr;
        assert_says(&log, "following on");
    }
    scene.assert_holds(up_to(TIP));
}

#[test]
fn a_signal_ends_the_wait_for_a_node_or_a_database_cleanly() {
    let (scene, node) = (Scene::new(), Node::new(&[]));
    node.stop();
    let no_server = format!("postgresql:///absent?host={}", scene.chainsink.home().display());
    for (url, signal) in [(scene.database.url(), SIGINT), (no_server, SIGTERM)] {
        let sync =
            scene.chainsink.command(["sync", "cardano", "--listen", "127.0.0.1:0", "--database", &url]);
        let mut running = sync.arg("--node-config").arg(&scene.config).node(&node, Via::Socket).spawn();
        await_trouble(&mut running, "connect");
        running.end_with(signal).success();
    }
}

#[test]
fn a_restart_at_the_tip_fetches_only_what_is_new() {
    let (scene, node) = (Scene::holding(up_to(TIP - 1)), Node::new(up_to(TIP - 1)));
    scene.follow(&node, Via::Peer).kill();
    node.switch_to(up_to(TIP));
    scene.once(&node, Via::Peer).succeeds();
    assert_eq!(node.activity().blocks, 1);
    scene.assert_holds(up_to(TIP));
}
