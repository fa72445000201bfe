//! A node's configuration, and the genesis files that it names.

mod byron;
mod ledger;
mod public;
mod shelley;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use byron::ByronGenesis;
use chainsink_engine::{WithHint, refuse};
pub use ledger::{ConwayGenesis, LedgerGenesis};
pub use public::{GENESIS_URL, NETWORKS, PublicNetwork};
use serde::Deserialize;
use serde::de::DeserializeOwned;
pub use shelley::ShelleyGenesis;

use crate::block::{ParamUpdate, Ratio};
use crate::hash::{Hash32, blake2b};

const GET_AGAIN: &str = "get the network's genesis files again";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NodeConfig {
    byron_genesis_file: PathBuf,
    byron_genesis_hash: Option<String>,
    shelley_genesis_file: PathBuf,
    shelley_genesis_hash: Option<String>,
    alonzo_genesis_file: PathBuf,
    alonzo_genesis_hash: Option<String>,
    conway_genesis_file: Option<PathBuf>,
    conway_genesis_hash: Option<String>,
    checkpoints_file: Option<PathBuf>,
    checkpoints_file_hash: Option<String>,
    requires_network_magic: Option<String>,
    test_shelley_hard_fork_at_epoch: Option<u64>,
    test_conway_hard_fork_at_epoch: Option<u64>,
}

/// All that is known of a network before its first block.
pub struct Genesis {
    pub network: String,
    /// Covers both genesis files that make rows.
    pub fingerprint: Hash32,
    pub byron: ByronGenesis,
    pub shelley: ShelleyGenesis,
    pub ledger: LedgerGenesis,
    /// Of memory and of steps.
    pub prices: [Ratio; 2],
    pub action_lifetime: Option<u64>,
    /// Set on networks that leave Byron at a fixed epoch, not by a vote.
    pub first_shelley_epoch: Option<u64>,
    /// The same for Conway.
    pub first_conway_epoch: Option<u64>,
    /// The file, and its hash. Only a sync from a node needs it.
    checkpoints: Option<(PathBuf, Option<String>)>,
}

#[derive(Deserialize)]
struct Checkpoints {
    checkpoints: Vec<Checkpoint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checkpoint {
    block_no: u64,
    #[serde(with = "const_hex")]
    hash: Hash32,
}

/// The YAML parser takes time quadratic in the depth of brackets, before it applies its own limit.
pub fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    const MAX_BRACKETS: usize = 2000;
    ensure!(text.matches(['[', '{']).count() <= MAX_BRACKETS, "it opens more than {MAX_BRACKETS} brackets");
    Ok(serde_norway::from_str(text)?)
}

impl Genesis {
    /// Reads a node's config, JSON or YAML, and checks the genesis files against its hashes.
    pub fn read(path: &Path) -> Result<Self> {
        const WHICH: &str = "--node-config takes the config.json that cardano-node is started with";
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display())).hint(WHICH)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let config: NodeConfig = serde_json::from_str(&text)
            .or_else(|_| from_yaml(&text))
            .with_context(|| format!("{} is not a node's config", path.display()))
            .hint(WHICH)?;
        let beside = |name: &Path| path.with_file_name("").join(name);
        let file = |name: &Path| GenesisFile::read(&beside(name));
        let with_magic = !matches!(
            config.requires_network_magic.as_deref(),
            None | Some("RequiresNoMagic" | "NMMustBeNothing")
        );

        let byron = file(&config.byron_genesis_file)?;
        let byron_hash = byron.check(byron::canonical_hash(byron.parse()?), &config.byron_genesis_hash)?;
        let byron =
            ByronGenesis::new(byron.parse()?, byron_hash, with_magic).with_context(|| byron.invalid())?;
        let shelley_file = file(&config.shelley_genesis_file)?;
        let shelley_hash = shelley_file.check_bytes(&config.shelley_genesis_hash)?;
        let shelley = ShelleyGenesis::new(shelley_file.parse()?).with_context(|| shelley_file.invalid())?;
        let alonzo = file(&config.alonzo_genesis_file)?;
        alonzo.check_bytes(&config.alonzo_genesis_hash)?;
        let alonzo =
            ledger::alonzo_params(&alonzo.parse()?).with_context(|| alonzo.invalid()).hint(GET_AGAIN)?;
        let prices = [0, 1].map(|place| alonzo.nth_ratio(ParamUpdate::PRICES, place).unwrap_or(Ratio::ZERO));
        let (mut action_lifetime, mut conway) = (None, None);
        if let Some(file) = config.conway_genesis_file.as_deref().map(file).transpose()? {
            file.check_bytes(&config.conway_genesis_hash)?;
            let json: serde_json::Value = file.parse()?;
            (action_lifetime, conway) = (json["govActionLifetime"].as_u64(), ConwayGenesis::new(&json).ok());
        }
        let ledger = LedgerGenesis::new((shelley_file.parse()?, &shelley, shelley_hash), alonzo, conway)
            .with_context(|| shelley_file.invalid())
            .hint(GET_AGAIN)?;

        let fingerprint: Hash32 = blake2b(&[&byron_hash, &shelley_hash]);
        let network = match NETWORKS.iter().find(|public| public.hashes[0] == const_hex::encode(byron_hash)) {
            Some(public) if shelley.is_empty() => public.name.to_owned(),
            _ => format!("magic{}_{}", shelley.magic, const_hex::encode(&fingerprint[..4])),
        };
        let first_shelley_epoch = config.test_shelley_hard_fork_at_epoch;
        if !shelley.is_empty() && first_shelley_epoch != Some(0) {
            refuse!(
                "the Shelley genesis has funds or pools, but the network does not start in Shelley";
                "set TestShelleyHardForkAtEpoch to 0 in {}, as the node needs it", path.display()
            );
        }
        let checkpoints = config.checkpoints_file.map(|name| (beside(&name), config.checkpoints_file_hash));
        Ok(Self {
            network,
            fingerprint,
            byron,
            shelley,
            ledger,
            prices,
            action_lifetime,
            first_shelley_epoch,
            first_conway_epoch: config.test_conway_hard_fork_at_epoch,
            checkpoints,
        })
    }

    /// The hashes that blocks must have, by height.
    pub fn read_checkpoints(&self) -> Result<HashMap<u64, Hash32>> {
        let Some((path, hash)) = &self.checkpoints else { return Ok(HashMap::new()) };
        let file = GenesisFile::read(path)?;
        file.check_bytes(hash)?;
        Ok(file
            .parse::<Checkpoints>()?
            .checkpoints
            .into_iter()
            .map(|point| (point.block_no, point.hash))
            .collect())
    }
}

struct GenesisFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl GenesisFile {
    fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path)
            .with_context(|| format!("cannot read {}", path.display()))
            .hint("the config names it; a relative path starts at the config's folder")?;
        Ok(Self { path: path.to_owned(), bytes })
    }

    fn invalid(&self) -> String {
        format!("{} is not valid", self.path.display())
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&encoding_rs::UTF_8.decode(&self.bytes).0)
            .with_context(|| self.invalid())
            .hint(GET_AGAIN)
    }

    fn check_bytes(&self, expected: &Option<String>) -> Result<Hash32> {
        self.check(blake2b(&[&self.bytes]), expected)
    }

    /// Like the node, this takes a file on trust if the config has no hash for it.
    fn check(&self, found: Hash32, expected: &Option<String>) -> Result<Hash32> {
        match expected {
            Some(expected) if !expected.trim().eq_ignore_ascii_case(&const_hex::encode(found)) => refuse!(
                "{} has the hash {}, but the config says {expected}", self.path.display(), const_hex::encode(found);
                "get the config and the genesis files again, all for one network; even changed line endings alter the hash"
            ),
            _ => Ok(found),
        }
    }
}

/// A decimal, taken exactly, or a numerator and a denominator.
fn ratio<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Ratio, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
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
    exact().ok_or_else(|| serde::de::Error::custom(format!("{value} is not a ratio")))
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
