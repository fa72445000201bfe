//! The form of the tables: what cardano-db-sync's `insert_options` change besides which are filled.

use std::fmt;

use anyhow::{Context, Result};
use chainsink_engine::{Remedy, WithHint, refuse};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::block::MetadataKeys;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    pub outputs: Outputs,
    pub addresses: Addresses,
    pub metadata_keys: MetadataKeys,
    pub json_type: JsonType,
    pub epoch_view: EpochView,
}

macro_rules! choices {
    ($($name:ident { $($(#[$about:meta])* $variant:ident,)+ })+) => {$(
        #[derive(ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $name {
            #[default]
            $($(#[$about])* $variant,)+
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
            }
        }
    )+};
}

choices! {
    Outputs {
        /// Every output, with its spender
        All,
        /// Delete an output once no fork can undo its spend
        Pruned,
        /// The same, but the first load ends with unspent outputs only
        Bootstrap,
    }
    Addresses {
        /// In tx_out
        Inline,
        /// In the table address, which tx_out.address_id names
        Table,
    }
    JsonType {
        Jsonb,
        Text,
    }
    EpochView {
        On,
        Off,
    }
}

impl Layout {
    pub fn read(stored: &str) -> Result<Self> {
        serde_json::from_str(stored)
            .context("chainsink.state has a layout that this release does not know")
            .hint("upgrade chainsink")
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Refuses a change after which the stored rows would be wrong.
    pub(super) fn check_change(&self, to: &Self, has_utxo: bool, has_metadata: bool) -> Result<()> {
        let contradict =
            |flag: &str, held: &dyn fmt::Display, asked: &dyn fmt::Display, way: &str| -> Result<()> {
                refuse!(
                    "this database was loaded with --{flag} {held}, not {asked}";
                    "leave out --{flag}, or pass it to {way}"
                )
            };
        const AFRESH: &str = "a sync into a new database, or with --resync-from-genesis";
        if to.addresses != self.addresses {
            contradict("addresses", &self.addresses, &to.addresses, AFRESH).context(Remedy::Resync)
        } else if to.json_type != self.json_type {
            contradict("json-type", &self.json_type, &to.json_type, AFRESH).context(Remedy::Resync)
        } else if has_utxo && to.outputs == Outputs::All && self.outputs != Outputs::All {
            contradict("outputs", &self.outputs, &to.outputs, "chainsink rebuild utxo")
        } else if has_utxo && to.outputs == Outputs::Bootstrap && self.outputs == Outputs::All {
            refuse!(
                "this database has all outputs, and bootstrap is for a first load";
                "to delete the spent ones, ask for --outputs pruned, or for the tx_out value prune"
            )
        } else if has_metadata && to.metadata_keys != self.metadata_keys {
            contradict("metadata-keys", &self.metadata_keys, &to.metadata_keys, "chainsink rebuild metadata")
        } else {
            Ok(())
        }
    }
}
