//! What a downloaded document says, by cardano-db-sync's rules.

mod json_ld;
pub mod pool;
pub mod vote;

use serde::Deserialize;
use serde_json::{Number, Value};

/// Within these bounds the server takes a number, and printing it costs little.
const MOST_DIGITS: usize = 1000;
const LARGEST_EXPONENT: u16 = 308;

/// JSON that PostgreSQL can hold. The parser's limit of 128 levels keeps it from the server's.
fn parse(bytes: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(bytes).map(storable).map_err(|error| error.to_string())
}

fn storable(value: Value) -> Value {
    let without_nul = |text: String| text.replace('\0', "\u{fffd}");
    match value {
        Value::String(text) => without_nul(text).into(),
        Value::Number(number) if !is_modest(&number) => number.as_str().into(),
        Value::Array(items) => items.into_iter().map(storable).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| (without_nul(name), storable(value))).collect()
        }
        other => other,
    }
}

fn is_modest(number: &Number) -> bool {
    let (digits, exponent) = number.as_str().split_once(['e', 'E']).unwrap_or((number.as_str(), "0"));
    let exponent = exponent.parse::<i16>().map(i16::unsigned_abs);
    digits.len() <= MOST_DIGITS && exponent.is_ok_and(|exponent| exponent <= LARGEST_EXPONENT)
}

/// The error names the field at fault.
fn read<'a, T: Deserialize<'a>>(json: &'a Value) -> Result<T, String> {
    if !json.is_object() {
        return Err("the document is not an object".to_owned());
    }
    serde_path_to_error::deserialize(json).map_err(|error| error.to_string())
}

/// Text of up to so many characters.
#[derive(Deserialize, serde::Serialize)]
#[serde(try_from = "Value")]
struct Text<const MOST: usize = { usize::MAX }>(String);

impl<const MOST: usize> TryFrom<Value> for Text<MOST> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let text = plain(&value).as_str().ok_or("expected text")?;
        match text.chars().count() {
            count if count > MOST => Err(format!("must have at most {MOST} characters, but has {count}")),
            _ => Ok(Self(text.to_owned())),
        }
    }
}

/// JSON-LD may wrap any value in an object.
fn plain(value: &Value) -> &Value {
    value.get("@value").unwrap_or(value)
}
