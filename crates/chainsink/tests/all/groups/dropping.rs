//! `chainsink drop`

use super::profiles::{ALL, Flags};
use crate::support::cardano::Scene;
use crate::support::cardano::sample::{TIP, up_to};

#[test]
fn dropped_groups_leave_a_database_that_never_had_them() {
    for layout in ["", "--addresses table"] {
        let scene = Scene::new();
        scene.load(up_to(TIP - 7), &format!("{ALL} {layout}")).succeeds();
        let steps = [
            (
                &["scripts_datums", "stake_delegation", "cbor", "pool"][..],
                "utxo,multi_asset,metadata,governance",
            ),
            (&["utxo", "governance"], "multi_asset,metadata"),
        ];
        for (dropped, left) in &steps[..if layout.is_empty() { 2 } else { 1 }] {
            dropped.iter().for_each(|group| _ = scene.command(&["drop", group]).succeeds());
            scene.roll_back_to(TIP - 45);
            scene.load(up_to(TIP), "").succeeds();
            scene.assert_equals(up_to(TIP), &format!("--preset minimal --with {left} {layout}"));
            scene.verify();
        }
    }
}

#[test]
fn a_users_table_that_inherits_from_ours_is_neither_changed_nor_read() {
    const ARCHIVE: &str = "SELECT (SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM mine.outputs t),
                                  (SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM mine.txs t)";
    let scene = Scene::loaded(ALL);
    scene.database.query(
        "CREATE SCHEMA mine; CREATE TABLE mine.outputs () INHERITS (tx_out); CREATE TABLE mine.txs () INHERITS (tx);
         INSERT INTO mine.outputs TABLE tx_out; INSERT INTO mine.txs TABLE tx; UPDATE mine.outputs SET value = 1",
    );
    let archive = scene.database.query(ARCHIVE);
    scene.roll_back_to(TIP - 45);
    scene.load(up_to(TIP), "").succeeds();
    scene.verify();
    scene.command(&["rebuild", "utxo"]).succeeds();
    let log = scene.command(&["drop", "utxo"]).succeeds().stderr;
    assert!(log.contains(scene.database.name()), "{log}");
    scene.load(up_to(TIP), ALL).succeeds();
    assert_eq!(scene.database.query(ARCHIVE), archive);
    scene.database.query("DROP SCHEMA mine CASCADE");
    scene.assert_equals(up_to(TIP), ALL);
}

#[test]
fn what_cannot_be_dropped_is_refused_and_left_as_it_was() {
    let scene = Scene::loaded(ALL);
    let drop = |group| scene.command(&["drop", group]);
    drop("metdata").is_refused("no group metdata", "did you mean metadata?");
    drop("core").is_refused("rests on core", "--resync-from-genesis");
    scene.command(&["rebuild"]).flags("ledger").is_refused("does not have", "--with ledger");
    scene.database.query("CREATE TABLE my_table (id bigint CONSTRAINT my_key REFERENCES tx_out)");
    drop("utxo").is_refused("foreign key", "nothing was changed");
    scene.command(&["rebuild", "utxo"]).is_refused("foreign key my_key", "nothing was changed");
    scene.database.query("DROP TABLE my_table");
    scene.assert_equals(up_to(TIP), ALL);
}
