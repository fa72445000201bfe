//! The address table, JSON as text, the metadata's labels and the view `epoch`.

use chainsink_testkit::command::digests;

use super::profiles::{ALL, Flags, SMALL_BATCHES};
use crate::support::cardano::sample::{TIP, rival, up_to};
use crate::support::cardano::{Node, Scene, Via};
use crate::support::gate::{Gate, Moment};

const OTHER: &str = "--addresses table --json-type text";

#[test]
fn the_other_layout_says_the_same_as_the_default_one() {
    let (other, default) = (Scene::loaded(OTHER), Scene::loaded(""));
    let columns = |table: &str| {
        other.database.query(&format!(
            "SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0"
        ))
    };
    assert_eq!(columns("address"), "id address raw has_script payment_cred stake_address_id");
    assert_eq!(
        columns("tx_out"),
        "id tx_id index stake_address_id value data_hash inline_datum_id reference_script_id consumed_by_tx_id address_id"
    );
    for (table, own) in [("tx_out", "consumed_by_tx_id"), ("collateral_tx_out", "multi_assets_descr")] {
        let same = format!(
            "SELECT o.id, tx_id, index, o.stake_address_id, value, data_hash, inline_datum_id, reference_script_id,
                 {own}, address, payment_cred"
        );
        let joined =
            format!("{same}, has_script FROM {table} o JOIN address a ON a.id = address_id ORDER BY 1");
        let inline = default.database.query(&format!("{same}, address_has_script FROM {table} o ORDER BY 1"));
        assert!(!inline.is_empty() && other.database.query(&joined) == inline, "{table}");
    }
    assert_eq!(other.count("address"), other.count("(SELECT DISTINCT raw FROM address) AS raws"));
    assert_eq!(other.count("address WHERE payment_cred <> substr(raw, 2, 28)"), 0);

    assert_eq!(
        other.count("information_schema.columns WHERE table_schema = 'public' AND data_type = 'jsonb'"),
        0
    );
    let json = "tx_metadata.json script.json datum.value redeemer_data.value cost_model.costs gov_action_proposal.description";
    for (table, column) in json.split(' ').filter_map(|name| name.split_once('.')) {
        let query = format!("SELECT {column}::jsonb FROM {table} ORDER BY id");
        let expected = default.database.query(&query);
        assert!(!expected.is_empty() && other.database.query(&query) == expected, "{table}");
    }
}

#[test]
fn the_other_layout_survives_a_kill_and_a_fork_and_changes_only_with_a_resync() {
    let (scene, flags, winner) = (Scene::new(), format!("{ALL} {OTHER}"), rival(TIP - 10, TIP + 5));
    let sync = scene.load(up_to(TIP), &flags).flags(SMALL_BATCHES);
    let (gate, mut running) = Gate::hold(sync, &scene.database, Moment::Copying(TIP - 20));
    scene.await_answer(&mut running, "SELECT count(*) > 0 FROM block", "t");
    running.kill();
    gate.remove();
    scene.load(up_to(TIP), "").succeeds();
    scene.once(&Node::new(&winner), Via::Socket).succeeds();
    scene.assert_equals(&winner, &flags);
    scene.verify();

    scene.load(&winner, "--addresses inline").is_refused("--addresses table", "--resync-from-genesis");
    scene.load(&winner, "--json-type jsonb").is_refused("--json-type text", "--resync-from-genesis");
    scene.load(up_to(TIP), "--addresses inline --json-type jsonb --resync-from-genesis").succeeds();
    scene.assert_equals(up_to(TIP), ALL);
}

#[test]
fn only_listed_labels_are_kept_and_a_rebuild_changes_the_list() {
    const LISTED: &str =
        "SELECT key, json, bytes, tx_id FROM tx_metadata WHERE key IN (674, 721) ORDER BY id";
    let scene = Scene::loaded(&format!("{ALL} --metadata-keys 721,674"));
    let (listed, count) = (scene.database.query(LISTED), scene.count("tx_metadata"));
    assert!(count > 0 && count == scene.count("tx_metadata WHERE key IN (674, 721)"));
    scene.load(up_to(TIP), "--metadata-keys 1").is_refused("674,721", "chainsink rebuild metadata");
    scene.command(&["rebuild", "metadata", "--metadata-keys", "all"]).succeeds();
    assert!(scene.count("tx_metadata") > count && scene.database.query(LISTED) == listed);
    scene.assert_equals(up_to(TIP), ALL);
}

#[test]
fn the_view_epoch_is_switched_off_and_on_without_a_load() {
    let scene = Scene::loaded(&format!("{ALL} --epoch-view off"));
    let off = digests(&scene.database);
    assert_eq!(scene.count("epoch"), 0);
    scene.load(up_to(TIP), "--epoch-view on").succeeds();
    scene.assert_equals(up_to(TIP), ALL);
    scene.load(up_to(TIP), "--epoch-view off").succeeds();
    assert_eq!(digests(&scene.database), off);
}
