//! Choosing groups.

use chainsink_testkit::command::digests;
use serde_json::json;

use super::profiles::{ALL, Flags, SMALL_BATCHES};
use crate::support::assert_says;
use crate::support::cardano::sample::{TIP, rival, up_to};
use crate::support::cardano::{Node, Scene, Via};
use crate::support::gate::{Gate, Moment};

#[test]
fn a_value_that_needs_a_missing_group_is_null_and_every_other_is_that_of_a_full_load() {
    let (small, full) =
        (Scene::loaded("--without utxo,stake_delegation,pool,governance,ledger"), Scene::loaded(ALL));
    let (ours, theirs) = (digests(&small.database), digests(&full.database));
    for table in ["block", "slot_leader", "stake_address", "pool_hash", "multi_asset", "datum", "tx_metadata"]
    {
        assert!(ours[table].0 > 0 && ours[table] == theirs[table], "{table}");
    }
    for table in ["tx_out", "tx_in", "ma_tx_out", "delegation", "pool_update", "voting_anchor"] {
        assert!(ours[table].0 == 0 && theirs[table].0 > 0, "{table}");
    }
    let tied = [("tx", "fee"), ("tx", "deposit"), ("epoch", "fees"), ("redeemer", "script_hash")];
    for (table, column) in tied {
        let query = format!("SELECT {column}, id FROM {table} ORDER BY id");
        let (ours, theirs) = (small.database.query(&query), full.database.query(&query));
        let (unknown, known): (Vec<_>, Vec<_>) =
            ours.lines().zip(theirs.lines()).partition(|(ours, _)| ours.starts_with('|'));
        assert!(!unknown.is_empty() && !known.is_empty(), "{table}.{column}");
        assert!(known.iter().all(|(ours, theirs)| ours == theirs), "{table}.{column}");
    }
}

#[test]
fn a_profile_survives_a_kill_and_a_fork_and_needs_no_flags_again() {
    let winner = rival(TIP - 10, TIP + 5);
    for flags in ["--preset minimal --with cbor", "--preset spo --without tx_in", "--without utxo"] {
        let scene = Scene::new();
        let sync = scene.load(up_to(TIP), flags).flags(SMALL_BATCHES);
        let (gate, mut running) = Gate::hold(sync, &scene.database, Moment::Copying(TIP - 20));
        scene.await_answer(&mut running, "SELECT count(*) > 0 FROM block", "t");
        running.kill();
        gate.remove();
        scene.load(up_to(TIP), "").succeeds();
        scene.once(&Node::new(&winner), Via::Socket).succeeds();
        assert_eq!(scene.rollbacks(), [TIP - 10]);
        scene.assert_equals(&winner, flags);
        scene.verify();
    }
}

#[test]
fn nothing_is_dropped_or_left_behind_unless_drop_asks() {
    let scene = Scene::new();
    scene.load(up_to(TIP - 50), ALL).succeeds();
    scene.load(up_to(TIP), "--without pool").is_refused("has the group pool", "chainsink drop pool");
    assert_says(&scene.load(up_to(TIP), "--preset utxo-only").succeeds().stderr, "chainsink drop GROUP");
    scene.assert_equals(up_to(TIP), ALL);
}

#[test]
fn a_group_brings_what_it_needs_and_contradictions_are_refused() {
    let (scene, byron) = (Scene::new(), up_to(3));
    scene.load(byron, "--with pool --without pool").is_refused("both", "one of them");
    scene.load(byron, "--with off_chain_pools --without pool").is_refused("needs pool", "--without pool");
    assert_says(&scene.load(byron, "--with metdata").run().stderr, "similar value exists: 'metadata'");
    // Byron's blocks have no link to download.
    scene.load(byron, "--preset minimal").succeeds();
    scene.load(byron, "--with off_chain_pools").succeeds();
    assert_eq!(scene.status()["groups"], json!(["core", "off_chain_pools", "pool"]));
    scene.command(&["drop", "pool"]).is_refused("off_chain_pools needs pool", "drop off_chain_pools");
}
