//! How much of a block to decode.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use chainsink_engine::Detail;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// What is left out is empty in the decoded block.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub detail: Detail,
    pub addresses: AddressForm,
    /// Whether to decode outputs' assets. Those of a mint or a collateral return are always there.
    pub assets: bool,
    /// Scripts, datums and redeemers. The witnesses' scripts are always there, but without their hashes.
    pub scripts: bool,
    pub inline_datums: bool,
    /// The labels to decode, or `None` for no metadata.
    pub metadata: Option<&'a MetadataKeys>,
    pub metadata_form: MetadataForm,
}

/// What to make of an address besides its credentials.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AddressForm {
    None,
    Text,
    Bytes,
    Both,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MetadataForm {
    Label,
    /// PostgreSQL sorts the keys, and drops their repeats.
    Jsonb,
    Text,
}

impl From<Detail> for Parts<'_> {
    fn from(detail: Detail) -> Self {
        Self {
            detail,
            addresses: AddressForm::Text,
            assets: true,
            scripts: true,
            inline_datums: true,
            metadata: Some(&MetadataKeys(None)),
            metadata_form: MetadataForm::Jsonb,
        }
    }
}

/// The labels of the metadata to keep. `None` is all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MetadataKeys(pub Option<BTreeSet<u64>>);

impl MetadataKeys {
    pub fn keeps(&self, label: u64) -> bool {
        self.0.as_ref().is_none_or(|labels| labels.contains(&label))
    }
}

impl FromStr for MetadataKeys {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "all" {
            return Ok(Self(None));
        }
        match text.split(',').map(|label| label.trim().parse()).collect() {
            Ok(labels) => Ok(Self(Some(labels))),
            Err(_) => Err("write numbers with commas between them, or all"),
        }
    }
}

impl fmt::Display for MetadataKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.as_ref().map_or("all".to_owned(), |labels| labels.iter().join(",")))
    }
}
