//! The Byron genesis file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use serde::Deserialize;
use serde_json::Value;

use crate::block::redeem_address;
use crate::hash::{Hash32, blake2b};

pub struct ByronGenesis {
    pub hash: Hash32,
    /// In microseconds since 1970.
    pub start: i64,
    pub slot_micros: u64,
    /// Also the slots in a chunk of the ImmutableDB, in every era.
    pub epoch_slots: u64,
    pub magic: u32,
    /// Addresses and their lovelace: pre-sale keys first, each kind in the ledger's order.
    pub balances: Vec<(Vec<u8>, u64)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct File {
    start_time: u32,
    #[serde(default)]
    avvm_distr: BTreeMap<String, String>,
    #[serde(default)]
    non_avvm_balances: BTreeMap<String, String>,
    block_version_data: BlockVersionData,
    protocol_consts: ProtocolConsts,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlockVersionData {
    slot_duration: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ProtocolConsts {
    k: u32,
    protocol_magic: u32,
}

/// The hash is over the JSON with sorted keys and no spaces, not over the file.
pub(super) fn canonical_hash(mut json: Value) -> Hash32 {
    json.sort_all_objects();
    blake2b(&[json.to_string().as_bytes()])
}

impl ByronGenesis {
    pub(super) fn new(file: File, hash: Hash32, addresses_have_magic: bool) -> Result<Self> {
        let ProtocolConsts { k, protocol_magic: magic } = file.protocol_consts;
        ensure!(k > 0, "its k is zero");
        let sorted = |balances: &BTreeMap<String, String>, decode: fn(&str) -> Result<Vec<u8>>| {
            let decoded = balances.iter().map(|(key, lovelace)| {
                let balance = || anyhow::Ok((decode(key)?, lovelace.parse::<u64>()?));
                balance().with_context(|| format!("the balance of {key}"))
            });
            decoded.collect::<Result<Vec<_>>>()
        };
        let mut keys =
            sorted(&file.avvm_distr, |key| Ok(base64::engine::general_purpose::URL_SAFE.decode(key)?))?;
        keys.sort();
        let mut addresses = sorted(&file.non_avvm_balances, |address| Ok(bs58::decode(address).into_vec()?))?;
        // The ledger orders addresses by their root hash, which follows the first `[root, …` in the bytes.
        addresses.sort_by_cached_key(|(address, _)| {
            address[address.windows(3).position(|bytes| bytes == b"\x83\x58\x1c").unwrap_or(0)..].to_vec()
        });
        let redeemable = keys
            .iter()
            .map(|(key, lovelace)| (redeem_address(key, addresses_have_magic.then_some(magic)), *lovelace));
        let slot_millis: u32 = file.block_version_data.slot_duration.parse().context("its slotDuration")?;
        Ok(Self {
            hash,
            start: i64::from(file.start_time) * 1_000_000,
            slot_micros: u64::from(slot_millis) * 1000,
            epoch_slots: u64::from(k) * 10,
            magic,
            balances: redeemable.chain(addresses).collect(),
        })
    }
}
