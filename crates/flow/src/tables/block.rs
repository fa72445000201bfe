//! Blocks, what their payloads list, and their sealed results.

use chainsink_engine::schema::{BigInt, Bytea, Integer, Timestamp};
use chainsink_engine::{Rows, table};

use super::CORE;
use crate::sealed::Sealed;
use crate::wire;

table! {
    /// A sealed block. No height is skipped.
    Block = block in CORE {
        height: BigInt,
        hash: Bytea,
        parent_hash: Bytea,
        /// The round of consensus. It starts again with each spork.
        view: BigInt,
        /// In UTC, by the proposer's clock.
        time: Timestamp,
        proposer: Bytea,
        collection_count: Integer,
        /// With the system transactions.
        tx_count: Integer,
    }
    indexes { block_height_key: Unique(height), block_hash_key: Unique(hash) }
}

table! {
    /// A collection of a sealed block. The view `finalized_collection` has those of unsealed blocks too.
    Collection = collection in CORE {
        height: BigInt,
        /// Its place in the block, from 0.
        index: Integer,
        hash: Bytea,
        reference_block_hash: Bytea,
        tx_count: Integer,
    }
    indexes { collection_height: Tree(height), collection_hash: Tree(hash) }
}

table! {
    /// The sealed execution result of a block: one for each.
    SealedResult = sealed_result in CORE {
        height: BigInt,
        block_hash: Bytea,
        hash: Bytea,
        /// The sealed result of the block before, except at the root of a spork.
        previous_hash: Bytea,
        execution_data_hash: Bytea,
        /// The state commitment after the block.
        final_state: Bytea,
        chunk_count: Integer,
        service_event_count: Integer,
    }
    indexes { sealed_result_height_key: Unique(height), sealed_result_hash: Tree(hash) }
}

table! {
    /// A seal in the payload of a sealed block. It is about an earlier block.
    Seal = seal in CORE {
        /// Of the block that holds it.
        height: BigInt,
        sealed_block_hash: Bytea,
        result_hash: Bytea,
    }
    indexes { seal_sealed_block_hash: Tree(sealed_block_hash) }
}

table! {
    /// An executor's receipt in the payload of a sealed block. It is about an earlier block, and its result may have lost.
    Receipt = receipt in CORE {
        /// Of the block that holds it.
        height: BigInt,
        result_hash: Bytea,
        executor: Bytea,
    }
    indexes { receipt_result_hash: Tree(result_hash) }
}

pub fn write(sealed: &Sealed, block: &wire::Block, result: &wire::ExecutionResult, rows: &mut Rows) {
    let height = block.height;
    rows.push(Block {
        height,
        hash: &block.id,
        parent_hash: &block.parent_id,
        view: block.header.as_ref().map_or(0, |header| header.view),
        time: block.micros(),
        proposer: block.header.as_ref().map_or(&[], |header| &header.proposer_id),
        collection_count: block.guarantees.len() as u64,
        tx_count: sealed.outcomes.len() as u64,
    });
    for ((guarantee, &tx_count), index) in block.guarantees.iter().zip(&sealed.collection_sizes).zip(0..) {
        let (hash, reference_block_hash) = (&guarantee.collection_id, &guarantee.reference_block_id);
        rows.push(Collection { height, index, hash, reference_block_hash, tx_count });
    }
    rows.push(SealedResult {
        height,
        block_hash: &block.id,
        hash: &sealed.result_id,
        previous_hash: &result.previous_result_id,
        execution_data_hash: &result.execution_data_id,
        final_state: result.chunks.last().map_or(&[], |chunk| &chunk.end_state),
        chunk_count: result.chunks.len() as u64,
        service_event_count: result.service_events.len() as u64,
    });
    for seal in &block.seals {
        rows.push(Seal { height, sealed_block_hash: &seal.block_id, result_hash: &seal.result_id });
    }
    for receipt in &block.receipts {
        rows.push(Receipt { height, result_hash: &receipt.result_id, executor: &receipt.executor_id });
    }
}
