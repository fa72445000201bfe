use base64::prelude::*;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::*;
use crate::vectors;

fn plain(payload: &[u8]) -> Value {
    let mut json = Json::default();
    let (place, _) = json.add_event(payload);
    serde_json::from_slice(&json.text[place]).unwrap()
}

fn from_cdc(value: &Value) -> Value {
    plain(value.to_string().as_bytes())
}

fn from_ccf(hex: &str) -> Value {
    plain(&const_hex::decode(hex).unwrap())
}

fn is_undecoded(value: &Value) -> bool {
    value.get("$undecoded").is_some()
}

fn published_pairs() -> Option<Vec<Value>> {
    let lists = ["pairs", "spec-examples"].map(|name| vectors::json(&format!("ccf-vectors/{name}.json")));
    lists
        .into_iter()
        .map(|list| Some(vectors::list(&list?, Value::clone)))
        .collect::<Option<Vec<_>>>()
        .map(|all| all.concat())
}

#[test]
fn published_values_are_the_same_from_both_encodings() {
    let Some(pairs) = published_pairs() else { return };
    let mut inexact = Vec::new();
    for pair in &pairs {
        let found = from_ccf(pair["ccf_hex"].as_str().unwrap());
        assert!(!is_undecoded(&found), "{pair}");
        if found != from_cdc(&pair["json_cdc"]) {
            assert_eq!(pair["check"], "unchecked", "{pair} gives {found}");
            inexact.push(found);
        }
    }
    // The JSON beside these is a comment in its source, and is no JSON-CDC or is of another value.
    let expected = json!([
        {"start": "10", "end": "20", "step": "5"},
        {"start": 10, "end": 20, "step": 5},
        "((Int)?)?",
        "HashableStruct",
        [[null]],
    ]);
    assert_eq!(json!(inexact), expected);
    assert!(pairs.len() > 190);
}

#[test]
fn a_mainnet_event_has_its_fields_and_account() {
    let Some(event) = vectors::json("mainnet-events-ccf/account-key-added.json") else { return };
    let payload = BASE64_STANDARD.decode(event["payload_base64"].as_str().unwrap()).unwrap();
    let fields = plain(&payload);
    assert_eq!(fields["address"], event["account"]);
    assert_eq!(fields["publicKey"]["publicKey"].as_array().unwrap().len(), 64);
    assert_eq!((&fields["weight"], &fields["keyIndex"]), (&json!("1000.00000000"), &json!("0")));
    assert_eq!(fields["hashAlgorithm"], json!({"$type": "HashAlgorithm", "rawValue": 1}));
    let mut json = Json::default();
    json.add_event(&payload);
    assert_eq!(json.addresses, [0x37d2b958f6970c48u64.to_be_bytes()]);
}

#[test]
fn values_have_their_documented_form() {
    let typed = |kind: &str, value: Value| json!({"type": kind, "value": value});
    let pair = |key: Value| json!({"key": key, "value": {"type": "Void"}});
    let (one, text) = (typed("UInt8", json!("1")), typed("String", json!("1")));
    let vault = json!({"kind": "Reference", "type": {"kind": "Resource", "typeID": "A.01.T.Vault"}, "authorization":
        {"kind": "EntitlementConjunctionSet", "entitlements": [{"kind": "Entitlement", "typeID": "A.01.T.Take"}]}});
    for (given, expected) in [
        (typed("UFix64", json!("01.5")), json!("1.50000000")),
        (typed("Fix64", json!("-0.25")), json!("-0.25000000")),
        (typed("Int", json!("-007")), json!("-7")),
        (typed("Address", json!("0x1")), json!("0x0000000000000001")),
        (typed("String", json!("a\0\"b")), json!("a\u{fffd}\"b")),
        (typed("Optional", typed("Optional", Value::Null)), Value::Null),
        (typed("Dictionary", json!([pair(one.clone())])), json!({"1": null})),
        (
            typed("Dictionary", json!([pair(one), pair(text)])),
            json!([{"key": "1", "value": null}, {"key": 1, "value": null}]),
        ),
        (
            typed("Capability", json!({"address": "0x02", "id": "3", "borrowType": vault})),
            json!({"address": "0x0000000000000002", "id": "3", "borrowType": "auth(A.01.T.Take)&A.01.T.Vault"}),
        ),
    ] {
        assert_eq!(from_cdc(&given), expected);
    }
    assert_eq!(
        from_ccf("d88282d89081d88e82f6d889048248000000000000000203"),
        json!({"address": "0x0000000000000002", "id": "3", "borrowType": "&Int"})
    );
}

#[test]
fn forms_from_before_cadence_1_are_read() {
    assert_eq!(
        from_ccf("d88282d89081d88e82f4d88f82f681d8890182480000000000000002820363666f6f"),
        json!({"address": "0x0000000000000002", "path": "/public/foo", "borrowType": "&{String}"})
    );
    assert_eq!(from_ccf("d88282d8891829d8be82f5d8bf82d8b9181d81d8b901"), json!("&AuthAccount{String}"));
}

#[test]
fn what_cannot_be_read_is_kept_as_bytes() {
    assert_eq!(plain(b"\xff{"), json!({"$undecoded": "ff7b"}));
    let levels = 5000;
    let deep = format!("{}null{}", r#"{"type":"Optional","value":"#.repeat(levels), "}".repeat(levels));
    assert!(is_undecoded(&plain(deep.as_bytes())));
    assert!(is_undecoded(&from_ccf(&format!("{}f6", "d88282d8891827".repeat(levels)))));
    // An array that claims 2^60 items.
    assert!(is_undecoded(&from_ccf("d88282d88bd889009b1000000000000000f5")));
    // 256 values of a type whose name has 65,535 letters.
    let vast =
        format!("d8818281d8a0834079ffff{}8082d88bd88840990100{}", "61".repeat(65_535), "80".repeat(256));
    assert!(is_undecoded(&from_ccf(&vast)));
}

#[test]
fn damaged_payloads_always_give_json() {
    let Some(pairs) = published_pairs() else { return };
    let mut dice = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for pair in pairs.iter().cycle().take(20 * pairs.len()) {
        for mut payload in
            [vectors::hex(&pair["ccf_hex"]).to_vec(), pair["json_cdc"].to_string().into_bytes()]
        {
            let place = dice.random_range(0..payload.len());
            payload[place] = dice.random();
            assert!(!plain(&payload).to_string().contains("\\u0000"));
        }
    }
}
