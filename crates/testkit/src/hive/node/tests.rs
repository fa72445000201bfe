//! The mock against what a mainnet node answered.

use serde_json::{Value as Json, json};

use super::{BLOCK_RANGE, MockNode, PROPERTIES, Trouble, VIRTUAL_OPS, rpc};
use crate::hive::{Chain, recorded};
use crate::http::Request;

fn call(node: &MockNode, method: &str, params: &Json) -> Json {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string().into();
    let request = Request { is_post: true, path: "/".to_owned(), authorization: None, body };
    let response = rpc::respond(&node.state, &request).expect("a response");
    assert_eq!(response.status, 200);
    serde_json::from_str(&String::from_utf8_lossy(&response.body)).expect("JSON")
}

/// Operation ids differ from one version of hived to the next.
fn without_ids(mut result: Json) -> Json {
    let entries = result.get_mut("ops").and_then(Json::as_array_mut).into_iter().flatten();
    entries.for_each(|entry| entry["operation_id"] = 0.into());
    result
}

fn keys(object: &Json) -> Vec<&String> {
    let mut keys: Vec<_> = object.as_object().expect("an object").keys().collect();
    keys.sort();
    keys
}

#[test]
fn it_gives_the_recorded_answers_about_the_first_blocks_and_to_bad_calls() {
    let Some(blocks) = recorded::mainnet() else { return };
    let node = MockNode::new(&blocks);
    node.trail_irreversible_by(0);
    let cases: [(&str, &[&str]); _] = [
        ("block_api.get_block", &["one", "zero", "minus_one", "non_existing", "invalid_input"]),
        ("block_api.get_block_header", &["one", "zero", "minus_one", "invalid_input"]),
        (
            BLOCK_RANGE,
            &["one", "count_zero", "count_invalid", "non_existing", "start_zero", "start_minus_one"],
        ),
        (VIRTUAL_OPS, &["first6", "invalid_parameters"]),
        ("account_history_api.enum_virtual_ops.negative", &[]),
        ("account_history_api.get_ops_in_block.negative", &[]),
    ];
    for (file, names) in cases {
        let mut calls = recorded::calls(file).unwrap();
        calls.retain(|case| names.is_empty() || names.iter().any(|name| case["name"] == *name));
        assert!(calls.len() >= names.len().max(1), "{file}");
        for mut case in calls {
            let mut reply = call(&node, case["method"].as_str().unwrap(), &case["params"]);
            let name = format!("{file}: {}", case["name"]);
            assert_eq!(reply["error"]["code"], case["error"]["code"], "{name}");
            assert_eq!(without_ids(reply["result"].take()), without_ids(case["result"].take()), "{name}");
        }
    }
}

#[test]
fn generated_replies_have_the_recorded_fields() {
    let Some(ranges) = recorded::calls(BLOCK_RANGE) else { return };
    let node = MockNode::new(&Chain::new(1, 30, 2).blocks);
    let mut blocks = ranges.iter().filter_map(|case| case["result"]["blocks"].as_array()).flatten();
    let real = blocks.find(|block| block["transactions"][0].is_object()).unwrap();
    let ours =
        &call(&node, BLOCK_RANGE, &json!({"starting_block_num": 2, "count": 1}))["result"]["blocks"][0];
    assert_eq!(keys(ours), keys(real));
    assert_eq!(keys(&ours["transactions"][0]), keys(&real["transactions"][0]));

    let pages = recorded::calls(VIRTUAL_OPS).unwrap();
    let real = pages.iter().map(|case| &case["result"]["ops_by_block"][0]).find(|group| group.is_object());
    let grouped = json!({"block_range_begin": 2, "block_range_end": 3, "group_by_block": true});
    assert_eq!(keys(&call(&node, VIRTUAL_OPS, &grouped)["result"]["ops_by_block"][0]), keys(real.unwrap()));

    let (real, ours) = (recorded::calls(PROPERTIES).unwrap(), call(&node, PROPERTIES, &json!({})));
    for (name, value) in ours["result"].as_object().unwrap() {
        let real = &real[0]["result"][name];
        assert_eq!(std::mem::discriminant(value), std::mem::discriminant(real), "{name}");
        assert_eq!(value["nai"], real["nai"], "{name}");
    }
}

#[test]
fn short_pages_add_up_to_the_whole_range() {
    let node = MockNode::new(&Chain::new(2, 30, 4).blocks);
    node.trail_irreversible_by(0);
    let mut params = json!({"block_range_begin": 1, "block_range_end": 31, "include_reversible": true});
    let whole = call(&node, VIRTUAL_OPS, &params)["result"]["ops"].take();
    node.shorten_pages(1, 3);
    let mut paged = Vec::new();
    while params["block_range_begin"] != 0 {
        let page = &call(&node, VIRTUAL_OPS, &params)["result"];
        paged.extend_from_slice(page["ops"].as_array().unwrap());
        params["block_range_begin"] = page["next_block_range_begin"].clone();
        params["operation_begin"] = page["next_operation_begin"].clone();
    }
    assert_eq!(node.calls(VIRTUAL_OPS), 1 + paged.len().div_ceil(3));
    assert_eq!(Json::Array(paged), whole);
}

#[test]
fn reversible_blocks_have_no_history_unless_it_is_asked_for() {
    let node = MockNode::new(&Chain::new(3, 25, 0).blocks);
    let page = call(&node, VIRTUAL_OPS, &json!({"block_range_begin": 1, "block_range_end": 26}));
    assert_eq!(page["result"]["ops"].as_array().unwrap().last().unwrap()["block"], node.irreversible());
    assert_eq!(node.irreversible(), 5);
}

#[test]
fn a_trouble_befalls_only_its_calls() {
    let node = MockNode::new(&Chain::new(3, 25, 0).blocks);
    node.trouble("block_api", Trouble::Busy, 1);
    node.trouble(PROPERTIES, Trouble::Behind(4), 1);
    let heads = [(); 2].map(|()| call(&node, PROPERTIES, &json!({}))["result"]["head_block_number"].take());
    assert_eq!(heads, [21, 25]);
    assert_eq!(call(&node, "block_api.get_block", &json!({"block_num": 1}))["error"]["code"], -32003);
    assert_eq!(node.troubles_left(), 0);
}
