//! An id is the SHA3-256 of an entity's RLP encoding.

use alloy_rlp::Encodable;
use sha3::{Digest, Sha3_256};

use super::wire::{Chunk, ExecutionResult, Header, Signature, TimeoutCertificate, Transaction};
use super::{Era, Id};

/// An RLP list in the making.
pub struct List(Vec<u8>);

impl Default for List {
    fn default() -> Self {
        Self(Vec::with_capacity(256))
    }
}

impl List {
    pub fn of<T>(items: impl IntoIterator<Item = T>, add: impl FnMut(Self, T) -> Self) -> Self {
        items.into_iter().fold(Self::default(), add)
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Self {
        bytes.encode(&mut self.0);
        self
    }

    pub fn number(mut self, number: impl Into<u64>) -> Self {
        number.into().encode(&mut self.0);
        self
    }

    pub fn list(mut self, inner: Self) -> Self {
        inner.header().encode(&mut self.0);
        self.0.extend_from_slice(&inner.0);
        self
    }

    fn header(&self) -> alloy_rlp::Header {
        alloy_rlp::Header { list: true, payload_length: self.0.len() }
    }

    fn id(self) -> Id {
        let mut header = Vec::new();
        self.header().encode(&mut header);
        Sha3_256::new().chain_update(header).chain_update(self.0).finalize().into()
    }
}

fn list() -> List {
    List::default()
}

fn strings(items: &[impl AsRef<[u8]>]) -> List {
    List::of(items, |all, item| all.bytes(item.as_ref()))
}

pub fn transaction(transaction: &Transaction) -> Id {
    let key = transaction.proposal_key.as_ref().expect("a proposal key");
    let mut signers = Vec::new();
    let principals = [&key.address, &transaction.payer].into_iter().filter(|address| **address != [0; 8]);
    for address in principals.chain(&transaction.authorizers) {
        if !signers.contains(&address) {
            signers.push(address);
        }
    }
    let add_signature = |all: List, signature: &Signature| {
        let signer = signers.iter().position(|address| **address == signature.address);
        let one = list().number(signer.map_or(u64::MAX, |index| index as u64)).number(signature.key_id);
        let one = one.bytes(&signature.signature);
        all.list(if matches!(signature.extension_data[..], [] | [0]) {
            one
        } else {
            one.bytes(&signature.extension_data)
        })
    };
    let payload = list()
        .bytes(&transaction.script)
        .list(strings(&transaction.arguments))
        .bytes(&transaction.reference_block_id)
        .number(transaction.gas_limit)
        .bytes(&key.address)
        .number(key.key_id)
        .number(key.sequence_number)
        .bytes(&transaction.payer)
        .list(strings(&transaction.authorizers));
    list()
        .list(payload)
        .list(List::of(&transaction.payload_signatures, add_signature))
        .list(List::of(&transaction.envelope_signatures, add_signature))
        .id()
}

pub fn collection(transaction_ids: &[Id]) -> Id {
    list().list(strings(transaction_ids)).id()
}

/// The wire has service events as JSON, but the id hashes their structure, which the caller gives.
pub fn result(result: &ExecutionResult, service_events: List, era: Era) -> Id {
    let add_chunk = |all: List, chunk: &Chunk| {
        let body =
            list().number(chunk.collection_index).bytes(&chunk.start_state).bytes(&chunk.event_collection);
        let body = if era == Era::Old { body } else { body.number(chunk.service_event_count) };
        let body = body.bytes(&chunk.block_id).number(chunk.computation).number(chunk.transactions);
        all.list(list().list(body).number(chunk.index).bytes(&chunk.end_state))
    };
    list()
        .bytes(&result.previous_result_id)
        .bytes(&result.block_id)
        .list(List::of(&result.chunks, add_chunk))
        .list(service_events)
        .bytes(&result.execution_data_id)
        .id()
}

pub fn block(header: &Header, era: Era) -> Id {
    let time = header.timestamp.as_ref().expect("a timestamp");
    let nanos = time.seconds as u64 * 1_000_000_000 + time.nanos as u64;
    list()
        .bytes(header.chain_id.as_bytes())
        .bytes(&header.parent_id)
        .number(header.height)
        .bytes(&header.payload_hash)
        .number(if era == Era::Old { nanos } else { nanos / 1_000_000 })
        .number(header.view)
        .number(header.parent_view)
        .bytes(&header.parent_voter_indices)
        .bytes(&header.parent_voter_sig_data)
        .bytes(&header.proposer_id)
        .bytes(&header.last_view_tc.as_ref().map_or([0; 32], |timeout| timeout_certificate(timeout, era)))
        .id()
}

fn timeout_certificate(timeout: &TimeoutCertificate, era: Era) -> Id {
    let quorum = timeout.highest_qc.as_ref().expect("a quorum certificate");
    let quorum = list()
        .number(quorum.view)
        .bytes(&quorum.block_id)
        .bytes(&quorum.signer_indices)
        .bytes(&quorum.sig_data);
    let start =
        list().number(timeout.view).list(List::of(timeout.high_qc_views.iter().copied(), List::number));
    let start = if era == Era::Old { start.bytes(&quorum.id()) } else { start.list(quorum) };
    start.bytes(&timeout.signer_indices).bytes(&timeout.sig_data).id()
}

#[cfg(test)]
impl List {
    /// From a whole encoded list.
    pub(super) fn decode(mut encoded: &[u8]) -> Self {
        Self(alloy_rlp::Header::decode_bytes(&mut encoded, true).expect("a list").to_vec())
    }
}
