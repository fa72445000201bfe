//! Transactions.

use anyhow::{Result, ensure};
use chainsink_engine::schema::{BigInt, Bool, Bytea, Integer};
use chainsink_engine::{Rows, table};

use super::{CORE, coins};
use crate::hash::{Hash, reversed};
use crate::network::Network;
use crate::script::Payee;

table! {
    /// A transaction. Of one from a snapshot only `txid`, `height` and `coinbase` are known.
    Tx = tx in CORE {
        /// Not unique: mainnet has two coinbases twice.
        txid: Bytea,
        /// Its block's.
        height: Integer,
        /// Its place in the block, from 0.
        index: Option<Integer>,
        coinbase: Bool,
        version: Option<BigInt>,
        lock_time: Option<BigInt>,
        /// In bytes, with witnesses.
        size: Option<BigInt>,
        /// Four times its virtual size.
        weight: Option<BigInt>,
        input_count: Option<Integer>,
        output_count: Option<Integer>,
        /// The sum of its outputs.
        value: Option<BigInt>,
        /// 0 for a coinbase.
        fee: Option<BigInt>,
    }
    indexes { tx_txid_idx: Tree(txid), tx_height_idx: Tree(height) }
}

#[derive(Clone, Copy)]
pub struct TxPosition<'a> {
    pub txid: &'a Hash,
    pub height: u64,
    pub index: u64,
}

/// Returns the fee.
pub fn write<'a>(
    tx: &crate::tx::Tx<'_>,
    TxPosition { txid, height, index }: TxPosition<'_>,
    payees: &mut impl Iterator<Item = Payee<'a>>,
    network: &Network,
    rows: &mut Rows,
) -> Result<u64> {
    let (tx_id, coinbase) = (rows.next_id::<Tx>(), index == 0);
    let spent = coins::spend(tx, tx_id, coinbase, rows)?;
    let mut value = 0u64;
    for ((output, index), payee) in tx.outputs().zip(0..).zip(payees) {
        let (key, spendable) = (coins::key(txid, index), network.is_spendable(output.script, height));
        if coinbase && spendable {
            coins::replace(&key, tx_id, rows);
        }
        let id = coins::write_output(&output, payee, (tx_id, index), spendable, rows);
        if spendable {
            rows.put(&coins::UNSPENT, &key, [id, output.value, 0, 0]);
        }
        value = value.saturating_add(output.value);
    }
    ensure!(i64::try_from(value).is_ok(), "it pays an impossible amount");
    ensure!(
        coinbase || value <= spent || rows.is_dry_run(),
        "it pays {value} satoshis, and spends only {spent}"
    );
    let fee = spent.saturating_sub(value);
    rows.push(Tx {
        txid: &reversed(txid),
        height,
        index: Some(index),
        coinbase,
        version: Some(tx.version.into()),
        lock_time: Some(tx.lock_time.into()),
        size: Some(tx.bytes.len() as u64),
        weight: Some(tx.weight()),
        input_count: Some(tx.input_count),
        output_count: Some(tx.output_count),
        value: Some(value),
        fee: Some(fee),
    });
    Ok(fee)
}

/// A transaction of which a snapshot has outputs.
pub fn write_stub(txid: &Hash, height: u64, coinbase: bool, rows: &mut Rows) -> u64 {
    rows.push(Tx {
        txid: &reversed(txid),
        height,
        index: None,
        coinbase,
        version: None,
        lock_time: None,
        size: None,
        weight: None,
        input_count: None,
        output_count: None,
        value: None,
        fee: None,
    })
}
