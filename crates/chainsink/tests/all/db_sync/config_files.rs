//! Configs as people save them, and their mistakes.

use serde_json::json;

use super::support::{Operator, SAMPLE};

const CONFIG: &str = "config/db-sync-config.json";

/// Each form has a `stop_at_block` of its own, which shows that it was read.
#[test]
fn json_and_yaml_are_read_as_people_save_them() {
    let json = |last: u64| {
        format!(
            "{{\n\t\"NodeConfigFile\": \"node/config.json\",\n\t\"PrometheusPort\": 0,\n\t\
             \"insert_options\": {{\"stop_at_block\": {last}}}\n}}\n"
        )
    };
    let yaml = |rest: &str| {
        format!("# Mine\n---\nNodeConfigFile: node/config.json # beside it\nPrometheusPort: '0'\n{rest}")
    };
    let forms: [Vec<u8>; 7] = [
        format!("\u{feff}{}", json(1).replace('\n', "\r\n")).into(),
        format!("\u{feff}{}", json(2)).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        r#"{"NodeConfigFile":"node/config.json","PrometheusPort":0,"insert_options":{"stop_at_block":3,},}"#
            .into(),
        yaml("insert_options:\r\n  stop_at_block: 4.0\r\n  preset: Full\r\n  plutus:\r\n    enable: True\r\n  tx_out:\r\n")
            .into(),
        yaml("insert_options: {stop_at_block: \"5\", shelley: {enable: yes}, governance: true}").into(),
        yaml("x-shared: &shared\n  stop_at_block: 6\ninsert_options:\n  <<: *shared\n").into(),
        yaml("insert_options:\n  stop_at_block: 1\n  stop_at_block: 0.7e1\n").into(),
    ];
    let operator = Operator::new(&SAMPLE.1[..10]);
    for (form, last) in forms.iter().zip(1..) {
        operator.write(CONFIG, form);
        operator.load().succeeds();
        assert_eq!(operator.query("SELECT max(block_no) FROM block"), format!("{last}"));
    }
}

#[test]
fn what_cardano_db_sync_passes_over_is_a_warning() {
    let operator = Operator::new(&SAMPLE.1[..10]);
    let config = json!({
        "NodeConfigFile": "node/config.json",
        "PrometheusPort": 65536,
        "ipfs_gateway": ["me:secret@gateway.test"],
        "insert_option": {},
        "insert_options": {
            "pool_stat": "enable",
            "pool_stats": "enable",
            "tx_output": {"value": "disable"},
            "remove_jsonb": "enable",
            "tx_out": {"value": "enable", "force-tx-in": true},
            "plutus": {"enable": true, "enabled": false},
        },
    });
    operator.write(CONFIG, config.to_string());
    let log = operator.load().succeeds().stderr;
    for warning in [
        "insert_option (did you mean insert_options?)",
        "insert_options.pool_stats (did you mean pool_stat?)",
        "insert_options.tx_output (did you mean tx_out?)",
        "insert_options.remove_jsonb (did you mean remove_jsonb_from_schema?)",
        "insert_options.tx_out.force-tx-in (did you mean force_tx_in?)",
        "insert_options.plutus.enabled (did you mean enable?)",
        "PrometheusPort is not from 0 to 65535",
        "entry 1 of ipfs_gateway is passed over",
    ] {
        assert!(log.contains(warning), "{warning}:\n{log}");
    }
    assert!(!log.contains("secret"), "{log}");
    assert_eq!(operator.query("SELECT count(*) > 0 FROM tx_out"), "t");
}

#[test]
fn a_mistake_is_an_error_that_says_how_to_mend_it() {
    let operator = Operator::new(&[]);
    for (options, cause, way_out) in [
        (json!({"plutus": {"enabled": false}}), "plutus.enabled", "did you mean enable?"),
        (json!({"preset": "utxo_only"}), "preset cannot be \"utxo_only\"", "only_utxo"),
        (json!({"tx_out": {"value": "pruned"}}), "tx_out.value cannot be", "did you mean prune?"),
        (json!({"tx_out": "consumed"}), "insert_options.tx_out has a value", "an object with the keys value"),
        (json!({"governance": "maybe"}), "insert_options.governance", "enable or disable"),
        (json!({"metadata": {"keys": []}}), "metadata.keys", "one or more numbers"),
        (json!({"stop_at_block": -1}), "stop_at_block", "a block's number"),
    ] {
        operator.configure(options);
        operator.load().is_refused(cause, way_out);
    }
    for (text, cause, way_out) in [
        ("", "holds no keys", "--config takes"),
        ("{\n\"NodeConfigFile\": \"a\"\n\"PrometheusPort\": 0}", "line 3", "mend the file"),
        ("Protocol: Cardano", "no NodeConfigFile", "--config takes"),
        ("nodeConfigFile: a", "nodeConfigFile is not a key", "did you mean NodeConfigFile?"),
        ("NodeConfigFile: lost.json", "config/lost.json, does not exist", "relative path"),
        ("NodeConfigFile: a\nPrometheusPort: high", "PrometheusPort", "a port number"),
    ] {
        operator.write(CONFIG, text);
        operator.load().is_refused(cause, way_out);
    }
    assert_eq!(operator.query("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "0");
}
