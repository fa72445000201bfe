//! Leaving the ledger out, adding it later, and dropping it.

use chainsink_testkit::cardano::Cbor;
use chainsink_testkit::command::{assert_same, digests};

use crate::forged::extended;
use crate::support::Sources;
use crate::support::sample::{BLOCKS, TIP, straight, up_to};
use crate::support::scene::Scene;

#[test]
fn the_ledger_can_be_added_and_dropped_without_a_trace() {
    let scene = Scene::new();
    let (early, all) = (scene.files(up_to(TIP)), scene.files(&BLOCKS));
    scene.sync().files(&early).args(["--without", "ledger"]).succeeds();
    scene.sync().files(&all).succeeds();
    assert!(scene.status().get("ledger").is_none());
    assert_eq!(scene.database.query("SELECT count(*) FROM epoch_param"), "0");
    let without = digests(&scene.database);

    scene.sync().files(&all).args(["--with", "ledger"]).succeeds();
    scene.assert_has_rows_of(&BLOCKS);
    scene.command(&["verify"]).succeeds();

    scene.command(&["drop", "ledger"]).succeeds();
    scene.sync().files(&all).succeeds();
    assert_same(&digests(&scene.database), &without);
}

#[test]
fn rebuilding_what_the_ledger_needs_rebuilds_it_too_and_adding_a_group_leaves_it_alone() {
    let scene = Scene::new();
    scene.sync().files(&scene.files(up_to(TIP))).args(["--without", "scripts_datums"]).succeeds();
    scene.command(&["rebuild", "utxo"]).succeeds();
    scene.sync().files(&scene.files(&BLOCKS)).args(["--with", "scripts_datums"]).succeeds();
    scene.assert_has_rows_of(&BLOCKS);
    scene.command(&["drop", "governance"]).is_refused("the group ledger needs governance", "drop ledger");
}

#[test]
fn leaving_out_what_the_ledger_needs_leaves_it_out_unless_it_is_asked_for() {
    let scene = Scene::new();
    let sync = || scene.sync().files(&scene.files(up_to(5))).args(["--without", "utxo"]);
    sync().args(["--with", "ledger"]).is_refused("the group ledger needs utxo", "--without ledger");
    sync().succeeds();
    assert!(scene.status().get("ledger").is_none());
}

#[test]
fn only_the_ledger_knows_the_deposits_once_a_proposal_may_have_changed_them() {
    let account = [&[0xe0][..], &[7; 28]].concat();
    let proposal = Cbor::encode(|c| {
        c.array(1).array(4).uint(0u8).bytes(&account);
        c.array(4).label(0).null().map(2).label(5).uint(1u8).label(6).uint(1u8).null();
        c.array(2).text("why").bytes(&[0; 32])
    });
    // A registration that states no deposit, and a new pool.
    let certificates = Cbor::encode(|c| {
        c.array(2).array(2).label(0).array(2).label(0).bytes(&[7; 28]);
        c.array(10).label(3).bytes(&[8; 28]).bytes(&[9; 32]).uint(0u8).uint(0u8).ratio(0, 1);
        c.bytes(&account).array(0).array(0).null()
    });
    let blocks = extended(&[(0, Some((20, &proposal))), (2, Some((4, &certificates)))]);
    let newest = "SELECT (SELECT deposit FROM stake_registration ORDER BY id DESC LIMIT 1) = key_deposit,
            (SELECT deposit FROM pool_update ORDER BY id DESC LIMIT 1) = pool_deposit FROM known";
    let (scene, with_ledger) = (Scene::new(), Scene::holding(&blocks));
    let known = with_ledger
        .database
        .query("SELECT key_deposit || ',' || pool_deposit FROM epoch_param ORDER BY id DESC LIMIT 1");
    let newest = &format!("WITH known (key_deposit, pool_deposit) AS (VALUES ({known})) {newest}");
    assert_eq!(with_ledger.database.query(newest), "t|t");

    let files = scene.files(&blocks);
    scene.sync().files(&files).args(["--without", "ledger"]).succeeds();
    assert_eq!(scene.database.query(newest), "|");
    let without = digests(&scene.database);
    scene.sync().files(&files).args(["--with", "ledger"]).succeeds();
    assert_same(&digests(&scene.database), &digests(&with_ledger.database));
    scene.command(&["drop", "ledger"]).succeeds();
    scene.sync().files(&files).succeeds();
    assert_same(&digests(&scene.database), &without);
}

#[test]
fn the_ledger_is_the_same_with_pruned_outputs_an_address_table_and_few_groups() {
    let scene = Scene::new();
    let few = ["--preset", "minimal", "--with", "ledger", "--outputs", "bootstrap", "--addresses", "table"];
    for blocks in [up_to(TIP - 200), &BLOCKS] {
        scene.sync().files(&scene.files(blocks)).args(few).succeeds();
    }
    let (found, expected) = (digests(&scene.database), straight(&BLOCKS).0);
    for table in
        ["ada_pots", "epoch_param", "epoch_stake", "reward", "reward_rest", "pool_stat", "drep_distr"]
    {
        assert!(found[table].0 > 0 && found[table] == expected[table], "{table}");
    }
}

#[test]
fn adding_the_ledger_empties_nothing_while_it_lacks_blocks_or_would_lose_downloads() {
    let scene = Scene::new();
    let (short, all) = (scene.files(up_to(5)), scene.files(up_to(TIP)));
    scene.sync().files(&all).args(["--without", "ledger"]).succeeds();
    scene.database.query(
        "INSERT INTO off_chain_vote_fetch_error (voting_anchor_id, fetch_error, fetch_time, retry_count)
         VALUES (1, 'lost', now(), 0)",
    );
    let before = digests(&scene.database);
    scene.sync().files(&short).args(["--with", "ledger"]).is_refused("nothing was changed", "--node-db");
    scene.sync().files(&all).args(["--with", "ledger"]).is_refused("ids", "drop off_chain_votes");
    assert_same(&digests(&scene.database), &before);
}
