//! What a database keeps of the chain. It remembers that, so later runs need not say it again.

use anyhow::{Context, Result};
use chainsink_engine::refuse;
use clap::value_parser;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Network;

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[group(skip)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// How keys and assets are written [default: as block 1 shows]
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<Network>,

    /// Leave out virtual operations, so that a block log is enough. Ids and sequence numbers are then not HAF's
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_virtual_ops: bool,

    /// Store nothing of earlier blocks but their accounts
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_block: Option<u32>,

    /// Keep only the last N irreversible blocks, and those after them
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prune_blocks: Option<u32>,

    /// Keep only operations that impact an account in this range of names, ends included. Repeatable
    #[arg(long, value_name = "FROM,TO")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub track_account_range: Vec<String>,

    /// Keep only operations of these types, such as transfer_operation
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub track_operations: Vec<String>,

    /// Keep only operations of this type whose value, as compact JSON, has a match. Repeatable
    #[arg(long, value_name = "TYPE=REGEX")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub track_body_operations: Vec<String>,
}

impl Profile {
    pub fn read(layout: &str) -> Result<Self> {
        serde_json::from_str(layout).context("chainsink.state has a layout that this release does not know")
    }

    /// Refuses filters that make no sense.
    pub fn check(&self) -> Result<()> {
        crate::filter::Filter::new(self).map(drop)
    }

    pub(crate) fn settings(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(settings)) => settings,
            _ => unreachable!("a struct is an object"),
        }
    }

    /// What a database is loaded again with: the settings that it had, but for those that are given.
    pub fn in_place_of(&self, stored: &Self) -> Result<Self> {
        let mut settings = stored.settings();
        settings.extend(self.settings());
        Ok(serde_json::from_value(Value::Object(settings))?)
    }

    /// What a database with rows goes on with. Only the number of blocks that pruning keeps can change.
    pub fn going_on_from(&self, mut stored: Self) -> Result<Self> {
        stored.prune_blocks = stored.prune_blocks.map(|blocks| self.prune_blocks.unwrap_or(blocks));
        let held = stored.settings();
        for (key, wanted) in self.settings() {
            let flag = key.replace('_', "-");
            let how = match held.get(&key) {
                Some(held) if as_set(held) == as_set(&wanted) => continue,
                Some(held) => format!("with --{flag} {held}"),
                None => format!("without --{flag}"),
            };
            refuse!(
                "this database was loaded {how}, and that cannot change";
                Resync => "leave --{flag} out, or load again with --resync-from-genesis"
            );
        }
        Ok(stored)
    }

    /// Whether an account's sequence numbers run on where its rows do not show them.
    pub(crate) fn hides_sequence_numbers(&self) -> bool {
        self.prune_blocks.is_some()
            || !self.track_operations.is_empty()
            || !self.track_body_operations.is_empty()
    }
}

fn as_set(value: &Value) -> std::collections::BTreeSet<String> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(Value::to_string).collect()
}
