//! What the proofs share.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use chainsink_cardano::block::{Block, Ratio};
use chainsink_cardano::config::{Genesis, LedgerGenesis};
use chainsink_engine::Detail;
pub use chainsink_testkit::outside::cardano_data;
use chainsink_testkit::outside::named_by;
use serde::de::DeserializeOwned;
use serde_json::Value;

const BYRON_EPOCH_SLOTS: u64 = 21_600;

/// A part of the public data that is kept outside the project.
pub fn outside_data(part: &str) -> Option<PathBuf> {
    named_by("CHAINSINK_LEDGER_DATA").map(|folder| folder.join(part))
}

pub fn mainnet_genesis(cardano_data: &Path) -> LedgerGenesis {
    Genesis::read(&cardano_data.join("config/mainnet/config.json")).unwrap().ledger
}

pub fn decode(block: &[u8]) -> Block<'_> {
    let mut blocks = Vec::new();
    Block::decode_all([block].into_iter(), BYRON_EPOCH_SLOTS, Detail::Full.into(), &mut blocks).unwrap();
    blocks.remove(0)
}

/// `None` if there is no such file.
pub fn read_json(path: &Path) -> Option<Value> {
    fs::read(path).ok().map(|bytes| serde_json::from_slice(&bytes).unwrap())
}

pub fn rows_by_epoch<T: DeserializeOwned>(path: &Path, epoch: fn(&T) -> u64) -> BTreeMap<u64, T> {
    let mut reader = csv::Reader::from_path(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    reader.deserialize().map(Result::unwrap).map(|row| (epoch(&row), row)).collect()
}

/// The ratio that a short decimal stands for.
pub fn ratio(decimal: &Value) -> Ratio {
    const PLACES: u64 = 10_000_000_000;
    let numerator = (decimal.as_f64().unwrap() * PLACES as f64).round() as u64;
    Ratio::new(numerator.into(), PLACES.into()).unwrap()
}
