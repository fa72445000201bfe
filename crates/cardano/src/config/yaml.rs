//! The syntax of a config. cardano-node and cardano-db-sync read theirs as YAML even if it looks like JSON, so
//! their users' files may have trailing commas, `#` comments, merge keys and keys that are given twice.

use anyhow::{Result, ensure};
use serde_json::Value;

/// The YAML parser takes time quadratic in the depth of brackets, before it applies its own limit.
const MAX_BRACKETS: usize = 2000;

/// Of a key that is given twice, the last value counts.
pub fn parse_json_or_yaml(text: &str) -> Result<Value> {
    if let Ok(json) = serde_json::from_str(text) {
        return Ok(json);
    }
    ensure!(text.matches(['[', '{']).count() <= MAX_BRACKETS, "it opens more than {MAX_BRACKETS} brackets");
    let mut yaml = serde_norway::from_str(text)?;
    apply_merge_keys(&mut yaml);
    Ok(yaml)
}

/// The key `<<` brings in the keys of one or more other maps. The library can do this only for its own type of
/// value, which refuses a key that is given twice.
fn apply_merge_keys(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(apply_merge_keys),
        Value::Object(fields) => {
            fields.values_mut().for_each(apply_merge_keys);
            let sources = match fields.remove("<<") {
                Some(Value::Array(sources)) => sources,
                source => Vec::from_iter(source),
            };
            for (key, merged) in sources.iter().filter_map(Value::as_object).flatten() {
                fields.entry(key).or_insert_with(|| merged.clone());
            }
        }
        _ => {}
    }
}
