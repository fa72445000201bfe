//! What a database keeps of the chain, and in which form.

mod layout;
mod presets;

use anyhow::Result;
use chainsink_engine::schema::{Group, StoredProfile};
use clap::builder::PossibleValuesParser;
pub use layout::{Addresses, EpochView, JsonType, Layout, Outputs};
pub use presets::Preset;

use crate::block::MetadataKeys;
use crate::groups::{METADATA, OPTIONAL, UTXO};

/// What a run asks for. Whatever it leaves open stays as the database has it.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Profile (the database remembers it)")]
#[group(skip)]
pub struct ProfileArgs {
    /// The groups of tables to fill [default: all but cbor and the off-chain groups]
    #[arg(long, value_name = "NAME", env = "CHAINSINK_PRESET")]
    pub preset: Option<Preset>,

    /// Also fill this group. A database that lacks it is back-filled
    #[arg(long, value_name = "GROUP", value_delimiter = ',', env = "CHAINSINK_WITH", value_parser = names())]
    pub with: Vec<String>,

    /// Leave this group out. Nothing is dropped for that: see chainsink drop
    #[arg(long, value_name = "GROUP", value_delimiter = ',', env = "CHAINSINK_WITHOUT")]
    #[arg(value_parser = names())]
    pub without: Vec<String>,

    /// Which outputs tx_out and ma_tx_out keep [default: all]
    #[arg(long, value_name = "WHICH", env = "CHAINSINK_OUTPUTS")]
    pub outputs: Option<Outputs>,

    /// Where an output's address is [default: inline]
    #[arg(long, value_name = "WHERE", env = "CHAINSINK_ADDRESSES")]
    pub addresses: Option<Addresses>,

    /// The labels that tx_metadata keeps, such as 721,674 [default: all]
    #[arg(long, value_name = "LABELS", env = "CHAINSINK_METADATA_KEYS")]
    pub metadata_keys: Option<MetadataKeys>,

    /// The type of the columns that hold JSON [default: jsonb]
    #[arg(long, value_name = "TYPE", env = "CHAINSINK_JSON_TYPE")]
    pub json_type: Option<JsonType>,

    /// Whether the view epoch has rows [default: on]
    #[arg(long, value_name = "SWITCH", env = "CHAINSINK_EPOCH_VIEW")]
    pub epoch_view: Option<EpochView>,
}

fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(OPTIONAL.map(|group| group.name))
}

impl ProfileArgs {
    /// The groups and the layout to go on with. A stored profile does not bind a group that is `rebuilt`.
    pub fn resolve(
        &self,
        stored: StoredProfile<'_>,
        rebuilt: Option<&Group>,
    ) -> Result<(Vec<String>, Layout)> {
        let before = match stored.any() {
            Some(stored) => Layout::read(&stored.layout)?,
            None => Layout::default(),
        };
        let layout = Layout {
            outputs: self.outputs.unwrap_or(before.outputs),
            addresses: self.addresses.unwrap_or(before.addresses),
            metadata_keys: self.metadata_keys.as_ref().unwrap_or(&before.metadata_keys).clone(),
            json_type: self.json_type.unwrap_or(before.json_type),
            epoch_view: self.epoch_view.unwrap_or(before.epoch_view),
        };
        if let Some(stored) = stored.binding() {
            let binds = |group: &Group| stored.has(group) && rebuilt != Some(group);
            before.check_change(&layout, binds(&UTXO), binds(&METADATA))?;
        }
        Ok((presets::choose(self, stored)?, layout))
    }
}
