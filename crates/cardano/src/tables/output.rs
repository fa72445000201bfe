//! Writes outputs, in either layout.

use chainsink_engine::keys::to_words;
use chainsink_engine::schema::{Mark, Table};
use itertools::Itertools;

use super::prelude::*;
use super::{address, multi_asset, names, scripts, staking, utxo};
use crate::block::{Address, Asset, Era, Input, Output, StakeReference, Tx};
use crate::profile::Addresses;

/// The tables and key spaces of outputs, which depend on `--addresses`.
pub struct OutputTables {
    pub tx_out: &'static Table,
    pub collateral_tx_out: &'static Table,
    pub outputs: &'static KeySpace,
    pub script_locks: &'static KeySpace,
}

impl OutputTables {
    #[inline]
    pub fn of(addresses: Addresses) -> Self {
        match addresses {
            Addresses::Inline => Self {
                tx_out: utxo::TxOut::table(),
                collateral_tx_out: utxo::CollateralTxOut::table(),
                outputs: &utxo::OUTPUTS,
                script_locks: &utxo::SCRIPT_LOCKS,
            },
            Addresses::Table => Self {
                tx_out: address::TxOut::table(),
                collateral_tx_out: address::CollateralTxOut::table(),
                outputs: &address::OUTPUTS,
                script_locks: &address::SCRIPT_LOCKS,
            },
        }
    }

    #[inline]
    pub fn consumed_by(&self) -> Mark {
        Mark { table: self.tx_out, column: 0 }
    }
}

/// Builds a `$row` from the columns that it shares with an inline `tx_out`, and those that are listed.
macro_rules! like {
    ($from:ident as $row:path { $($column:ident $(: $value:expr)?),* }) => {{
        use $row as Alike;
        let utxo::TxOut { tx_id, index, stake_address_id, value, data_hash, .. } = $from;
        let utxo::TxOut { inline_datum_id, reference_script_id, .. } = $from;
        Alike {
            tx_id, index, stake_address_id, value, data_hash, inline_datum_id, reference_script_id,
            $($column $(: $value)?),*
        }
    }};
}

pub fn create(tx: &Tx<'_>, context: TxContext, rows: &mut Rows) {
    let output_tables = OutputTables::of(context.addresses);
    for (output, index) in tx.created().iter().zip(tx.created_indexes()) {
        let row = inline_row(output, index, output_tables.tx_out, context, rows);
        let account = row.stake_address_id.unwrap_or(0);
        let id = match address_id(&output.address, row.stake_address_id, context, rows) {
            Some(address_id) => rows.push(like!(row as address::TxOut { address_id })),
            None => rows.push(row),
        };
        multi_asset::write_holdings(&output.assets, id, rows);
        let key = Input { tx: tx.hash, index }.key();
        let script = output.address.payment.as_ref().and_then(|payment| payment.script());
        rows.put(
            output_tables.outputs,
            &key,
            [id, context.tx_id, output.coin, account * 2 + u64::from(script.is_some())],
        );
        if let Some(script) = script {
            rows.put(output_tables.script_locks, &key, to_words(script));
        }
    }
}

pub fn write_unused_collateral_return(tx: &Tx<'_>, context: TxContext, rows: &mut Rows) {
    let Some(output) = &tx.collateral_return else { return };
    let table = OutputTables::of(context.addresses).collateral_tx_out;
    let row = inline_row(output, tx.output_count, table, context, rows);
    let multi_assets_descr = &haskell_text(if rows.scope().writes(table) { &output.assets } else { &[] });
    let utxo::TxOut { address, address_has_script, payment_cred, .. } = row;
    match address_id(&output.address, row.stake_address_id, context, rows) {
        Some(address_id) => {
            rows.push(like!(row as address::CollateralTxOut { address_id, multi_assets_descr }))
        }
        None => rows.push(like!(
            row as utxo::CollateralTxOut { address, address_has_script, payment_cred, multi_assets_descr }
        )),
    };
}

/// The columns of the next row of `table`. The stake address gets its row whatever the profile.
fn inline_row<'a>(
    output: &'a Output<'_>,
    index: u64,
    table: &'static Table,
    context: TxContext,
    rows: &mut Rows,
) -> utxo::TxOut<'a> {
    let payment = output.address.payment.as_ref();
    let stake_address_id = match &output.address.stake {
        StakeReference::Account(account) => Some(names::account(account, rows)),
        StakeReference::Pointer(pointer) if context.era < Era::Conway => {
            let account = staking::account_at(pointer, rows);
            rows.dependent(table, &STAKING, account)
        }
        _ => None,
    };
    let datum = output.inline_datum.as_ref().map(|datum| scripts::datum(datum, context, rows));
    let script = output.script.as_ref().map(|script| scripts::script(script, context, rows));
    let data_hash = output.inline_datum.as_ref().map(|datum| &datum.hash).or(output.datum_hash);
    utxo::TxOut {
        tx_id: context.tx_id,
        index,
        address: &output.address.text,
        address_has_script: payment.is_some_and(|payment| payment.script().is_some()),
        payment_cred: payment.map(|payment| &payment.hash()[..]),
        // cardano-db-sync does not link a genesis balance to its stake address.
        stake_address_id: if context.in_genesis { None } else { stake_address_id },
        value: output.coin,
        data_hash: data_hash.map(|hash| &hash[..]),
        inline_datum_id: rows.dependent(table, &SCRIPTS, datum),
        reference_script_id: rows.dependent(table, &SCRIPTS, script),
    }
}

/// `None` if addresses are inline.
#[inline]
fn address_id(
    of: &Address,
    stake_address_id: Option<u64>,
    context: TxContext,
    rows: &mut Rows,
) -> Option<u64> {
    let add = |rows: &mut Rows| {
        let table = address::Address::table();
        let stake_address_id = match of.stake {
            StakeReference::Pointer(_) => rows.dependent(table, &STAKING, stake_address_id),
            _ => stake_address_id,
        };
        rows.push(address::Address {
            address: &if rows.scope().writes(table) { Address::text_of(&of.bytes) } else { String::new() },
            raw: &of.bytes,
            has_script: of.payment.is_some_and(|payment| payment.script().is_some()),
            payment_cred: of.payment.as_ref().map(|payment| &payment.hash()[..]),
            stake_address_id,
        })
    };
    (context.addresses == Addresses::Table).then(|| rows.intern(&address::ADDRESSES, &of.bytes, add))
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
