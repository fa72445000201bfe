//! Leaving the ledger out, adding it later, and dropping it.

use chainsink_testkit::command::digests;

use crate::rewarded::{self, WHOLE, assert_rows};
use crate::support::Sources;
use crate::support::sample::{BLOCKS, TIP, up_to};

#[test]
fn the_ledger_can_be_added_and_dropped_without_a_trace() {
    let scene = rewarded::empty();
    let (early, all) = (scene.files(up_to(TIP)), scene.files(&BLOCKS));
    scene.sync().files(&early).args(["--without", "ledger"]).succeeds();
    scene.sync().files(&all).succeeds();
    assert!(scene.status().get("ledger").is_none());
    assert_eq!(scene.database.query("SELECT count(*) FROM epoch_param"), "0");
    let without = digests(&scene.database);

    scene.sync().files(&all).args(["--with", "ledger"]).succeeds();
    assert_rows(&scene, &WHOLE);
    scene.command(&["verify"]).succeeds();

    scene.command(&["drop", "ledger"]).succeeds();
    scene.sync().files(&all).succeeds();
    assert_rows(&scene, &without);
}

#[test]
fn rebuilding_what_the_ledger_needs_rebuilds_it_too_and_adding_a_group_leaves_it_alone() {
    let scene = rewarded::empty();
    scene.sync().files(&scene.files(up_to(TIP))).args(["--without", "scripts_datums"]).succeeds();
    scene.command(&["rebuild", "utxo"]).succeeds();
    scene.sync().files(&scene.files(&BLOCKS)).args(["--with", "scripts_datums"]).succeeds();
    assert_rows(&scene, &WHOLE);
    scene.command(&["drop", "governance"]).is_refused("the group ledger needs governance", "drop ledger");
}

#[test]
fn leaving_out_what_the_ledger_needs_leaves_it_out_unless_it_is_asked_for() {
    let scene = rewarded::empty();
    let sync = || scene.sync().files(&scene.files(up_to(5))).args(["--without", "utxo"]);
    sync().args(["--with", "ledger"]).is_refused("the group ledger needs utxo", "--without ledger");
    sync().succeeds();
    assert!(scene.status().get("ledger").is_none());
}
