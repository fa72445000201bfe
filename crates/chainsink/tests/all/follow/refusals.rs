//! Which databases are refused, and that what users add around our tables is no reason to.

use crate::support::cardano::sample::{TIP, lengthened, rival, straight, up_to};
use crate::support::cardano::{Node, Scene, Via, height};

#[test]
fn a_newer_releases_database_is_refused_by_every_command() {
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(TIP)));
    scene.database.query("UPDATE chainsink.state SET format = format + 1");
    for command in [
        scene.once(&node, Via::Peer),
        scene.once(&node, Via::Peer).arg("--resync-from-genesis"),
        scene.command(&["rollback", "--to-height", "1"]),
        scene.command(&["status"]),
        scene.command(&["verify"]),
    ] {
        command.is_refused("newer release", "upgrade");
    }
    scene.assert_holds(up_to(100));
}

#[test]
fn each_kind_of_drift_is_named_and_undoing_it_is_enough() {
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(TIP)));
    for (change, undo, cause) in [
        ("TABLE tx RENAME size TO bytes", "TABLE tx RENAME bytes TO size", "tx.size"),
        ("TABLE block ADD note text", "TABLE block DROP note", "note"),
        (
            "TABLE pool_relay ALTER port TYPE bigint",
            "TABLE pool_relay ALTER port TYPE int",
            "pool_relay.port",
        ),
        ("TABLE tx ALTER fee DROP NOT NULL", "TABLE tx ALTER fee SET NOT NULL", "tx.fee"),
        ("TABLE withdrawal RENAME TO gone", "TABLE gone RENAME TO withdrawal", "withdrawal"),
        ("VIEW epoch RENAME TO gone", "VIEW gone RENAME TO epoch", "view epoch"),
    ] {
        scene.database.query(&format!("ALTER {change}"));
        scene.once(&node, Via::Peer).is_refused(cause, "--resync-from-genesis");
        assert_eq!(height(&scene.database), Some(100));
        scene.database.query(&format!("ALTER {undo}"));
    }
    scene.once(&node, Via::Peer).succeeds();
    scene.assert_holds(up_to(TIP));
}

#[test]
fn users_views_indexes_triggers_and_grants_survive_a_start_and_a_fork() {
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(TIP)));
    let reader = format!("{}_reader", scene.database.name());
    scene.database.query(&format!(
        "CREATE SCHEMA mine;
         CREATE TABLE mine.seen AS SELECT id FROM block;
         CREATE FUNCTION mine.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             DELETE FROM mine.seen WHERE id = OLD.id;
             INSERT INTO mine.seen SELECT NEW.id WHERE TG_OP = 'INSERT';
             RETURN NULL;
         END $$;
         CREATE TRIGGER my_trigger AFTER INSERT OR DELETE ON block FOR EACH ROW EXECUTE FUNCTION mine.note();
         CREATE VIEW my_tip AS SELECT max(block_no) FROM block;
         CREATE UNIQUE INDEX my_index ON tx_in (tx_out_id, tx_out_index);
         CREATE ROLE {reader}; GRANT SELECT ON tx TO {reader}"
    ));
    let mut running = scene.follow(&node, Via::Peer);
    let winner = rival(TIP - 6, TIP + 2);
    node.switch_to(&winner);
    scene.await_tip(&mut running, &node);
    scene.assert_holds(&winner);
    let kept = scene.database.query(&format!(
        "SELECT (TABLE my_tip), to_regclass('my_index'), has_table_privilege('{reader}', 'tx', 'SELECT'),
             array(SELECT id FROM mine.seen ORDER BY 1) = array(SELECT id FROM block ORDER BY 1)"
    ));
    assert_eq!(kept, format!("{}|my_index|t|t", TIP + 2));
    scene.command(&["verify"]).succeeds();
}

#[test]
fn users_indexes_and_foreign_keys_survive_a_backlog_for_which_our_indexes_are_dropped() {
    let (scene, chain) = (Scene::holding(up_to(100)), lengthened(50_001));
    let our_index = "SELECT 'idx_tx_out_address'::regclass::oid";
    let before = scene.database.query(&format!(
        "CREATE INDEX my_index ON tx (fee);
         CREATE SCHEMA mine; CREATE TABLE mine.pin (id bigint REFERENCES tx ON DELETE CASCADE);
         {our_index}"
    ));
    scene.once(&Node::new(&chain), Via::Peer).succeeds();
    // Not against a straight load: as files, these blocks would fill 50,000 chunks.
    scene.command(&["verify"]).succeeds();
    assert_eq!(height(&scene.database), chain.last().map(|tip| tip.height));
    assert_eq!(scene.structure(), straight(up_to(100)).1);
    assert_ne!(scene.database.query(our_index), before, "the backlog is too small for this test");
    let kept =
        "SELECT to_regclass('my_index'), count(*) FROM pg_constraint WHERE conrelid = 'mine.pin'::regclass";
    assert_eq!(scene.database.query(kept), "my_index|1");
}

#[test]
fn a_second_writer_is_refused_while_the_first_waits_at_the_tip() {
    let (scene, node) = (Scene::holding(up_to(100)), Node::new(up_to(100)));
    let mut running = scene.follow(&node, Via::Socket);
    let others = [
        scene.once(&node, Via::Peer).arg("--resync-from-genesis").spawn(),
        scene.command(&["rollback", "--to-height", "1"]).spawn(),
    ];
    for other in others {
        other.wait().refusal("another", "");
    }
    node.switch_to(up_to(TIP));
    scene.await_tip(&mut running, &node);
    scene.assert_holds(up_to(TIP));
}
