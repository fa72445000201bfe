//! What the tests share.

pub mod litecoind;
pub mod reference;
pub mod scene;

use std::path::PathBuf;

use bitcoin::{Block, Transaction, TxOut};
use chainsink_testkit::bitcoin::{Chain, Flavour, forge};
use chainsink_testkit::outside;

/// The height of [`sample`]'s tip. Its last twenty blocks have payments.
pub const TIP: u32 = 120;
pub const PAYMENTS: usize = 12;
pub const SUBSIDY: u64 = 5_000_000_000;
/// A script that anyone can spend.
pub const OP_TRUE: [u8; 1] = [0x51];

pub fn sample(flavour: Flavour) -> Chain {
    Chain::new(1, flavour, TIP, PAYMENTS)
}

/// Adds a block whose coinbase has these outputs.
pub fn extend(blocks: &mut Vec<Block>, reward: Vec<TxOut>, payments: Vec<Transaction>) {
    let coinbase = forge::coinbase(blocks.len() as u32, b"/forged/", reward);
    let parent = &blocks.last().unwrap().header;
    blocks.push(forge::block(parent, [coinbase].into_iter().chain(payments).collect()));
}

/// As a seeded or pruned node has it.
pub fn header_only(header: bitcoin::block::Header) -> Block {
    Block { header, txdata: Vec::new() }
}

/// A folder of Bitcoin's real data. See [`outside::shared`].
pub fn shared(name: &str) -> Option<PathBuf> {
    outside::shared(&format!("data/bitcoin/{name}"))
}
