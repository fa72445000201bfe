//! What the ledger must know of outputs in a database without the group `utxo`. No row says what is spent,
//! so none is ever changed, and a rollback can go to any depth.

use anyhow::Result;
use chainsink_engine::WithHint;
use chainsink_engine::keys::to_words;

use crate::block::{Input, StakeReference, Tx};
use crate::ledger::{AccountId, Spent};
use crate::tables::prelude::*;
use crate::tables::{names, utxo};

table! {
    /// A transaction's outputs, under its id. Empty with the group `utxo`.
    LedgerOutputs = ledger_outputs in LEDGER, ids SameAs(tx), role Internal {
        /// For each, big-endian: 8 bytes of lovelace, 4 of its stake address's id or zero, and 4 of its index.
        outputs: Bytea,
    }
}

pub static OUTPUTS: KeySpace = KeySpace {
    from: "ledger_outputs o JOIN tx ON tx.id = o.id, generate_series(0, length(o.outputs) - 1, 16) AS byte",
    key: &[
        Part::Bytes("tx.hash", 32),
        Part::Number("get_byte(o.outputs, byte + 14) * 256 + get_byte(o.outputs, byte + 15)"),
    ],
    value: &[Part::Bytes("substr(o.outputs, byte + 1, 16)", 16)],
    spent_by: None,
};

/// Selects the same rows from `tx_out`, given a condition for its pointer addresses.
pub fn from_tx_out(is_pointer: &str) -> String {
    format!(
        "SELECT tx_id AS id, string_agg(
             int8send((value - (value >= 2::numeric ^ 63)::int * 2::numeric ^ 64)::bigint)
                 || int4send(CASE WHEN stake_address_id IS NULL OR {is_pointer} THEN 0 ELSE stake_address_id::int END)
                 || int4send(index),
             '' ORDER BY index)
         FROM tx_out GROUP BY tx_id"
    )
}

/// Stores the outputs that the transaction makes, and returns those that it spends. It must run after
/// `output::create`, which gives stake addresses their ids.
pub fn exchange(tx: &Tx<'_>, context: TxContext, rows: &mut Rows) -> Result<Vec<Spent>> {
    let spend = |input: &Input| {
        let [lovelace, rest, ..] = utxo::known(rows.take(&OUTPUTS, &input.key()), input)
            .hint("if outputs were pruned before the group utxo was emptied, run chainsink rebuild ledger")?;
        Ok(Spent { lovelace, account: Some((rest >> 32) as AccountId) })
    };
    let spent = tx.spent().iter().map(spend).collect::<Result<_>>()?;
    let mut outputs = Vec::with_capacity(16 * tx.created().len());
    for (output, index) in tx.created().iter().zip(tx.created_indexes()) {
        let account = match &output.address.stake {
            StakeReference::Account(account) if !context.in_genesis => names::account(account, rows),
            _ => 0,
        };
        let packed = [output.coin, (account << 32) | index].map(u64::to_be_bytes);
        rows.put(&OUTPUTS, &Input { tx: tx.hash, index }.key(), to_words(packed.as_flattened()));
        outputs.extend(packed.as_flattened());
    }
    if !outputs.is_empty() {
        rows.push_as(context.tx_id, LedgerOutputs { outputs: &outputs });
    }
    Ok(spent)
}
