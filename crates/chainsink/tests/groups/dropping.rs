//! `chainsink drop` and `chainsink rebuild`.

use crate::profiles::{ALL, Flags};
use crate::support::sample::{TIP, up_to};
use crate::support::scene::Scene;
use crate::support::{Node, Sources, Via};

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
fn a_rebuild_mends_a_group_in_place_from_the_last_source() {
    const OWN: &str =
        "SELECT 'my_index'::regclass::oid, 'tx_out'::regclass::oid, relacl, (SELECT * FROM my_view)
                       FROM pg_class WHERE relname = 'tx_out'";
    let scene = Scene::loaded(ALL);
    scene.database.query(
        "CREATE VIEW my_view AS SELECT sum(value) FROM tx_out; CREATE INDEX my_index ON tx_out (value);
         GRANT SELECT ON tx_out TO PUBLIC",
    );
    let own = scene.database.query(OWN);
    scene.database.query(
        "UPDATE tx_out SET value = 1; DELETE FROM tx_in; UPDATE tx SET deposit = 7 WHERE deposit <> 0",
    );

    let short = scene.files(up_to(TIP - 1));
    scene.command(&["rebuild", "utxo"]).files(&short).is_refused("nothing was changed", "--node-db");
    let behind = Node::new(up_to(TIP / 2));
    scene.command(&["rebuild", "utxo"]).node(&behind, Via::Peer).is_refused("nothing was changed", "a node");
    assert_eq!(scene.count("tx_out"), scene.count("tx_out WHERE value = 1"));
    assert!(scene.count("tx_out") > 0);

    scene.command(&["rebuild", "utxo"]).succeeds();
    scene.command(&["rebuild", "pool"]).node(&Node::new(up_to(TIP)), Via::Socket).succeeds();
    scene.assert_equals(up_to(TIP), ALL);
    assert_eq!(scene.database.query(OWN), own);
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
    scene.database.query("DROP TABLE my_table");
    scene.assert_equals(up_to(TIP), ALL);
}
