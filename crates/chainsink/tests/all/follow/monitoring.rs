//! `status`, `/metrics`, `/health` and the log.

use chainsink_server::PrivateServer;
use chainsink_testkit::command::{Running, assert_same, digests_on};
use serde_json::{Value, json};

use crate::support::assert_says;
use crate::support::cardano::sample::{TIP, block, height_before, straight, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};
use crate::support::http::{await_health, get};

fn gauge(running: &Running, name: &str) -> Option<f64> {
    let (_, text) = get(running, "/metrics")?;
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn status_tells_the_tip_and_whether_a_sync_is_running() {
    let (scene, node) = (Scene::new(), Node::new(up_to(TIP)));
    scene.command(&["status"]).is_refused("nothing has been synced", "chainsink sync");
    let mut running = scene.follow(&node, Via::Socket);
    running.wait_until("the node's height is noted", |_| scene.status()["node_height"] == TIP);
    let status = scene.status();
    let expected = json!({
        "chain": "cardano", "phase": "following", "running": true, "lag_blocks": 0,
        "height": TIP, "slot": block(TIP).slot, "hash": hex::encode(block(TIP).hash),
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&status[key], value, "{key}"));
    assert!(status["network"].is_string() && status["groups"].as_array().unwrap().contains(&json!("utxo")));
    for number in [&status["lag_seconds"], &status["database_bytes"], &status["tables"]["tx"]["bytes"]] {
        assert!(number.as_u64() > Some(0), "{status:#}");
    }

    running.interrupt().success();
    scene.command(&["rollback", "--to-height", "590"]).succeeds();
    let status = scene.status();
    assert_eq!([&status["height"], &status["lag_blocks"]], [590, TIP - 590]);
    assert_eq!(status["running"], false);
    assert_says(&scene.command(&["status"]).succeeds().stdout, "no sync is running");
}

#[test]
fn status_knows_the_lag_after_a_short_run() {
    let (scene, node) = (Scene::holding(up_to(TIP - 20)), Node::new(up_to(TIP)));
    scene.sync().node(&node, Via::Socket).option("--stop-at-height", TIP - 10).succeeds();
    assert_eq!(scene.status()["lag_blocks"], 10);
}

#[test]
fn metrics_have_the_gauges_of_cardano_db_sync() {
    let tip = height_before(30) + 2;
    let (scene, node) = (Scene::new(), Node::new(up_to(tip)));
    let mut running = scene.follow(&node, Via::Peer);
    for (name, value) in [
        ("node_block_height", tip),
        ("db_block_height", tip),
        ("db_slot_height", block(tip).slot),
        ("db_queue_length", 0),
        ("db_epoch_sync_number", 29),
    ] {
        let name = format!("cardano_db_sync_{name}");
        running
            .wait_until(&format!("{name} is {value}"), |running| gauge(running, &name) == Some(value as f64));
    }
    assert!(gauge(&running, "cardano_db_sync_db_epoch_sync_duration_seconds").is_some());
    assert_eq!(get(&running, "/other").unwrap().0, 404);
}

#[test]
fn a_lost_database_shows_in_the_health_check_until_it_is_back() {
    let (scene, node) = (Scene::new(), Node::new(up_to(100)));
    let folder = tempfile::tempdir().unwrap();
    let server = PrivateServer::start(folder.path()).unwrap();
    let sync = scene.chainsink.command([
        "sync",
        "cardano",
        "--listen",
        "127.0.0.1:0",
        "--database",
        &server.url("chain"),
    ]);
    let mut running = sync.arg("--node-config").arg(&scene.config).node(&node, Via::Socket).spawn();
    await_health(&mut running, 200, |body| body["height"] == 100);

    // No block comes meanwhile, so no write would notice.
    drop(server);
    await_health(&mut running, 503, |_| true);
    node.switch_to(up_to(TIP));
    let server = PrivateServer::start(folder.path()).unwrap();
    await_health(&mut running, 200, |body| body["height"] == TIP);
    assert_same(&digests_on(&server, "chain"), &straight(up_to(TIP)).0);
}

#[test]
fn each_epoch_gets_a_summary_line_and_its_sync_time() {
    let (scene, node) = (Scene::new(), Node::new(up_to(height_before(30))));
    // The node's last run of blocks counts as being at its tip, so it must not hold a boundary.
    let files = scene.files(up_to(height_before(29) + 1));
    let mut running = scene.start(scene.sync().files(&files).node(&node, Via::Socket), &node);
    node.switch_to(up_to(height_before(30) + 1));
    scene.await_tip(&mut running, &node);
    let log = running.interrupt().success().stderr;

    let summaries =
        "SELECT format('epoch %s: %s blocks, %s transactions', no, blk_count, tx_count) FROM epoch_finalized";
    let summaries = scene.database.query(summaries);
    assert_eq!(summaries.lines().count(), 30);
    summaries.lines().for_each(|summary| assert_eq!(log.matches(summary).count(), 1, "{summary}:\n{log}"));
    let times = "SELECT state, min(no), max(no), count(*) FROM epoch_sync_time GROUP BY 1 ORDER BY 2";
    assert_eq!(scene.database.query(times), "lagging|0|28|29\nfollowing|29|29|1");
}

#[test]
fn a_json_log_has_one_object_on_every_line_even_for_an_error() {
    let (scene, node) = (Scene::new(), Node::new(up_to(100)));
    let sync = || scene.once(&node, Via::Peer).option("--log-format", "json");
    let good = sync().succeeds().stderr;
    node.set_magic(1);
    let log = good + &sync().run().stderr;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["message"].is_string()), "{log}");
    assert_eq!(lines.last().unwrap()["level"], "ERROR");
}
