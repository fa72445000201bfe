//! `insert_options`, and the profile that they come to.

use anyhow::Result;

use super::section::{Ignored, Keys, Section, number};
use crate::block::MetadataKeys;
use crate::groups::*;
use crate::profile::{Addresses, EpochView, JsonType, Outputs, Preset, ProfileArgs};

const KEYS: Keys = Keys {
    required: None,
    read: "preset tx_cbor tx_out ledger shelley multi_asset metadata plutus governance offchain_pool_data
           offchain_vote_data remove_jsonb_from_schema stop_at_block disable_epoch",
    idle: "pool_stat json_type rewards snapshot_interval ledger_backend",
};
const TX_OUT_KEYS: Keys =
    Keys { required: Some("value"), read: "value force_tx_in use_address_table", idle: "" };
const METADATA_KEYS: Keys = Keys { required: Some("enable"), read: "enable keys", idle: "" };

#[derive(Clone, Copy, Default, PartialEq)]
enum TxOut {
    #[default]
    Disable,
    Enable,
    Consumed,
    Prune,
    Bootstrap,
}

/// The default has everything off.
#[derive(Clone, Default)]
pub struct InsertOptions {
    tx_out: TxOut,
    force_tx_in: bool,
    use_address_table: bool,
    tx_cbor: bool,
    ledger: bool,
    shelley: bool,
    multi_asset: bool,
    metadata: bool,
    metadata_keys: MetadataKeys,
    plutus: bool,
    governance: bool,
    offchain_pool_data: bool,
    offchain_vote_data: bool,
    remove_jsonb: bool,
    epoch: bool,
    pub stop_at_block: Option<u64>,
}

impl InsertOptions {
    fn full() -> Self {
        let others = Self { tx_out: TxOut::Enable, epoch: true, ..Self::only_governance() };
        Self { shelley: true, multi_asset: true, metadata: true, plutus: true, ..others }
    }

    fn only_utxo() -> Self {
        Self { tx_out: TxOut::Bootstrap, multi_asset: true, ..Self::default() }
    }

    fn only_governance() -> Self {
        Self { ledger: true, governance: true, ..Self::default() }
    }

    /// Keys beside a preset override it.
    pub fn read(config: &Section<'_>, ignored: &mut Ignored) -> Result<Self> {
        let Some(section) = config.section("insert_options", &KEYS, ignored)? else {
            return Ok(Self::full());
        };
        let presets = [
            ("full", &Self::full()),
            ("only_utxo", &Self::only_utxo()),
            ("only_governance", &Self::only_governance()),
            ("disable_all", &Self::default()),
        ];
        let mut options = section.choice("preset", &presets)?.map_or_else(Self::full, Self::clone);
        options.read_switches(&section, ignored)?;
        options.read_tx_out(&section, ignored)?;
        if let Some(metadata) = section.section("metadata", &METADATA_KEYS, ignored)? {
            options.metadata = metadata.switch("enable")?.unwrap_or(true);
            options.metadata_keys.0 = metadata.get("keys", "a list of one or more numbers", |keys| {
                keys.as_array().filter(|keys| !keys.is_empty())?.iter().map(number::<u64>).collect()
            })?;
        }
        let ledger = section.choice("ledger", &[("enable", true), ("disable", false), ("ignore", false)])?;
        options.ledger = ledger.unwrap_or(options.ledger);
        options.epoch = section.switch("disable_epoch")?.map_or(options.epoch, |disable| !disable);
        options.stop_at_block = section.get("stop_at_block", "a block's number", number)?;
        // Without the certificates or the anchors there are no links to download.
        for (key, is_on, has_links) in [
            ("offchain_pool_data", &mut options.offchain_pool_data, options.shelley),
            ("offchain_vote_data", &mut options.offchain_vote_data, options.governance),
        ] {
            if !has_links && std::mem::take(is_on) {
                ignored.idle.push(format!("insert_options.{key}"));
            }
        }
        Ok(options)
    }

    fn read_switches(&mut self, section: &Section<'_>, ignored: &mut Ignored) -> Result<()> {
        for (key, is_on) in [
            ("tx_cbor", &mut self.tx_cbor),
            ("governance", &mut self.governance),
            ("offchain_pool_data", &mut self.offchain_pool_data),
            ("offchain_vote_data", &mut self.offchain_vote_data),
            ("remove_jsonb_from_schema", &mut self.remove_jsonb),
        ] {
            *is_on = section.switch(key)?.unwrap_or(*is_on);
        }
        // cardano-db-sync parses these lists, and filters by none of them.
        for (key, idle, is_on) in [
            ("shelley", "stake_addresses", &mut self.shelley),
            ("multi_asset", "policies", &mut self.multi_asset),
            ("plutus", "script_hashes", &mut self.plutus),
        ] {
            if let Some(object) =
                section.section(key, &Keys { required: Some("enable"), read: "enable", idle }, ignored)?
            {
                *is_on = object.switch("enable")?.unwrap_or(true);
            }
        }
        Ok(())
    }

    fn read_tx_out(&mut self, section: &Section<'_>, ignored: &mut Ignored) -> Result<()> {
        const MODES: [(&str, TxOut); 5] = [
            ("enable", TxOut::Enable),
            ("disable", TxOut::Disable),
            ("consumed", TxOut::Consumed),
            ("prune", TxOut::Prune),
            ("bootstrap", TxOut::Bootstrap),
        ];
        if let Some(tx_out) = section.section("tx_out", &TX_OUT_KEYS, ignored)? {
            self.tx_out = tx_out.choice("value", &MODES)?.unwrap_or(self.tx_out);
            self.force_tx_in = tx_out.switch("force_tx_in")?.unwrap_or(false);
            self.use_address_table = tx_out.switch("use_address_table")?.unwrap_or(false);
        }
        Ok(())
    }

    pub fn profile_args(&self) -> ProfileArgs {
        let has_outputs = self.tx_out != TxOut::Disable;
        let has_inputs = self.tx_out == TxOut::Enable || (has_outputs && self.force_tx_in);
        let groups = [
            (&UTXO, has_outputs),
            (&TX_IN, has_inputs),
            (&MULTI_ASSET, self.multi_asset),
            (&METADATA, self.metadata),
            (&SCRIPTS, self.plutus),
            (&STAKING, self.shelley),
            (&POOL, self.shelley),
            (&GOVERNANCE, self.governance),
            (&CBOR, self.tx_cbor),
            (&LEDGER, self.ledger),
            (&OFF_CHAIN_POOLS, self.offchain_pool_data),
            (&OFF_CHAIN_VOTES, self.offchain_vote_data),
        ];
        ProfileArgs {
            preset: Some(Preset::Minimal),
            with: groups.iter().filter(|(_, is_on)| *is_on).map(|(group, _)| group.name.to_owned()).collect(),
            without: Vec::new(),
            outputs: match self.tx_out {
                TxOut::Disable => None,
                TxOut::Enable | TxOut::Consumed => Some(Outputs::All),
                TxOut::Prune => Some(Outputs::Pruned),
                TxOut::Bootstrap => Some(Outputs::Bootstrap),
            },
            addresses: has_outputs.then_some(if self.use_address_table {
                Addresses::Table
            } else {
                Addresses::Inline
            }),
            metadata_keys: self.metadata.then(|| self.metadata_keys.clone()),
            json_type: Some(if self.remove_jsonb { JsonType::Text } else { JsonType::Jsonb }),
            epoch_view: Some(if self.epoch { EpochView::On } else { EpochView::Off }),
        }
    }
}
