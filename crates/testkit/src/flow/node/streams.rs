//! The `Subscribe` calls of both services.

use std::sync::Arc;

use futures_util::stream::{self, StreamExt};
use prost::Message;
use tonic::Status;

use super::Shared;
use super::server::{Messages, unknown};
use super::view::{Answer, View, encoding, read};
use crate::flow::Fork;
use crate::flow::wire::*;

/// How far above its execution data a node lets a stream begin.
const SLACK: u64 = 30;

enum Content {
    Blocks { full: bool },
    Headers,
    Digests,
    Data(Encoding),
    Events { filter: EventFilter, heartbeat: u64, encoding: Encoding, silent: u64 },
}

pub struct Subscription {
    content: Content,
    is_sealed: bool,
    next: u64,
    sent: u64,
}

impl View<'_> {
    pub fn subscribe_to_blocks(&self, method: &str, request: &[u8]) -> Answer<Subscription> {
        let (what, from) = method.split_once("From").ok_or_else(|| unknown(method))?;
        let (next, status, full) = match from {
            "StartBlockID" => {
                let BlocksFromId { id, status, full } = read(request)?;
                (self.block_height(&id)?, status, full)
            }
            "StartHeight" => {
                read(request).map(|BlocksFromHeight { height, status, full }| (height, status, full))?
            }
            "Latest" => read(request).map(|BlocksFromLatest { status, full }| (self.sealed, status, full))?,
            _ => return Err(unknown(method)),
        };
        let content = match what {
            "SubscribeBlocks" => Content::Blocks { full },
            "SubscribeBlockHeaders" => Content::Headers,
            "SubscribeBlockDigests" => Content::Digests,
            _ => return Err(unknown(method)),
        };
        if ![BLOCK_FINALIZED, BLOCK_SEALED].contains(&status) {
            return Err(Status::invalid_argument("block status is unknown"));
        }
        self.subscription(content, status == BLOCK_SEALED, next, self.finalized)
    }

    pub fn subscribe_to_data(&self, method: &str, request: &[u8]) -> Answer<Subscription> {
        let data = |asked| encoding(asked).map(Content::Data);
        let events = |filter: Option<EventFilter>, heartbeat, asked| {
            encoding(asked).map(|encoding| Content::Events {
                filter: filter.unwrap_or_default(),
                heartbeat,
                encoding,
                silent: 0,
            })
        };
        let either = |id: &[u8], height| match (id, height) {
            ([], 0) => Ok(self.sealed),
            ([], height) => Ok(height),
            (id, 0) => self.block_height(id),
            _ => Err(Status::invalid_argument("only one of start block ID and start height may be provided")),
        };
        let (next, content) = match method {
            "SubscribeExecutionData" => {
                let asked: DataFromEither = read(request)?;
                (either(&asked.id, asked.height)?, data(asked.encoding)?)
            }
            "SubscribeExecutionDataFromStartBlockID" => {
                let asked: ByBlock = read(request)?;
                (self.block_height(&asked.block_id)?, data(asked.encoding)?)
            }
            "SubscribeExecutionDataFromStartBlockHeight" => {
                let asked: DataFromHeight = read(request)?;
                (asked.height, data(asked.encoding)?)
            }
            "SubscribeExecutionDataFromLatest" => {
                (self.sealed, data(read::<DataFromLatest>(request)?.encoding)?)
            }
            "SubscribeEvents" => {
                let asked: EventsFromEither = read(request)?;
                (either(&asked.id, asked.height)?, events(asked.filter, asked.heartbeat, asked.encoding)?)
            }
            "SubscribeEventsFromStartBlockID" => {
                let asked: EventsFromId = read(request)?;
                (self.block_height(&asked.id)?, events(asked.filter, asked.heartbeat, asked.encoding)?)
            }
            "SubscribeEventsFromStartHeight" => {
                let asked: EventsFromHeight = read(request)?;
                (asked.height, events(asked.filter, asked.heartbeat, asked.encoding)?)
            }
            "SubscribeEventsFromLatest" => {
                let asked: EventsFromLatest = read(request)?;
                (self.sealed, events(asked.filter, asked.heartbeat, asked.encoding)?)
            }
            _ => return Err(unknown(method)),
        };
        // A root block has no execution data.
        self.subscription(content, true, next + u64::from(next == self.root), self.highest_data() + SLACK)
    }

    fn subscription(
        &self,
        content: Content,
        is_sealed: bool,
        next: u64,
        highest: u64,
    ) -> Answer<Subscription> {
        if next < self.root {
            return Err(Status::invalid_argument(
                "start height must be greater than or equal to the root height",
            ));
        }
        if next > highest {
            let refuse = if content.needs_data() { Status::invalid_argument } else { Status::not_found };
            return Err(refuse(format!("could not get start height {next}")));
        }
        Ok(Subscription { content, is_sealed, next, sent: 0 })
    }
}

impl Subscription {
    pub fn run(self, node: Arc<Shared>, lag: u64) -> Messages {
        let changes = node.chain.changes.subscribe();
        let step = move |state: Option<(Self, Arc<Shared>, tokio::sync::watch::Receiver<()>)>| async move {
            let (mut subscription, node, mut changes) = state?;
            loop {
                let behaviour = node.behaviour();
                if behaviour.streams_break_after.is_some_and(|messages| subscription.sent >= messages) {
                    // tonic drops the messages that it has gathered if an error follows them at once.
                    tokio::task::yield_now().await;
                    let is_loud = subscription.next.is_multiple_of(2);
                    return is_loud.then(|| (Err(Status::unavailable("the stream broke")), None));
                }
                let message = subscription.next_message(&View::new(&node.chain, behaviour, lag));
                match message {
                    Some(message) => return Some((Ok(message), Some((subscription, node, changes)))),
                    None => changes.changed().await.ok()?,
                }
            }
        };
        stream::unfold(Some((self, node, changes)), step).fuse().boxed()
    }

    fn next_message(&mut self, view: &View) -> Option<Vec<u8>> {
        let head = if self.content.needs_data() { view.highest_data() } else { view.head(self.is_sealed) };
        while self.next <= head && !view.behaviour.streams_hang {
            self.next += 1;
            let Some(message) = self.content.at(view, self.next - 1, self.sent) else { continue };
            self.sent += 1;
            let is_due = |every: Option<u64>| every.is_some_and(|every| self.sent.is_multiple_of(every));
            if is_due(view.behaviour.streams_repeat_every) {
                self.next = self.next.saturating_sub(2).max(view.root + 1);
            } else if is_due(view.behaviour.streams_skip_every) {
                self.next += 1;
            }
            return Some(message);
        }
        None
    }
}

impl Content {
    fn needs_data(&self) -> bool {
        matches!(self, Self::Data(_) | Self::Events { .. })
    }

    fn at(&mut self, view: &View, height: u64, message_index: u64) -> Option<Vec<u8>> {
        let history = &view.history;
        let (block_id, timestamp) = (history.link(height).id.to_vec(), history.timestamp(height));
        Some(match self {
            Self::Blocks { full } => {
                StreamedBlock { block: Some(history.block(height, *full)) }.encode_to_vec()
            }
            Self::Headers => StreamedHeader { header: Some(history.header(height)) }.encode_to_vec(),
            Self::Digests => StreamedDigest { block_id, height, timestamp }.encode_to_vec(),
            Self::Data(encoding) => {
                StreamedData { height, data: Some(view.execution_data(height, *encoding)), timestamp }
                    .encode_to_vec()
            }
            Self::Events { filter, heartbeat, encoding, silent } => {
                let outcomes = history.outcomes(height, Fork::Winner, *encoding).into_iter();
                let events: Vec<Event> = outcomes
                    .flat_map(|outcome| outcome.events)
                    .filter(|event| filter.admits(&event.kind))
                    .collect();
                *silent += 1;
                if events.is_empty() && silent < heartbeat {
                    return None;
                }
                *silent = 0;
                StreamedEvents { block_id, height, events, timestamp, message_index }.encode_to_vec()
            }
        })
    }
}

impl EventFilter {
    fn admits(&self, kind: &str) -> bool {
        let contract = kind.rsplit_once('.').map_or(kind, |(contract, _)| contract);
        let address = kind.strip_prefix("A.").and_then(|rest| rest.get(..16));
        *self == Self::default()
            || self.kinds.iter().any(|wanted| wanted == kind)
            || self.contracts.iter().any(|wanted| wanted == contract)
            || self.addresses.iter().any(|wanted| Some(wanted.trim_start_matches("0x")) == address)
    }
}
