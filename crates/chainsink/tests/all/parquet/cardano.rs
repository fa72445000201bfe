//! Cardano, with its ledger and profiles.

use std::fs;

use serde_json::Value;

use super::support::cardano::node;
use super::support::{Lake, database_of};
use crate::support::cardano::sample::{BLOCKS, K, rival, up_to};
use crate::support::{assert_says, http};

#[test]
fn every_table_is_as_in_postgresql_and_appending_changes_no_file() {
    let lake = Lake::new();
    let sync = || lake.cardano_files(&BLOCKS).arg("--preset=everything");
    lake.fill(sync()).args(["--stop-at-height=450", "--partition-blocks=300"]).succeeds();
    assert_eq!(lake.height(), Some(450));
    let before = lake.files();

    // The profile and the partitions are remembered.
    let appended = lake.fill(lake.cardano_files(&BLOCKS)).succeeds();
    assert!(!appended.stderr.contains("read again"), "{}", appended.stderr);
    let after = lake.files();
    assert!(before.iter().all(|(path, bytes)| after.get(path) == Some(bytes)));
    let database = database_of(sync());
    let rows = lake.assert_equals(&database);
    for table in
        ["tx_cbor", "reward", "reward_rest", "epoch_stake", "epoch_finalized", "tx_metadata", "ma_tx_mint"]
    {
        assert!(rows[table] > 0, "the sample has no {table}");
    }
    assert_ne!(
        database.query("SELECT count(expired_epoch) + count(enacted_epoch) FROM gov_action_proposal"),
        "0"
    );

    lake.fill(sync()).succeeds();
    assert!(lake.files() == after, "a run without new blocks wrote files");
    let status: Value =
        serde_json::from_str(&lake.fill(lake.command(&["status", "--json"])).succeeds().stdout).unwrap();
    assert_eq!(status["height"], BLOCKS.last().unwrap().height);
    assert!(status["ledger"].is_object(), "{status}");
    assert_eq!(status["tables"]["tx_out"]["rows"], rows["tx_out"]);
    assert_says(&lake.fill(lake.command(&["status"])).succeeds().stdout, "tx_out");
}

#[test]
fn a_killed_run_resumes_from_a_node_alone_and_takes_only_final_blocks() {
    let (lake, node) = (Lake::new(), node(up_to(400)));
    let sync = || lake.fill(lake.cardano_node(&node)).args(["--publish-minutes=0", "--memory=64MB"]);
    let mut running = sync().spawn();
    running.wait_until("the checkpoint is published", |_| {
        lake.manifest()["checkpoint"]["cursor"]["tip"]["height"] == 400 - K
    });
    let (early, early_bytes) = (lake.manifest()["checkpoint"].clone(), fs::read(lake.checkpoint()).unwrap());

    // Blocks that lose to a fork never reach the files.
    node.switch_to(&rival(500, 500 + K));
    lake.await_height(&mut running, 500);
    running.kill();
    assert_eq!(lake.height(), Some(500));
    node.switch_to(up_to(600));

    // As if the kill had come before the next checkpoint.
    let mut manifest = lake.manifest();
    manifest["checkpoint"] = early;
    fs::write(lake.manifest_path(), manifest.to_string()).unwrap();
    fs::write(lake.checkpoint(), early_bytes).unwrap();
    assert_says(&sync().arg("--once").succeeds().stderr, &format!("the blocks after block {}", 400 - K));
    lake.assert_equals(&database_of(lake.cardano_files(up_to(600 - K))));
}

#[test]
fn blocks_that_a_peer_claims_and_does_not_deliver_make_none_final() {
    let (lake, loser) = (Lake::new(), rival(60, 100));
    let node = node(&loser);
    node.spoil_body(loser.iter().find(|block| block.height == 80).map(|block| block.hash));
    let sync = || lake.fill(lake.cardano_node(&node)).arg("--preset=minimal");
    let mut running = sync().arg("--listen=0").spawn();
    http::await_trouble(&mut running, "does not match");
    http::await_health(&mut running, 503, |health| health["height"].as_u64() >= Some(79 - K));
    running.interrupt().success();
    assert_eq!(lake.height(), Some(79 - K));

    node.switch_to(up_to(120));
    sync().arg("--once").succeeds();
    lake.assert_equals(&database_of(lake.cardano_files(up_to(120 - K)).arg("--preset=minimal")));
}

#[test]
fn a_backup_stands_in_for_a_stuck_peer_and_no_block_is_downloaded_twice() {
    let (lake, preferred, backup) = (Lake::new(), node(up_to(60)), node(up_to(70)));
    let sync = lake.fill(lake.cardano_node(&preferred)).option("--peer", backup.peer());
    let mut running = sync.args(["--preset=minimal", "--publish-minutes=0"]).spawn();
    lake.await_height(&mut running, 70 - K);
    preferred.switch_to(up_to(80));
    lake.await_height(&mut running, 80 - K);
    running.interrupt().success();
    assert_eq!(preferred.activity().blocks + backup.activity().blocks, up_to(80).len() as u64);
}

#[test]
fn another_layout_survives_kills_in_the_middle_and_a_damaged_checkpoint() {
    let lake = Lake::new();
    let sync =
        || lake.cardano_files(up_to(600)).args(["--preset=dapp", "--addresses=table", "--json-type=text"]);
    for height in [100, 300] {
        let mut running = lake.fill(sync()).args(["--partition-blocks=100", "--memory=64MB"]).spawn();
        lake.await_height(&mut running, height);
        running.kill();
    }
    lake.fill(sync()).arg("--stop-at-height=550").succeeds();
    let mut bytes = fs::read(lake.checkpoint()).unwrap();
    *bytes.iter_mut().nth_back(100).unwrap() ^= 1;
    fs::write(lake.checkpoint(), bytes).unwrap();
    assert_says(&lake.fill(sync()).succeeds().stderr, "cannot use the checkpoint");
    assert!(!lake.assert_equals(&database_of(sync())).contains_key("reward"));
}
