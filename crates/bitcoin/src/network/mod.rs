//! What differs between the networks of the Bitcoin family.

mod custom;
mod known;

use std::path::Path;

use anyhow::Result;
use chainsink_engine::{Identity, refuse};
use itertools::Itertools;

use crate::hash::{Hash, double_sha256, to_hex};
use crate::header::Header;

/// The longest spendable script on BTC, and on BSV before its Genesis upgrade.
const MAX_SCRIPT_BYTES: usize = 10_000;
pub const OP_RETURN: u8 = 0x6a;

#[derive(Clone)]
pub struct Network {
    pub name: String,
    pub genesis: Hash,
    /// The whole genesis block, known for Teranode's networks, since its files may leave that block out.
    pub genesis_block: Option<Vec<u8>>,
    /// What starts a block in the node's files.
    pub magic: [u8; 4],
    /// `None` where the proof of work is not SHA-256.
    pub easiest_bits: Option<u32>,
    pub p2pkh_prefix: u8,
    pub p2sh_prefix: u8,
    /// `None` without segregated witness.
    pub bech32_prefix: Option<String>,
    /// The height of BSV's Genesis upgrade. `None` under BTC's rules.
    pub genesis_upgrade: Option<u64>,
    pub fork: Option<Fork>,
    /// An earlier fork, at which a third network parted.
    pub first_fork: Option<Fork>,
    /// Where the node keeps this network, under its data folder.
    pub folder: &'static str,
}

/// The block that tells a network from another with the same genesis.
#[derive(Clone, Copy)]
pub struct Fork {
    pub height: u64,
    pub hash: Hash,
    /// Whether this network has the block `hash`. If not, it is the other network that has it.
    pub is_ours: bool,
}

impl Network {
    pub fn known() -> Vec<Self> {
        known::all()
    }

    /// A known network, or the one that a file describes.
    pub fn named(name: &str) -> Result<Self> {
        if Path::new(name).extension().is_some() {
            custom::read(Path::new(name))
        } else {
            Self::known_as(name)
        }
    }

    fn known_as(name: &str) -> Result<Self> {
        let mut known = Self::known();
        let Some(index) = known.iter().position(|network| network.name.eq_ignore_ascii_case(name)) else {
            refuse!(
                "there is no network {name:?}";
                "name one of {}, or a .toml file that describes yours",
                known.iter().map(|network| &network.name).join(", ")
            );
        };
        Ok(known.swap_remove(index))
    }

    /// Networks that share a genesis block are told apart by hashing in everything else that shapes their rows.
    pub fn identity(&self) -> Identity {
        let genesis = double_sha256(&[
            &self.genesis,
            &self.magic,
            &[self.p2pkh_prefix, self.p2sh_prefix],
            &self.genesis_upgrade.unwrap_or(u64::MAX).to_le_bytes(),
            self.bech32_prefix.as_deref().unwrap_or_default().as_bytes(),
        ]);
        Identity { chain: "bitcoin".to_owned(), network: self.name.clone(), genesis }
    }

    pub fn is_bsv(&self) -> bool {
        self.genesis_upgrade.is_some()
    }

    pub fn has_work(&self, header: &Header) -> bool {
        self.easiest_bits.is_none_or(|bits| header.has_work(bits))
    }

    /// Whether the network's own node keeps such an output in its UTXO set.
    #[inline]
    pub fn is_spendable(&self, script: &[u8], height: u64) -> bool {
        let is_data = script.starts_with(&[0, OP_RETURN]);
        let is_too_much = script.starts_with(&[OP_RETURN]) || script.len() > MAX_SCRIPT_BYTES;
        match self.genesis_upgrade {
            _ if height == 0 => false,
            None => !is_too_much,
            Some(upgrade) => !is_data && (height >= upgrade || !is_too_much),
        }
    }

    /// Whether, by the block `tip`, a later coinbase with its txid has taken the place of the one at `height`.
    pub fn is_replaced(&self, height: u64, tip: u64) -> bool {
        const REPEATED_ON_MAINNET: [(u64, u64); 2] = [(91_722, 91_880), (91_812, 91_842)];
        REPEATED_ON_MAINNET.iter().any(|&(first, again)| first == height && again <= tip)
            && Self::known_as("btc").is_ok_and(|mainnet| mainnet.genesis == self.genesis)
    }

    /// The heights at which [`check_block`](Self::check_block) can refuse a block.
    pub fn landmarks(&self) -> impl Iterator<Item = u64> + use<> {
        std::iter::once(0).chain(self.forks().map(|fork| fork.height))
    }

    fn forks(&self) -> impl Iterator<Item = Fork> + use<> {
        self.first_fork.into_iter().chain(self.fork)
    }

    /// Refuses another network's genesis or fork block.
    pub fn check_block(&self, height: u64, hash: &Hash) -> Result<()> {
        if self.allows(height, hash) {
            return Ok(());
        }
        let others = Self::known().into_iter().filter(|other| {
            other.allows(height, hash)
                && (height == 0 || other.genesis == self.genesis && other.magic == self.magic)
        });
        let others: String = others.map(|other| format!("--network {}, or ", other.name)).collect();
        refuse!(
            "block {height} is {}, which is not on the chain of {}", to_hex(hash), self.name;
            "pass {others}a --network file that describes this chain"
        )
    }

    fn allows(&self, height: u64, hash: &Hash) -> bool {
        (height > 0 || *hash == self.genesis)
            && self.forks().all(|fork| fork.height != height || (fork.hash == *hash) == fork.is_ours)
    }
}

#[cfg(test)]
mod tests {
    use chainsink_engine::describe;

    use super::*;
    use crate::hash::from_hex;

    #[test]
    fn genesis_blocks_have_their_published_hashes() {
        for (name, hash) in [
            ("btc", "000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f"),
            ("bsv-testnet", "000000000933ea01ad0ee984209779baaec3ced90fa3f408719526f8d77f4943"),
            ("btc-signet", "00000008819873e925422c1ff0f99f7cc9bbb232af63a077a480a3633bee1ef6"),
            ("bsv-regtest", "0f9188f13cb7b2c71f2a335e3a4fc328bf5beb436012afca590b1a11466e2206"),
        ] {
            assert_eq!(to_hex(&Network::named(name).unwrap().genesis), hash);
        }
        for network in Network::known() {
            let header =
                network.genesis_block.as_ref().map(|block| Header::new(block.first_chunk().unwrap()));
            assert!(header.is_none_or(|header| network.has_work(&header)), "{}", network.name);
        }
    }

    #[test]
    fn the_fork_block_tells_btc_from_bsv() {
        let [btc, bsv] = ["btc", "bsv"].map(|name| Network::named(name).unwrap());
        let of_bsv = from_hex("000000000000000001d956714215d96ffc00e0afda4cd0a96c96f8d802b1662b").unwrap();
        bsv.check_block(556_767, &of_bsv).unwrap();
        assert!(describe(&bsv.check_block(556_767, &[1; 32]).unwrap_err()).contains("--network btc,"));
        assert!(
            describe(&btc.check_block(478_559, &bsv.first_fork.unwrap().hash).unwrap_err())
                .contains("--network bsv,")
        );
        assert!(bsv.check_block(478_559, &btc.fork.unwrap().hash).is_err());
        assert_ne!(btc.identity().genesis, bsv.identity().genesis);
    }
}
