//! Flow as the engine sees it: a chain of sealed results, which never forks.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use chainsink_engine::schema::Schema;
use chainsink_engine::{Chain, Detail, Header, Identity, Point, RawBlocks, Rows};
use prost::Message;

use crate::cadence::Json;
use crate::ids::{self, Id};
use crate::sealed::Sealed;
use crate::tables::event::Converted;
use crate::tables::{self, block, event, tx};
use crate::{EventFilter, wire};

pub struct Flow {
    chain_id: String,
    events: EventFilter,
    schema: Schema,
}

impl Flow {
    /// `chain_id` is what a node calls its network, such as `flow-mainnet`.
    pub fn new(chain_id: &str, events: EventFilter) -> Self {
        Self { chain_id: chain_id.to_owned(), schema: tables::schema(&events), events }
    }

    pub fn keeping(&self, events: EventFilter) -> Self {
        Self::new(&self.chain_id, events)
    }

    pub fn events(&self) -> &EventFilter {
        &self.events
    }

    fn decode_one(&self, bytes: &[u8]) -> Result<Decoded> {
        // The bytes are copied once, and every field is then a slice of that copy.
        let mut sealed = Sealed::decode(Bytes::copy_from_slice(bytes))?;
        let (block, result) = sealed.block.take().zip(sealed.result.take()).context("it lacks its result")?;
        let mut json = Json::default();
        Ok(Decoded {
            header: link(&block, sealed.starts_database)?,
            arguments: sealed.transactions.iter().map(|tx| json.add_arguments(&tx.arguments)).collect(),
            events: event::convert(&sealed.outcomes, &self.events, &mut json),
            json,
            block,
            result,
            sealed,
        })
    }
}

pub struct Decoded {
    header: Header,
    block: wire::Block,
    result: wire::ExecutionResult,
    sealed: Sealed,
    json: Json,
    arguments: Vec<Range<usize>>,
    events: Vec<Converted>,
}

/// Views start again with each spork, so the height stands for the slot.
pub(crate) fn link(block: &wire::Block, starts_database: bool) -> Result<Header> {
    let point = Point { height: block.height, slot: block.height, hash: ids::id(&block.id)? };
    Ok(Header { point, parent: (!starts_database).then(|| ids::id(&block.parent_id)).transpose()? })
}

impl Chain for Flow {
    type Block<'a> = Decoded;
    /// The last sealed result.
    type State = Option<Id>;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn identity(&self) -> Identity {
        let network = self.chain_id.strip_prefix("flow-").unwrap_or(&self.chain_id).to_owned();
        Identity { chain: "flow".to_owned(), network, genesis: ids::hash(self.chain_id.as_bytes()) }
    }

    fn genesis(&self, _: &mut Rows) -> Result<Option<Id>> {
        Ok(None)
    }

    fn decode(&self, raw: &RawBlocks, _: Detail, blocks: &mut Vec<Decoded>) -> Result<()> {
        raw.iter().try_for_each(|bytes| self.decode_one(bytes).map(|block| blocks.push(block)))
    }

    fn header(&self, block: &Decoded) -> Header {
        block.header
    }

    fn apply(&self, decoded: &Decoded, last_result: &mut Option<Id>, rows: &mut Rows) -> Result<()> {
        let Decoded { block, result, sealed, json, .. } = decoded;
        ensure!(
            sealed.starts_spork || last_result.is_none_or(|last| last[..] == result.previous_result_id),
            "its sealed result does not follow that of the block before"
        );
        *last_result = Some(ids::id(&sealed.result_id)?);
        let collection_ids = (rows.next_id::<block::Collection>()..).zip(&sealed.collection_sizes);
        let mut collection_ids =
            collection_ids.flat_map(|(id, &size)| std::iter::repeat_n(id, size as usize));
        block::write(sealed, block, result, rows);

        let mut events = decoded.events.iter().peekable();
        let transactions = itertools::izip!(&sealed.transactions, &decoded.arguments, &sealed.outcomes);
        for (index, (body, arguments, outcome)) in transactions.enumerate() {
            let position = tx::TxPosition {
                height: block.height,
                index: index as u64,
                collection_id: collection_ids.next(),
            };
            let tx_id = tx::write(&position, body, &json.text[arguments.clone()], outcome, rows);
            if let Some(seen) = &sealed.seen
                && position.collection_id.is_some()
            {
                tx::write_timing(tx_id, block.micros(), seen, rows);
            }
            while let Some(kept) = events.next_if(|kept| kept.tx == index) {
                event::write(tx_id, block.height, kept, &sealed.outcomes, json, rows);
            }
        }
        Ok(())
    }
}
