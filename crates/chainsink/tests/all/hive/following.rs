//! From a node's API: history, the three modes, the irreversible mark, and what applications and operators see.

use std::time::Duration;

use chainsink_testkit::command::{Running, assert_same, digests};
use chainsink_testkit::hive::node::{BLOCK_RANGE, MockNode};
use chainsink_testkit::hive::{BlockLog, Chain, Totals};

use super::support::Scene;
use crate::support::http::{await_health, get};

const MARK: &str = "SELECT hive.app_get_irreversible_block()";

/// The first and the last block of each commit after this block.
fn commits_after(scene: &Scene, number: u32) -> Vec<(u32, u32)> {
    let query =
        format!("SELECT first_height, height FROM chainsink.event WHERE height > {number} ORDER BY id");
    let parse = |(first, last): (&str, &str)| (first.parse().unwrap(), last.parse().unwrap());
    scene.database.query(&query).lines().map(|line| parse(line.split_once('|').unwrap())).collect()
}

/// It changes when an index is built again.
fn indexes(scene: &Scene) -> String {
    scene.database.query(
        "SELECT array_agg(indexrelid ORDER BY 1) FROM pg_index WHERE indrelid = 'hafd.operations'::regclass",
    )
}

#[track_caller]
fn assert_batches_then_single_blocks(commits: &[(u32, u32)], last_in_batch: u32, tip: u32) {
    let (batches, singles) = commits.split_at(commits.partition_point(|commit| commit.1 <= last_in_batch));
    assert_eq!(singles, Vec::from_iter((last_in_batch + 1..=tip).map(|number| (number, number))));
    assert!(batches.iter().any(|(first, last)| first < last), "{commits:?}");
}

#[test]
fn history_is_fetched_by_overlapping_requests_and_is_what_the_generator_made() {
    // Longer than any one request may cover.
    let chain = Chain::new(1, 100, 20).grown(2_000, 0).grown(30, 20);
    let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
    node.set_latency(Duration::from_millis(20));
    scene.once(&node).succeeds();
    assert_eq!(scene.database.query(&Totals::query("")), chain.totals().row());
    scene.assert_holds(&chain.blocks);
    assert!(node.most_open_requests() > 1);
    assert_batches_then_single_blocks(&commits_after(&scene, 0), node.irreversible(), chain.height());
    scene.command(&["verify"]).succeeds();
}

#[test]
fn a_log_gives_its_blocks_and_the_node_their_virtual_operations_and_the_rest() {
    let chain = Chain::new(2, 60, 8).grown(400, 0).grown(40, 4);
    let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
    let log =
        scene.log(&BlockLog { split: Some(400), compressed: true, ..BlockLog::default() }, chain.up_to(470));
    scene.once(&node).arg("--block-log").arg(&log).option("--stop-at-height", 450).succeeds();
    scene.assert_holds(chain.up_to(450));
    assert_eq!(node.calls(BLOCK_RANGE), 0);
    scene.once(&node).arg("--block-log").arg(&log).succeeds();
    assert_same(&digests(&scene.database), &digests(&Scene::holding(&chain.blocks).database));
}

#[test]
fn the_thresholds_say_when_indexes_are_dropped_and_when_blocks_commit_one_by_one() {
    let chain = Chain::new(3, 340, 2);
    let scene = Scene::holding(chain.up_to(40));
    let catch_up = |tip, flags: &[&str]| {
        let before = (indexes(&scene), scene.height());
        scene.once(&MockNode::new(chain.up_to(tip))).args(flags).succeeds();
        (indexes(&scene) == before.0, commits_after(&scene, before.1))
    };
    for (tip, flags, keeps_indexes, single_blocks) in [
        (140, ["--index-threshold", "80"], true, MockNode::TRAIL),
        (240, ["--index-threshold", "70"], false, MockNode::TRAIL),
        (340, ["--livesync-threshold", "50"], true, 50),
    ] {
        let (kept_indexes, commits) = catch_up(tip, &flags);
        assert_eq!(kept_indexes, keeps_indexes, "{flags:?}");
        assert_batches_then_single_blocks(&commits, tip - single_blocks, tip);
    }
    scene.assert_holds(&chain.blocks);
}

#[test]
fn the_irreversible_views_end_at_the_nodes_mark_even_when_it_moves_without_a_block() {
    let chain = Chain::new(4, 70, 6);
    let (scene, node) = (Scene::new(), MockNode::new(chain.up_to(65)));
    node.hold_irreversible_at(25);
    let mut running = scene.start(&[&node]);
    // Hardforks are in blocks 30 and 60.
    for (tip, mark) in [(65, 25), (65, 45), (68, 45), (70, 70)] {
        node.switch_to(chain.up_to(tip));
        node.hold_irreversible_at(mark);
        scene.await_tip(&mut running, chain.block(tip));
        scene.await_answer(&mut running, MARK, mark);
        assert_eq!(
            scene.database.query(&Totals::query("irreversible_")),
            Totals::of(chain.up_to(mark)).row()
        );
        assert_eq!(scene.database.query(&Totals::query("")), Totals::of(chain.up_to(tip)).row());
    }
    assert_eq!(scene.status()["final_height"], 70);
}

#[test]
fn the_mark_never_passes_the_last_block_and_a_rollback_takes_it_back() {
    let chain = Chain::new(5, 80, 4);
    let (scene, node) = (Scene::new(), MockNode::new(&chain.blocks));
    scene.once(&node).option("--stop-at-height", 50).succeeds();
    assert_eq!(scene.database.query(MARK), "50");
    scene.command(&["rollback", "--to-height", "20"]).succeeds();
    assert_eq!(scene.database.query(MARK), "20");
    scene.assert_holds(chain.up_to(20));
    scene.once(&node).succeeds();
    assert_eq!(scene.database.query(MARK), "60");
    scene.assert_holds(&chain.blocks);
}

#[test]
fn events_metrics_and_status_tell_of_each_block_and_each_fork() {
    let chain = Chain::new(6, 42, 3);
    let winner = chain.fork_at(41, 0).grown(2, 3);
    let (scene, node) = (Scene::holding(chain.up_to(40)), MockNode::new(&chain.blocks));
    let seen = scene.database.query("SELECT max(id) FROM chainsink.event");
    let mut running = scene.start(&[&node]);
    scene.await_tip(&mut running, chain.tip());
    node.switch_to(&winner.blocks);
    await_health(&mut running, 200, |body| body["height"] == 43);

    let events = format!(
        "SELECT kind, height, encode(hash, 'hex') FROM chainsink.event WHERE id > {seen} ORDER BY id"
    );
    let expected = [
        ("block", &chain, 41),
        ("block", &chain, 42),
        ("rollback", &chain, 41),
        ("block", &winner, 42),
        ("block", &winner, 43),
    ]
    .map(|(kind, chain, number)| format!("{kind}|{number}|{}", hex::encode(chain.block(number).id)));
    assert_eq!(scene.database.query(&events), expected.join("\n"));

    for metric in ["height 43", "node_height 43", "lag_blocks 0", "following 1", "rollbacks_total 1"] {
        let is_told = |running: &Running| {
            let (_, text) = get(running, "/metrics").unwrap();
            text.lines().any(|line| line.trim_end_matches(".0") == format!("chainsink_{metric}"))
        };
        running.wait_until(metric, is_told);
    }
    let status = scene.status();
    assert_eq!([&status["chain"], &status["phase"]], ["hive", "following"]);
    assert_eq!(status["hash"], hex::encode(winner.tip().id));
    running.interrupt().success();
}
