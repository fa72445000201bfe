//! Outputs, and the inputs that spend them.

use anyhow::{Context, Result};
use chainsink_engine::keys::{KeySpace, Part};
use chainsink_engine::schema::{
    BigInt, Bool, Bytea, ColumnType, Id, Integer, Mark, Row, SqlType, Text, View, encode_field,
};
use chainsink_engine::{Outline, Rows, table};

use super::CORE;
use crate::hash::{Hash, reversed, to_hex};
use crate::network::Network;
use crate::piece::Piece;
use crate::script::Payee;
use crate::tx::{self, Tx, Witness};

table! {
    /// An input, a coinbase's too.
    Input = input in CORE {
        tx_id: Id => tx,
        index: Integer,
        /// What it spends. NULL in a coinbase.
        output_id: Option<Id> => output,
        /// That output's.
        value: Option<BigInt>,
        sequence: BigInt,
        script: Bytea,
        /// NULL if it has none.
        witness: Option<WitnessItems>,
    }
    indexes { input_tx_id_idx: Tree(tx_id) }
}

table! {
    /// An output. From before a snapshot, only those that were unspent at it.
    Output = output in CORE {
        tx_id: Id => tx,
        index: Integer,
        value: BigInt,
        script: Bytea,
        /// `p2pk`, `p2pkh`, `p2sh`, `multisig`, `p2wpkh`, `p2wsh`, `p2tr`, `anchor`, `witness_unknown`, `op_return`
        /// or `nonstandard`.
        script_type: Text,
        /// NULL for `p2pk`, `multisig`, `op_return` and `nonstandard`, as in Bitcoin Core.
        address: Option<Text>,
        /// False for what the network's node leaves out of its UTXO set.
        spendable: Bool,
    }
    marks {
        /// The spender, or the later coinbase with the same txid that took its place.
        spent_by_tx_id => tx,
    }
    indexes { output_tx_id_index_key: Unique(tx_id, index), output_address_idx: Prefix(address) }
}

pub static VIEWS: [View; 2] = [
    View {
        name: "utxo",
        about: "The unspent outputs: `txid`, `index`, `value`, `script`, `script_type`, `address`, \
                `height`, `coinbase`",
        query: "SELECT tx.txid, o.index, o.value, o.script, o.script_type, o.address, tx.height, tx.coinbase
                FROM output o JOIN tx ON tx.id = o.tx_id WHERE o.spendable AND o.spent_by_tx_id IS NULL",
    },
    View {
        name: "address_balance",
        about: "Each `address` that has unspent outputs, with its `balance` and `utxo_count`",
        query: "SELECT address, sum(value)::bigint AS balance, count(*) AS utxo_count FROM output
                WHERE spendable AND spent_by_tx_id IS NULL AND address IS NOT NULL GROUP BY address",
    },
];

pub static UNSPENT: KeySpace = KeySpace {
    from: "output o JOIN tx ON tx.id = o.tx_id AND o.spendable",
    key: &[Part::Bytes("tx.txid", 32), Part::Number("o.index")],
    value: &[Part::Number("o.id"), Part::Number("o.value")],
    spent_by: Some("o.spent_by_tx_id"),
};

pub fn spent_by() -> Mark {
    Mark { table: Output::table(), column: 0 }
}

#[inline]
pub fn key(txid: &Hash, index: u32) -> [u8; 40] {
    let mut key = [0; 40];
    key[..32].copy_from_slice(&reversed(txid));
    key[36..].copy_from_slice(&index.to_be_bytes());
    key
}

/// The keys that a piece uses.
pub fn list_keys(piece: &Piece<'_>, each: &mut dyn FnMut(&'static KeySpace, &[u8])) {
    for (txid, tx) in &piece.txs {
        tx.inputs().for_each(|input| each(&UNSPENT, &key(input.txid, input.index)));
        (0..tx.output_count as u32).for_each(|index| each(&UNSPENT, &key(txid, index)));
    }
}

/// Must list rows as [`tx::write`](super::tx::write) writes them.
pub fn outline(piece: &Piece<'_>, network: &Network, outline: &mut Outline) {
    for ((txid, tx), tx_index) in piece.txs.iter().zip(piece.first..) {
        outline.spender();
        if tx_index > 0 {
            tx.inputs().for_each(|input| outline.spend(&key(input.txid, input.index)));
        }
        for (output, index) in tx.outputs().zip(0..) {
            if !network.is_spendable(output.script, piece.height) {
                outline.unspendable();
                continue;
            }
            if tx_index == 0 {
                outline.replace(&key(txid, index));
            }
            outline.create(&key(txid, index));
        }
    }
}

/// Returns the sum that is spent.
pub fn spend(tx: &Tx<'_>, tx_id: u64, coinbase: bool, rows: &mut Rows) -> Result<u64> {
    let mut sum = 0u64;
    for (tx::Input { txid, index: spent, script, sequence, witness }, index) in tx.inputs().zip(0..) {
        let (mut output_id, mut value) = (None, None);
        if !coinbase {
            let [id, satoshis, ..] = rows.take(&UNSPENT, &key(txid, spent)).with_context(|| {
                format!("it spends {}:{spent}, which does not exist or is spent", to_hex(txid))
            })?;
            rows.mark_input(spent_by(), id, tx_id);
            (output_id, value, sum) = (Some(id), Some(satoshis), sum.saturating_add(satoshis));
        }
        rows.push(Input { tx_id, index, output_id, value, sequence: sequence.into(), script, witness });
    }
    Ok(sum)
}

/// Until coinbases held their height, one could repeat an earlier one, whose outputs were then lost.
pub fn replace(key: &[u8], tx_id: u64, rows: &mut Rows) {
    if let Some([id, ..]) = rows.take(&UNSPENT, key) {
        rows.mark(spent_by(), id, tx_id);
    }
}

#[inline]
pub fn write_output(
    &tx::Output { value, script }: &tx::Output<'_>,
    Payee { script_type, address }: Payee<'_>,
    (tx_id, index): (u64, u32),
    spendable: bool,
    rows: &mut Rows,
) -> u64 {
    rows.push(Output { tx_id, index: index.into(), value, script, script_type, address, spendable })
}

pub enum WitnessItems {}

impl ColumnType for WitnessItems {
    type Value<'a> = Witness<'a>;
    const SQL: SqlType = SqlType::Array(&SqlType::Bytea);

    fn encode(witness: &Witness<'_>, out: &mut Vec<u8>) {
        const BYTEA: u32 = 17;
        let start = out.len();
        // The field's length, then one dimension, no NULLs, the items' type and count, and the first index.
        out.extend_from_slice([0, 1, 0, BYTEA, witness.count as u32, 1].map(u32::to_be_bytes).as_flattened());
        witness.items().for_each(|item| encode_field(&[item], out));
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }
}
