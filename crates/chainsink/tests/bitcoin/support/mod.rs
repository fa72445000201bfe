//! What the tests share.

#[allow(dead_code, reason = "shared with the tests of Cardano")]
#[path = "../../history/support/gate.rs"]
pub mod gate;
pub mod litecoind;
pub mod reference;
pub mod scene;
pub mod tls;

use std::io::Write;
use std::path::{Path, PathBuf};

use bitcoin::{Block, Transaction, TxOut};
use chainsink_testkit::bitcoin::{Chain, Flavour, forge};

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

/// A folder of the real data beside the checkout. If it is absent, says that the test is skipped.
pub fn shared(name: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/bitcoin").join(name);
    if folder.is_dir() { Some(folder) } else { skip("../shared is absent") }
}

pub fn skip<T>(reason: &str) -> Option<T> {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Not `eprintln!`, whose output the test harness hides.
    let _ = writeln!(std::io::stderr(), "skipped {test}: {reason}");
    None
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}
