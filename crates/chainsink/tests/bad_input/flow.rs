//! Flow's two encodings of values, and its messages.

use std::sync::LazyLock;

use anyhow::ensure;
use chainsink_engine::Chain as _;
use chainsink_flow::cadence::Json;
use chainsink_flow::{EventFilter, Flow};
use chainsink_testkit::flow::wire::{Block, Encoding, Event, ExecutionResult, Transaction};
use chainsink_testkit::flow::{Chain, Fork, Spec};
use itertools::Itertools;
use prost::Message;

use crate::support::fuzz;
use crate::support::nowhere::{Nowhere, Only};

const BLOCKS: u64 = 12;

static SAMPLE: LazyLock<Chain> = LazyLock::new(|| Chain::new(Spec::new(1)).grown(BLOCKS));

/// A node's messages about a block, as the source hands them on.
#[derive(Message)]
struct Sealed {
    #[prost(message, tag = 1)]
    block: Option<Block>,
    #[prost(bytes, tag = 2)]
    result_id: Vec<u8>,
    #[prost(message, tag = 3)]
    result: Option<ExecutionResult>,
    #[prost(message, repeated, tag = 5)]
    transactions: Vec<Transaction>,
    #[prost(message, repeated, tag = 6)]
    outcomes: Vec<Outcome>,
    #[prost(bool, tag = 8)]
    starts_database: bool,
}

#[derive(Message)]
struct Outcome {
    #[prost(message, repeated, tag = 4)]
    events: Vec<Event>,
    #[prost(bytes, tag = 6)]
    transaction_id: Vec<u8>,
}

#[test]
fn events_in_both_encodings() {
    for (name, encoding) in [("flow-ccf", Encoding::Ccf), ("flow-json-cdc", Encoding::JsonCdc)] {
        let outcomes =
            (1..=BLOCKS).flat_map(|block| SAMPLE.outcomes(SAMPLE.root() + block, Fork::Winner, encoding));
        let events = outcomes.flat_map(|outcome| outcome.events).unique_by(|event| event.kind.clone());
        fuzz(name, 2000, events.map(|event| event.payload).collect(), |bytes, _| {
            let mut json = Json::default();
            json.add_event(bytes);
            serde_json::from_slice::<serde::de::IgnoredAny>(&json.text).expect("what is stored is JSON");
            ensure!(!json.text.starts_with(br#"{"$undecoded""#), "it is kept as bytes");
            Ok(())
        });
    }
}

#[test]
fn messages_as_rows() {
    let sealed = |height| {
        let outcomes = SAMPLE.outcomes(height, Fork::Winner, Encoding::Ccf).into_iter();
        let sealed = Sealed {
            block: Some(SAMPLE.block(height)),
            result_id: SAMPLE.result_id(height, Fork::Winner).into(),
            result: Some(SAMPLE.result(height, Fork::Winner)),
            transactions: SAMPLE.transactions(height).into_iter().map(|(_, tx)| tx).collect(),
            outcomes: outcomes
                .map(|each| Outcome { events: each.events, transaction_id: each.transaction_id.into() })
                .collect(),
            starts_database: true,
        };
        sealed.encode_to_vec()
    };
    let chain = Flow::new(SAMPLE.spec().chain_id, EventFilter::default());
    let store = Nowhere::without(chain.schema(), &[]);
    fuzz(
        "flow-messages",
        100,
        (1..=4).map(|block| sealed(SAMPLE.root() + block)).collect(),
        move |bytes, _| store.load(&chain, &Only(Some(bytes.to_vec()))),
    );
}
