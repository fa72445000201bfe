//! A network that a TOML file describes, by how it differs from a known one.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chainsink_engine::WithHint;
use serde::Deserialize;

use super::{Fork, Network};
use crate::hash::{Hash, from_hex};
use crate::header::Header;

/// A network's name becomes part of a database's name.
const MAX_NAME_BYTES: usize = 50;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Described {
    like: String,
    name: Option<String>,
    genesis: Option<String>,
    genesis_block: Option<String>,
    magic: Option<String>,
    check_work: Option<bool>,
    p2pkh_prefix: Option<u8>,
    p2sh_prefix: Option<u8>,
    bech32_prefix: Option<String>,
    genesis_upgrade: Option<u64>,
    fork_height: Option<u64>,
    fork_hash: Option<String>,
}

pub fn read(path: &Path) -> Result<Network> {
    let read = || {
        let bytes = std::fs::read(path)?;
        let described = toml::from_str(&encoding_rs::UTF_8.decode(&bytes).0)?;
        build(described, &path.file_stem().unwrap_or_default().to_string_lossy())
    };
    read()
        .with_context(|| format!("cannot read the network in {}", path.display()))
        .hint("give it lines such as like = \"btc-regtest\", genesis = \"HASH\" and magic = \"fabfb5da\"")
}

fn hash(key: &str, text: &str) -> Result<Hash> {
    from_hex(text.trim()).with_context(|| format!("{key} is not 64 hex digits"))
}

fn build(file: Described, file_name: &str) -> Result<Network> {
    let mut network = Network::known_as(&file.like)?;
    network.name = file.name.unwrap_or_else(|| file_name.replace(' ', "-"));
    let is_plain = network.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    ensure!(
        is_plain && (1..=MAX_NAME_BYTES).contains(&network.name.len()),
        "name is not 1 to {MAX_NAME_BYTES} letters, digits and dashes"
    );
    if let Some(genesis) = &file.genesis {
        (network.genesis, network.genesis_block, network.fork) = (hash("genesis", genesis)?, None, None);
    }
    if let Some(block) = file.genesis_block {
        let block = const_hex::decode(block.trim()).context("genesis_block is not hex")?;
        let header = Header::new(block.first_chunk().context("genesis_block is too short")?);
        ensure!(
            file.genesis.is_none() || header.hash == network.genesis,
            "genesis is not the hash of genesis_block"
        );
        (network.genesis, network.genesis_block, network.fork) = (header.hash, Some(block), None);
    }
    if network.fork.is_none() {
        network.first_fork = None;
    }
    if let Some(magic) = file.magic {
        network.magic = const_hex::decode_to_array(magic.trim()).context("magic is not 8 hex digits")?;
    }
    if let Some(prefix) = file.bech32_prefix {
        ensure!(
            prefix.len() <= 16 && prefix.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            "bech32_prefix is not up to 16 letters"
        );
        network.bech32_prefix = (!prefix.is_empty()).then(|| prefix.to_lowercase());
    }
    if file.check_work == Some(false) {
        network.easiest_bits = None;
    }
    network.p2pkh_prefix = file.p2pkh_prefix.unwrap_or(network.p2pkh_prefix);
    network.p2sh_prefix = file.p2sh_prefix.unwrap_or(network.p2sh_prefix);
    network.genesis_upgrade = file.genesis_upgrade.or(network.genesis_upgrade);
    match (file.fork_height, file.fork_hash) {
        (Some(height), Some(text)) => {
            network.fork = Some(Fork { height, hash: hash("fork_hash", &text)?, is_ours: true })
        }
        (None, None) => {}
        _ => bail!("fork_height and fork_hash go together"),
    }
    Ok(network)
}
