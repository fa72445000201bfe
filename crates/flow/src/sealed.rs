//! What the source hands to the engine: a block with its sealed result, and all that the result stands for.

use bytes::Bytes;

use crate::wire::{Block, ExecutionResult, Outcome, Transaction, messages};

messages! {
    /// Protobuf merges messages that are concatenated, so fields can be appended to one that is already encoded.
    Sealed {
        1 block: Option<Block> = (message, optional),
        2 result_id: Bytes = (bytes = "bytes"),
        3 result: Option<ExecutionResult> = (message, optional),
        4 collection_sizes: Vec<u64> = (uint64, repeated),
        5 transactions: Vec<Transaction> = (message, repeated),
        6 outcomes: Vec<Outcome> = (message, repeated),
        7 starts_spork: bool = (bool),
        8 starts_database: bool = (bool),
        9 seen: Option<Seen> = (message, optional),
    }
    /// When this process learned of each step, in microseconds since 1970.
    Seen {
        1 finalized: i64 = (int64),
        2 executed: Option<i64> = (int64, optional),
        3 sealed: Option<i64> = (int64, optional),
    }
}
