//! Blocks.

use anyhow::{Context, Result};
use chainsink_engine::schema::{BigInt, Bytea, Integer, SignedInteger, Text, Timestamp};
use chainsink_engine::{Rows, table};
use serde::{Deserialize, Serialize};

use super::{CORE, coins, tx};
use crate::hash::{Hash, reversed, to_hex};
use crate::miner;
use crate::network::Network;
use crate::piece::Piece;
use crate::script::Payees;
use crate::wire::write_compact_size;

table! {
    /// A block of the best chain. Of a snapshot's own block only the height and hash are known.
    Block = block in CORE {
        height: Integer,
        hash: Bytea,
        /// NULL for genesis.
        previous_hash: Option<Bytea>,
        merkle_root: Option<Bytea>,
        version: Option<SignedInteger>,
        /// In UTC, by the miner's clock.
        time: Option<Timestamp>,
        bits: Option<BigInt>,
        nonce: Option<BigInt>,
        tx_count: Option<BigInt>,
        /// In bytes, with witnesses.
        size: Option<BigInt>,
        weight: Option<BigInt>,
        fees: Option<BigInt>,
        /// The text in the coinbase, or its first tag between slashes. Anyone can write any name there.
        miner: Option<Text>,
    }
    indexes { block_height_key: Unique(height), block_hash_key: Unique(hash) }
}

/// The sums over the pieces of a block that have been applied so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    size: u64,
    weight: u64,
    fees: u64,
    miner: Option<String>,
}

pub fn write(
    piece: &Piece<'_>,
    payees: &Payees,
    network: &Network,
    totals: &mut Totals,
    rows: &mut Rows,
) -> Result<()> {
    rows.expect(|each| coins::list_keys(piece, each));
    let mut payees = payees.iter();
    for ((txid, tx), index) in piece.txs.iter().zip(piece.first..) {
        let position = tx::TxPosition { txid, height: piece.height, index };
        let fee = tx::write(tx, position, &mut payees, network, rows)
            .with_context(|| format!("transaction {}", to_hex(txid)))?;
        if index == 0 {
            totals.miner = tx.inputs().next().and_then(|input| miner::name(input.script));
        }
        totals.size += tx.bytes.len() as u64;
        totals.weight += tx.weight();
        totals.fees = totals.fees.saturating_add(fee);
    }
    if piece.is_last() {
        write_row(piece, std::mem::take(totals), rows);
    }
    Ok(())
}

fn write_row(&Piece { header, height, tx_count, .. }: &Piece<'_>, totals: Totals, rows: &mut Rows) {
    let mut head = header.bytes.to_vec();
    write_compact_size(tx_count, &mut head);
    rows.push(Block {
        height,
        hash: &reversed(&header.hash),
        previous_hash: (height > 0).then_some(&reversed(&header.parent())),
        merkle_root: Some(&reversed(&header.merkle_root())),
        version: Some(header.version().into()),
        time: Some(i64::from(header.time()) * 1_000_000),
        bits: Some(header.bits().into()),
        nonce: Some(header.nonce().into()),
        tx_count: Some(tx_count),
        size: Some(totals.size + head.len() as u64),
        weight: Some(totals.weight + 4 * head.len() as u64),
        fees: Some(totals.fees),
        miner: totals.miner.as_deref(),
    });
}

/// The block at which a snapshot was taken.
pub fn write_base(height: u64, hash: &Hash, rows: &mut Rows) {
    rows.push(Block {
        height,
        hash: &reversed(hash),
        previous_hash: None,
        merkle_root: None,
        version: None,
        time: None,
        bits: None,
        nonce: None,
        tx_count: None,
        size: None,
        weight: None,
        fees: None,
        miner: None,
    });
}
