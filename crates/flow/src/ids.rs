//! The ids of transactions, collections and results: SHA3-256 of an RLP encoding.

use alloy_rlp::{Encodable, Header};
use anyhow::{Context, Result};
use sha3::{Digest, Sha3_256};

use crate::wire::{ExecutionResult, ProposalKey, Signature, Transaction};

pub type Id = [u8; 32];
pub type Address = [u8; 8];

/// A count above this stands for a chunk from before chunks had one.
const MOST_SERVICE_EVENTS: u32 = u16::MAX as u32;

pub fn id(bytes: &[u8]) -> Result<Id> {
    bytes.try_into().ok().with_context(|| format!("it sent an id of {} bytes", bytes.len()))
}

/// Nodes may leave out leading zeros.
pub fn address(bytes: &[u8]) -> Address {
    let (mut address, kept) = ([0; 8], bytes.len().min(8));
    address[8 - kept..].copy_from_slice(&bytes[bytes.len() - kept..]);
    address
}

pub fn hash(bytes: &[u8]) -> Id {
    Sha3_256::digest(bytes).into()
}

#[derive(Default)]
struct Rlp(Vec<u8>);

impl Rlp {
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        bytes.encode(&mut self.0);
        self
    }

    fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        number.into().encode(&mut self.0);
        self
    }

    fn list(&mut self, items: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.0.len();
        let payload_length = items(self).0.len() - start;
        let header = Header { list: true, payload_length };
        header.encode(&mut self.0);
        self.0[start..].rotate_right(header.length());
        self
    }

    fn each<T>(&mut self, items: &[T], item: impl for<'a> Fn(&'a mut Self, &T) -> &'a mut Self) -> &mut Self {
        self.list(|rlp| items.iter().fold(rlp, item))
    }

    fn id(&self) -> Id {
        hash(&self.0)
    }
}

pub fn of_transaction(tx: &Transaction) -> Id {
    let ProposalKey { address: proposer, key_id, sequence_number } =
        tx.proposal_key.clone().unwrap_or_default();
    let (proposer, payer) = (address(&proposer), address(&tx.payer));
    let mut signers = std::collections::BTreeMap::new();
    let named = [proposer, payer].into_iter().filter(|address| *address != [0; 8]);
    for signer in named.chain(tx.authorizers.iter().map(|bytes| address(bytes))) {
        let next = signers.len() as u64;
        signers.entry(signer).or_insert(next);
    }
    let signatures = |rlp: &mut Rlp, signatures: &[Signature]| {
        rlp.each(signatures, |rlp, signed| {
            rlp.list(|rlp| {
                let signer = signers.get(&address(&signed.address)).copied().unwrap_or(u64::MAX);
                rlp.number(signer).number(signed.key_id).bytes(&signed.signature);
                if matches!(*signed.extension_data, [] | [0]) {
                    rlp
                } else {
                    rlp.bytes(&signed.extension_data)
                }
            })
        });
    };
    let mut rlp = Rlp(Vec::with_capacity(tx.script.len() + 1024));
    rlp.list(|rlp| {
        rlp.list(|rlp| {
            rlp.bytes(&tx.script).each(&tx.arguments, |rlp, argument| rlp.bytes(argument));
            rlp.bytes(&tx.reference_block_id).number(tx.gas_limit);
            rlp.bytes(&proposer).number(key_id).number(sequence_number).bytes(&payer);
            rlp.each(&tx.authorizers, |rlp, authorizer| rlp.bytes(&address(authorizer)))
        });
        signatures(rlp, &tx.payload_signatures);
        signatures(rlp, &tx.envelope_signatures);
        rlp
    })
    .id()
}

pub fn of_collection(transaction_ids: &[impl AsRef<[u8]>]) -> Id {
    Rlp::default().list(|rlp| rlp.each(transaction_ids, |rlp, id| rlp.bytes(id.as_ref()))).id()
}

/// How Flow has encoded a result for hashing, oldest first. Each adds to the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Encoding {
    Original,
    WithDataId,
    WithEventCounts,
}

/// The ids that a result may have, by each encoding that Flow has used, newest first. The wire does not say which
/// applies, and lacks the form in which service events are hashed, so a result that has any yields none.
pub fn of_result(result: &ExecutionResult) -> impl Iterator<Item = Id> {
    let encodings: &[Encoding] = if result.service_events.is_empty() {
        &[Encoding::WithEventCounts, Encoding::WithDataId, Encoding::Original]
    } else {
        &[]
    };
    encodings.iter().map(|&encoding| result_id(result, encoding, &[alloy_rlp::EMPTY_LIST_CODE]))
}

fn result_id(result: &ExecutionResult, encoding: Encoding, service_events: &[u8]) -> Id {
    let (has_counts, has_data_id) = (encoding == Encoding::WithEventCounts, encoding >= Encoding::WithDataId);
    let mut rlp = Rlp::default();
    rlp.list(|rlp| {
        rlp.bytes(&result.previous_result_id).bytes(&result.block_id).each(&result.chunks, |rlp, chunk| {
            rlp.list(|rlp| {
                rlp.list(|rlp| {
                    rlp.number(chunk.collection_index)
                        .bytes(&chunk.start_state)
                        .bytes(&chunk.event_collection);
                    if has_counts && chunk.service_event_count <= MOST_SERVICE_EVENTS {
                        rlp.number(chunk.service_event_count);
                    }
                    rlp.bytes(&chunk.block_id).number(chunk.computation).number(chunk.transaction_count)
                });
                rlp.number(chunk.index).bytes(&chunk.end_state)
            })
        });
        rlp.0.extend_from_slice(service_events);
        if has_data_id { rlp.bytes(&result.execution_data_id) } else { rlp }
    })
    .id()
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use serde_json::Value;

    use super::*;
    use crate::vectors::{hex, json, list, text};
    use crate::wire::Chunk;

    fn number<T: TryFrom<u64>>(value: &Value) -> T {
        value.as_u64().and_then(|number| number.try_into().ok()).unwrap()
    }

    #[test]
    fn published_transactions_have_their_ids() {
        let Some(vectors) = json("id-vectors/transactions.json") else { return };
        let signature = |signed: &Value| Signature {
            address: hex(&signed["address"]),
            key_id: number(&signed["key_id"]),
            signature: hex(&signed["signature"]),
            extension_data: Bytes::new(),
        };
        let ids = list(&vectors, |vector| {
            let (tx, key) = (&vector["transaction"], &vector["transaction"]["proposal_key"]);
            let id = of_transaction(&Transaction {
                script: hex(&tx["script"]),
                arguments: list(&tx["arguments"], hex),
                reference_block_id: hex(&tx["reference_block_id"]),
                gas_limit: number(&tx["gas_limit"]),
                proposal_key: Some(ProposalKey {
                    address: hex(&key["address"]),
                    key_id: number(&key["key_id"]),
                    sequence_number: number(&key["sequence_number"]),
                }),
                payer: hex(&tx["payer"]),
                authorizers: list(&tx["authorizers"], hex),
                payload_signatures: list(&tx["payload_signatures"], signature),
                envelope_signatures: list(&tx["envelope_signatures"], signature),
            });
            assert_eq!(id[..], hex(&vector["id"]), "{}", vector["name"]);
        });
        assert_eq!(ids.len(), 12);
    }

    #[test]
    fn mainnet_collections_have_their_ids() {
        let Some(block) = json("mainnet-block-12884163/block.json") else { return };
        let ids = list(&block["collections"], |collection| {
            assert_eq!(of_collection(&list(&collection["transaction_ids"], hex))[..], hex(&collection["id"]));
        });
        assert_eq!(ids.len(), 8);
    }

    #[test]
    fn the_root_result_of_mainnet_18_has_its_id() {
        let Some(root) = json("mainnet18-root/root.json") else { return };
        let events = text("mainnet18-root/result-service-events.rlp.hex").unwrap();
        let published = &root["LatestResult"];
        let result = ExecutionResult {
            previous_result_id: hex(&published["PreviousResultID"]),
            block_id: hex(&published["BlockID"]),
            chunks: list(&published["Chunks"], |chunk| Chunk {
                collection_index: number(&chunk["CollectionIndex"]),
                start_state: hex(&chunk["StartState"]),
                event_collection: hex(&chunk["EventCollection"]),
                block_id: hex(&chunk["BlockID"]),
                computation: number(&chunk["TotalComputationUsed"]),
                transaction_count: number(&chunk["NumberOfTransactions"]),
                index: number(&chunk["Index"]),
                end_state: hex(&chunk["EndState"]),
                service_event_count: 0,
            }),
            service_events: Vec::new(),
            execution_data_id: hex(&published["ExecutionDataID"]),
        };
        let id = result_id(&result, Encoding::WithDataId, &const_hex::decode(events.trim()).unwrap());
        assert_eq!(id[..], hex(&root["LatestSeal"]["ResultID"]));
    }
}
