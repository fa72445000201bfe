//! Blocks, transactions and signatures.

use chainsink_engine::schema::{BigInt, Bytea, Integer, Jsonb, Numeric128, SmallInt, Text, Timestamp};
use chainsink_engine::{Rows, table};

use super::CORE;
use crate::Decoded;

table! {
    /// A block, reversible or not. The last eight columns are always NULL: only hived's own state has them.
    Block = blocks in CORE, ids Own, undo "num > {height}" {
        num: Integer,
        hash: Bytea,
        prev: Bytea,
        created_at: Timestamp,
        producer_account_id: Integer => accounts,
        transaction_merkle_root: Bytea,
        /// NULL if there are none.
        extensions: Option<Jsonb>,
        witness_signature: Bytea,
        /// The key that signed the block, recovered from the signature.
        signing_key: Option<Text>,
        hbd_interest_rate: Option<Integer>,
        total_vesting_fund_hive: Option<Numeric128>,
        total_vesting_shares: Option<Numeric128>,
        total_reward_fund_hive: Option<Numeric128>,
        virtual_supply: Option<Numeric128>,
        current_supply: Option<Numeric128>,
        current_hbd_supply: Option<Numeric128>,
        dhf_interval_ledger: Option<Numeric128>,
    }
    indexes {
        blocks_pkey: Primary(num),
        blocks_created_at: Tree(created_at),
        blocks_producer: Tree(producer_account_id),
    }
}

table! {
    /// A transaction.
    Transaction = transactions in CORE, ids Own, undo "block_num > {height}" {
        block_num: Integer,
        trx_in_block: SmallInt,
        trx_hash: Bytea,
        ref_block_num: Integer,
        ref_block_prefix: BigInt,
        expiration: Timestamp,
        /// The first.
        signature: Option<Bytea>,
    }
    indexes { transactions_pkey: Primary(trx_hash), transactions_place: Tree(block_num, trx_in_block) }
}

table! {
    /// A transaction's signatures after the first.
    ExtraSignature = transactions_multisig in CORE, ids Own,
    undo "trx_hash IN (SELECT trx_hash FROM transactions WHERE block_num > {height})" {
        trx_hash: Bytea,
        signature: Bytea,
    }
    indexes { transactions_multisig_trx_hash: Tree(trx_hash) }
}

fn micros(seconds: u32) -> i64 {
    i64::from(seconds) * 1_000_000
}

pub(super) fn write(block: &Decoded<'_>, producer_account_id: u64, rows: &mut Rows) {
    let (header, num) = (&block.header, block.link.point.height);
    rows.push(Block {
        num,
        hash: block.link.point.id(),
        prev: &header.previous,
        created_at: micros(header.time),
        producer_account_id,
        transaction_merkle_root: &header.merkle_root,
        extensions: block.extensions.as_deref().map(str::as_bytes),
        witness_signature: header.signature,
        signing_key: block.signing_key.as_deref(),
        hbd_interest_rate: None,
        total_vesting_fund_hive: None,
        total_vesting_shares: None,
        total_reward_fund_hive: None,
        virtual_supply: None,
        current_supply: None,
        current_hbd_supply: None,
        dhf_interval_ledger: None,
    });
    for (index, trx_hash, transaction) in &block.transactions {
        let mut signatures = transaction.signatures.iter();
        rows.push(Transaction {
            block_num: num,
            trx_in_block: *index as u64,
            trx_hash,
            ref_block_num: transaction.ref_block_num.into(),
            ref_block_prefix: transaction.ref_block_prefix.into(),
            expiration: micros(transaction.expiration),
            signature: signatures.next().map(|first| &first[..]),
        });
        for signature in signatures {
            rows.push(ExtraSignature { trx_hash, signature });
        }
    }
}
