//! `chainsink rebuild`

use chainsink_testkit::command::{assert_same, digests};

use super::profiles::{ALL, Flags, SMALL_BATCHES};
use crate::support::cardano::sample::{TIP, rival, up_to};
use crate::support::cardano::{Node, Scene, Sources, Via};
use crate::support::gate::Gate;

const DAMAGE: &str =
    "UPDATE tx_out SET value = 1; DELETE FROM tx_in; UPDATE tx SET deposit = 7 WHERE deposit <> 0";
const IS_LEFT: &str = "SELECT to_regnamespace('chainsink_rebuild') IS NOT NULL";

/// Holds a rebuild as it writes a new row that meets the condition.
fn at_new_row(table: &str, condition: &str) -> chainsink_testkit::gate::Trap {
    let action = format!(
        "IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'chainsink_rebuild.{table}') THEN
             CREATE TRIGGER gate AFTER INSERT ON chainsink_rebuild.{table} FOR EACH ROW WHEN ({condition})
                 EXECUTE FUNCTION gate.on_row();
         END IF;"
    );
    let event = "ddl_command_end WHEN TAG IN ('CREATE TABLE')".to_owned();
    chainsink_testkit::gate::Trap { event, action, at_once: String::new() }
}

#[test]
fn it_mends_a_group_from_the_last_source_and_keeps_what_users_built() {
    const OWN: &str =
        "SELECT 'my_index'::regclass::oid, 'tx_out'::regclass::oid, relacl, (SELECT * FROM my_view)
                       FROM pg_class WHERE relname = 'tx_out'";
    let scene = Scene::loaded(ALL);
    scene.database.query(
        "CREATE VIEW my_view AS SELECT sum(value) FROM tx_out; CREATE INDEX my_index ON tx_out (value);
         GRANT SELECT ON tx_out TO PUBLIC",
    );
    let own = scene.database.query(OWN);
    scene.database.query(DAMAGE);

    let short = scene.files(up_to(TIP - 1));
    scene.command(&["rebuild", "utxo"]).files(&short).is_refused("nothing was changed", "--node-db");
    let behind = Node::new(up_to(TIP / 2));
    scene.command(&["rebuild", "utxo"]).node(&behind, Via::Peer).is_refused("nothing was changed", "a node");
    assert_eq!(scene.count("tx_out"), scene.count("tx_out WHERE value = 1"));
    assert!(scene.count("tx_out") > 0);

    // A reader's lock holds up nothing, not even the swap.
    let reader = scene.database.hold("LOCK TABLE tx, tx_out, tx_in, pool_update IN ACCESS SHARE MODE");
    scene.command(&["rebuild", "utxo"]).succeeds();
    scene.command(&["rebuild", "pool"]).node(&Node::new(up_to(TIP)), Via::Socket).succeeds();
    drop(reader);
    scene.assert_equals(up_to(TIP), ALL);
    assert_eq!(scene.database.query(OWN), own);
}

#[test]
fn each_group_gets_its_rows_and_tied_values_back() {
    const EVERYTHING: &str = "--preset everything --addresses table";
    let scene = Scene::loaded(EVERYTHING);
    for (group, damage) in [
        (
            "scripts_datums",
            "DELETE FROM datum; UPDATE tx_out SET inline_datum_id = 1; UPDATE script SET hash = sha224(hash)",
        ),
        ("stake_delegation", "UPDATE delegation SET id = id + 100000"),
        ("multi_asset", "UPDATE ma_tx_out SET quantity = 0"),
        ("governance", "UPDATE gov_action_proposal SET enacted_epoch = 1; DELETE FROM epoch_state"),
        (
            "ledger",
            "INSERT INTO reward (addr_id, type, amount, spendable_epoch, pool_id)
                    SELECT addr_id, type, amount, spendable_epoch, pool_id FROM reward LIMIT 3;
                    UPDATE gov_action_proposal SET expired_epoch = 1; DELETE FROM cost_model",
        ),
    ] {
        scene.database.query(damage);
        scene.command(&["rebuild", group]).succeeds();
        scene.assert_equals(up_to(TIP), EVERYTHING);
    }
    scene.roll_back_to(TIP - 45);
    scene.load(up_to(TIP), "").succeeds();
    scene.assert_equals(up_to(TIP), EVERYTHING);
}

#[test]
fn damaged_files_or_a_kill_change_nothing() {
    let scene = Scene::loaded(&format!("{ALL} --outputs pruned"));
    let (before, layout) = (digests(&scene.database), scene.status()["layout"].clone());
    let rebuild = || scene.command(&["rebuild", "utxo", "--outputs", "all"]).flags(SMALL_BATCHES);
    let gap = [up_to(300), &up_to(TIP)[400..]].concat();
    rebuild().files(&scene.files(&gap)).is_refused("nothing was changed", "");
    assert_eq!(scene.database.query(IS_LEFT), "f");

    let (gate, running) = Gate::hold(rebuild(), &scene.database, at_new_row("tx_out", "NEW.tx_id > 2000"));
    assert_same(&digests(&scene.database), &before);
    scene.verify();
    running.kill();
    gate.remove();
    scene.load(up_to(TIP), "").succeeds();
    assert_same(&digests(&scene.database), &before);
    assert_eq!((&*scene.database.query(IS_LEFT), &scene.status()["layout"]), ("f", &layout));
}

#[test]
fn the_old_rows_follow_the_tip_through_a_fork_meanwhile() {
    let (scene, node) = (Scene::loaded(ALL), Node::new(up_to(TIP)));
    let rebuild = scene.command(&["rebuild", "utxo"]).node(&node, Via::Socket).flags(SMALL_BATCHES);
    let last_tx = scene.database.query("SELECT max(id) FROM tx");
    let (gate, mut running) =
        Gate::hold(rebuild, &scene.database, at_new_row("tx_out", &format!("NEW.tx_id = {last_tx}")));
    let winner = rival(TIP - 20, TIP + 5);
    node.switch_to(&winner);
    scene.await_tip(&mut running, &node);
    scene.assert_equals(&winner, ALL);
    gate.open();
    running.wait().success();
    gate.remove();
    scene.assert_equals(&winner, ALL);
    scene.roll_back_to(TIP - 45);
    scene.verify();
}
