//! Outputs, and the inputs that spend or name them.

use anyhow::{Context, Result};
use chainsink_engine::keys::{Words, from_words};

use super::output::OutputTables;
use super::prelude::*;
use super::{ADDED, multi_asset, names, scripts};
use crate::block::{Input, StakeReference, Tx};
use crate::hash::Hash28;
use crate::ledger::Spent;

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
    TxIn = tx_in in TX_IN {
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

/// Unspent outputs.
pub static OUTPUTS: KeySpace = KeySpace {
    from: "tx_out o JOIN tx ON tx.id = o.tx_id",
    key: &[Part::Bytes("tx.hash", 32), Part::Number("o.index")],
    value: &[
        Part::Number("o.id"),
        Part::Number("o.tx_id"),
        Part::Amount("o.value"),
        Part::Number("coalesce(o.stake_address_id, 0) * 2 + o.address_has_script::int"),
    ],
    spent_by: Some("o.consumed_by_tx_id"),
};

/// The script that guards an unspent output. It has its own key space, so that other outputs take
/// half the memory.
pub static SCRIPT_LOCKS: KeySpace = KeySpace {
    from: "tx_out o JOIN tx ON tx.id = o.tx_id AND o.address_has_script",
    value: &[Part::Bytes("o.payment_cred", 28)],
    ..OUTPUTS
};

/// Lists most of the keys that a transaction uses, so that they can be fetched ahead.
pub fn list_keys(tx: &Tx<'_>, outputs: &'static KeySpace, each: &mut dyn FnMut(&'static KeySpace, &[u8])) {
    tx.spent().iter().for_each(|input| each(outputs, &input.key()));
    for (output, index) in tx.created().iter().zip(tx.created_indexes()) {
        each(outputs, &Input { tx: tx.hash, index }.key());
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
pub struct SpentInputs {
    pub lovelace: u64,
    /// For the inputs that have a redeemer: their index, and the script that guarded them.
    pub scripts: Vec<(u64, Hash28)>,
    /// Empty without the group `ledger`.
    pub inputs: Vec<Spent>,
}

pub fn known(found: Option<Words>, input: &Input) -> Result<Words> {
    found.with_context(|| format!("it names the output {input}, which does not exist or is spent"))
}

pub fn spend(
    tx: &Tx<'_>,
    context: TxContext,
    redeemers: &scripts::RedeemerIds<'_>,
    rows: &mut Rows,
) -> Result<SpentInputs> {
    let (mut spent, output_tables) = (SpentInputs::default(), OutputTables::of(context.addresses));
    for (input, position) in tx.spent().iter().zip(0..) {
        let key = input.key();
        let [id, tx_out_id, lovelace, owner] = known(rows.take(output_tables.outputs, &key), input)?;
        let (account, has_script) = (owner / 2, owner % 2);
        if rows.scope().has(&LEDGER) {
            spent.inputs.push(Spent { lovelace, account: Some(account as u32) });
        }
        let redeemer_id = redeemers.id(ScriptPurpose::Spend, position);
        if redeemer_id.is_some() {
            spent.scripts.extend(
                rows.take(output_tables.script_locks, &key).map(|script| (position, from_words(script))),
            );
        } else if has_script != 0 {
            rows.forget(output_tables.script_locks, &key);
        }
        spent.lovelace = spent.lovelace.saturating_add(lovelace);
        rows.mark(output_tables.consumed_by(), id, context.tx_id);
        let redeemer_id = rows.dependent(TxIn::table(), &SCRIPTS, redeemer_id);
        rows.push(TxIn { tx_in_id: context.tx_id, tx_out_id, tx_out_index: input.index, redeemer_id });
    }
    Ok(spent)
}

/// Collateral and reference inputs.
pub fn write_unspent_inputs(tx: &Tx<'_>, context: TxContext, rows: &mut Rows) -> Result<()> {
    let outputs = OutputTables::of(context.addresses).outputs;
    for input in &tx.collateral {
        let [_, tx_out_id, ..] = known(rows.get(outputs, &input.key()), input)?;
        rows.push(CollateralTxIn { tx_in_id: context.tx_id, tx_out_id, tx_out_index: input.index });
    }
    for input in &tx.reference_inputs {
        let [_, tx_out_id, ..] = known(rows.get(outputs, &input.key()), input)?;
        rows.push(ReferenceTxIn { tx_in_id: context.tx_id, tx_out_id, tx_out_index: input.index });
    }
    Ok(())
}
