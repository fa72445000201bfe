//! Requests and responses. Calls whose messages have one shape share a type.

use super::entities::*;

messages! {
    Empty {}
    Latest { 1 is_sealed: bool [bool], 2 full: bool [bool] }
    ById { 1 id: Vec<u8> [bytes] }
    BlockById { 1 id: Vec<u8> [bytes], 2 full: bool [bool] }
    ByHeight { 1 height: u64 [uint64], 2 full: bool [bool] }
    ReceiptsById { 1 id: Vec<u8> [bytes], 2 include_result: bool [bool] }
    ByBlock { 1 block_id: Vec<u8> [bytes], 2 encoding: i32 [int32] }
    TransactionById {
        1 id: Vec<u8> [bytes],
        2 block_id: Vec<u8> [bytes],
        3 collection_id: Vec<u8> [bytes],
        4 encoding: i32 [int32],
    }
    TransactionByIndex { 1 block_id: Vec<u8> [bytes], 2 index: u32 [uint32], 3 encoding: i32 [int32] }
    SystemTransaction { 1 block_id: Vec<u8> [bytes], 2 id: Vec<u8> [bytes] }
    SystemResult { 1 block_id: Vec<u8> [bytes], 2 encoding: i32 [int32], 4 id: Vec<u8> [bytes] }
    EventsInRange {
        1 kind: String [string],
        2 start: u64 [uint64],
        3 end: u64 [uint64],
        4 encoding: i32 [int32],
    }
    EventsInBlocks {
        1 kind: String [string],
        2 block_ids: Vec<Vec<u8>> [bytes, repeated],
        3 encoding: i32 [int32],
    }
    BlocksFromId { 1 id: Vec<u8> [bytes], 2 status: i32 [int32], 3 full: bool [bool] }
    BlocksFromHeight { 1 height: u64 [uint64], 2 status: i32 [int32], 3 full: bool [bool] }
    BlocksFromLatest { 1 status: i32 [int32], 2 full: bool [bool] }
    DataFromEither { 1 id: Vec<u8> [bytes], 2 height: u64 [uint64], 3 encoding: i32 [int32] }
    DataFromHeight { 1 height: u64 [uint64], 2 encoding: i32 [int32] }
    DataFromLatest { 1 encoding: i32 [int32] }
    EventFilter {
        1 kinds: Vec<String> [string, repeated],
        2 contracts: Vec<String> [string, repeated],
        3 addresses: Vec<String> [string, repeated],
    }
    EventsFromEither {
        1 id: Vec<u8> [bytes],
        2 height: u64 [uint64],
        3 filter: Option<EventFilter> [message, optional],
        4 heartbeat: u64 [uint64],
        5 encoding: i32 [int32],
    }
    EventsFromId {
        1 id: Vec<u8> [bytes],
        2 filter: Option<EventFilter> [message, optional],
        3 heartbeat: u64 [uint64],
        4 encoding: i32 [int32],
    }
    EventsFromHeight {
        1 height: u64 [uint64],
        2 filter: Option<EventFilter> [message, optional],
        3 heartbeat: u64 [uint64],
        4 encoding: i32 [int32],
    }
    EventsFromLatest {
        1 filter: Option<EventFilter> [message, optional],
        2 heartbeat: u64 [uint64],
        3 encoding: i32 [int32],
    }
}

messages! {
    NetworkResponse { 1 chain_id: String [string] }
    VersionResponse { 1 info: Option<VersionInfo> [message, optional] }
    HeaderResponse {
        1 header: Option<Header> [message, optional],
        2 status: i32 [int32],
        3 metadata: Option<Metadata> [message, optional],
    }
    BlockResponse {
        1 block: Option<Block> [message, optional],
        2 status: i32 [int32],
        3 metadata: Option<Metadata> [message, optional],
    }
    CollectionResponse {
        1 collection: Option<Collection> [message, optional],
        2 metadata: Option<Metadata> [message, optional],
    }
    TransactionResponse {
        1 transaction: Option<Transaction> [message, optional],
        2 metadata: Option<Metadata> [message, optional],
    }
    TransactionsResponse {
        1 transactions: Vec<Transaction> [message, repeated],
        2 metadata: Option<Metadata> [message, optional],
    }
    OutcomeResponse {
        1 status: i32 [int32],
        2 status_code: u32 [uint32],
        3 error_message: String [string],
        4 events: Vec<Event> [message, repeated],
        5 block_id: Vec<u8> [bytes],
        6 transaction_id: Vec<u8> [bytes],
        7 collection_id: Vec<u8> [bytes],
        8 block_height: u64 [uint64],
        9 metadata: Option<Metadata> [message, optional],
        10 computation: u64 [uint64],
    }
    OutcomesResponse {
        1 outcomes: Vec<OutcomeResponse> [message, repeated],
        2 metadata: Option<Metadata> [message, optional],
    }
    BlockEvents {
        1 block_id: Vec<u8> [bytes],
        2 height: u64 [uint64],
        3 events: Vec<Event> [message, repeated],
        4 timestamp: Option<Timestamp> [message, optional],
    }
    EventsResponse {
        1 blocks: Vec<BlockEvents> [message, repeated],
        2 metadata: Option<Metadata> [message, optional],
    }
    ResultResponse {
        1 result: Option<ExecutionResult> [message, optional],
        2 metadata: Option<Metadata> [message, optional],
    }
    ReceiptsResponse {
        1 receipts: Vec<Receipt> [message, repeated],
        2 metadata: Option<Metadata> [message, optional],
    }
    DataResponse { 1 data: Option<ExecutionData> [message, optional] }
    StreamedBlock { 1 block: Option<Block> [message, optional] }
    StreamedHeader { 1 header: Option<Header> [message, optional] }
    StreamedDigest {
        1 block_id: Vec<u8> [bytes],
        2 height: u64 [uint64],
        3 timestamp: Option<Timestamp> [message, optional],
    }
    StreamedData {
        1 height: u64 [uint64],
        2 data: Option<ExecutionData> [message, optional],
        3 timestamp: Option<Timestamp> [message, optional],
    }
    StreamedEvents {
        1 block_id: Vec<u8> [bytes],
        2 height: u64 [uint64],
        3 events: Vec<Event> [message, repeated],
        4 timestamp: Option<Timestamp> [message, optional],
        5 message_index: u64 [uint64],
    }
}
