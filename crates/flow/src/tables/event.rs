//! Events, and the accounts that they name.

use std::borrow::Cow;
use std::ops::Range;

use chainsink_engine::schema::{BigInt, Bytea, Id, Jsonb, Text};
use chainsink_engine::{Rows, table};

use super::{CORE, text};
use crate::cadence::Json;
use crate::ids::Address;
use crate::wire::Outcome;
use crate::{EventFilter, wire};

/// A longer type name would not fit in a B-tree entry.
const LONGEST_TYPE: usize = 2000;

table! {
    /// An event of a sealed block, unless `--events` leaves it out.
    Event = tx_event in CORE {
        tx_id: Id => tx,
        height: BigInt,
        /// Its number in the transaction. One may be skipped.
        index: BigInt,
        /// Such as `A.1654653399040a61.FlowToken.TokensDeposited` or `flow.AccountCreated`, cut at 2,000 bytes.
        r#type: Text,
        /// An object with its fields, as Cadence values.
        payload: Jsonb,
    }
    indexes { tx_event_type: Tree(r#type, height), tx_event_tx_id: Tree(tx_id) }
}

table! {
    /// An account that an event names, in its payload at any depth or as the home of its contract.
    EventAccount = event_account in CORE {
        event_id: Id => tx_event,
        address: Bytea,
        /// `payload` or `contract`.
        role: Text,
    }
    indexes { event_account_address: Tree(address, event_id) }
}

/// An event that is kept, with its ranges in a [`Json`].
pub struct Converted {
    pub tx: usize,
    event: usize,
    pub payload: Range<usize>,
    addresses: Range<usize>,
}

impl Converted {
    pub fn event<'a>(&self, outcomes: &'a [Outcome]) -> &'a wire::Event {
        &outcomes[self.tx].events[self.event]
    }
}

pub fn type_of(event: &wire::Event) -> Cow<'_, str> {
    match text(&event.kind) {
        kind if kind.len() > LONGEST_TYPE => kind[..kind.floor_char_boundary(LONGEST_TYPE)].to_owned().into(),
        kind => kind,
    }
}

pub fn convert(outcomes: &[Outcome], filter: &EventFilter, json: &mut Json) -> Vec<Converted> {
    let mut converted = Vec::new();
    for (tx, outcome) in outcomes.iter().enumerate() {
        for (index, event) in
            outcome.events.iter().enumerate().filter(|(_, event)| filter.keeps(&type_of(event)))
        {
            let (payload, addresses) = json.add_event(&event.payload);
            converted.push(Converted { tx, event: index, payload, addresses });
        }
    }
    converted
}

fn contract_address(kind: &str) -> Option<Address> {
    const_hex::decode_to_array(kind.strip_prefix("A.")?.split_once('.')?.0).ok()
}

pub fn write(tx_id: u64, height: u64, kept: &Converted, outcomes: &[Outcome], json: &Json, rows: &mut Rows) {
    let event = kept.event(outcomes);
    let (kind, payload) = (type_of(event), &json.text[kept.payload.clone()]);
    let event_id =
        rows.push(Event { tx_id, height, index: event.event_index.into(), r#type: &kind, payload });
    if let Some(address) = contract_address(&kind) {
        rows.push(EventAccount { event_id, address: &address, role: "contract" });
    }
    for address in &json.addresses[kept.addresses.clone()] {
        rows.push(EventAccount { event_id, address, role: "payload" });
    }
}
