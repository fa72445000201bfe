//! The tables. Each file declares some, and writes their rows.

pub mod block;
mod checks;
pub mod event;
pub mod tx;
pub mod unsealed;

use std::borrow::Cow;

use chainsink_engine::schema::{FlagNames, Group, Row, Schema};

use crate::EventFilter;

pub static CORE: Group = Group {
    name: "core",
    about: "Everything. A `hash` is what Flow calls an id, and an address is 8 bytes. Tables in `public` hold sealed \
            blocks only. Those in `chainsink` hold what is not sealed yet: read them through the views.",
    by_default: true,
    growth: 2.0,
};

pub fn schema(events: &EventFilter) -> Schema {
    let sealed = [
        block::Block::table(),
        block::Collection::table(),
        block::SealedResult::table(),
        block::Seal::table(),
        block::Receipt::table(),
        tx::Tx::table(),
        tx::TxAccount::table(),
        tx::TxSignature::table(),
        tx::TxTiming::table(),
        event::Event::table(),
        event::EventAccount::table(),
    ];
    Schema {
        views: &unsealed::VIEWS,
        checks: &checks::ALL,
        layout: events.layout(),
        flags: FlagNames { network: "--access", files: None },
        tip_time: "SELECT time FROM block ORDER BY id DESC LIMIT 1",
        ..Schema::of_tables([&sealed[..], &unsealed::tables()].concat())
    }
}

/// What PostgreSQL takes as text: NUL and bytes that are not UTF-8 become U+FFFD.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if !bytes.contains(&0) => text.into(),
        _ => String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}").into(),
    }
}
