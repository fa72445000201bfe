//! HAF's filters by account, by type of operation and by body.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};
use chainsink_engine::{WithHint, refuse};
use regex::Regex;

use crate::Profile;
use crate::protocol::OPERATIONS;

pub struct Filter {
    accounts: Vec<RangeInclusive<String>>,
    types: Vec<u8>,
    bodies: Vec<(u8, Regex)>,
}

fn type_named(name: &str) -> Result<u8> {
    let whole = format!("{}_operation", name.trim_end_matches("_operation"));
    match OPERATIONS.iter().position(|layout| layout.name == whole) {
        Some(type_id) => Ok(type_id as u8),
        None => {
            refuse!("there is no operation {name:?}"; "write it as hived does, such as transfer_operation")
        }
    }
}

fn range(text: &str) -> Result<RangeInclusive<String>> {
    let (from, to) = text.split_once(',').unwrap_or((text, text));
    let (from, to) = (from.trim(), to.trim());
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_lowercase() || b"0123456789-.".contains(&byte));
    if to.is_empty() || from > to || !is_name(from) || !is_name(to) {
        refuse!(
            "{text:?} is no range of account names";
            "write --track-account-range as alice,bob, or as one name"
        );
    }
    Ok(from.to_owned()..=to.to_owned())
}

fn body(text: &str) -> Result<(u8, Regex)> {
    const FORM: &str = "write --track-body-operations as TYPE=REGEX, without look-around or back-references";
    let (name, regex) = text.split_once('=').with_context(|| format!("{text:?} has no =")).hint(FORM)?;
    Ok((type_named(name)?, Regex::new(regex).hint(FORM)?))
}

impl Filter {
    pub fn new(profile: &Profile) -> Result<Self> {
        let types = profile.track_operations.iter().flat_map(|names| names.split_whitespace());
        Ok(Self {
            accounts: profile.track_account_range.iter().map(|text| range(text)).collect::<Result<_>>()?,
            types: types.map(type_named).collect::<Result<_>>()?,
            bodies: profile.track_body_operations.iter().map(|text| body(text)).collect::<Result<_>>()?,
        })
    }

    pub fn is_off(&self) -> bool {
        self.accounts.is_empty() && self.types.is_empty() && self.bodies.is_empty()
    }

    pub fn tracks(&self, name: &[u8]) -> bool {
        let has = |range: &RangeInclusive<String>| {
            (range.start().as_bytes()..=range.end().as_bytes()).contains(&name)
        };
        self.accounts.is_empty() || self.accounts.iter().any(has)
    }

    /// `json` is the whole operation's.
    pub fn passes(&self, type_id: u8, json: &str) -> bool {
        let value = || json.split_once("\"value\":").map_or("", |(_, value)| &value[..value.len() - 1]);
        let matches = |(listed, regex): &(u8, Regex)| *listed == type_id && regex.is_match(value());
        (self.types.is_empty() || self.types.contains(&type_id))
            && (self.bodies.is_empty() || self.bodies.iter().any(matches))
    }
}
