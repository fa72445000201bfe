//! `--resync-from-genesis` drops what chainsink made, once, and nothing of the user's.

use chainsink_testkit::cardano::{Chain, ChainSpec};

use crate::support::assert_says;
use crate::support::cardano::sample::{TIP, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via, height};

const RESYNC: &str = "--resync-from-genesis";

/// Changes when the table is made anew.
fn table_id(scene: &Scene) -> String {
    scene.database.query("SELECT 'block'::regclass::oid")
}

#[test]
fn it_mends_drift_and_leaves_the_users_tables_alone() {
    let (scene, node) = (Scene::holding(up_to(TIP)), Node::new(up_to(100)));
    scene.database.query(
        "CREATE TABLE my_notes AS SELECT 7::lovelace AS amount; CREATE VIEW my_sum AS SELECT sum(amount) FROM my_notes;
         ALTER TABLE tx DROP COLUMN size; DROP TABLE withdrawal",
    );
    scene.once(&node, Via::Peer).arg(RESYNC).succeeds();
    assert_eq!(scene.database.query("TABLE my_sum; DROP TABLE my_notes CASCADE"), "7");
    scene.assert_holds(up_to(100));
}

#[test]
fn it_drops_nothing_without_a_node_and_keeps_what_an_operator_has_entered() {
    const ENTERED: &str = "SELECT hash_raw = pool_hash, name FROM delisted_pool, reserved_pool_ticker";
    let (scene, node, gone) = (Scene::holding(up_to(100)), Node::new(up_to(3)), Node::new(up_to(3)));
    let without_node = scene.once(&gone, Via::Socket).arg(RESYNC);
    drop(gone);
    without_node.is_refused("nothing was dropped", "check the address");
    scene.assert_holds(up_to(100));

    scene.database.query(
        "INSERT INTO delisted_pool (hash_raw) VALUES (sha224('pool'));
         INSERT INTO reserved_pool_ticker (name, pool_hash) VALUES ('O''K', sha224('pool'))",
    );
    scene.once(&node, Via::Socket).arg(RESYNC).succeeds();
    assert_eq!((height(&scene.database), &*scene.database.query(ENTERED)), (Some(3), "t|O'K"));
}

#[test]
fn it_drops_nothing_for_files_or_a_node_that_cannot_give_the_chain() {
    let scene = Scene::holding(up_to(100));
    let other: Vec<_> = Chain::new(&ChainSpec::new(99, 100)).collect();
    let gap = [up_to(40), &up_to(100)[60..]].concat();
    for blocks in [&other[..], &up_to(100)[5..], &gap] {
        scene.sync().files(&scene.files(blocks)).arg(RESYNC).is_refused("nothing was dropped", "");
    }
    scene.once(&Node::new(&[]), Via::Socket).arg(RESYNC).is_refused("nothing was dropped", "first one");
    scene.assert_holds(up_to(100));
}

#[test]
fn it_acts_once_and_nothing_arms_it_again() {
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(100)));
    let loaded = table_id(&scene);
    assert_says(&scene.once(&node, Via::Socket).arg(RESYNC).succeeds().stderr, scene.database.name());
    let resynced = table_id(&scene);
    assert_ne!(resynced, loaded);
    scene.once(&node, Via::Socket).succeeds();
    scene.command(&["rebuild", "metadata"]).succeeds();
    let log = scene.once(&node, Via::Socket).arg(RESYNC).succeeds().stderr;
    assert_eq!((table_id(&scene), log.matches("chainsink reset").count()), (resynced, 1));
    scene.assert_holds(up_to(100));
}

#[test]
fn a_first_load_uses_it_up() {
    let (scene, node) = (Scene::new(), Node::new(up_to(100)));
    scene.once(&node, Via::Socket).arg(RESYNC).succeeds();
    let first = table_id(&scene);
    scene.once(&node, Via::Socket).arg(RESYNC).succeeds();
    assert_eq!(table_id(&scene), first);
}

#[test]
fn without_a_terminal_it_names_the_views_that_depend_on_us_and_drops_nothing() {
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(3)));
    scene.database.query(
        "CREATE VIEW my_fees AS SELECT fee FROM tx; CREATE VIEW my_total AS SELECT sum(fee) FROM my_fees;
         CREATE MATERIALIZED VIEW my_epochs AS SELECT no FROM epoch",
    );
    let said = scene.once(&node, Via::Peer).arg(RESYNC).is_refused("my_fees", "terminal").stderr;
    ["my_total", "my_epochs"].iter().for_each(|view| assert_says(&said, view));
    scene.assert_holds(up_to(100));

    // A refusal does not use the flag up.
    scene.database.query("DROP VIEW my_total, my_fees; DROP MATERIALIZED VIEW my_epochs");
    scene.once(&node, Via::Peer).arg(RESYNC).succeeds();
    assert_eq!(height(&scene.database), Some(3));
}
