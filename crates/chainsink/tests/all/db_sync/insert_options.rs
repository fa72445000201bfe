//! What each of `insert_options` does to the database.

use serde_json::{Value, json};

use super::support::{Operator, SAMPLE};

const SPENT: &str = "SELECT count(consumed_by_tx_id) FROM tx_out";
const JSON_TYPE: &str = "SELECT pg_typeof(json) = 'jsonb'::regtype FROM tx_metadata LIMIT 1";

fn loaded(insert_options: Value) -> Operator {
    let operator = Operator::new(&SAMPLE.1);
    operator.configure(insert_options);
    operator.load().succeeds();
    operator
}

#[test]
fn the_default_is_full_and_a_stricter_config_deletes_nothing() {
    const FULL: &str = "tx_out tx_in ma_tx_mint tx_metadata datum delegation pool_update voting_anchor epoch";
    // In cardano-db-sync, json_type changes nothing.
    let operator = loaded(json!({"json_type": "text"}));
    assert_eq!((operator.filled(), operator.query(JSON_TYPE)), (FULL.to_owned(), "t".to_owned()));

    let rows = "SELECT count(*), sum(fee) FROM redeemer";
    let before = operator.query(rows);
    operator.configure(
        json!({"ledger": "disable", "tx_out": {"value": "consumed"}, "plutus": {"enable": false}}),
    );
    operator.load().succeeds();
    assert_eq!((operator.filled(), operator.query(rows)), (FULL.to_owned(), before));
}

#[test]
fn each_switch_that_is_turned_on_fills_its_tables() {
    let mut options = json!({"preset": "disable_all"});
    let operator = loaded(options.clone());
    assert_eq!(operator.filled(), "");
    let fees =
        "SELECT count(*) FROM tx JOIN block b ON b.id = block_id WHERE fee = 0 AND block_no IS NOT NULL";
    assert_eq!(operator.query(fees), "0");

    let mut expected = Vec::new();
    for (key, value, tables) in [
        ("tx_out", json!({"value": "consumed"}), "tx_out"),
        ("tx_out", json!({"value": "consumed", "force_tx_in": true}), "tx_in"),
        ("multi_asset", json!({"enable": true}), "ma_tx_mint"),
        ("metadata", json!({"enable": "true"}), "tx_metadata"),
        ("plutus", json!({"enable": true}), "datum"),
        ("shelley", json!({"enable": true}), "delegation pool_update"),
        ("governance", json!("enable"), "voting_anchor"),
        ("tx_cbor", json!("enable"), "tx_cbor"),
        ("disable_epoch", json!(false), "epoch"),
    ] {
        options[key] = value;
        operator.configure(options.clone());
        operator.load().succeeds();
        expected.push(tables);
        assert_eq!(operator.filled(), expected.join(" "), "after {key}");
    }
    assert_ne!(operator.query(SPENT), "0");
}

#[test]
fn only_utxo_bootstraps_and_prune_deletes_spent_outputs() {
    let unspent = "SELECT count(*), sum(value) FROM tx_out WHERE consumed_by_tx_id IS NULL";
    let bootstrapped = loaded(json!({"preset": "only_utxo"}));
    assert_eq!(bootstrapped.filled(), "tx_out ma_tx_mint");
    assert_eq!(bootstrapped.query(SPENT), "0");

    let pruned =
        loaded(json!({"preset": "only_governance", "tx_out": {"value": "prune", "force_tx_in": true}}));
    assert_eq!(pruned.filled(), "tx_out tx_in voting_anchor");
    assert_eq!(pruned.query(&format!("SELECT ({SPENT}) < count(*) FROM tx_in")), "t");
    assert_eq!(pruned.query(unspent), bootstrapped.query(unspent));
}

#[test]
fn the_ledger_runs_without_outputs_and_without_governance() {
    const LEDGER: &str = "SELECT (SELECT count(*) || ' ' || sum(amount) FROM epoch_stake), (SELECT sum(amount) FROM reward),
        (SELECT sum(utxo) FROM ada_pots), (SELECT count(costs) FROM epoch_param JOIN cost_model c ON c.id = cost_model_id)";
    let expected = loaded(json!({})).query(LEDGER);
    for (options, filled) in [
        (json!({"preset": "only_governance"}), "voting_anchor"),
        (json!({"preset": "disable_all", "ledger": "enable"}), ""),
    ] {
        let operator = loaded(options);
        assert_eq!((operator.filled(), operator.query(LEDGER)), (filled.to_owned(), expected.clone()));
    }
    assert!(!expected.split('|').any(|value| value.is_empty() || value == "0"), "{expected}");
}

#[test]
fn the_address_table_metadata_keys_text_for_json_and_a_last_block() {
    let last = SAMPLE.1[SAMPLE.1.len() - 5].height;
    let operator = loaded(json!({
        "tx_out": {"use_address_table": true},
        "metadata": {"enable": true, "keys": [721, 5]},
        "remove_jsonb_from_schema": "enable",
        "stop_at_block": last,
    }));
    assert_eq!(
        operator
            .query("SELECT bool_and(a.id IS NOT NULL) FROM tx_out LEFT JOIN address a ON a.id = address_id"),
        "t"
    );
    assert_eq!(operator.query("SELECT DISTINCT key FROM tx_metadata"), "721");
    assert_eq!(operator.query(JSON_TYPE), "f");
    assert_eq!(operator.query("SELECT max(block_no) FROM block"), last.to_string());

    operator.configure(json!({}));
    operator.load().is_refused("insert_options do not fit this database", "a new database");
}
