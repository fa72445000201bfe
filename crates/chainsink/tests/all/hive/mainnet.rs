//! Mainnet's first 1,000 blocks, served from recorded replies, against a real HAF and HAfAH's own queries.

use std::fs;

use chainsink_testkit::command::{assert_same, digests};
use chainsink_testkit::hive::node::MockNode;
use chainsink_testkit::hive::{Chain, recorded};
use chainsink_testkit::outside::named_by;
use serde_json::{Value, json};

use super::support::Scene;

fn mainnet() -> Option<(Scene, MockNode)> {
    let (node, scene) = (MockNode::new(&recorded::mainnet()?), Scene::new());
    node.trail_irreversible_by(0);
    scene.once(&node).succeeds();
    Some((scene, node))
}

fn json_of(scene: &Scene, query: &str) -> Value {
    serde_json::from_str(&scene.database.query(query)).unwrap()
}

fn haf(name: &str) -> Value {
    let replies = recorded::lines("haf-expected/hafah-rest.jsonl.gz").unwrap();
    replies.into_iter().find(|reply| reply["name"] == name).unwrap()["result"].take()
}

/// The recorded virtual operations of blocks 1 to 1,000 that impact the account, as its history has them.
fn recorded_history(account: &str) -> Vec<Value> {
    let calls = recorded::calls("account_history_api.enum_virtual_ops").unwrap();
    let all = calls.iter().find(|call| call["name"] == "limit").unwrap()["result"]["ops"].as_array().unwrap();
    let names = |entry: &&Value| match entry["op"]["type"].as_str() {
        Some("system_warning_operation") => account == "initminer",
        _ => entry["op"]["value"].as_object().unwrap().values().any(|value| value == account),
    };
    all.iter().filter(|entry| entry["block"].as_u64() <= Some(1000)).filter(names).cloned().collect()
}

#[test]
fn the_rows_are_those_of_a_real_haf_whether_blocks_come_from_the_node_or_a_log() {
    let Some((scene, node)) = mainnet() else { return };
    assert_eq!(scene.status()["network"], "mainnet");
    let block = json_of(
        &scene,
        "SELECT json_build_object('block_num', num, 'hash', encode(hash, 'hex'), 'prev', encode(prev, 'hex'),
             'producer_account', name, 'transaction_merkle_root', encode(transaction_merkle_root, 'hex'),
             'extensions', coalesce(extensions, '[]'), 'witness_signature', encode(witness_signature, 'hex'),
             'signing_key', signing_key, 'created_at', created_at)
         FROM hive.blocks_view JOIN hive.accounts_view ON id = producer_account_id
         WHERE num = 1 AND current_supply IS NULL",
    );
    let expected = haf("get_global_state/positive/first_block");
    block.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(value, &expected[key], "{key}"));

    let mut expected = haf("get_operations/positive/first_blocks")["ops"].as_array().unwrap().clone();
    expected.push(haf("get_operation/positive/first_op"));
    let found = json_of(
        &scene,
        "SELECT json_agg(json_build_object('op', body, 'block', block_num, 'op_pos', op_pos, 'op_type_id', op_type_id,
             'timestamp', timestamp, 'operation_id', id::text, 'trx_in_block', trx_in_block) ORDER BY id)
         FROM hive.irreversible_operations_view_extended WHERE block_num <= 16 OR block_num = 803",
    );
    assert_eq!((found.as_array().unwrap().len(), expected.len()), (22, 22));
    for (found, expected) in found.as_array().unwrap().iter().zip(&expected) {
        found
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(key, value)| assert_eq!(value, &expected[key], "{expected}"));
    }
    let types = "SELECT json_agg(json_build_object('is_virtual', is_virtual, 'op_type_id', id,
                     'operation_name', split_part(name, '::', 3)) ORDER BY id) FROM hafd.operation_types";
    assert_eq!(json_of(&scene, types), haf("get_op_types/default"));

    let names = scene.database.query("SELECT name FROM hive.accounts_view ORDER BY id");
    assert_eq!(names, "miners\nnull\ntemp\ninitminer\nsteem");
    for name in names.lines() {
        let history = format!(
            "SELECT json_agg(json_build_array(account_op_seq_no, h.block_num, body) ORDER BY account_op_seq_no)
             FROM hive.account_operations_view h JOIN hive.operations_view o ON o.id = operation_id
             WHERE account_id = (SELECT id FROM hive.accounts_view WHERE name = '{name}')"
        );
        let entries = recorded_history(name).into_iter().enumerate();
        let expected: Value =
            entries.map(|(number, entry)| json!([number, entry["block"], entry["op"]])).collect();
        assert_eq!(json_of(&scene, &history), expected, "{name}");
    }

    let from_log = Scene::new();
    from_log
        .once(&node)
        .arg("--block-log")
        .arg(recorded::folder().unwrap().join("derived/mainnet-1-1000"))
        .succeeds();
    assert_same(&digests(&from_log.database), &digests(&scene.database));
}

/// `CHAINSINK_HAFAH` is a checkout of openhive-network/HAfAH.
#[test]
fn hafahs_own_account_history_queries_run_unchanged() {
    const FILES: [&str; 19] = [
        "queries/ah_schema_functions.pgsql",
        "postgrest/hafah_backend.sql",
        "postgrest/hafah_REST/types/op_types.sql",
        "postgrest/hafah_REST/types/operation.sql",
        "postgrest/hafah_REST/types/sort_direction.sql",
        "queries/hafah_rest_backend/account_history/account_history.sql",
        "queries/hafah_rest_backend/account_history/by_operations.sql",
        "queries/hafah_rest_backend/account_history/count.sql",
        "queries/hafah_rest_backend/account_history/default.sql",
        "queries/hafah_rest_backend/account_history/paging.sql",
        "queries/hafah_rest_backend/acc_op_types.sql",
        "queries/hafah_rest_backend/op_types.sql",
        "queries/hafah_rest_backend/operation.sql",
        "queries/hafah_rest_backend/ops_in_block.sql",
        "queries/hafah_rest_backend/path_filters.sql",
        "postgrest/hafah_endpoints.sql",
        "postgrest/hafah_REST/accounts/get_ops_by_account.sql",
        "postgrest/hafah_REST/operations/get_operations.sql",
        "postgrest/hafah_REST/operations/get_operation.sql",
    ];
    let Some(hafah) = named_by("CHAINSINK_HAFAH") else { return };
    let Some((scene, _)) = mainnet() else { return };
    let script = FILES.map(|file| fs::read_to_string(hafah.join(file)).expect(file)).join("\n;\n");
    scene.database.query("CREATE ROLE hafah_owner SUPERUSER");
    scene.database.query(&script);

    let history =
        "SELECT hafah_python.ah_get_account_history_json(NULL, NULL, 'initminer', 999, 1000, false, false)";
    let (found, expected) = (json_of(&scene, history), recorded_history("initminer"));
    assert_eq!(found["history"].as_array().unwrap().len(), 1000);
    for (number, entry) in found["history"].as_array().unwrap().iter().enumerate() {
        let mut expected = expected[number].clone();
        expected["operation_id"] = entry[1]["operation_id"].clone();
        assert_eq!(entry, &json!([number, expected]));
    }
    let first = r#"SELECT to_json(hafah_endpoints.get_operations("from-block" => '1', "to-block" => '20', "page-size" => 21))"#;
    assert_eq!(json_of(&scene, first), haf("get_operations/positive/first_blocks"));
    let one = "SELECT to_json(hafah_endpoints.get_operation('3448858738752'))";
    assert_eq!(json_of(&scene, one), haf("get_operation/positive/first_op"));
    let paged = r#"SELECT to_json(hafah_endpoints.get_ops_by_account('initminer', '64', "to-block" => '2016-03-24 16:45:40'))"#;
    let paged = json_of(&scene, paged);
    assert_eq!(paged["total_operations"], 803);
    assert_eq!(paged["operations_result"][0], haf("get_operation/positive/first_op"));

    // Mainnet's first blocks have no transactions.
    let chain = Chain::new(6, 30, 5);
    let scene = Scene::holding(&chain.blocks);
    scene.database.query(&script);
    let found = json_of(&scene, "SELECT hafah_python.get_ops_in_block_json(25, false, true, false)");
    let (found, block) = (found["ops"].as_array().unwrap(), chain.block(25));
    assert_eq!(found.len(), block.operations.len());
    assert_eq!(found[0]["trx_id"], hex::encode(block.transactions[0].0));
}
