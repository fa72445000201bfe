//! Reads the published test vectors, which are kept outside the project.

use bytes::Bytes;
use chainsink_testkit::outside::shared;
use serde_json::Value;

pub fn text(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(shared("data/flow")?.join(name)).unwrap())
}

pub fn json(name: &str) -> Option<Value> {
    text(name).map(|text| serde_json::from_str(&text).unwrap())
}

pub fn hex(value: &Value) -> Bytes {
    const_hex::decode(value.as_str().unwrap()).unwrap().into()
}

pub fn list<T>(value: &Value, each: impl FnMut(&Value) -> T) -> Vec<T> {
    value.as_array().unwrap().iter().map(each).collect()
}
