//! `chainsink verify` passes a sound database, sees damage, and gives digests that can be compared.

use crate::support::cardano::sample::{BLOCKS, TIP, rival, up_to};
use crate::support::cardano::{Node, Scene, Via};
use crate::support::gate::Moment;

fn verified(scene: &Scene) -> String {
    scene.command(&["verify"]).succeeds().stdout
}

/// The tables whose lines differ.
fn differing<'a>(one: &'a str, other: &str) -> Vec<&'a str> {
    let pairs = one.lines().zip(other.lines()).filter(|(one, other)| one != other);
    pairs.filter_map(|(line, _)| line.split_whitespace().next()).collect()
}

#[test]
fn digests_depend_on_the_rows_and_not_on_how_they_came() {
    let (loaded, followed) = (Scene::holding(up_to(TIP)), Scene::holding(&rival(TIP - 6, TIP - 1)));
    let _running = followed.follow(&Node::new(up_to(TIP)), Via::Peer);
    let digests = verified(&loaded);
    assert_eq!(verified(&followed), digests);
    let line = digests.lines().find(|line| line.starts_with("tx ")).unwrap();
    let [_, rows, _] = line.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{line}") };
    assert_eq!(rows, loaded.database.query("SELECT count(*) FROM tx"));

    // No check can know an address to be wrong, but the digest shows it.
    loaded.database.query("UPDATE tx_out SET address = address || 'x' WHERE id = 500");
    assert_eq!(differing(&verified(&loaded), &digests), ["tx_out"]);
}

#[test]
fn an_unfinished_load_is_no_fault() {
    verified(&Scene::killed_at(Moment::Committing(400), &BLOCKS));
}

#[test]
fn marks_from_the_future_are_a_fault_once_the_load_counts_as_finished() {
    let scene = Scene::killed_at(Moment::Committing(400), &BLOCKS);
    scene.database.query("UPDATE chainsink.state SET stage = 'ready'");
    scene.command(&["verify"]).is_refused("consumed_by_tx_id that is not in tx", "rollback");
}

#[test]
fn each_kind_of_damage_is_found_and_its_table_named() {
    let scene = Scene::holding(up_to(TIP));
    let sound = verified(&scene);
    for (table, rows, change, named) in [
        ("block", "block_no = 300", Some("previous_id = previous_id - 1"), "block"),
        ("block", "block_no = 300", Some("tx_count = tx_count + 1"), "block"),
        ("block", "block_no = 300", None, "block"),
        ("block", "block_no = 600", None, "block"),
        ("tx", "size > 0", Some("fee = fee + 1"), "tx"),
        ("tx_out", "consumed_by_tx_id IS NULL", Some("value = value + 1"), "tx"),
        ("tx_out", "consumed_by_tx_id IS NULL", Some("consumed_by_tx_id = 1000"), "tx_out"),
        ("tx_out", "consumed_by_tx_id IS NULL", Some("consumed_by_tx_id = 99999999"), "tx_out"),
        ("tx_out", "consumed_by_tx_id IS NOT NULL", Some("consumed_by_tx_id = NULL"), "tx_in"),
        ("tx_out", "stake_address_id IS NOT NULL", Some("stake_address_id = 99999999"), "stake_address"),
        ("tx_in", "true", None, "tx_in"),
        ("ma_tx_out", "true", Some("quantity = quantity + 1"), "asset"),
        ("tx_metadata", "true", None, "tx_metadata"),
        ("epoch_finalized", "true", Some("fees = fees + 1"), "epoch_finalized"),
        ("epoch_finalized", "true", None, "epoch"),
    ] {
        let damage =
            change.map_or(format!("DELETE FROM {table}"), |change| format!("UPDATE {table} SET {change}"));
        let the_row = "WHERE id = (SELECT id FROM saved)";
        scene.database.query(&format!(
            "CREATE TABLE saved AS SELECT * FROM {table} WHERE {rows} ORDER BY id DESC LIMIT 1; {damage} {the_row}"
        ));
        let outcome = scene.command(&["verify"]).run();
        assert!(!outcome.status.success(), "{damage} went unseen");
        assert_eq!(differing(&outcome.refusal(named, "rollback").stdout, &sound), [table]);
        scene.database.query(&format!(
            "DELETE FROM {table} {the_row}; INSERT INTO {table} TABLE saved; DROP TABLE saved"
        ));
    }
    assert_eq!(verified(&scene), sound);
}
