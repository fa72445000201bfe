//! What there is of mainnet and preprod, against published figures.

use std::fs;
use std::path::Path;

use chainsink_testkit::outside::cardano_data;
use chainsink_testkit::postgres::TestDatabase;
use serde_json::Value;

use super::support::{blockfrost, read_json, supplied};
use crate::support::chainsink;

const MAINNET_BOUNDARY: &str = "single-blocks/byron-ebb/000000000-89d9b5a5b8dd.cbor";
/// It tells chainsink when Shelley began.
const LATE_BYRON_BLOCK: &str = "single-blocks/byron/004492794-5c196e7394ac.cbor";

/// The command on a network's real config, with this file as the first chunk.
fn load_from_genesis(data: &Path, network: &str, blocks: &str) -> TestDatabase {
    let (chainsink, database) = (chainsink(), TestDatabase::new());
    fs::copy(data.join(blocks), chainsink.home().join("00000.chunk")).unwrap();
    let config = data.join("config").join(network).join("config.json");
    chainsink.sync(&config, chainsink.home()).database(&database).succeeds();
    assert_eq!(database.query("SELECT network_name FROM meta"), network);
    database
}

fn fixtures(data: &Path, network: &str) -> Vec<Value> {
    let all = read_json(&data.join("ground-truth/mainnet-preprod-blockfrost.json"));
    all.as_array().unwrap().iter().filter(|fixture| fixture["network"] == network).cloned().collect()
}

#[test]
fn preprods_first_blocks_give_blockfrosts_replies() {
    let Some(data) = cardano_data() else { return };
    let database = load_from_genesis(&data, "preprod", "segments/preprod-from-genesis/blocks.cbor");
    let checked =
        fixtures(&data, "preprod").iter().inspect(|reply| blockfrost::check(&database, reply)).count();
    assert_eq!(checked, 10);
    let blocks = "SELECT count(*), max(block_no), max(slot_no) FROM block WHERE epoch_no IS NOT NULL";
    assert_eq!(database.query(blocks), "11|10|19445");
}

#[test]
fn mainnets_genesis_and_first_boundary_block_give_blockfrosts_replies() {
    let Some(data) = cardano_data() else { return };
    let database = load_from_genesis(&data, "mainnet", MAINNET_BOUNDARY);
    let [genesis, mut boundary, first, _] = fixtures(&data, "mainnet").try_into().unwrap();
    // The data lacks block 1. Of its reply, only the parent can be checked.
    boundary["response"]["next_block"] = Value::Null;
    blockfrost::check(&database, &genesis);
    blockfrost::check(&database, &boundary);
    let last = database.query("SELECT encode(hash, 'hex') FROM block ORDER BY id DESC LIMIT 1");
    assert_eq!(first["response"]["previous_block"], last);
}

#[test]
fn mainnets_instant_rewards_give_blockfrosts_reply() {
    let Some(data) = cardano_data() else { return };
    let mut fixture = fixtures(&data, "mainnet").pop().unwrap();
    let files = [LATE_BYRON_BLOCK, fixture["overlaps"][0].as_str().unwrap()];
    let blocks = files.map(|file| fs::read(data.join(file)).unwrap());
    let database = supplied::load(&data.join("config/mainnet/config.json"), &blocks);
    let mut reply = blockfrost::reply(&database, fixture["endpoints"][0].as_str().unwrap());
    for payments in [&mut reply, &mut fixture["response"]] {
        payments.as_array_mut().unwrap().sort_by_key(|payment| payment["address"].to_string());
    }
    assert_eq!(reply.as_array().unwrap().len(), 200);
    blockfrost::assert_agrees(&reply, &fixture["response"], "mirs");
}

#[test]
fn mainnets_update_proposals_hold_the_next_epochs_published_parameters() {
    let Some(data) = cardano_data() else { return };
    let index = read_json(&data.join("single-blocks/index.json"));
    let is_mainnet_update = |entry: &&Value| {
        entry["features"].get("update").is_some() && entry["block_no"].as_u64() > Some(4_490_510)
    };
    let mut entries: Vec<&Value> = index.as_array().unwrap().iter().filter(is_mainnet_update).collect();
    entries.sort_by_key(|entry| entry["slot"].as_u64());
    let files = entries.iter().map(|entry| format!("single-blocks/{}", entry["file"].as_str().unwrap()));
    let files = [LATE_BYRON_BLOCK.to_owned()].into_iter().chain(files);
    let blocks: Vec<_> = files.map(|file| fs::read(data.join(file)).unwrap()).collect();
    let database = supplied::load(&data.join("config/mainnet/config.json"), &blocks);

    let published = read_json(&data.join("ground-truth/mainnet-epoch-param.json"));
    let compared = database.query(&format!(
        "SELECT count(DISTINCT p.epoch_no), string_agg(DISTINCT format('%s in epoch %s: %s, not %s', field.key,
             p.epoch_no + 1, field.value, params -> field.key), '; ') FILTER (WHERE field.value <> params -> field.key)
         FROM param_proposal p, jsonb_array_elements($json${published}$json$) params,
             jsonb_each(jsonb_strip_nulls(to_jsonb(p)) - 'id' - 'epoch_no' - 'cost_model_id') field
         WHERE (params ->> 'epoch_no')::int = p.epoch_no + 1 AND params ? field.key"
    ));
    assert_eq!(compared, "13|", "the epochs compared, and the differences");
}
