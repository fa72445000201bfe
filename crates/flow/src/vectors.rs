//! Reads the published test vectors, which are kept outside the project.

use std::io::Write;

use bytes::Bytes;
use serde_json::Value;

pub fn text(name: &str) -> Option<String> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data/flow");
    if !std::path::Path::new(folder).is_dir() {
        _ = writeln!(std::io::stderr(), "{name}: skipped, since ../shared is absent");
        return None;
    }
    Some(std::fs::read_to_string(format!("{folder}/{name}")).unwrap())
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
