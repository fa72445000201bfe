//! The binary form, JSON and impacted accounts, on wax's vectors and on what a mainnet node sent.

use std::collections::BTreeSet;

use chainsink_hive::Network;
use chainsink_hive::protocol::asset::Form;
use chainsink_hive::protocol::block::{self, Block};
use chainsink_hive::protocol::{AccountRole, Document, OPERATION, Packer, Reader, Renderer};
use chainsink_testkit::hive::recorded;
use serde_json::Value;

fn pack(operation: &Value, form: Form) -> Vec<u8> {
    let (document, mut out) = (Document::parse(operation.to_string().into()).unwrap(), Vec::new());
    Packer { form, out: &mut out }.pack(&OPERATION, document.root()).unwrap();
    out
}

/// The JSON, the bytes with legacy symbols, and the impacted accounts.
fn render(bytes: &[u8]) -> (Value, Vec<u8>, BTreeSet<String>) {
    let mut renderer = Renderer::new(Network::Mainnet);
    renderer.render(&OPERATION, bytes).unwrap();
    let impacted = renderer.mentions.iter().filter(|mention| mention.role != AccountRole::Signer);
    let impacted = impacted.map(|mention| String::from_utf8(mention.name.to_vec()).unwrap()).collect();
    (serde_json::from_str(&renderer.json).unwrap(), renderer.binary, impacted)
}

/// Nodes of different ages quote large integers from different sizes on.
fn with_quoted_numbers(value: &Value) -> Value {
    match value {
        Value::Number(number) => number.to_string().into(),
        Value::Array(items) => items.iter().map(with_quoted_numbers).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key, with_quoted_numbers(value))).collect()
        }
        other => other.clone(),
    }
}

#[test]
fn every_vector_agrees_in_binary_json_and_impacted_accounts() {
    let Some(vectors) = recorded::lines("derived/wax-operation-vectors.jsonl.gz") else { return };
    let mut types = BTreeSet::new();
    for vector in &vectors {
        let [legacy, nai] =
            ["legacy_hex", "nai_hex"].map(|key| hex::decode(vector[key].as_str().unwrap()).unwrap());
        for (form, bytes) in [(Form::Legacy, &legacy), (Form::Nai, &nai)] {
            assert_eq!(&pack(&vector["op"], form), bytes, "{vector}");
            assert_eq!(Reader::new(bytes).skip(&OPERATION).unwrap(), bytes);
            let (json, binary, impacted) = render(bytes);
            assert_eq!(with_quoted_numbers(&json), with_quoted_numbers(&vector["op"]));
            assert_eq!(binary, legacy, "{vector}");
            assert_eq!(impacted, serde_json::from_value(vector["impacted"].clone()).unwrap(), "{vector}");
        }
        types.insert(legacy[0]);
    }
    assert_eq!((vectors.len(), types.len()), (410, 93));
}

#[test]
fn an_operation_that_is_cut_or_changed_gives_an_error_or_json() {
    let Some(vectors) = recorded::lines("derived/wax-operation-vectors.jsonl.gz") else { return };
    for vector in vectors.iter().filter(|vector| vector["origin"] == "synthetic") {
        let bytes = hex::decode(vector["nai_hex"].as_str().unwrap()).unwrap();
        for at in 0..bytes.len() {
            assert!(Reader::new(&bytes[..at]).skip(&OPERATION).is_err());
            let mut changed = bytes.clone();
            changed[at] ^= 0xff;
            let (mut renderer, is_whole) =
                (Renderer::new(Network::Mainnet), Reader::new(&changed).skip(&OPERATION));
            assert_eq!(renderer.render(&OPERATION, &changed).is_ok(), is_whole.is_ok());
            assert!(is_whole.is_err() || serde_json::from_str::<Value>(&renderer.json).is_ok());
        }
    }
}

#[test]
fn each_entry_of_the_recorded_histories_impacts_its_account() {
    let Some(calls) = recorded::calls("account_history_api.get_account_history") else { return };
    let mut count = 0;
    for call in &calls {
        for entry in call["result"]["history"].as_array().unwrap() {
            let operation = &entry[1]["op"];
            let (json, _, impacted) = render(&pack(operation, Form::Legacy));
            assert_eq!(with_quoted_numbers(&json), with_quoted_numbers(operation));
            assert!(impacted.contains(call["params"]["account"].as_str().unwrap()), "{entry}");
            count += 1;
        }
    }
    assert_eq!(count, 4971);
}

#[test]
fn bodies_are_exactly_those_of_a_real_haf() {
    let Some(replies) = recorded::lines("haf-expected/hafah-rest.jsonl.gz") else { return };
    let lists =
        replies.iter().flat_map(|reply| ["ops", "operations_result"].map(|key| &reply["result"][key]));
    let operations: Vec<&Value> =
        lists.filter_map(Value::as_array).flatten().map(|entry| &entry["op"]).collect();
    assert!(operations.len() > 130);
    for operation in operations {
        assert_eq!(&render(&pack(operation, Form::Legacy)).0, operation);
    }
}

#[test]
fn recorded_blocks_give_their_ids_merkle_roots_and_signing_keys() {
    let Some(calls) = recorded::calls("block_api.get_block_range") else { return };
    let million = calls.iter().find(|call| call["name"] == "milion").unwrap();
    let mut blocks = million["result"]["blocks"].as_array().unwrap().clone();
    for number in [3286849, 5771683, 6531076] {
        let path = recorded::folder().unwrap().join(format!("mainnet-rpc/get_block.{number}.json"));
        blocks.push(
            serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap()["result"]["block"].take(),
        );
    }
    let mut transactions = 0;
    for json in &blocks {
        let mut bytes = Vec::new();
        block::pack(Document::parse(json.to_string().into()).unwrap().root(), &mut bytes).unwrap();
        let block = Block::read(&mut Reader::new(&bytes)).unwrap();
        block.check_merkle_root(Network::Mainnet).unwrap();
        assert_eq!(hex::encode(block.header.id()), json["block_id"]);
        assert_eq!(block.header.signing_key(Network::Mainnet).unwrap(), json["signing_key"]);
        let ids: Value = block.transactions.iter().map(|transaction| hex::encode(transaction.id())).collect();
        assert_eq!(ids, json["transaction_ids"]);
        transactions += block.transactions.len();
    }
    assert_eq!(transactions, 143);
}

#[test]
fn a_misspelt_fee_of_early_mainnet_means_hive_and_keeps_its_bytes() {
    let hive = serde_json::json!({"amount": "1", "precision": 3, "nai": "@@000000021"});
    let update = serde_json::json!({"type": "witness_update_operation", "value": {
        "owner": "a", "url": "", "block_signing_key": "STM1111111111111111111111111111111114T1Anm",
        "props": {"account_creation_fee": hive, "maximum_block_size": 1, "hbd_interest_rate": 0}, "fee": hive,
    }});
    let forms: BTreeSet<Vec<u8>> = (0..5).map(|which| pack(&update, Form::Misspelt(which))).collect();
    assert_eq!(forms.len(), 5);
    for bytes in forms {
        assert_eq!(render(&bytes), (update.clone(), bytes, ["a".to_owned()].into()));
    }
}
