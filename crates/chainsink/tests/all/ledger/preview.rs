//! The real preview chain, against what cardano-db-sync and Blockfrost have published.

use serde_json::Value;

use chainsink_testkit::outside::shared;

use crate::support::cardano::{Scene, Sources};

/// Blockfrost's names for columns of `epoch_param`, where they differ.
const RENAMED: [(&str, &str); 10] = [
    ("epoch", "epoch_no"),
    ("max_block_header_size", "max_bh_size"),
    ("e_max", "max_epoch"),
    ("n_opt", "optimal_pool_count"),
    ("a0", "influence"),
    ("rho", "monetary_expand_rate"),
    ("tau", "treasury_growth_rate"),
    ("decentralisation_param", "decentralisation"),
    ("protocol_major_ver", "protocol_major"),
    ("protocol_minor_ver", "protocol_minor"),
];

/// Blockfrost gives large numbers as text.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn assert_parameters(scene: &Scene, published: &Value) {
    let sql = format!(
        "SELECT to_jsonb(p) || jsonb_build_object('costs', costs) FROM epoch_param p
         JOIN cost_model c ON c.id = cost_model_id WHERE epoch_no = {}",
        published["epoch"]
    );
    let ours: Value = serde_json::from_str(&scene.database.query(&sql)).unwrap();
    let mut compared = 0;
    for (name, value) in published.as_object().unwrap().iter().filter(|(name, _)| *name != "nonce") {
        let column = RENAMED.iter().find(|(theirs, _)| theirs == name).map_or(&name[..], |(_, ours)| ours);
        if let Some(found) = ours.get(column) {
            assert_eq!(number(found), number(value), "{name}");
            compared += 1;
        }
    }
    assert!(compared > 45, "{compared}");
    let models = published["cost_models"].as_object().unwrap().iter();
    let costs = models
        .map(|(language, costs)| (language, costs.as_object().unwrap().values().cloned().collect::<Value>()));
    assert_eq!(ours["costs"], costs.collect::<Value>());
}

#[test]
fn pots_nonces_parameters_and_stake_are_the_published_ones_and_every_withdrawal_checks() {
    let Some(data) = shared("data/cardano") else { return };
    let scene = Scene::configured(data.join("preview/config.json"));
    scene.sync().files(&data.join("preview/db")).args(["--preset", "minimal", "--with", "ledger"]).succeeds();
    let read = |name: &str| std::fs::read_to_string(data.join("ground-truth").join(name)).unwrap();
    for (file, columns, table) in [
        ("preview-ada-pots.csv", "treasury, reserves, fees, deposits_stake, utxo", "ada_pots"),
        ("preview-epoch-nonce.csv", "encode(nonce, 'hex')", "epoch_param"),
    ] {
        let found = scene
            .database
            .query(&format!("SELECT epoch_no, {columns} FROM {table} WHERE epoch_no <= 12 ORDER BY 1"));
        assert_eq!(found.replace('|', ","), read(file).lines().skip(1).collect::<Vec<_>>().join("\n"));
    }
    let ledger = &scene.status()["ledger"];
    assert_eq!(ledger["stopped"], Value::Null);
    assert_eq!([&ledger["checks"]["withdrawals"], &ledger["checks"]["boundaries"]], [48, 14]);

    let recorded: Value = serde_json::from_str(&read("preview-blockfrost.json")).unwrap();
    let cases =
        recorded.as_array().or_else(|| recorded.as_object()?.values().find_map(Value::as_array)).unwrap();
    let replies = cases.iter().filter(|case| case["endpoints"][0].as_str().unwrap().starts_with("epochs/"));
    let replies = replies.flat_map(|case| {
        case["response"].as_array().map_or(std::slice::from_ref(&case["response"]), Vec::as_slice)
    });
    let (mut parameter_sets, mut stakes) = (0, 0);
    for reply in replies {
        if reply.get("min_fee_a").is_some() {
            assert_parameters(&scene, reply);
            parameter_sets += 1;
        } else if let Some(stake) = reply["active_stake"].as_str() {
            let sql = format!("SELECT sum(amount) FROM epoch_stake WHERE epoch_no = {}", reply["epoch"]);
            assert_eq!(scene.database.query(&sql), stake, "{sql}");
            stakes += 1;
        }
    }
    assert_eq!((parameter_sets, stakes), (2, 10));
}
