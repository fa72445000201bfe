//! Answers Blockfrost's endpoints from a database, and compares the answers with its published ones.

use chainsink_testkit::postgres::TestDatabase;
use serde_json::Value;

/// Fields that come from off the chain, or that the chain changed later on. `cost_models` is
/// `cost_models_raw` under Blockfrost's own names for the costs.
const NOT_FROM_THESE_BLOCKS: [&str; 6] = [
    "calidus_key",
    "cost_models",
    "onchain_metadata_standard",
    "onchain_metadata_extra",
    "retirement",
    "ticker",
];

const VIEWS: &str = include_str!("blockfrost.sql");

/// Checks each of a fixture's endpoints.
#[track_caller]
pub fn check(database: &TestDatabase, fixture: &Value) {
    for endpoint in fixture["endpoints"].as_array().unwrap().iter().map(|endpoint| endpoint.as_str().unwrap())
    {
        assert_agrees(&reply(database, endpoint), &fixture["response"], endpoint);
    }
}

pub fn reply(database: &TestDatabase, endpoint: &str) -> Value {
    let (path, query) = endpoint.split_once('?').unwrap_or((endpoint, ""));
    let parameter = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let number = |name, default: u64| parameter(name).map_or(default, |text| text.parse().unwrap());
    let (count, order) = (number("count", 100), parameter("order").unwrap_or("asc"));
    let window = format!("LIMIT {count} OFFSET {}", (number("page", 1) - 1) * count);

    let one = |rows: String| format!("SELECT reply FROM {rows}");
    let page = |rows: &str, taken: &str, shown: &str| {
        format!(
            "SELECT coalesce(jsonb_agg(reply ORDER BY id {shown}), '[]')
             FROM (SELECT id, reply FROM {rows} ORDER BY id {taken} {window}) AS page"
        )
    };
    let list = |rows: String| page(&rows, order, order);
    let preceding = |rows: String| page(&rows, "desc", "asc");
    let all = |rows: String| format!("SELECT jsonb_agg(reply ORDER BY id) FROM {rows}");
    let block = |name: &str| match name.len() {
        64 => format!("(SELECT id FROM block WHERE hash = '\\x{name}')"),
        _ => format!("(SELECT id FROM block WHERE block_no = {name})"),
    };
    let pool =
        |name: &str| format!("(SELECT id FROM pool_hash WHERE '{name}' IN (view, encode(hash_raw, 'hex')))");
    let tx = |hash: &str| format!("(SELECT id FROM tx WHERE hash = '\\x{hash}')");

    let sql = match path.split('/').collect::<Vec<_>>()[..] {
        ["assets", asset] => one(format!("assets WHERE unit = '\\x{asset}'")),
        ["blocks", name] => one(format!("blocks WHERE id = {}", block(name))),
        ["blocks", name, "next"] => list(format!("blocks WHERE id > {}", block(name))),
        ["blocks", name, "previous"] => preceding(format!("blocks WHERE id < {}", block(name))),
        ["epochs", no, "parameters"] => one(format!("parameters WHERE id = {no}")),
        ["epochs", no, "stakes"] => list(format!("epoch_stakes WHERE epoch_no = {no}")),
        ["epochs", no, "stakes", name] => {
            list(format!("epoch_stakes WHERE epoch_no = {no} AND pool_id = {}", pool(name)))
        }
        ["epochs", no] => one(format!("epochs WHERE id = {no}")),
        ["epochs", no, "next"] => list(format!("epochs WHERE id > {no}")),
        ["epochs", no, "previous"] => preceding(format!("epochs WHERE id < {no}")),
        ["epochs", no, "blocks"] => list(format!("block_hashes WHERE epoch_no = {no}")),
        ["metadata", "txs", "labels", label, ..] => list(format!("metadata WHERE key = {label}")),
        ["pools", name] => one(format!("pools WHERE id = {}", pool(name))),
        ["pools", name, "blocks"] => list(format!("block_hashes WHERE pool_hash_id = {}", pool(name))),
        ["pools", name, "updates"] => list(format!("pool_actions WHERE hash_id = {}", pool(name))),
        ["scripts", hash, "redeemers"] => list(format!("redeemers WHERE script_hash = '\\x{hash}'")),
        ["scripts", hash, "utxos"] => list(format!("script_utxos WHERE hash = '\\x{hash}'")),
        ["txs", hash] => one(format!("txs WHERE id = {}", tx(hash))),
        ["txs", hash, "delegations"] => all(format!("delegations WHERE tx_id = {}", tx(hash))),
        ["txs", hash, "metadata", ..] => all(format!("metadata WHERE tx_id = {}", tx(hash))),
        ["txs", hash, "mirs"] => all(format!("mirs WHERE tx_id = {}", tx(hash))),
        ["txs", hash, "pool_updates"] => all(format!("pool_updates WHERE tx_id = {}", tx(hash))),
        ["txs", hash, "stakes"] => all(format!("stakes WHERE tx_id = {}", tx(hash))),
        _ => panic!("no query for {endpoint}"),
    };
    serde_json::from_str(&database.query(&format!("{VIEWS} {sql}"))).expect(endpoint)
}

/// Every fixed value of `expected` must be in `found`.
#[track_caller]
pub fn assert_agrees(found: &Value, expected: &Value, place: &str) {
    match expected {
        Value::Object(fields) if fields.contains_key("$matcher") => {
            if expected["$matcher"] == "+0" {
                assert_eq!(found, 0, "{place}");
            }
        }
        Value::Object(fields) => {
            for (name, value) in
                fields.iter().filter(|(name, _)| !NOT_FROM_THESE_BLOCKS.contains(&name.as_str()))
            {
                let is_fixed = value.get("$matcher").is_none();
                assert!(!is_fixed || found.get(name).is_some(), "{place} lacks {name}: {found}");
                assert_agrees(&found[name], value, &format!("{place}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "the length of {place}: {found}");
            for (index, item) in items.iter().enumerate() {
                assert_agrees(&found[index], item, &format!("{place}[{index}]"));
            }
        }
        Value::Number(number) => assert_eq!(found.as_f64(), number.as_f64(), "{place}"),
        _ => assert_eq!(found, expected, "{place}"),
    }
}
