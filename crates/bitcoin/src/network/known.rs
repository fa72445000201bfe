//! The public networks.

use super::{Fork, Network};
use crate::hash::{double_sha256, from_hex};

/// Nearly every network's genesis block holds this one transaction.
const GENESIS_COINBASE: &str = "\
    01000000010000000000000000000000000000000000000000000000000000000000000000ffffffff4d04ffff001d0104455468\
    652054696d65732030332f4a616e2f32303039204368616e63656c6c6f72206f6e206272696e6b206f66207365636f6e64206261\
    696c6f757420666f722062616e6b73ffffffff0100f2052a01000000434104678afdb0fe5548271967f1a67130b7105cd6a828e0\
    3909a67962e0ea1f61deb649f6bc3f4cef38c4f35504e51ec112de5c384df7ba0b8d578a4c702b6bf11d5fac00000000";
const DIFFICULTY_ONE: u32 = 0x1d00_ffff;

/// A test network of BTC's kind. No block is easier than its genesis.
fn network(name: &str, folder: &'static str, magic: u32, [time, bits, nonce]: [u32; 3]) -> Network {
    let coinbase = const_hex::decode(GENESIS_COINBASE).expect("it is hex");
    let [version, time, nonce] = [1, time, nonce].map(u32::to_le_bytes);
    let header =
        [&version[..], &[0; 32], &double_sha256(&[&coinbase]), &time, &bits.to_le_bytes(), &nonce].concat();
    Network {
        name: name.to_owned(),
        genesis: double_sha256(&[&header]),
        genesis_block: Some([&header[..], &[1], &coinbase].concat()),
        magic: magic.to_be_bytes(),
        easiest_bits: Some(bits),
        p2pkh_prefix: 111,
        p2sh_prefix: 196,
        bech32_prefix: Some("tb".to_owned()),
        genesis_upgrade: None,
        fork: None,
        first_fork: None,
        folder,
    }
}

/// A fork at which this network has the block `hash`.
fn our_fork(height: u64, hash: &str) -> Option<Fork> {
    Some(Fork { height, hash: from_hex(hash).expect("it is a hash"), is_ours: true })
}

/// A fork at which the other network has the block `hash`.
fn their_fork(height: u64, hash: &str) -> Option<Fork> {
    our_fork(height, hash).map(|fork| Fork { is_ours: false, ..fork })
}

fn bsv(name: &str, like: &Network, upgrade: u64, fork: Option<Fork>) -> Network {
    Network {
        name: name.to_owned(),
        bech32_prefix: None,
        genesis_upgrade: Some(upgrade),
        fork,
        ..like.clone()
    }
}

pub fn all() -> Vec<Network> {
    const BSV_FORK: &str = "000000000000000001d956714215d96ffc00e0afda4cd0a96c96f8d802b1662b";
    const SPLIT: &str = "000000000000000000651ef99cb9fcbe0dadde1d424bd9f15ff20136191a5eec";
    const TESTNET_SPLIT: &str = "00000000000e38fef93ed9582a7df43815d5c2ba9fd37ef70c9a0ea4a285b8f5";
    let btc = Network {
        p2pkh_prefix: 0,
        p2sh_prefix: 5,
        bech32_prefix: Some("bc".to_owned()),
        fork: our_fork(478_559, "00000000000000000019f112ec0a9982926f1258cdcc558dd7c3b7e5dc7fa148"),
        ..network("btc", "", 0xf9be_b4d9, [1_231_006_505, DIFFICULTY_ONE, 0x7c2b_ac1d])
    };
    let testnet3 = Network {
        fork: their_fork(1_155_876, TESTNET_SPLIT),
        ..network("btc-testnet3", "testnet3", 0x0b11_0907, [1_296_688_602, DIFFICULTY_ONE, 0x18ae_a41a])
    };
    let testnet4 = Network {
        name: "btc-testnet4".to_owned(),
        genesis: from_hex("00000000da84f2bafbbc53dee25a72ae507ff4914b867c565be350b0da8bf043")
            .expect("it is a hash"),
        genesis_block: None,
        magic: 0x1c16_3f28_u32.to_be_bytes(),
        fork: None,
        folder: "testnet4",
        ..testnet3.clone()
    };
    let signet = network("btc-signet", "signet", 0x0a03_cf40, [1_598_918_400, 0x1e03_77ae, 52_613_770]);
    let regtest = Network {
        bech32_prefix: Some("bcrt".to_owned()),
        ..network("btc-regtest", "regtest", 0xfabf_b5da, [1_296_688_602, 0x207f_ffff, 2])
    };
    let stn = Network {
        magic: 0xfbce_c4f9_u32.to_be_bytes(),
        folder: "stn",
        easiest_bits: regtest.easiest_bits,
        ..testnet3.clone()
    };
    // Only Teranode runs it, so it has no block files and no magic for them.
    let teratestnet = network("", "", 0, [1_755_606_836, DIFFICULTY_ONE, 0x411f_6c9c]);
    let of_bsv = [
        Network {
            first_fork: our_fork(478_559, SPLIT),
            ..bsv("bsv", &btc, 620_538, our_fork(556_767, BSV_FORK))
        },
        bsv("bsv-testnet", &testnet3, 1_344_302, our_fork(1_155_876, TESTNET_SPLIT)),
        bsv("bsv-stn", &stn, 100, None),
        bsv("bsv-teratestnet", &teratestnet, 1, None),
        bsv("bsv-regtest", &regtest, 100, None),
    ];
    [btc, testnet3, testnet4, signet, regtest].into_iter().chain(of_bsv).collect()
}
