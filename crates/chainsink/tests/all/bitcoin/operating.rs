//! `status`, `rollback` and `verify`.

use chainsink_testkit::bitcoin::Flavour;
use chainsink_testkit::bitcoin::node::{MockNode, Program};
use chainsink_testkit::command::{assert_same, digests};

use super::support::scene::Scene;
use super::support::{TIP, sample};
use crate::support::assert_says;

#[test]
fn status_tells_the_network_the_tip_and_whether_a_sync_follows() {
    let chain = sample(Flavour::Bsv);
    let scene = Scene::holding(&chain);
    let status = scene.status();
    assert_eq!([&status["chain"], &status["network"], &status["phase"]], ["bitcoin", "bsv-regtest", "ready"]);
    assert_eq!(status["height"], TIP);
    assert_eq!(status["hash"], chain.tip().to_string());
    assert_eq!(status["tables"]["output"]["rows"], chain.ledger().totals.outputs);
    assert_says(&scene.command(&["status"]).succeeds().stdout, "bsv-regtest");

    let node = MockNode::new(Program::SvNode, &chain.grown(1, 1).blocks);
    let _running = scene.follow(&node);
    assert_eq!(scene.status()["phase"], "following");
}

#[test]
fn a_rollback_leaves_a_load_to_that_height_and_sync_goes_on_from_there() {
    let chain = sample(Flavour::Btc);
    let scene = Scene::holding(&chain);
    let whole = digests(&scene.database);
    scene.command(&["rollback"]).option("--to-height", TIP + 1).is_refused("ends before", "lower height");
    for height in [108, 0] {
        scene.command(&["rollback"]).option("--to-height", height).succeeds();
        scene.assert_holds(chain.up_to(height));
    }
    scene.load(&chain.blocks).succeeds();
    assert_same(&digests(&scene.database), &whole);
}

#[test]
fn verify_finds_rows_that_were_changed_behind_its_back() {
    let chain = sample(Flavour::Btc);
    let scene = Scene::holding(&chain);
    for (change, table) in [
        ("UPDATE output SET value = value + 1 WHERE id = (SELECT max(id) FROM output)", "tx"),
        ("UPDATE output SET spent_by_tx_id = NULL WHERE spent_by_tx_id = (SELECT max(id) FROM tx)", "input"),
        ("UPDATE block SET previous_hash = hash WHERE height = 120", "block"),
    ] {
        scene.database.query(change);
        assert_says(&scene.command(&["verify"]).is_refused("faults", "rollback").stderr, table);
        scene.command(&["rollback"]).option("--to-height", TIP - 1).succeeds();
        scene.load(&chain.blocks).succeeds();
    }
    scene.assert_holds(&chain.blocks);
}

#[test]
fn look_ups_by_txid_and_by_address_use_indexes() {
    let scene = Scene::holding(&sample(Flavour::Btc));
    for query in [
        r"SELECT * FROM utxo WHERE txid = '\x00'",
        "SELECT * FROM utxo WHERE address = 'bcrt1q'",
        "SELECT * FROM address_balance WHERE address = 'bcrt1q'",
    ] {
        let plan = scene.database.query(&format!("SET enable_seqscan = off; EXPLAIN {query}"));
        let column = if query.contains("txid") { "txid" } else { "address" };
        assert!(
            plan.lines().any(|line| line.contains("Index Cond") && line.contains(column)),
            "{query}:\n{plan}"
        );
    }
}
