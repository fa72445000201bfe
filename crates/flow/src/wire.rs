//! The messages of an access node's gRPC API, with only the fields that chainsink reads. Text is kept as
//! bytes, since a node may pass on text that is not UTF-8.

use bytes::Bytes;

/// Declares messages as `number name: type = protobuf type`.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:literal $field:ident: $type:ty = ($($kind:tt)+),)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($kind)+, tag = $tag)] pub $field: $type,)*
        }
    )*};
}
pub(crate) use messages;

pub const BLOCK_FINALIZED: i32 = 1;
pub const TRANSACTION_EXECUTED: i32 = 3;
pub const TRANSACTION_SEALED: i32 = 4;
pub const CCF: i32 = 1;

messages! {
    Timestamp {
        1 seconds: i64 = (int64),
        2 nanos: i32 = (int32),
    }
    Block {
        1 id: Bytes = (bytes = "bytes"),
        2 parent_id: Bytes = (bytes = "bytes"),
        3 height: u64 = (uint64),
        4 timestamp: Option<Timestamp> = (message, optional),
        5 guarantees: Vec<Guarantee> = (message, repeated),
        6 seals: Vec<Seal> = (message, repeated),
        8 receipts: Vec<ReceiptStub> = (message, repeated),
        9 results: Vec<ExecutionResult> = (message, repeated),
        10 header: Option<Header> = (message, optional),
    }
    Header {
        3 height: u64 = (uint64),
        6 view: u64 = (uint64),
        9 proposer_id: Bytes = (bytes = "bytes"),
    }
    Guarantee {
        1 collection_id: Bytes = (bytes = "bytes"),
        3 reference_block_id: Bytes = (bytes = "bytes"),
    }
    Seal {
        1 block_id: Bytes = (bytes = "bytes"),
        5 final_state: Bytes = (bytes = "bytes"),
        6 result_id: Bytes = (bytes = "bytes"),
    }
    ReceiptStub {
        1 executor_id: Bytes = (bytes = "bytes"),
        2 result_id: Bytes = (bytes = "bytes"),
    }
    Receipt {
        1 stub: Option<ReceiptStub> = (message, optional),
        2 result: Option<ExecutionResult> = (message, optional),
    }
    ExecutionResult {
        1 previous_result_id: Bytes = (bytes = "bytes"),
        2 block_id: Bytes = (bytes = "bytes"),
        3 chunks: Vec<Chunk> = (message, repeated),
        4 service_events: Vec<ServiceEvent> = (message, repeated),
        5 execution_data_id: Bytes = (bytes = "bytes"),
    }
    Chunk {
        1 collection_index: u32 = (uint32),
        2 start_state: Bytes = (bytes = "bytes"),
        3 event_collection: Bytes = (bytes = "bytes"),
        4 block_id: Bytes = (bytes = "bytes"),
        5 computation: u64 = (uint64),
        6 transaction_count: u32 = (uint32),
        7 index: u64 = (uint64),
        8 end_state: Bytes = (bytes = "bytes"),
        11 service_event_count: u32 = (uint32),
    }
    ServiceEvent {
        1 kind: Bytes = (bytes = "bytes"),
    }
    Transaction {
        1 script: Bytes = (bytes = "bytes"),
        2 arguments: Vec<Bytes> = (bytes = "bytes", repeated),
        3 reference_block_id: Bytes = (bytes = "bytes"),
        4 gas_limit: u64 = (uint64),
        5 proposal_key: Option<ProposalKey> = (message, optional),
        6 payer: Bytes = (bytes = "bytes"),
        7 authorizers: Vec<Bytes> = (bytes = "bytes", repeated),
        8 payload_signatures: Vec<Signature> = (message, repeated),
        9 envelope_signatures: Vec<Signature> = (message, repeated),
    }
    ProposalKey {
        1 address: Bytes = (bytes = "bytes"),
        2 key_id: u32 = (uint32),
        3 sequence_number: u64 = (uint64),
    }
    Signature {
        1 address: Bytes = (bytes = "bytes"),
        2 key_id: u32 = (uint32),
        3 signature: Bytes = (bytes = "bytes"),
        4 extension_data: Bytes = (bytes = "bytes"),
    }
    /// `TransactionResultResponse`
    Outcome {
        1 status: i32 = (int32),
        2 status_code: u32 = (uint32),
        3 error_message: Bytes = (bytes = "bytes"),
        4 events: Vec<Event> = (message, repeated),
        5 block_id: Bytes = (bytes = "bytes"),
        6 transaction_id: Bytes = (bytes = "bytes"),
        7 collection_id: Bytes = (bytes = "bytes"),
        10 computation: Option<u64> = (uint64, optional),
    }
    Event {
        1 kind: Bytes = (bytes = "bytes"),
        3 transaction_index: u32 = (uint32),
        4 event_index: u32 = (uint32),
        5 payload: Bytes = (bytes = "bytes"),
    }
    ExecutionData {
        1 block_id: Bytes = (bytes = "bytes"),
        2 chunks: Vec<ChunkData> = (message, repeated),
    }
    ChunkData {
        1 collection: Option<Transactions> = (message, optional),
        2 events: Vec<Event> = (message, repeated),
        4 outcomes: Vec<ShortOutcome> = (message, repeated),
    }
    ShortOutcome {
        1 transaction_id: Bytes = (bytes = "bytes"),
        2 failed: bool = (bool),
        3 computation: u64 = (uint64),
    }
    VersionInfo {
        5 spork_root_height: u64 = (uint64),
        6 node_root_height: u64 = (uint64),
    }

    Empty {}
    Latest {
        1 is_sealed: bool = (bool),
    }
    ByHeight {
        1 height: u64 = (uint64),
        2 full_block: bool = (bool),
    }
    ById {
        1 id: Bytes = (bytes = "bytes"),
    }
    ByBlock {
        1 block_id: Bytes = (bytes = "bytes"),
        2 encoding: i32 = (int32),
    }
    ReceiptsByBlock {
        1 block_id: Bytes = (bytes = "bytes"),
        2 include_result: bool = (bool),
    }
    SystemTransaction {
        1 block_id: Bytes = (bytes = "bytes"),
        2 id: Bytes = (bytes = "bytes"),
    }
    Subscription {
        1 start_height: u64 = (uint64),
        2 block_status: i32 = (int32),
        3 full_block: bool = (bool),
    }

    NetworkReply {
        1 chain_id: String = (string),
    }
    VersionReply {
        1 info: Option<VersionInfo> = (message, optional),
    }
    HeaderReply {
        1 header: Option<Header> = (message, optional),
    }
    BlockReply {
        1 block: Option<Block> = (message, optional),
    }
    ResultReply {
        1 result: Option<ExecutionResult> = (message, optional),
    }
    TransactionReply {
        1 transaction: Option<Transaction> = (message, optional),
    }
    Transactions {
        1 transactions: Vec<Transaction> = (message, repeated),
    }
    Outcomes {
        1 outcomes: Vec<Outcome> = (message, repeated),
    }
    Receipts {
        1 receipts: Vec<Receipt> = (message, repeated),
    }
    ExecutionDataReply {
        1 data: Option<ExecutionData> = (message, optional),
    }
}

impl Block {
    /// Microseconds since 1970, within the years that every store can hold.
    pub fn micros(&self) -> i64 {
        const YEAR_10000: i64 = 253_402_300_800;
        self.timestamp.as_ref().map_or(0, |time| {
            time.seconds.clamp(0, YEAR_10000 - 1) * 1_000_000
                + i64::from(time.nanos.clamp(0, 999_999_999) / 1000)
        })
    }
}

impl Outcome {
    pub fn has_failed(&self) -> bool {
        self.status_code != 0 || !self.error_message.is_empty()
    }
}
