//! Leaving the ledger out, adding it later, and dropping it.

use std::collections::BTreeMap;

use chainsink_testkit::cardano::Cbor;
use chainsink_testkit::command::{assert_same, digests};

use super::forged::extended;
use crate::support::cardano::sample::{BLOCKS, TIP, straight, up_to};
use crate::support::cardano::{Scene, Sources};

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
fn adding_a_group_leaves_the_ledger_alone() {
    let scene = Scene::new();
    scene.sync().files(&scene.files(up_to(TIP))).args(["--without", "scripts_datums"]).succeeds();
    scene.sync().files(&scene.files(&BLOCKS)).args(["--with", "scripts_datums"]).succeeds();
    scene.assert_has_rows_of(&BLOCKS);
}

#[test]
fn only_the_ledger_knows_deposits_and_lifetimes_once_a_proposal_may_have_changed_them() {
    let account = [&[0xe0][..], &[7; 28]].concat();
    let proposal = Cbor::encode(|c| {
        c.array(1).array(4).uint(0u8).bytes(&account);
        c.array(4).label(0).null().map(3).label(5).uint(1u8).label(6).uint(1u8).label(29).uint(99u8).null();
        c.array(2).text("why").bytes(&[0; 32])
    });
    let later = Cbor::encode(|c| {
        c.array(1).array(4).uint(0u8).bytes(&account).array(1).label(6).array(2).text("later").bytes(&[0; 32])
    });
    // A registration that states no deposit, and a new pool.
    let certificates = Cbor::encode(|c| {
        c.array(2).array(2).label(0).array(2).label(0).bytes(&[7; 28]);
        c.array(10).label(3).bytes(&[8; 28]).bytes(&[9; 32]).uint(0u8).uint(0u8).ratio(0, 1);
        c.bytes(&account).array(0).array(0).null()
    });
    let blocks =
        extended(&[(0, Some((20, &proposal))), (2, Some((4, &certificates))), (2, Some((20, &later)))]);
    let newest = "SELECT (SELECT deposit FROM stake_registration ORDER BY id DESC LIMIT 1) = key_deposit,
            (SELECT deposit FROM pool_update ORDER BY id DESC LIMIT 1) = pool_deposit,
            (SELECT expiration > 0 FROM gov_action_proposal ORDER BY id DESC LIMIT 1) FROM known";
    let (scene, with_ledger) = (Scene::new(), Scene::holding(&blocks));
    let known = with_ledger
        .database
        .query("SELECT key_deposit || ',' || pool_deposit FROM epoch_param ORDER BY id DESC LIMIT 1");
    let newest = &format!("WITH known (key_deposit, pool_deposit) AS (VALUES ({known})) {newest}");
    assert_eq!(with_ledger.database.query(newest), "t|t|t");

    let files = scene.files(&blocks);
    scene.sync().files(&files).args(["--without", "ledger"]).succeeds();
    assert_eq!(scene.database.query(newest), "||");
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
    let few =
        ["--preset", "minimal", "--with", "ledger,utxo", "--outputs", "bootstrap", "--addresses", "table"];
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
fn cost_models_that_came_into_force_unproposed_keep_their_row_when_they_are_proposed() {
    let scene = Scene::holding(up_to(TIP));
    let in_force =
        "FROM cost_model WHERE id = (SELECT cost_model_id FROM epoch_param ORDER BY id DESC LIMIT 1)";
    let is_proposed =
        &format!("SELECT EXISTS (SELECT FROM param_proposal WHERE cost_model_id = cost_model.id) {in_force}");
    assert_eq!(scene.database.query(is_proposed), "f");
    let models: BTreeMap<String, Vec<u64>> =
        serde_json::from_str(&scene.database.query(&format!("SELECT costs {in_force}"))).unwrap();
    let proposal = Cbor::encode(|c| {
        c.array(1).array(4).uint(0u8).bytes(&[&[0xe0][..], &[7; 28]].concat());
        c.array(4).label(0).null().map(1).label(18).map(models.len());
        for (name, costs) in &models {
            let language = name["PlutusV".len()..].parse::<u8>().unwrap() - 1;
            c.label(language).array(costs.len()).each(costs, |c, cost| c.uint(*cost));
        }
        c.null().array(2).text("why").bytes(&[0; 32])
    });
    let files = scene.files(&extended(&[(0, Some((20, &proposal)))]));
    scene.sync().files(&files).succeeds();
    assert_eq!(scene.database.query(is_proposed), "t");
    let with = digests(&scene.database);

    let without = Scene::new();
    without.sync().files(&files).args(["--without", "ledger"]).succeeds();
    scene.command(&["drop", "ledger"]).succeeds();
    assert_same(&digests(&scene.database), &digests(&without.database));
    without.sync().files(&files).args(["--with", "ledger"]).succeeds();
    assert_same(&digests(&without.database), &with);
    without.command(&["rollback"]).option("--to-height", TIP).succeeds();
    without.assert_has_rows_of(up_to(TIP));
}
