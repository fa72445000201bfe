//! A node's configuration, and the genesis files that it names.

mod balances;
mod byron;
mod conway;
mod cost_models;
mod fields;
mod ledger;
mod public;
mod shelley;
mod yaml;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use byron::ByronGenesis;
use chainsink_engine::{WithHint, refuse};
pub use conway::{ConwayGenesis, Delegatee, InitialDRep};
pub use ledger::LedgerGenesis;
pub use public::{GENESIS_URL, NETWORKS, PublicNetwork};
use serde::Deserialize;
use serde::de::DeserializeOwned;
pub use shelley::ShelleyGenesis;
pub use yaml::parse_json_or_yaml;

use self::fields::Whole;
use self::ledger::AlonzoGenesis;
use crate::block::{Era, ParamUpdate, Ratio};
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
    requires_network_magic: Option<NetworkMagic>,
    test_shelley_hard_fork_at_epoch: Option<Whole>,
    test_allegra_hard_fork_at_epoch: Option<Whole>,
    test_mary_hard_fork_at_epoch: Option<Whole>,
    test_alonzo_hard_fork_at_epoch: Option<Whole>,
    test_babbage_hard_fork_at_epoch: Option<Whole>,
    test_conway_hard_fork_at_epoch: Option<Whole>,
}

/// Whether Byron's addresses hold the network's magic.
#[derive(Deserialize, PartialEq)]
enum NetworkMagic {
    #[serde(alias = "NMMustBeJust")]
    RequiresMagic,
    #[serde(alias = "NMMustBeNothing")]
    RequiresNoMagic,
}

impl NodeConfig {
    /// The era of the ledger's first state. A genesis file can add to that state only if its era has begun by then.
    fn first_era(&self) -> Era {
        let forks = [
            (Era::Shelley, self.test_shelley_hard_fork_at_epoch),
            (Era::Allegra, self.test_allegra_hard_fork_at_epoch),
            (Era::Mary, self.test_mary_hard_fork_at_epoch),
            (Era::Alonzo, self.test_alonzo_hard_fork_at_epoch),
            (Era::Babbage, self.test_babbage_hard_fork_at_epoch),
            (Era::Conway, self.test_conway_hard_fork_at_epoch),
        ];
        let at_once = forks.into_iter().take_while(|(_, epoch)| *epoch == Some(Whole(0)));
        at_once.last().map_or(Era::Byron, |(era, _)| era)
    }
}

/// All that is known of a network before its first block.
pub struct Genesis {
    pub network: String,
    /// Covers both genesis files that make rows.
    pub fingerprint: Hash32,
    pub byron: ByronGenesis,
    pub shelley: ShelleyGenesis,
    pub ledger: LedgerGenesis,
    /// The prices of memory and of steps.
    pub prices: [Ratio; 2],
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

impl Genesis {
    /// Reads a node's config, JSON or YAML, and checks the genesis files against its hashes.
    pub fn read(path: &Path) -> Result<Self> {
        const WHICH: &str = "--node-config takes the config.json that cardano-node is started with";
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display())).hint(WHICH)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let config: NodeConfig = parse_json_or_yaml(&text)
            .and_then(|json| fields::read(&json))
            .with_context(|| format!("{} is not a node's config", path.display()))
            .hint(WHICH)?;
        let beside = |name: &Path| path.with_file_name("").join(name);
        let file = |name: &Path| GenesisFile::read(&beside(name));
        let with_magic = config.requires_network_magic == Some(NetworkMagic::RequiresMagic);
        let first_era = config.first_era();

        let byron = file(&config.byron_genesis_file)?;
        let byron_hash = byron.check(byron::canonical_hash(byron.parse()?), &config.byron_genesis_hash)?;
        let byron =
            ByronGenesis::new(byron.parse()?, byron_hash, with_magic).with_context(|| byron.invalid())?;
        let shelley_file = file(&config.shelley_genesis_file)?;
        let shelley_hash = shelley_file.check_bytes(&config.shelley_genesis_hash)?;
        let shelley = ShelleyGenesis::new(shelley_file.parse()?).with_context(|| shelley_file.invalid())?;
        let alonzo_file = file(&config.alonzo_genesis_file)?;
        alonzo_file.check_bytes(&config.alonzo_genesis_hash)?;
        let alonzo = AlonzoGenesis::new(&alonzo_file.parse()?, first_era)
            .with_context(|| alonzo_file.invalid())
            .hint(GET_AGAIN)?;
        let prices =
            [0, 1].map(|index| alonzo.params.nth_ratio(ParamUpdate::PRICES, index).unwrap_or(Ratio::ZERO));
        let mut conway = None;
        if let Some(file) = config.conway_genesis_file.as_deref().map(file).transpose()? {
            file.check_bytes(&config.conway_genesis_hash)?;
            let genesis = ConwayGenesis::new(&file.parse()?, &shelley, first_era)
                .with_context(|| file.invalid())
                .hint(
                    "use the node's own file, or for a chain that ends before Conway remove \
                     ConwayGenesisFile from the config",
                )?;
            conway = Some(genesis);
        }
        let ledger = LedgerGenesis::new((shelley_file.parse()?, &shelley, shelley_hash), alonzo, conway)
            .with_context(|| shelley_file.invalid())
            .hint(GET_AGAIN)?;

        let fingerprint: Hash32 = blake2b(&[&byron_hash, &shelley_hash]);
        let network = match NETWORKS.iter().find(|public| public.hashes[0] == const_hex::encode(byron_hash)) {
            Some(public) if shelley.is_empty() => public.name.to_owned(),
            _ => format!("magic{}_{}", shelley.magic, const_hex::encode(&fingerprint[..4])),
        };
        if !shelley.is_empty() && first_era == Era::Byron {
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
            first_shelley_epoch: config.test_shelley_hard_fork_at_epoch.map(|epoch| epoch.0),
            first_conway_epoch: config.test_conway_hard_fork_at_epoch.map(|epoch| epoch.0),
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
        let json =
            serde_json::from_str(&encoding_rs::UTF_8.decode(&self.bytes).0).map_err(anyhow::Error::from);
        json.and_then(|json| fields::read(&json)).with_context(|| self.invalid()).hint(GET_AGAIN)
    }

    fn check_bytes(&self, expected: &Option<String>) -> Result<Hash32> {
        self.check(blake2b(&[&self.bytes]), expected)
    }

    /// Like the node, this takes a file on trust if the config has no hash for it.
    fn check(&self, found: Hash32, expected: &Option<String>) -> Result<Hash32> {
        match expected {
            Some(expected) if !expected.trim().eq_ignore_ascii_case(&const_hex::encode(found)) => refuse!(
                "{} has the hash {}, but the config says {expected}",
                self.path.display(), const_hex::encode(found);
                "get the config and the genesis files again, all for one network; even changed line endings \
                 alter the hash"
            ),
            _ => Ok(found),
        }
    }
}
