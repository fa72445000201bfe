//! Back-filling from files.

use serde_json::json;

use super::profiles::{ALL, Flags};
use crate::support::assert_says;
use crate::support::cardano::sample::{TIP, rival, up_to};
use crate::support::cardano::{Scene, Sources};

const GROUPS: [&str; 9] = [
    "scripts_datums",
    "multi_asset",
    "stake_delegation",
    "utxo",
    "tx_in",
    "pool",
    "governance",
    "metadata",
    "cbor",
];

#[test]
fn groups_added_one_by_one_give_a_full_load_in_either_order() {
    let mut reversed = GROUPS;
    reversed.reverse();
    for (order, layout) in [(GROUPS, ""), (reversed, "--addresses table --json-type text")] {
        let scene = Scene::loaded(&format!("--preset minimal {layout}"));
        let (files, written) = (scene.files(up_to(TIP)), "SELECT sum(xmin::text::bigint) FROM block");
        let before = scene.database.query(written);
        for group in order {
            let alone = group == "utxo" && order == GROUPS;
            scene
                .sync()
                .files(&files)
                .option("--with", group)
                .flags(if alone { "--without tx_in" } else { "" })
                .succeeds();
        }
        assert_eq!(scene.database.query(written), before);
        let full = format!("{ALL} {layout}");
        scene.assert_equals(up_to(TIP), full.trim());
        // The journal, too, is that of a full load.
        scene.roll_back_to(TIP / 2);
        scene.verify();
        scene.sync().files(&files).succeeds();
        scene.assert_equals(up_to(TIP), full.trim());
    }
}

#[test]
fn a_killed_back_fill_resumes_and_a_group_added_meanwhile_waits_its_turn() {
    let scene = Scene::loaded("--preset minimal --with scripts_datums,pool");
    scene.kill_back_fill(scene.load(up_to(TIP), "--with utxo,cbor,multi_asset,governance"), "tx_cbor");
    let status = scene.status();
    assert_eq!(status["height"], TIP);
    assert_eq!(
        status["back_fills"][0]["groups"],
        json!(["cbor", "governance", "multi_asset", "tx_in", "utxo"])
    );
    assert!((1..TIP).contains(&status["back_fills"][0]["height"].as_u64().unwrap()));
    assert_says(&scene.command(&["status"]).succeeds().stdout, "back-filled up to block");
    scene.verify();

    let said = scene.load(up_to(TIP), "--with stake_delegation,metadata").succeeds().stderr;
    assert_says(&said, "resuming the back-fill of");
    assert_says(&said, "back-filling metadata, stake_delegation from genesis");
    scene.assert_equals(up_to(TIP), ALL);
    assert_eq!(scene.status()["back_fills"], json!([]));
}

#[test]
fn a_source_that_ends_early_or_has_another_fork_is_refused_and_a_rollback_takes_the_back_fill_along() {
    let scene = Scene::loaded("--preset dapp");
    scene.load(up_to(TIP - 10), ALL).is_refused("does not lead on to block 600", "--node-db");
    assert_eq!(scene.status()["back_fills"][0]["height"], TIP - 10);
    scene.roll_back_to(TIP - 100);
    assert_eq!(scene.status()["back_fills"][0]["height"], TIP - 100);
    scene.verify();
    scene.load(up_to(TIP), "").succeeds();
    scene.assert_equals(up_to(TIP), ALL);

    scene.command(&["drop", "cbor"]).succeeds();
    scene.load(&rival(TIP - 10, TIP - 5), "--with cbor").is_refused("different forks", "--node-db");
    scene.load(up_to(TIP), "").succeeds();
    scene.assert_equals(up_to(TIP), ALL);
}
