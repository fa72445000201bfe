//! The public networks, which need no config: their genesis files are downloaded and held to pinned hashes.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use chainsink_engine::{NodeUrl, WithHint, http};
use serde_json::json;
use tracing::info;

use super::Genesis;

/// Under it, each network has a folder with its genesis files.
pub const GENESIS_URL: &str = "https://book.world.dev.cardano.org/environments";
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(60);
const ERAS: [&str; 4] = ["Byron", "Shelley", "Alonzo", "Conway"];

pub struct PublicNetwork {
    pub name: &'static str,
    /// The hash of each era's genesis file.
    pub(super) hashes: [&'static str; ERAS.len()],
    pub relays: &'static [&'static str],
    starts_in_shelley: bool,
    /// The first and last of the published ones, as heights and hashes. A hash vouches for all before it.
    checkpoints: &'static [(u64, &'static str)],
}

pub static NETWORKS: [PublicNetwork; 3] = [
    PublicNetwork {
        name: "mainnet",
        hashes: [
            "5f20df933584822601f9e3f8c024eb5eb252fe8cefb24d1317dc3d432e940ebb",
            "1a3be38bcbb7911969283716ad7aa550250226b76a61fc51cc9a9a35d9276d81",
            "7e94a15f55d1e82d10f09203fa1d40f8eede58fd8066542cf6566008068ed874",
            "15a199f895e461ec0ffc6dd4e4028af28a492ab4e806d39cb674c88f7643ef62",
        ],
        relays: &[
            "backbone.cardano.iog.io:3001",
            "backbone.mainnet.cardanofoundation.org:3001",
            "backbone.mainnet.emurgornd.com:3001",
        ],
        starts_in_shelley: false,
        checkpoints: &[
            (2_000, "a82e2b2253a39897f57912cf8fdd70786eb8a2460c2955bb3521642539b87ead"),
            (5_534_000, "f21b827c5bf684e4f600647dcfcd741c197ab248c60b2c75ec29c4ec33ffd534"),
        ],
    },
    PublicNetwork {
        name: "preprod",
        hashes: [
            "d4b8de7a11d929a323373cbab6c1a9bdc931beffff11db111cf9d57356ee1937",
            "162d29c4e1cf6b8a84f2d692e67a3ac6bc7851bc3e6e4afe64d15778bed8bd86",
            "7e94a15f55d1e82d10f09203fa1d40f8eede58fd8066542cf6566008068ed874",
            "0eb6adaec3fcb1fe286c1b4ae0da2a117eafc3add51e17577d36dd39eddfc3db",
        ],
        relays: &["preprod-node.play.dev.cardano.org:3001"],
        starts_in_shelley: false,
        checkpoints: &[],
    },
    PublicNetwork {
        name: "preview",
        hashes: [
            "83de1d7302569ad56cf9139a41e2e11346d4cb4a31c00142557b6ab3fa550761",
            "363498d1024f84bb39d3fa9593ce391483cb40d479b87233f868d6e57c3a400d",
            "7e94a15f55d1e82d10f09203fa1d40f8eede58fd8066542cf6566008068ed874",
            "9cc5084f02e27210eacba47af0872e3dba8946ad9460b6072d793e1d2f3987ef",
        ],
        relays: &["preview-node.play.dev.cardano.org:3001"],
        starts_in_shelley: true,
        checkpoints: &[
            (3_788_847, "3e065fa887f09f5d1275f7d2c42b3a92d74e53535244aff5dd500f8968e3ee5e"),
            (3_789_247, "a7aa4f7d36b135abdbaa1a381604681f1a02803921c6bd0dec4f44b3b062635f"),
        ],
    },
];

impl PublicNetwork {
    /// Keeps a node's config for the network under `cache`, and downloads its files unless they are there and right.
    pub fn genesis(&self, base_url: &str, cache: &Path) -> Result<Genesis> {
        let folder = cache.join(self.name);
        let write = |name: &str, bytes: &[u8]| {
            std::fs::create_dir_all(&folder)
                .and_then(|()| std::fs::write(folder.join(name), bytes))
                .with_context(|| format!("cannot write to {}", folder.display()))
                .hint("pass a --data-dir that you may write to")
        };
        let checkpoints: Vec<_> =
            self.checkpoints.iter().map(|(height, hash)| json!({"blockNo": height, "hash": hash})).collect();
        write("checkpoints.json", json!({"checkpoints": checkpoints}).to_string().as_bytes())?;
        write("config.json", self.config().to_string().as_bytes())?;
        Genesis::read(&folder.join("config.json")).or_else(|_| {
            let NodeUrl(base_url) = NodeUrl::parse(base_url, "--genesis-url")?;
            info!("downloading the genesis files of {}", self.name);
            for name in ERAS.map(file_name) {
                let bytes =
                    download(&format!("{}/{}/{name}", base_url.as_str().trim_end_matches('/'), self.name))
                        .with_context(|| format!("cannot download {name} of {}", self.name))
                        .hint("try again, name a mirror with --genesis-url, or pass --node-config")?;
                write(&name, &bytes)?;
            }
            Genesis::read(&folder.join("config.json"))
                .context("the downloaded genesis is not the one that chainsink has pinned")
        })
    }

    fn config(&self) -> serde_json::Value {
        let mut config = json!({
            "CheckpointsFile": "checkpoints.json",
            "RequiresNetworkMagic": if self.name == "mainnet" { "RequiresNoMagic" } else { "RequiresMagic" },
            "TestShelleyHardForkAtEpoch": self.starts_in_shelley.then_some(0),
        });
        for (era, hash) in ERAS.into_iter().zip(self.hashes) {
            config[format!("{era}GenesisFile")] = file_name(era).into();
            config[format!("{era}GenesisHash")] = hash.into();
        }
        config
    }
}

fn file_name(era: &str) -> String {
    format!("{}-genesis.json", era.to_lowercase())
}

/// The library refuses a body over 10 MB.
fn download(url: &str) -> Result<Vec<u8>> {
    let agent = http::config().timeout_global(Some(DOWNLOAD_TIMEOUT)).build().new_agent();
    Ok(agent.get(url).call()?.body_mut().read_to_vec()?)
}
