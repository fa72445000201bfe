//! Transactions, with their outcomes, signers and timing.

use chainsink_engine::schema::{BigInt, Bool, Bytea, Id, Integer, Jsonb, Numeric64, Text, Timestamp};
use chainsink_engine::{Rows, table};

use super::{CORE, text};
use crate::ids::address;
use crate::sealed::Seen;
use crate::wire::{Outcome, Transaction};

table! {
    /// A transaction of a sealed block, and its outcome by the sealed result.
    Tx = tx in CORE {
        height: BigInt,
        /// Its place in the block, from 0. System transactions come last.
        index: Integer,
        /// Not unique: a system transaction has the same one in every block.
        hash: Bytea,
        /// NULL for a system transaction.
        collection_id: Option<Id> => collection,
        script: Text,
        /// An array of Cadence values.
        arguments: Jsonb,
        reference_block_hash: Bytea,
        compute_limit: Numeric64,
        proposer: Bytea,
        proposer_key_index: BigInt,
        sequence_number: Numeric64,
        payer: Bytea,
        failed: Bool,
        /// NULL unless it failed, and a node had the message.
        error_message: Option<Text>,
        /// NULL if there was no execution data, and the node did not report it.
        computation_used: Option<Numeric64>,
    }
    indexes { tx_height_index_key: Unique(height, index), tx_hash: Tree(hash) }
}

table! {
    /// A part that an account has in a transaction.
    TxAccount = tx_account in CORE {
        tx_id: Id => tx,
        address: Bytea,
        /// `proposer`, `payer` or `authorizer`. Authorizers are in the order of their ids.
        role: Text,
    }
    indexes { tx_account_address: Tree(address, tx_id), tx_account_tx_id: Tree(tx_id) }
}

table! {
    /// A signature on a transaction.
    TxSignature = tx_signature in CORE {
        tx_id: Id => tx,
        /// Whether it signs the envelope, and not just the payload.
        envelope: Bool,
        address: Bytea,
        key_index: BigInt,
        signature: Bytea,
        extension_data: Option<Bytea>,
    }
    indexes { tx_signature_tx_id: Tree(tx_id) }
}

table! {
    /// When chainsink saw a user's transaction take each step, in UTC. Only blocks that were finalized while it watched have rows.
    TxTiming = tx_timing in CORE, ids Observed {
        tx_id: Id => tx,
        /// The time in its block, by the proposer's clock. When it was submitted cannot be seen from outside.
        block_time: Timestamp,
        /// When its block arrived as finalized.
        finalized_seen_at: Timestamp,
        /// When the first receipt for its block arrived.
        executed_seen_at: Option<Timestamp>,
        /// When its block's seal arrived.
        sealed_seen_at: Option<Timestamp>,
    }
    indexes { tx_timing_tx_id: Tree(tx_id) }
}

pub struct TxPosition {
    pub height: u64,
    pub index: u64,
    pub collection_id: Option<u64>,
}

pub fn write(
    position: &TxPosition,
    tx: &Transaction,
    arguments: &[u8],
    outcome: &Outcome,
    rows: &mut Rows,
) -> u64 {
    let key = tx.proposal_key.as_ref();
    let (proposer, payer) = (key.map_or([0; 8], |key| address(&key.address)), address(&tx.payer));
    let tx_id = rows.push(Tx {
        height: position.height,
        index: position.index,
        hash: &outcome.transaction_id,
        collection_id: position.collection_id,
        script: &text(&tx.script),
        arguments,
        reference_block_hash: &tx.reference_block_id,
        compute_limit: tx.gas_limit,
        proposer: &proposer,
        proposer_key_index: key.map_or(0, |key| key.key_id.into()),
        sequence_number: key.map_or(0, |key| key.sequence_number),
        payer: &payer,
        failed: outcome.has_failed(),
        error_message: (!outcome.error_message.is_empty()).then_some(&text(&outcome.error_message)),
        computation_used: outcome.computation,
    });
    let authorizers = tx.authorizers.iter().map(|authorizer| (address(authorizer), "authorizer"));
    // No account proposes or pays for a system transaction.
    let named =
        [(proposer, "proposer"), (payer, "payer")].into_iter().filter(|(address, _)| *address != [0; 8]);
    for (address, role) in named.chain(authorizers) {
        rows.push(TxAccount { tx_id, address: &address, role });
    }
    for (signatures, envelope) in [(&tx.payload_signatures, false), (&tx.envelope_signatures, true)] {
        for signed in signatures {
            rows.push(TxSignature {
                tx_id,
                envelope,
                address: &address(&signed.address),
                key_index: signed.key_id.into(),
                signature: &signed.signature,
                extension_data: match &*signed.extension_data {
                    [] | [0] => None,
                    data => Some(data),
                },
            });
        }
    }
    tx_id
}

pub fn write_timing(tx_id: u64, block_time: i64, seen: &Seen, rows: &mut Rows) {
    rows.push(TxTiming {
        tx_id,
        block_time,
        finalized_seen_at: seen.finalized,
        executed_seen_at: seen.executed,
        sealed_seen_at: seen.sealed,
    });
}
