//! Transactions, and the order in which their parts are written. That order decides the ids of shared rows.

use anyhow::{Context, Result};

use super::prelude::*;
use super::{certificate, governance, ledger, multi_asset, output, params, scripts, staking, utxo};
use crate::block::{self, Era, TxBytes};
use crate::ledger::Spent;
use crate::state::TrackedParams;

table! {
    /// A transaction, or a balance in a genesis file.
    Tx = tx in CORE {
        hash: Bytes32,
        block_id: Id => block,
        /// Its place in the block.
        block_index: Word31,
        /// The lovelace in the outputs that it made.
        out_sum: Lovelace,
        /// If a script failed, the collateral that was lost. Then, and in Byron, it needs the group `utxo`.
        fee: Option<Lovelace>,
        /// Deposits paid, less refunds. From Shelley on it needs the group `utxo`, unless a script failed.
        deposit: Option<SignedBigInt>,
        /// The bytes on which the fee is charged. In Byron, without witnesses.
        size: Word31,
        /// A slot.
        invalid_before: Option<Word64>,
        /// A slot.
        invalid_hereafter: Option<Word64>,
        /// False if a script failed. Then `tx_in` holds the collateral, `tx_out` its return, and nothing else applies.
        valid_contract: Bool,
        /// The bytes of the Plutus scripts among its witnesses.
        script_size: Word31,
        treasury_donation: Lovelace,
    }
    indexes { unique_tx: Unique(hash), idx_tx_block_id: Tree(block_id) }
}

table! {
    /// A transaction's CBOR. In Byron, without witnesses.
    TxCbor = tx_cbor in CBOR {
        tx_id: Id => tx,
        bytes: JoinedBytea,
    }
    indexes { idx_tx_cbor_tx_id: Tree(tx_id) }
}

table! {
    /// One label of a transaction's metadata.
    TxMetadata = tx_metadata in METADATA {
        /// The label.
        key: Word64,
        /// Bytes are written as `"0x…"`. NULL if `jsonb` cannot hold the value.
        json: Option<Jsonb>,
        /// The CBOR of a map from the label to its value.
        bytes: Bytea,
        tx_id: Id => tx,
    }
    indexes { idx_tx_metadata_tx_id: Tree(tx_id) }
}

/// What a transaction adds to its epoch's totals, and what it spent.
pub struct TxSummary {
    pub out_sum: u64,
    pub fee: Option<u64>,
    pub fee_needs_outputs: bool,
    /// Empty without the group `ledger`.
    pub inputs: Vec<Spent>,
}

pub fn write(
    tx: &block::Tx<'_>,
    context: TxContext,
    params: &mut TrackedParams,
    rows: &mut Rows,
) -> Result<TxSummary> {
    let redeemers = scripts::RedeemerIds::new(tx, context, rows);
    let in_transaction = || format!("transaction {}", const_hex::encode(tx.hash));
    let mut spent = utxo::SpentInputs::default();
    if rows.scope().has(&UTXO) {
        if !tx.failed {
            // Collateral is looked up before anything is spent, because an input can also be the collateral.
            utxo::write_unspent_inputs(tx, context, rows).with_context(in_transaction)?;
        }
        spent = utxo::spend(tx, context, &redeemers, rows).with_context(in_transaction)?;
    }
    let out_sum = tx.created().iter().fold(0u64, |sum, output| sum.saturating_add(output.coin));
    let stated_fee = if tx.failed { tx.total_collateral } else { tx.fee };
    let fee = stated_fee.unwrap_or(spent.lovelace.saturating_sub(out_sum));
    // The ledger accepts only a transaction that balances, so what is left over went to deposits.
    let deposit = if tx.failed || (tx.certificates.is_empty() && tx.proposals.is_empty()) {
        0
    } else {
        let withdrawn: i128 = tx.withdrawals.iter().map(|(_, amount)| i128::from(*amount)).sum();
        i128::from(spent.lovelace) + withdrawn
            - i128::from(out_sum)
            - i128::from(fee)
            - i128::from(tx.donation)
    };
    // Which values need outputs must show in the row itself, so that dropping the group can find them.
    let fee_needs_outputs = tx.failed || tx.fee.is_none();
    let fee = if fee_needs_outputs { rows.dependent(Tx::table(), &UTXO, Some(fee)) } else { Some(fee) };
    let deposit = if fee_needs_outputs || context.in_genesis {
        Some(deposit)
    } else {
        rows.dependent(Tx::table(), &UTXO, Some(deposit))
    };
    rows.push(Tx {
        hash: &tx.hash,
        block_id: context.block_id,
        block_index: context.block_index,
        out_sum,
        fee,
        deposit,
        size: tx.size(),
        invalid_before: tx.invalid_before,
        invalid_hereafter: tx.invalid_hereafter,
        valid_contract: !tx.failed,
        script_size: tx.script_size(),
        treasury_donation: tx.donation,
    });
    write_cbor(tx, context, rows);
    output::create(tx, context, rows);
    if rows.scope().has(&LEDGER) && !rows.scope().has(&UTXO) {
        spent.inputs = ledger::outputs::exchange(tx, context, rows).with_context(in_transaction)?;
    }
    if !tx.failed {
        scripts::write_redeemers(tx, context, &redeemers, &spent.scripts, params, rows);
        write_effects(tx, context, &redeemers, params, rows).with_context(in_transaction)?;
    }
    Ok(TxSummary { out_sum, fee, fee_needs_outputs, inputs: spent.inputs })
}

/// What only a transaction whose scripts pass does, besides moving outputs.
fn write_effects(
    tx: &block::Tx<'_>,
    context: TxContext,
    redeemers: &scripts::RedeemerIds<'_>,
    params: &mut TrackedParams,
    rows: &mut Rows,
) -> Result<()> {
    tx.datums.iter().for_each(|datum| _ = scripts::datum(datum, context, rows));
    output::write_unused_collateral_return(tx, context, rows);
    for (label, metadatum) in &tx.metadata {
        rows.push(TxMetadata {
            key: *label,
            json: metadatum.json.as_deref(),
            bytes: &metadatum.bytes,
            tx_id: context.tx_id,
        });
    }
    certificate::write_all(tx, context, redeemers, params, rows);
    staking::write_withdrawals(tx, context, redeemers, rows);
    if let Some(update) = &tx.update {
        params.count_votes(update);
        for (key, proposed) in &update.votes {
            params::write_proposal(proposed, Some((update.epoch, key)), context, rows);
        }
    }
    multi_asset::write_mint(&tx.mint, context, rows);
    tx.scripts
        .iter()
        .chain(&tx.auxiliary_scripts)
        .for_each(|script| _ = scripts::script(script, context, rows));
    for hash in &tx.required_signers {
        rows.push(scripts::ExtraKeyWitness { hash: *hash, tx_id: context.tx_id });
    }
    governance::write_proposals(tx, context, params, rows)?;
    governance::write_votes(tx, context, rows)?;
    governance::name_candidates(tx, rows);
    Ok(())
}

fn write_cbor(tx: &block::Tx<'_>, context: TxContext, rows: &mut Rows) {
    let parts: &[&[u8]] = match tx.bytes {
        TxBytes::None => return,
        TxBytes::Byron(ref bytes) => &[bytes],
        TxBytes::Parts { body, witnesses, auxiliary } if context.era < Era::Alonzo => {
            &[b"\x83", body, witnesses, auxiliary.unwrap_or(b"\xf6")]
        }
        TxBytes::Parts { body, witnesses, auxiliary } => &[
            b"\x84",
            body,
            witnesses,
            if tx.failed { b"\xf4" } else { b"\xf5" },
            auxiliary.unwrap_or(b"\xf6"),
        ],
    };
    rows.push(TxCbor { tx_id: context.tx_id, bytes: parts });
}
