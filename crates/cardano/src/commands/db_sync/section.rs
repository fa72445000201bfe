//! One object of cardano-db-sync's config, with errors that name the key at fault.

use anyhow::Result;
use chainsink_cli::spelling;
use chainsink_engine::refuse;
use serde_json::{Map, Value};

/// Keys that are passed over, by their full names.
#[derive(Default)]
pub struct Ignored {
    /// cardano-db-sync has them, and they mean nothing here.
    pub idle: Vec<String>,
    /// The keys that nothing reads, each with the key that may have been meant.
    pub unknown: Vec<String>,
    /// A sentence for each value that cardano-db-sync starts with, but that cannot be used.
    pub unusable: Vec<String>,
}

/// The keys that an object may have, separated by spaces.
pub struct Keys {
    /// The key without which cardano-db-sync does not start.
    pub required: Option<&'static str>,
    pub read: &'static str,
    pub idle: &'static str,
}

pub struct Section<'a> {
    /// Empty, or ends in a dot.
    prefix: String,
    fields: &'a Map<String, Value>,
}

impl<'a> Section<'a> {
    pub fn top(fields: &'a Map<String, Value>, keys: &Keys, ignored: &mut Ignored) -> Result<Self> {
        Self { prefix: String::new(), fields }.checked(keys, ignored)
    }

    pub fn section(&self, key: &str, keys: &Keys, ignored: &mut Ignored) -> Result<Option<Self>> {
        let form = format!(
            "an object with the keys {}",
            keys.read.split_whitespace().collect::<Vec<_>>().join(", ")
        );
        let fields = self.get(key, &form, Value::as_object)?;
        fields
            .map(|fields| Self { prefix: format!("{}{key}.", self.prefix), fields }.checked(keys, ignored))
            .transpose()
    }

    fn checked(self, keys: &Keys, ignored: &mut Ignored) -> Result<Self> {
        let known = || keys.read.split_whitespace().chain(keys.idle.split_whitespace());
        for key in self.fields.keys().filter(|key| keys.read.split_whitespace().all(|read| read != *key)) {
            let name = format!("{}{key}", self.prefix);
            if known().any(|known| known == key) {
                ignored.idle.push(name);
                continue;
            }
            match closest(key, known(), !self.prefix.is_empty()) {
                Some(meant) if keys.required == Some(meant) && !self.fields.contains_key(meant) => {
                    refuse!("{name} is not a key of cardano-db-sync"; "did you mean {meant}?");
                }
                Some(meant) => ignored.unknown.push(format!("{name} (did you mean {meant}?)")),
                None => ignored.unknown.push(name),
            }
        }
        Ok(self)
    }

    /// `None` if the key is missing or null. `form` says what `read` takes.
    pub fn get<T>(
        &self,
        key: &str,
        form: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.fields.get(key).filter(|value| !value.is_null()) else { return Ok(None) };
        match read(value) {
            // Not quoted, since a gateway's URL may hold a password.
            None => refuse!("{}{key} has a value that it cannot take", self.prefix; "write it as {form}"),
            found => Ok(found),
        }
    }

    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let names = || choices.iter().map(|&(name, _)| name);
        let all = names().collect::<Vec<_>>().join(", ");
        let Some(word) = self.get(key, &format!("one of {all}"), Value::as_str)? else { return Ok(None) };
        match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim())) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => {
                refuse!(
                    "{}{key} cannot be {word:?}", self.prefix;
                    "{}it takes {all}", spelling::suggest(word, names())
                )
            }
        }
    }

    /// cardano-db-sync wants a word for some switches and a boolean for others, and its manual mixes them up.
    pub fn switch(&self, key: &str) -> Result<Option<bool>> {
        self.get(key, "enable or disable, or as true or false", |value| {
            value.as_bool().or_else(|| match &*value.as_str()?.trim().to_lowercase() {
                "enable" | "true" | "yes" | "y" | "on" => Some(true),
                "disable" | "false" | "no" | "n" | "off" => Some(false),
                _ => None,
            })
        })
    }
}

/// A whole number, also in quotes, with a point or with an exponent, as templates often leave it.
pub fn number<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    const EXACT_IN_A_FLOAT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let text = value.as_str().or_else(|| Some(value.as_number()?.as_str()))?.trim();
    let from_float = || {
        let float = text.parse::<f64>().ok()?;
        (float.fract() == 0.0 && float.abs() < EXACT_IN_A_FLOAT).then_some(float as i128)
    };
    text.parse().ok().or_else(from_float)?.try_into().ok()
}

/// The key that was most likely meant. The top of a config often has a node's keys too, so there a shared part of
/// a name is not enough.
fn closest<'n>(given: &str, names: impl Iterator<Item = &'n str>, by_part: bool) -> Option<&'n str> {
    let letters = |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let given = letters(given);
    let near = names.filter_map(|name| {
        let known = letters(name);
        let distance = strsim::damerau_levenshtein(&given, &known);
        let shares_part =
            by_part && given.len() >= 4 && (known.contains(&given) || given.starts_with(&known));
        (distance <= known.len().div_ceil(4) || shares_part).then_some((distance, name))
    });
    near.min().map(|(_, name)| name)
}
