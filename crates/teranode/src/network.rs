//! Teranode's networks, told from a genesis block.

use anyhow::Result;
use chainsink_bitcoin::hash::to_hex;
use chainsink_bitcoin::header::Header;
use chainsink_bitcoin::network::{Fork, Network};
use chainsink_engine::{Hash, refuse};

/// Teranode's name, ours, and the height at which CSV begins. Of two with one genesis, the first is the likelier.
const KNOWN: [(&str, &str, u32); 5] = [
    ("mainnet", "bsv", 419_328),
    ("testnet", "bsv-testnet", 770_112),
    ("stn", "bsv-stn", 0),
    ("teratestnet", "bsv-teratestnet", 0),
    ("regtest", "bsv-regtest", 576),
];

#[derive(Clone)]
pub struct SeedNetwork {
    pub name: String,
    pub genesis: Header,
    pub genesis_coinbase: Vec<u8>,
    /// Blocks have a median time from here on.
    pub csv_height: u32,
    pub easiest_bits: u32,
    pub fork: Option<Fork>,
}

impl SeedNetwork {
    /// `first` is the file's first header, of height 0 or 1, and `setting` is Teranode's `network`.
    pub fn tell(first: &Header, height: u32, coinbase: &[u8], setting: Option<&str>) -> Result<Self> {
        let genesis = if height == 0 { first.hash } else { first.parent() };
        let is_named = |name: &str| setting.is_none_or(|setting| setting.eq_ignore_ascii_case(name));
        let mut known = Self::known_with(genesis)?;
        if let Some(index) = known.iter().position(|network| is_named(&network.name)) {
            return Ok(known.swap_remove(index));
        }
        if let Some(setting) = setting
            && (!known.is_empty() || KNOWN.iter().any(|(name, ..)| is_named(name)))
        {
            let found = known.first().map_or("a custom network", |network| &network.name);
            refuse!(
                "the headers are of {found}, but the setting network is {setting}";
                "use that network's files, or correct network or SETTINGS_CONTEXT: Teranode would not start on these"
            );
        }
        if height > 0 {
            refuse!(
                "the headers follow {}, which is the genesis of no known network", to_hex(&genesis);
                "export them with a current Teranode, which includes the genesis block"
            );
        }
        Ok(Self {
            name: setting.unwrap_or("a custom network").to_owned(),
            genesis: *first,
            genesis_coinbase: coinbase.to_vec(),
            csv_height: 0,
            easiest_bits: first.bits(),
            fork: None,
        })
    }

    fn known_with(genesis: Hash) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for (name, ours, csv_height) in KNOWN {
            let network = Network::named(ours)?;
            if network.genesis == genesis
                && let Some(block) = &network.genesis_block
                && let Some((header, [_count, coinbase @ ..])) = block.split_first_chunk()
            {
                let genesis = Header::new(header);
                found.push(Self {
                    name: name.to_owned(),
                    genesis,
                    genesis_coinbase: coinbase.to_vec(),
                    csv_height,
                    easiest_bits: network.easiest_bits.unwrap_or(genesis.bits()),
                    fork: network.fork,
                });
            }
        }
        Ok(found)
    }
}
