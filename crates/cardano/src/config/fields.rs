//! The kinds of value that several genesis files have.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::block::Ratio;

/// An error names the field at fault.
pub fn read<T: DeserializeOwned>(json: &Value) -> Result<T> {
    Ok(serde_path_to_error::deserialize(json)?)
}

/// `names` are those that the field has had, with `|` between them.
pub fn field<'a>(json: &'a Value, names: &str) -> Result<&'a Value> {
    names.split('|').find_map(|name| json.get(name)).with_context(|| format!("it lacks {names}"))
}

#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hex<T: const_hex::FromHex<Error: std::fmt::Display>>(#[serde(with = "const_hex")] pub T);

/// A whole number. Like the ledger, this takes `4.5e+16` too, which is how `jq` rewrites the supply.
#[derive(Clone, Copy, Deserialize, PartialEq)]
pub struct Whole(#[serde(deserialize_with = "whole")] pub u64);

pub fn whole<'de, D: Deserializer<'de>, T: TryFrom<u64>>(deserializer: D) -> Result<T, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let Ok(Ratio { numerator, denominator: 1 }) = ratio(&value) else {
        return Err(D::Error::custom(format!("{value} is not a whole number")));
    };
    numerator.try_into().map_err(|_| D::Error::custom(format!("{value} is out of range")))
}

/// An entry of `extraConfig`, which is the newer place for what a devnet starts with.
#[derive(Deserialize)]
pub struct Injected<T> {
    data: Option<T>,
    file: Option<Vec<String>>,
}

/// The entries from `extraConfig.NAME`, or else those from their older place.
pub fn injected_or<K, V>(
    name: &str,
    injected: Option<Injected<BTreeMap<K, V>>>,
    older: BTreeMap<K, V>,
) -> Result<BTreeMap<K, V>> {
    match injected {
        Some(Injected { file: Some(path), .. }) => bail!(
            "its extraConfig.{name} takes data from the file {}, and chainsink reads only inline data",
            path.join("/")
        ),
        Some(Injected { data: Some(_), .. }) if !older.is_empty() => {
            bail!("it has extraConfig.{name} and the older field for the same, and the ledger takes only one")
        }
        Some(Injected { data: Some(data), .. }) => Ok(data),
        _ => Ok(older),
    }
}

/// A decimal, taken exactly, or a numerator and a denominator.
pub fn ratio<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Ratio, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let exact = || match value.as_number() {
        Some(number) => {
            let text = number.as_str().to_lowercase();
            let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
            let (whole, places) = digits.split_once('.').unwrap_or((digits, ""));
            let shift = i64::from(exponent.parse::<i8>().ok()?) - places.len() as i64;
            let power = |exponent: i64| num_bigint::BigInt::from(10).pow(exponent.max(0) as u32);
            Ratio::new(
                format!("{whole}{places}").parse::<num_bigint::BigInt>().ok()? * power(shift),
                power(-shift),
            )
        }
        None => Ratio::new(value["numerator"].as_u64()?.into(), value["denominator"].as_u64()?.into()),
    };
    exact().ok_or_else(|| D::Error::custom(format!("{value} is not a ratio")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_exact_however_it_is_written() {
        for text in ["0.0000721", "7.21e-5", "721E-7", r#"{"numerator": 1442, "denominator": 20000000}"#] {
            let found = ratio(&mut serde_json::Deserializer::from_str(text)).unwrap();
            assert_eq!(found, Ratio { numerator: 721, denominator: 10_000_000 }, "{text}");
        }
    }
}
