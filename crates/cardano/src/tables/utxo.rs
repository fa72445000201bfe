//! Outputs, and the inputs that spend or name them.

use anyhow::{Context, Result};
use chainsink_engine::keys::{Words, from_words, to_words};
use chainsink_engine::schema::{Mark, Row};
use itertools::Itertools;

use super::prelude::*;
use super::{ADDED, multi_asset, names, scripts, staking};
use crate::block::{Asset, Era, Input, Output, StakeReference, Tx};
use crate::hash::Hash28;

table! {
    /// An output.
    TxOut = tx_out in UTXO {
        tx_id: Id => tx,
        index: TxIndex,
        /// Bech32, or Base58 for a Byron address.
        address: Varchar,
        address_has_script: Bool,
        /// The hash of the key or script that can spend it. NULL for a Byron address.
        payment_cred: Option<Bytes28>,
        /// From a base address, or from a pointer before Conway.
        stake_address_id: Option<Id> => stake_address,
        value: Lovelace,
        /// Set for an inline datum too.
        data_hash: Option<Bytes32>,
        inline_datum_id: Option<Id> => datum,
        reference_script_id: Option<Id> => script,
    }
    marks {
        /// The spender.
        consumed_by_tx_id => tx,
    }
    indexes {
        unique_txout: Unique(tx_id, index),
        idx_tx_out_address: Equality(address) comment ADDED,
        idx_tx_out_payment_cred: Sparse(payment_cred),
        idx_tx_out_stake_address_id: Sparse(stake_address_id),
        tx_out_inline_datum_id_idx: Sparse(inline_datum_id),
        tx_out_reference_script_id_idx: Sparse(reference_script_id),
    }
}

table! {
    /// The spending of an output.
    TxIn = tx_in in UTXO {
        /// The spender.
        tx_in_id: Id => tx,
        /// The transaction that made the output; not a `tx_out`.
        tx_out_id: Id => tx,
        tx_out_index: TxIndex,
        redeemer_id: Option<Id> => redeemer,
    }
    indexes {
        idx_tx_in_tx_in_id: Tree(tx_in_id),
        idx_tx_in_tx_out_id: Tree(tx_out_id),
        idx_tx_in_redeemer_id: Sparse(redeemer_id),
    }
}

table! {
    /// A collateral return that never came to exist, because the scripts passed. Columns as in `tx_out`.
    CollateralTxOut = collateral_tx_out in UTXO {
        tx_id: Id => tx,
        index: TxIndex,
        address: Varchar,
        address_has_script: Bool,
        payment_cred: Option<Bytes28>,
        stake_address_id: Option<Id> => stake_address,
        value: Lovelace,
        data_hash: Option<Bytes32>,
        /// Its assets, as Haskell prints them.
        multi_assets_descr: Varchar,
        inline_datum_id: Option<Id> => datum,
        reference_script_id: Option<Id> => script,
    }
    indexes {
        collateral_tx_out_stake_address_id_idx: Sparse(stake_address_id),
        collateral_tx_out_inline_datum_id_idx: Sparse(inline_datum_id),
        collateral_tx_out_reference_script_id_idx: Sparse(reference_script_id),
    }
}

table! {
    /// Collateral that was not spent, because the scripts passed. Columns as in `tx_in`.
    CollateralTxIn = collateral_tx_in in UTXO {
        tx_in_id: Id => tx,
        tx_out_id: Id => tx,
        tx_out_index: TxIndex,
    }
    indexes { idx_collateral_tx_in_tx_out_id: Tree(tx_out_id) }
}

table! {
    /// An output that a transaction only reads. Columns as in `tx_in`.
    ReferenceTxIn = reference_tx_in in UTXO {
        tx_in_id: Id => tx,
        tx_out_id: Id => tx,
        tx_out_index: TxIndex,
    }
    indexes { reference_tx_in_tx_out_id_idx: Tree(tx_out_id) }
}

pub fn consumed_by() -> Mark {
    Mark { table: TxOut::table(), column: 0 }
}

/// Unspent outputs.
pub static OUTPUTS: KeySpace = KeySpace {
    from: "tx_out o JOIN tx ON tx.id = o.tx_id",
    key: &[Part::Bytes("tx.hash", 32), Part::Number("o.index")],
    value: &[
        Part::Number("o.id"),
        Part::Number("o.tx_id"),
        Part::Amount("o.value"),
        Part::Number("o.address_has_script::int"),
    ],
    spent_by: Some("o.consumed_by_tx_id"),
};

/// The script that guards an unspent output. Apart, so that other outputs take half the memory.
pub static SCRIPT_LOCKS: KeySpace = KeySpace {
    from: "tx_out o JOIN tx ON tx.id = o.tx_id AND o.address_has_script",
    value: &[Part::Bytes("o.payment_cred", 28)],
    ..OUTPUTS
};

/// Most of the keys that a transaction uses.
pub fn list_keys(tx: &Tx<'_>, each: &mut dyn FnMut(&'static KeySpace, &[u8])) {
    tx.spent().iter().for_each(|input| each(&OUTPUTS, &input.key()));
    for (output, index) in tx.created().iter().zip(tx.created_indexes()) {
        each(&OUTPUTS, &Input { tx: tx.hash, index }.key());
        if let StakeReference::Account(account) = &output.address.stake {
            each(&names::STAKE_ADDRESSES, &account.bytes());
        }
        output
            .assets
            .iter()
            .for_each(|asset| multi_asset::with_key(asset, |key| each(&multi_asset::ASSETS, key)));
    }
}

#[derive(Default)]
pub struct Spent {
    pub lovelace: u64,
    /// For the inputs that have a redeemer: their place, and the script that guarded them.
    pub scripts: Vec<(u64, Hash28)>,
}

fn known(found: Option<Words>, input: &Input) -> Result<Words> {
    found.with_context(|| format!("it names the output {input}, which does not exist or is spent"))
}

pub fn spend(tx: &Tx<'_>, place: Place, redeemers: &scripts::Links<'_>, rows: &mut Rows) -> Result<Spent> {
    let mut spent = Spent::default();
    for (input, position) in tx.spent().iter().zip(0..) {
        let key = input.key();
        let [id, tx_out_id, lovelace, has_script] = known(rows.take(&OUTPUTS, &key), input)?;
        let redeemer_id = redeemers.id(Purpose::Spend, position);
        if redeemer_id.is_some() {
            spent.scripts.extend(rows.take(&SCRIPT_LOCKS, &key).map(|script| (position, from_words(script))));
        } else if has_script != 0 {
            rows.forget(&SCRIPT_LOCKS, &key);
        }
        spent.lovelace = spent.lovelace.saturating_add(lovelace);
        rows.mark(consumed_by(), id, place.tx_id);
        rows.push(TxIn { tx_in_id: place.tx_id, tx_out_id, tx_out_index: input.index, redeemer_id });
    }
    Ok(spent)
}

/// Collateral and reference inputs.
pub fn write_unspent_inputs(tx: &Tx<'_>, place: Place, rows: &mut Rows) -> Result<()> {
    for input in &tx.collateral {
        let [_, tx_out_id, ..] = known(rows.get(&OUTPUTS, &input.key()), input)?;
        rows.push(CollateralTxIn { tx_in_id: place.tx_id, tx_out_id, tx_out_index: input.index });
    }
    for input in &tx.reference_inputs {
        let [_, tx_out_id, ..] = known(rows.get(&OUTPUTS, &input.key()), input)?;
        rows.push(ReferenceTxIn { tx_in_id: place.tx_id, tx_out_id, tx_out_index: input.index });
    }
    Ok(())
}

pub fn create(tx: &Tx<'_>, place: Place, rows: &mut Rows) {
    for (output, index) in tx.created().iter().zip(tx.created_indexes()) {
        let row = output_row(output, index, place, rows);
        let id = rows.push(row);
        multi_asset::write_holdings(&output.assets, id, rows);
        let key = Input { tx: tx.hash, index }.key();
        let script = output.address.payment.as_ref().and_then(|payment| payment.script());
        rows.put(&OUTPUTS, &key, [id, place.tx_id, output.coin, script.is_some().into()]);
        if let Some(script) = script {
            rows.put(&SCRIPT_LOCKS, &key, to_words(script));
        }
    }
}

pub fn write_unused_collateral_return(tx: &Tx<'_>, place: Place, rows: &mut Rows) {
    let Some(output) = &tx.collateral_return else { return };
    let row = output_row(output, tx.output_count, place, rows);
    rows.push(CollateralTxOut {
        tx_id: row.tx_id,
        index: row.index,
        address: row.address,
        address_has_script: row.address_has_script,
        payment_cred: row.payment_cred,
        stake_address_id: row.stake_address_id,
        value: row.value,
        data_hash: row.data_hash,
        multi_assets_descr: &haskell_text(&output.assets),
        inline_datum_id: row.inline_datum_id,
        reference_script_id: row.reference_script_id,
    });
}

fn output_row<'a>(output: &'a Output<'_>, index: u64, place: Place, rows: &mut Rows) -> TxOut<'a> {
    let payment = output.address.payment.as_ref();
    let stake_address_id = match &output.address.stake {
        StakeReference::Account(account) => Some(names::account(account, rows)),
        StakeReference::Pointer(pointer) if place.era < Era::Conway => staking::account_at(pointer, rows),
        _ => None,
    };
    TxOut {
        tx_id: place.tx_id,
        index,
        address: &output.address.text,
        address_has_script: payment.is_some_and(|payment| payment.script().is_some()),
        payment_cred: payment.map(|payment| &payment.hash()[..]),
        // cardano-db-sync does not link a genesis balance to its stake address.
        stake_address_id: stake_address_id.filter(|_| !place.in_genesis),
        value: output.coin,
        data_hash: output
            .inline_datum
            .as_ref()
            .map(|datum| &datum.hash)
            .or(output.datum_hash)
            .map(|hash| &hash[..]),
        inline_datum_id: output.inline_datum.as_ref().map(|datum| scripts::datum(datum, place, rows)),
        reference_script_id: output.script.as_ref().map(|script| scripts::script(script, place, rows)),
    }
}

fn haskell_text(assets: &[Asset<'_>]) -> String {
    let mut policies = assets.chunk_by(|a, b| a.policy == b.policy).map(|assets| {
        let names =
            assets.iter().map(|asset| format!("(\"{}\",{})", const_hex::encode(asset.name), asset.quantity));
        let policy = const_hex::encode(assets[0].policy);
        format!("(PolicyID {{policyID = ScriptHash \"{policy}\"}},fromList [{}])", { names }.join(","))
    });
    format!("fromList [{}]", policies.join(","))
}
