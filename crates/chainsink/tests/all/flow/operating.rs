//! The commands and feeds that every chain has.

use chainsink_testkit::command::assert_same;
use serde_json::Value;

use super::support::{Scene, await_metric};

#[test]
fn status_metrics_and_the_event_feed_follow_the_sealed_height() {
    let scene = Scene::new(1, 20);
    let (chain, mut running) = (&scene.chain, scene.follow(&[]));
    chain.grow(10);
    scene.await_heads(&mut running);
    await_metric(&mut running, "height", chain.sealed());
    await_metric(&mut running, "flow_finalized_height", chain.finalized());
    let status: Value =
        serde_json::from_str(&scene.command(&["status", "--json"]).succeeds().stdout).unwrap();
    assert_eq!([&status["chain"], &status["network"], &status["phase"]], ["flow", "emulator", "following"]);
    assert_eq!([&status["height"], &status["final_height"]], [chain.sealed(); 2]);
    assert_eq!(status["hash"], hex::encode(chain.block_id(chain.sealed())));
    assert_eq!(status["tables"]["tx"]["rows"], chain.totals().transactions);
    let sql = "SELECT min(first_height), max(height), sum(height - first_height + 1) FROM chainsink.event";
    assert_eq!(scene.query(sql), format!("1000|{}|{}", chain.sealed(), chain.totals().blocks));
}

#[test]
fn a_rollback_hides_the_unsealed_blocks_and_a_sync_then_gives_the_same_rows() {
    let scene = Scene::new(2, 20);
    let mut running = scene.follow(&[]);
    scene.chain.grow(15);
    scene.await_heads(&mut running);
    running.interrupt().success();
    let (before, verified) = (scene.digests(), scene.command(&["verify"]).succeeds().stdout);
    assert_ne!(scene.query("SELECT count(*) FROM tx_timing"), "0");

    for flag in ["--to-height=101", "--to-slot=101"] {
        scene.command(&["rollback", flag]).is_refused("starts at block 1000", "at most");
    }
    let rollback = |flag| scene.command(&["rollback", "--to-height=1010", flag]);
    rollback("--network=hive").is_refused("holds flow_emulator, not hive", "--database");
    rollback("--parquet=lake").is_refused("needs a database", "leave out --parquet");
    let resync = |height| scene.once().arg("--resync-from-genesis").option("--from-height", height);
    resync(999).is_refused("no node serves block 999", "--access");
    resync(5000).is_refused("past the newest block", "lower height");
    assert_same(&scene.digests(), &before);
    scene.command(&["rebuild", "core"]).is_refused("rebuild is for Cardano", "--resync-from-genesis");
    scene.command(&["rollback", "--to-height", "1010", "--network", "flow"]).succeeds();
    assert_eq!(scene.query("SELECT *, (SELECT count(*) FROM tx_timing) FROM heights"), "1010|1010|1010|0");
    assert_eq!(
        scene.query("SELECT kind, height FROM chainsink.event ORDER BY id DESC LIMIT 1"),
        "rollback|1010"
    );
    scene.command(&["verify"]).succeeds();
    scene.once().succeeds();
    assert_same(&scene.digests(), &before);
    assert_eq!(scene.command(&["verify"]).succeeds().stdout, verified);

    scene.once().arg("--resync-from-genesis").succeeds();
    assert_same(&scene.digests(), &before);
    scene.once().succeeds();
    scene
        .once()
        .args(["--resync-from-genesis", "--events", "flow"])
        .is_refused("keeps the events", "chainsink reset");
}

#[test]
fn a_resync_keeps_the_filter_of_events() {
    let scene = Scene::new(2, 20);
    scene.once().args(["--events", "flow"]).succeeds();
    let filtered = scene.digests();
    scene.once().arg("--resync-from-genesis").succeeds();
    assert_same(&scene.digests(), &filtered);
    scene.command(&["reset", "--yes"]).succeeds();
    scene.once().succeeds();
    assert_ne!(scene.digests(), filtered);
}

#[test]
fn verify_finds_a_wrong_result_and_a_lost_transaction() {
    let scene = Scene::new(3, 30);
    scene.once().succeeds();
    scene.query(
        "UPDATE sealed_result SET hash = block_hash WHERE height = 1005;
         DELETE FROM tx WHERE id = (SELECT min(id) FROM tx WHERE collection_id IS NOT NULL)",
    );
    let said = scene.command(&["verify"]).is_refused("has faults", "rollback").stderr;
    for fault in [
        "are not the result that their block's seal names",
        "do not follow the result before them",
        "do not have the transactions that they say",
        "do not have their sealed result, or",
    ] {
        assert!(said.contains(fault), "{said}");
    }
}
