//! When indexes are built: not while a node is far ahead or still syncing, and some only beside following.

use std::iter::repeat_n;

use chainsink_testkit::command::Running;
use chainsink_testkit::postgres::OpenTransaction;

use crate::support::assert_says;
use crate::support::cardano::sample::{BLOCKS, K, TIP, grown, straight, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via, height};
use crate::support::gate::{Gate, Moment};
use crate::support::http::await_health;

/// The method of the address index, and of the one that is to take its place.
const ADDRESS_INDEXES: &str = "
    SELECT string_agg(amname || CASE WHEN indisvalid THEN '' ELSE ' (invalid)' END, ', ' ORDER BY relname DESC)
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am am ON am.oid = relam
    WHERE relname ~ 'idx_tx_out_address$'";
const BUILD_WAITS: &str = "SELECT count(*) FROM pg_stat_progress_create_index
                           WHERE datname = current_database() AND phase = 'waiting for old snapshots'";

/// A database with the address index that release 0.1.0 built.
fn with_a_hash_index() -> Scene {
    let scene = Scene::holding(up_to(100));
    scene.query(
        "DROP INDEX idx_tx_out_address; CREATE INDEX idx_tx_out_address ON tx_out USING hash (address)",
    );
    scene
}

/// No concurrent build can end while this lasts.
fn long_report(scene: &Scene) -> OpenTransaction {
    scene.database.hold("COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 \\g /dev/null\n")
}

fn follow_until_the_build_waits(scene: &Scene, node: &Node) -> Running {
    let mut running = scene.follow(node, Via::Socket);
    scene.await_answer(&mut running, BUILD_WAITS, 1);
    running
}

#[test]
fn a_hash_index_serves_until_its_successor_is_valid_whatever_ends_the_build() {
    let (scene, node) = (with_a_hash_index(), Node::new(up_to(100)));
    let report = long_report(&scene);
    follow_until_the_build_waits(&scene, &node).kill();
    scene.await_build_end();
    assert_eq!(scene.query(ADDRESS_INDEXES), "hash, spgist (invalid)");
    follow_until_the_build_waits(&scene, &node).interrupt().success();
    scene.await_build_end();

    let mut running = follow_until_the_build_waits(&scene, &node);
    node.switch_to(up_to(TIP));
    scene.await_tip(&mut running, &node);
    assert_eq!(scene.query(ADDRESS_INDEXES), "hash, spgist (invalid)");
    await_health(&mut running, 200, |_| true);
    drop(report);
    scene.await_answer(&mut running, ADDRESS_INDEXES, "spgist");
    scene.assert_holds(up_to(TIP));
    assert_eq!(
        scene.query("SELECT obj_description('idx_tx_out_address'::regclass)"),
        "not in cardano-db-sync"
    );
}

#[test]
fn a_run_that_ends_puts_a_finished_successor_in_place() {
    let scene = with_a_hash_index();
    let successor = scene.query(
        "CREATE INDEX chainsink_new_idx_tx_out_address ON tx_out USING spgist (address);
         SELECT 'chainsink_new_idx_tx_out_address'::regclass::oid",
    );
    scene.once(&Node::new(up_to(110)), Via::Socket).succeeds();
    assert_eq!(scene.query("SELECT 'idx_tx_out_address'::regclass::oid"), successor);
    assert_eq!(scene.structure(), straight(up_to(100)).1);
}

#[test]
fn a_background_build_gives_way_to_a_user_who_wants_its_table() {
    let (scene, node) = (with_a_hash_index(), Node::new(up_to(100)));
    let report = long_report(&scene);
    let mut running = follow_until_the_build_waits(&scene, &node);
    scene.query("SET lock_timeout = '200s'; CREATE INDEX my_index ON tx_out (value)");
    drop(report);
    scene.await_answer(&mut running, ADDRESS_INDEXES, "spgist");
    scene.assert_holds(up_to(100));
}

#[test]
fn on_an_external_server_following_begins_before_a_large_address_index_and_status_says_so() {
    let (scene, node) = (Scene::killed_at(Moment::Committing(400), up_to(TIP)), Node::new(up_to(TIP + 5)));
    // Only a large table is worth it. No block refers to these rows.
    scene.query(
        "INSERT INTO tx_out (id, tx_id, index, address, address_has_script, value)
         SELECT -n, -n, 0, repeat(md5(n::text), 40), false, 1 FROM generate_series(1, 15000) n",
    );
    let report = long_report(&scene);
    let mut running =
        scene.start(scene.sync().files(&scene.files(up_to(TIP))).node(&node, Via::Socket), &node);
    scene.await_answer(&mut running, BUILD_WAITS, 1);
    let state = || ["phase", "missing_indexes"].map(|key| scene.status()[key].to_string()).join(" ");
    assert_eq!(state(), r#""following" ["idx_tx_out_address"]"#);
    assert_says(&scene.command(&["status"]).succeeds().stdout, "not built yet: idx_tx_out_address");
    running.interrupt().success();
    scene.await_build_end();
    assert_eq!(state(), r#""indexing" ["idx_tx_out_address"]"#);

    let mut running = follow_until_the_build_waits(&scene, &node);
    drop(report);
    scene.await_answer(&mut running, ADDRESS_INDEXES, "spgist");
    assert_eq!(state(), r#""following" []"#);
    running.interrupt().success();

    scene.query("DROP INDEX idx_tx_out_address");
    scene.once(&node, Via::Socket).succeeds();
    assert_eq!(state(), r#""ready" []"#);
    scene.query("DELETE FROM tx_out WHERE id < 0");
    scene.assert_holds(up_to(TIP + 5));
}

#[test]
fn an_index_by_which_keys_are_looked_up_is_not_put_off() {
    let (scene, node) = (Scene::new(), Node::new(up_to(110)));
    scene.sync().files(&scene.files(up_to(100))).args(["--addresses", "table"]).succeeds();
    scene.query(
        "DROP INDEX idx_address_raw, idx_address_address;
         INSERT INTO address (id, address, raw, has_script)
         SELECT -n, repeat(md5(n::text), 40), int4send(n), false FROM generate_series(1, 15000) n",
    );
    let _report = long_report(&scene);
    let _running = follow_until_the_build_waits(&scene, &node);
    assert_eq!(scene.status()["missing_indexes"].to_string(), r#"["idx_address_address"]"#);
}

#[test]
fn indexes_wait_for_a_node_that_is_syncing_and_not_for_one_whose_old_tip_stands_still() {
    let (scene, node) = (Scene::new(), Node::new(up_to(200)));
    // The last block of what counts as history shows that chainsink has reached this tip.
    let (gate, mut running) =
        Gate::hold(scene.sync().node(&node, Via::Socket), &scene.database, Moment::Committing(200 - K));
    node.switch_to(up_to(TIP));
    gate.open();
    scene.await_tip(&mut running, &node);
    assert_says(
        &running.interrupt().success().stderr,
        &format!("following the chain from block {} ", TIP - K),
    );
    gate.remove();
    scene.assert_holds(up_to(TIP));
}

#[test]
fn a_backlog_is_weighed_in_bytes() {
    // The first hundred blocks are the sample by which the other 5,000 are judged.
    for (transactions, drops_indexes) in [(0, false), (40, true)] {
        let chain = grown(repeat_n(transactions, 100).chain(repeat_n(0, 5_000)));
        let scene = Scene::holding(&BLOCKS);
        let log = scene.once(&Node::new(&chain), Via::Peer).succeeds().stderr;
        assert_eq!(log.contains("indexes are dropped"), drops_indexes, "{log}");
        assert_eq!(height(&scene.database), chain.last().map(|tip| tip.height));
        assert_eq!(scene.structure(), straight(up_to(100)).1);
    }
}

impl Scene {
    /// The server takes a moment to notice that a build's client has gone.
    fn await_build_end(&self) {
        while self.query(BUILD_WAITS) != "0" {}
    }
}
