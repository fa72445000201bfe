use std::collections::HashSet;
use std::fs;

use base64::prelude::*;
use serde_json::Value as Json;

use super::cadence::{Composite, Definition, Simple, Type, Value};
use super::wire::*;
use super::*;
use crate::outside;

fn shared(name: &str) -> Option<String> {
    outside::shared(&format!("data/flow/{name}")).map(|path| fs::read_to_string(path).unwrap())
}

fn shared_json(name: &str) -> Option<Json> {
    shared(name).map(|text| serde_json::from_str(&text).unwrap())
}

fn bytes(value: &Json) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

fn each<T>(list: &Json, read: impl Fn(&Json) -> T) -> Vec<T> {
    list.as_array().unwrap().iter().map(read).collect()
}

#[test]
fn transaction_ids_are_the_published_ones() {
    let Some(vectors) = shared_json("id-vectors/transactions.json") else { return };
    let number = |value: &Json| value.as_u64().unwrap();
    let signature = |one: &Json| Signature {
        address: bytes(&one["address"]),
        key_id: number(&one["key_id"]) as u32,
        signature: bytes(&one["signature"]),
        extension_data: Vec::new(),
    };
    let checked = each(&vectors, |vector| {
        let (fields, key) = (&vector["transaction"], &vector["transaction"]["proposal_key"]);
        let transaction = Transaction {
            script: bytes(&fields["script"]),
            arguments: each(&fields["arguments"], bytes),
            reference_block_id: bytes(&fields["reference_block_id"]),
            gas_limit: number(&fields["gas_limit"]),
            proposal_key: Some(ProposalKey {
                address: bytes(&key["address"]),
                key_id: number(&key["key_id"]) as u32,
                sequence_number: number(&key["sequence_number"]),
            }),
            payer: bytes(&fields["payer"]),
            authorizers: each(&fields["authorizers"], bytes),
            payload_signatures: each(&fields["payload_signatures"], signature),
            envelope_signatures: each(&fields["envelope_signatures"], signature),
        };
        assert_eq!(ids::transaction(&transaction), *bytes(&vector["id"]), "{}", vector["name"]);
    });
    assert_eq!(checked.len(), 12);
}

#[test]
fn collection_ids_are_mainnets() {
    let Some(block) = shared_json("mainnet-block-12884163/block.json") else { return };
    let checked = each(&block["collections"], |collection| {
        let members = each(&collection["transaction_ids"], |id| bytes(id).try_into().unwrap());
        assert_eq!(ids::collection(&members), *bytes(&collection["id"]));
    });
    assert_eq!(checked.len(), 8);
}

#[test]
fn a_block_id_is_the_published_one() {
    let Some(vector) = shared_json("id-vectors/header.json") else { return };
    let header = Header {
        chain_id: vector["ChainID"].as_str().unwrap().to_owned(),
        parent_id: bytes(&vector["ParentID"]),
        payload_hash: bytes(&vector["PayloadHash"]),
        timestamp: Some(Timestamp { seconds: vector["Timestamp"].as_i64().unwrap() / 1000, nanos: 0 }),
        proposer_id: bytes(&vector["ProposerID"]),
        ..Header::default()
    };
    assert_eq!(ids::block(&header, Era::Current), *bytes(&vector["ID"]));
}

#[test]
fn a_result_id_is_mainnets() {
    let Some(root) = shared_json("mainnet18-root/root.json") else { return };
    let events = hex::decode(shared("mainnet18-root/result-service-events.rlp.hex").unwrap().trim()).unwrap();
    let vector = &root["LatestResult"];
    let result = ExecutionResult {
        previous_result_id: bytes(&vector["PreviousResultID"]),
        block_id: bytes(&vector["BlockID"]),
        chunks: each(&vector["Chunks"], |chunk| Chunk {
            start_state: bytes(&chunk["StartState"]),
            event_collection: bytes(&chunk["EventCollection"]),
            block_id: bytes(&chunk["BlockID"]),
            end_state: bytes(&chunk["EndState"]),
            ..Chunk::default()
        }),
        service_events: Vec::new(),
        execution_data_id: bytes(&vector["ExecutionDataID"]),
    };
    assert_eq!(ids::result(&result, ids::List::decode(&events), Era::Old), *bytes(&vector["ID"]));
}

#[test]
fn an_event_in_json_is_the_published_one() {
    let Some(examples) = shared_json("ccf-vectors/spec-examples.json") else { return };
    let written = events::FEES.encode([2969, 100_000_000, 575].map(Value::UFix64).into(), Encoding::JsonCdc);
    let published = &examples.as_array().unwrap().last().unwrap()["json_cdc"];
    assert_eq!(&serde_json::from_slice::<Json>(&written).unwrap(), published);
}

#[test]
fn an_event_in_ccf_is_mainnets_byte_for_byte() {
    const BYTE: Type = Type::Simple(Simple::UInt8);
    static HASH: Definition =
        Definition { composite: Composite::Enum, name: "HashAlgorithm", fields: &[("rawValue", BYTE)] };
    static CURVE: Definition = Definition { name: "SignatureAlgorithm", ..HASH };
    static KEY: Definition = Definition {
        composite: Composite::Struct,
        name: "PublicKey",
        fields: &[("publicKey", Type::Array(&BYTE)), ("signatureAlgorithm", Type::Composite(&CURVE))],
    };
    static ADDED: Definition = Definition {
        composite: Composite::Event,
        name: "flow.AccountKeyAdded",
        fields: &[
            ("address", Type::Simple(Simple::Address)),
            ("publicKey", Type::Composite(&KEY)),
            ("weight", Type::Simple(Simple::UFix64)),
            ("hashAlgorithm", Type::Composite(&HASH)),
            ("keyIndex", Type::Simple(Simple::Int)),
        ],
    };
    let Some(event) = shared_json("mainnet-events-ccf/account-key-added.json") else { return };
    let real = BASE64_STANDARD.decode(event["payload_base64"].as_str().unwrap()).unwrap();
    let key_at = real.windows(2).position(|pair| pair == [0x98, 64]).unwrap();
    let key: Vec<u8> = minicbor::decode(&real[key_at..]).unwrap();
    let key = Value::Array(key.into_iter().map(Value::UInt8).collect());
    let fields = vec![
        Value::Address(0x37d2_b958_f697_0c48),
        Value::Composite(&KEY, vec![key, Value::Composite(&CURVE, vec![Value::UInt8(2)])]),
        Value::UFix64(1000 * 100_000_000),
        Value::Composite(&HASH, vec![Value::UInt8(1)]),
        Value::Int(0),
    ];
    assert_eq!(hex::encode(ADDED.encode(fields, Encoding::Ccf)), hex::encode(real));
}

#[test]
fn payloads_keep_the_rules_of_consensus() {
    let chain = Chain::new(Spec::new(1)).grown(300);
    let mut included = HashSet::from([chain.result_id(chain.root(), Fork::Winner).to_vec()]);
    let (mut sealed, mut shuffled) = (chain.root(), 0);
    for height in chain.root() + 1..=chain.finalized() {
        let block = chain.block(height);
        assert_eq!(block.parent_id, chain.block_id(height - 1));
        assert_eq!(block.id, ids::block(block.header.as_ref().unwrap(), Era::Current));
        let due = (sealed + 1..)
            .take(block.seals.len())
            .map(|height| chain.result_id(height, Fork::Winner).to_vec());
        let (due, found): (Vec<_>, Vec<_>) =
            (due.collect(), block.seals.into_iter().map(|seal| seal.result_id).collect());
        assert!(due.iter().all(|result| found.contains(result) && included.contains(result)));
        shuffled += usize::from(due != found);
        sealed += due.len() as u64;
        let known = included.len();
        included.extend(block.receipts.into_iter().map(|receipt| receipt.result_id));
        assert_eq!(included.len() - known, block.results.len());
        for result in &block.results {
            assert!(included.contains(&result.previous_result_id));
            let id = ids::result(result, ids::List::default(), Era::Current).to_vec();
            assert_eq!(included.contains(&id), result.service_events.is_empty());
        }
    }
    assert_eq!(sealed, chain.sealed());
    assert!(shuffled > 0 && included.len() > 300, "no shuffled seals, or no rivals");
}

#[test]
fn totals_are_those_of_what_is_served() {
    let chain = Chain::new(Spec::new(2)).grown(200);
    let heights = chain.root()..=chain.sealed();
    let outcomes: Vec<_> =
        heights.clone().flat_map(|height| chain.outcomes(height, Fork::Winner, Encoding::JsonCdc)).collect();
    let mut totals = Totals {
        blocks: heights.clone().count() as u64,
        collections: heights.map(|height| chain.block(height).guarantees.len() as u64).sum(),
        ..Totals::default()
    };
    for outcome in &outcomes {
        totals.transactions += 1;
        totals.system_transactions += u64::from(outcome.collection_id == [0; 32]);
        totals.failed += u64::from(outcome.error.is_some());
        totals.computation += outcome.computation;
        for event in &outcome.events {
            totals.events += 1;
            let payload: Json = serde_json::from_slice(&event.payload).unwrap();
            if event.kind == DEPOSITED {
                let amount = payload["value"]["fields"][0]["value"]["value"].as_str().unwrap();
                totals.deposited += amount.replace('.', "").parse::<u64>().unwrap();
            }
        }
    }
    assert_eq!(totals, Totals { events_by_type: [].into(), ..chain.totals() });
    assert!(totals.failed > 0 && totals.deposited > 0);
}

#[test]
fn a_rival_has_its_own_results_and_outcomes() {
    let chain = Chain::new(Spec::new(3));
    let (first, second, rival) = (chain.finalize(), chain.finalize(), Fork::Rival(0));
    chain.execute(first, rival, &[2, 3]);
    chain.execute(second, rival, &[2]);
    chain.seal(second);
    assert_eq!(chain.result(first, rival).previous_result_id, chain.result_id(chain.root(), Fork::Winner));
    assert_eq!(chain.result(second, rival).previous_result_id, chain.result_id(first, rival));
    assert_eq!((chain.sealed(), chain.block(second + 1).results.len()), (second, 4));
    let [right, wrong] = [Fork::Winner, rival].map(|fork| chain.outcomes(first, fork, Encoding::Ccf));
    assert!(
        right
            .iter()
            .zip(&wrong)
            .all(|(right, wrong)| right.error != wrong.error && right.events != wrong.events)
    );
}
