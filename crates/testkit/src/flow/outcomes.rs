//! What each transaction did, by one result or another.

use super::cadence::Value;
use super::events::{BEACON, Emitted, RIVAL, emitted_by};
use super::history::History;
use super::outline::{Kind, Sketch, Topic, noise};
use super::wire::{
    ChunkCollection, ChunkData, Encoding, Event, ExecutionData, KeyPart, Register, ShortResult, TrieUpdate,
};
use super::{Era, Fork, Id};

/// In a rival result, every transaction that the winner lets pass fails with this, and the others pass.
pub const RIVAL_ERROR: &str = "[Error Code: 1101] only a rival says so";

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub transaction_id: Id,
    /// Zero for a system transaction.
    pub collection_id: Id,
    pub error: Option<String>,
    pub computation: u64,
    pub events: Vec<Event>,
}

impl History {
    pub fn emitted(&self, sketch: &Sketch, height: u64, fork: Fork) -> Vec<Emitted> {
        let mut emitted = emitted_by(sketch, height);
        if sketch.kind == Kind::SystemChunk && self.spec.has_beacon(height) {
            emitted.insert(0, (&BEACON, vec![Value::UInt64(height)]));
        }
        if fork != Fork::Winner {
            emitted.push((&RIVAL, vec![Value::UInt64(fork.number())]));
        }
        emitted
    }

    pub fn outcomes(&self, height: u64, fork: Fork, encoding: Encoding) -> Vec<Outcome> {
        let encoding = if self.spec.era == Era::Old { Encoding::JsonCdc } else { encoding };
        let mut outcomes = Vec::new();
        for ((collection, entry), transaction_index) in self.body(height).entries().zip(0..) {
            let mut next_index = 0;
            let event = |(definition, fields): Emitted| {
                let event_index = next_index;
                // A service event uses up two numbers.
                next_index += if definition.name == BEACON.name { 2 } else { 1 };
                Event {
                    kind: definition.name.to_owned(),
                    transaction_id: entry.id.to_vec(),
                    transaction_index,
                    event_index,
                    payload: definition.encode(fields, encoding),
                }
            };
            outcomes.push(Outcome {
                transaction_id: entry.id,
                collection_id: collection.id,
                error: error(&entry.sketch, height, fork),
                computation: entry.sketch.computation(fork),
                events: self.emitted(&entry.sketch, height, fork).into_iter().map(event).collect(),
            });
        }
        outcomes
    }

    pub fn execution_data(&self, height: u64, encoding: Encoding) -> ExecutionData {
        let dice = &mut self.spec.dice(Topic::State, height, u64::MAX);
        let mut outcomes = self.outcomes(height, Fork::Winner, encoding).into_iter();
        let mut data = ExecutionData { block_id: self.link(height).id.to_vec(), chunks: Vec::new() };
        for collection in &self.body(height).chunks {
            let key =
                vec![KeyPart { kind: 0, value: noise(dice, 8) }, KeyPart { kind: 2, value: noise(dice, 9) }];
            let mut chunk = ChunkData {
                collection: Some(ChunkCollection { transactions: collection.transactions() }),
                trie_update: Some(TrieUpdate {
                    root_hash: noise(dice, 32),
                    paths: vec![noise(dice, 32)],
                    payloads: vec![Register { key, value: noise(dice, 100) }],
                }),
                ..ChunkData::default()
            };
            for outcome in outcomes.by_ref().take(collection.entries.len()) {
                chunk.events.extend(outcome.events);
                chunk.results.push(ShortResult {
                    transaction_id: outcome.transaction_id.to_vec(),
                    failed: outcome.error.is_some(),
                    computation: outcome.computation,
                });
            }
            data.chunks.push(chunk);
        }
        data
    }
}

fn error(sketch: &Sketch, height: u64, fork: Fork) -> Option<String> {
    match (fork, sketch.fails) {
        (Fork::Winner, false) | (Fork::Rival(_), true) => None,
        (Fork::Rival(_), false) => Some(RIVAL_ERROR.to_owned()),
        _ if sketch.first_height < height => {
            Some("[Error Code: 1007] the sequence number is used up".to_owned())
        }
        _ if sketch.seed.is_multiple_of(8) => Some("[Error Code: 1101] panic: \"nul\0inside\"".to_owned()),
        _ => Some(format!(
            "[Error Code: 1101] pre-condition failed: 'balance' is too low\n --> {:x}:4:8",
            sketch.seed
        )),
    }
}
