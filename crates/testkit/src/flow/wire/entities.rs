//! The package `flow.entities`.

messages! {
    Timestamp { 1 seconds: i64 [int64], 2 nanos: i32 [int32] }
    Block {
        1 id: Vec<u8> [bytes],
        2 parent_id: Vec<u8> [bytes],
        3 height: u64 [uint64],
        4 timestamp: Option<Timestamp> [message, optional],
        5 guarantees: Vec<Guarantee> [message, repeated],
        6 seals: Vec<Seal> [message, repeated],
        7 signatures: Vec<Vec<u8>> [bytes, repeated],
        8 receipts: Vec<ReceiptMeta> [message, repeated],
        9 results: Vec<ExecutionResult> [message, repeated],
        10 header: Option<Header> [message, optional],
        11 protocol_state_id: Vec<u8> [bytes],
    }
    Header {
        1 id: Vec<u8> [bytes],
        2 parent_id: Vec<u8> [bytes],
        3 height: u64 [uint64],
        4 timestamp: Option<Timestamp> [message, optional],
        5 payload_hash: Vec<u8> [bytes],
        6 view: u64 [uint64],
        8 parent_voter_sig_data: Vec<u8> [bytes],
        9 proposer_id: Vec<u8> [bytes],
        10 proposer_sig_data: Vec<u8> [bytes],
        11 chain_id: String [string],
        12 parent_voter_indices: Vec<u8> [bytes],
        13 last_view_tc: Option<TimeoutCertificate> [message, optional],
        14 parent_view: u64 [uint64],
    }
    TimeoutCertificate {
        1 view: u64 [uint64],
        2 high_qc_views: Vec<u64> [uint64, repeated],
        3 highest_qc: Option<QuorumCertificate> [message, optional],
        4 signer_indices: Vec<u8> [bytes],
        5 sig_data: Vec<u8> [bytes],
    }
    QuorumCertificate {
        1 view: u64 [uint64],
        2 block_id: Vec<u8> [bytes],
        3 signer_indices: Vec<u8> [bytes],
        4 sig_data: Vec<u8> [bytes],
    }
    Guarantee {
        1 collection_id: Vec<u8> [bytes],
        2 signatures: Vec<Vec<u8>> [bytes, repeated],
        3 reference_block_id: Vec<u8> [bytes],
        4 signature: Vec<u8> [bytes],
        6 signer_indices: Vec<u8> [bytes],
        7 cluster_chain_id: Vec<u8> [bytes],
    }
    Collection { 1 id: Vec<u8> [bytes], 2 transaction_ids: Vec<Vec<u8>> [bytes, repeated] }
    Seal {
        1 block_id: Vec<u8> [bytes],
        2 execution_receipt_id: Vec<u8> [bytes],
        5 final_state: Vec<u8> [bytes],
        6 result_id: Vec<u8> [bytes],
        7 approvals: Vec<AggregatedSignature> [message, repeated],
    }
    AggregatedSignature {
        1 verifier_signatures: Vec<Vec<u8>> [bytes, repeated],
        2 signer_ids: Vec<Vec<u8>> [bytes, repeated],
    }
    ExecutionResult {
        1 previous_result_id: Vec<u8> [bytes],
        2 block_id: Vec<u8> [bytes],
        3 chunks: Vec<Chunk> [message, repeated],
        4 service_events: Vec<ServiceEvent> [message, repeated],
        5 execution_data_id: Vec<u8> [bytes],
    }
    Chunk {
        1 collection_index: u32 [uint32],
        2 start_state: Vec<u8> [bytes],
        3 event_collection: Vec<u8> [bytes],
        4 block_id: Vec<u8> [bytes],
        5 computation: u64 [uint64],
        6 transactions: u32 [uint32],
        7 index: u64 [uint64],
        8 end_state: Vec<u8> [bytes],
        11 service_event_count: u32 [uint32],
    }
    ServiceEvent { 1 kind: String [string], 2 payload: Vec<u8> [bytes] }
    ReceiptMeta {
        1 executor_id: Vec<u8> [bytes],
        2 result_id: Vec<u8> [bytes],
        3 spocks: Vec<Vec<u8>> [bytes, repeated],
        4 executor_signature: Vec<u8> [bytes],
    }
    Receipt {
        1 meta: Option<ReceiptMeta> [message, optional],
        2 result: Option<ExecutionResult> [message, optional],
    }
    Transaction {
        1 script: Vec<u8> [bytes],
        2 arguments: Vec<Vec<u8>> [bytes, repeated],
        3 reference_block_id: Vec<u8> [bytes],
        4 gas_limit: u64 [uint64],
        5 proposal_key: Option<ProposalKey> [message, optional],
        6 payer: Vec<u8> [bytes],
        7 authorizers: Vec<Vec<u8>> [bytes, repeated],
        8 payload_signatures: Vec<Signature> [message, repeated],
        9 envelope_signatures: Vec<Signature> [message, repeated],
    }
    ProposalKey { 1 address: Vec<u8> [bytes], 2 key_id: u32 [uint32], 3 sequence_number: u64 [uint64] }
    Signature {
        1 address: Vec<u8> [bytes],
        2 key_id: u32 [uint32],
        3 signature: Vec<u8> [bytes],
        4 extension_data: Vec<u8> [bytes],
    }
    Event {
        1 kind: String [string],
        2 transaction_id: Vec<u8> [bytes],
        3 transaction_index: u32 [uint32],
        4 event_index: u32 [uint32],
        5 payload: Vec<u8> [bytes],
    }
    ExecutionData { 1 block_id: Vec<u8> [bytes], 2 chunks: Vec<ChunkData> [message, repeated] }
    ChunkData {
        1 collection: Option<ChunkCollection> [message, optional],
        2 events: Vec<Event> [message, repeated],
        3 trie_update: Option<TrieUpdate> [message, optional],
        4 results: Vec<ShortResult> [message, repeated],
    }
    ChunkCollection { 1 transactions: Vec<Transaction> [message, repeated] }
    ShortResult { 1 transaction_id: Vec<u8> [bytes], 2 failed: bool [bool], 3 computation: u64 [uint64] }
    TrieUpdate {
        1 root_hash: Vec<u8> [bytes],
        2 paths: Vec<Vec<u8>> [bytes, repeated],
        3 payloads: Vec<Register> [message, repeated],
    }
    Register { 1 key: Vec<KeyPart> [message, repeated], 2 value: Vec<u8> [bytes] }
    KeyPart { 1 kind: u32 [uint32], 2 value: Vec<u8> [bytes] }
    Metadata {
        1 latest_finalized_block_id: Vec<u8> [bytes],
        2 latest_finalized_height: u64 [uint64],
        3 node_id: Vec<u8> [bytes],
    }
    VersionInfo {
        1 semver: String [string],
        2 commit: String [string],
        3 spork_id: Vec<u8> [bytes],
        5 spork_root_height: u64 [uint64],
        6 node_root_height: u64 [uint64],
        8 protocol_state_version: u64 [uint64],
    }
}
