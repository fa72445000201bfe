//! The ledger comes back from the database alone, at any block.

use chainsink_testkit::cardano::Era;

use crate::support::cardano::sample::{BLOCKS, NETWORK, TIP, height_before, up_to};
use crate::support::cardano::{Scene, Sources};

#[test]
fn a_rollback_of_any_depth_ends_in_the_rows_of_a_straight_load() {
    let scene = Scene::holding(&BLOCKS);
    let files = scene.files(&BLOCKS);
    let roll_back = |height| scene.command(&["rollback"]).option("--to-height", height).succeeds();
    roll_back(TIP);
    scene.assert_has_rows_of(up_to(TIP));
    // The last is in Byron, before any snapshot.
    for height in [TIP - 30, height_before(NETWORK.first_epoch(Era::Conway)), 3] {
        roll_back(height);
        scene.sync().files(&files).succeeds();
        scene.assert_has_rows_of(&BLOCKS);
    }
}

#[test]
fn a_restart_needs_only_a_snapshot_and_the_log_after_it_or_else_the_whole_log() {
    let scene = Scene::holding(up_to(TIP));
    let files = scene.files(&BLOCKS);
    let sync_to = |height| scene.sync().files(&files).option("--stop-at-height", height);
    assert_eq!(
        scene.database.query("SELECT count(*) <= 2 + max(id) / 16 FROM chainsink.ledger_snapshot"),
        "t"
    );
    scene.database.query("UPDATE chainsink.ledger_snapshot SET bytes = substr(bytes, 1, 9)");
    sync_to(TIP + 45).succeeds();
    scene.database.query(
        "DELETE FROM chainsink.ledger_log WHERE id <= (SELECT max(log_id) FROM chainsink.ledger_snapshot)",
    );
    scene.sync().files(&files).succeeds();
    scene.assert_has_rows_of(&BLOCKS);

    scene.command(&["rollback"]).option("--to-height", TIP).succeeds();
    sync_to(TIP + 1).is_refused("the ledger's log", "rebuild ledger");
    scene.command(&["rebuild", "ledger"]).succeeds();
    scene.assert_has_rows_of(up_to(TIP));
}
