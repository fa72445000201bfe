//! A peer, which may be a stranger: headers come by chain-sync, and their blocks are fetched in ranges.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail, ensure};
use chainsink_engine::{Feed, FeedEvent, Header};

use super::chain_sync::{ChainSync, Reply, write_point};
use super::wire::{Protocol, TICK, Wire};
use super::{ANSWER_TIMEOUT, Network, check_patience};
use crate::block::body_matches_header;
use crate::cbor::{self, Reader};

const REQUEST_RANGE: u8 = 0;
const START_BATCH: u8 = 2;
const NO_BLOCKS: u8 = 3;
const BLOCK: u8 = 4;
const BATCH_DONE: u8 = 5;
const KEEP_ALIVE: u8 = 0;

const RANGE_BLOCKS: usize = 100;
const MAX_OPEN_RANGES: usize = 4;
/// Bounds the headers held, however fast they come.
const MAX_HEADERS_AHEAD: usize = RANGE_BLOCKS * (MAX_OPEN_RANGES + 2);

/// A node hangs up after 97 seconds without a keep-alive.
const KEEP_ALIVE_PERIOD: Duration = Duration::from_secs(10);

pub struct PeerFeed {
    wire: Wire,
    sync: ChainSync,
    network: Arc<Network>,
    announced: VecDeque<Header>,
    /// The blocks still to come in each range that was asked for.
    ranges: VecDeque<VecDeque<Header>>,
    /// A header that cannot be used. It is reported after the blocks before it.
    bad_header: Option<Error>,
    must_report_tip: bool,
    /// Time spent waiting since the last header, block or rollback. Time that we kept the peer waiting does not count.
    pub(super) waited: Duration,
    last_keep_alive: Instant,
    /// The number that the peer must echo, and how long we have waited for it.
    open_keep_alive: Option<(u16, Duration)>,
    block: Vec<u8>,
}

impl PeerFeed {
    pub fn new(wire: Wire, sync: ChainSync, network: Arc<Network>) -> Self {
        Self {
            wire,
            sync,
            network,
            announced: VecDeque::new(),
            ranges: VecDeque::new(),
            bad_header: None,
            must_report_tip: false,
            waited: Duration::ZERO,
            last_keep_alive: Instant::now(),
            open_keep_alive: None,
            block: Vec::new(),
        }
    }

    fn take_headers(&mut self) -> Result<()> {
        while let Some(reply) = self.sync.take(&mut self.wire)? {
            self.must_report_tip = matches!(reply, Reply::Idle);
            match reply {
                _ if self.bad_header.is_some() => {}
                Reply::Forward(mut reader) => match self.network.announced_header(&mut reader) {
                    Ok(header) => {
                        (self.sync.last, self.waited) = (Some(header.point), Duration::ZERO);
                        self.announced.push_back(header);
                    }
                    Err(error) => self.bad_header = Some(error),
                },
                Reply::Backward(to) => {
                    // The peer is no longer idle, and the shorter limit on its next answer starts now.
                    self.waited = Duration::ZERO;
                    while self.announced.pop_back_if(|last| Some(last.point.hash) != to).is_some() {}
                }
                Reply::Idle => {}
            }
        }
        Ok(())
    }

    fn request(&mut self) -> Result<()> {
        let ahead = self.announced.len() + self.ranges.iter().map(VecDeque::len).sum::<usize>();
        if self.bad_header.is_none() {
            self.sync.request(&mut self.wire, MAX_HEADERS_AHEAD.saturating_sub(ahead) as u64)?;
        }
        // While a range is on its way there is time to gather a full one.
        let least = if self.ranges.is_empty() { 1 } else { RANGE_BLOCKS };
        if self.announced.len() >= least && self.ranges.len() < MAX_OPEN_RANGES {
            let range: VecDeque<Header> =
                self.announced.drain(..self.announced.len().min(RANGE_BLOCKS)).collect();
            let [first, last] =
                [range.front(), range.back()].map(|header| header.map(|header| &header.point));
            let request =
                cbor::encode(|out| write_point(write_point(out.array(3)?.u8(REQUEST_RANGE)?, first)?, last));
            self.wire.send(Protocol::BLOCK_FETCH, &request)?;
            self.ranges.push_back(range);
        }
        Ok(())
    }

    /// Leaves the block in `self.block`.
    fn take_block(&mut self) -> Result<Option<Header>> {
        while let Some(message) = self.wire.take(Protocol::BLOCK_FETCH)? {
            let range = self.ranges.front_mut().context("it sent blocks that were not asked for")?;
            let mut reader = Reader::new(message);
            match reader.array().and_then(|_| reader.u8())? {
                START_BATCH => {}
                BATCH_DONE if range.is_empty() => _ = self.ranges.pop_front(),
                BLOCK => {
                    let header = range.pop_front().context("it sent more blocks than were asked for")?;
                    let block = reader.embedded()?;
                    ensure!(
                        self.network.header_of_block(block).is_ok_and(|sent| sent.point == header.point)
                            && body_matches_header(block),
                        "it sent a body for {} that does not match the header",
                        header.point
                    );
                    block.clone_into(&mut self.block);
                    self.waited = Duration::ZERO;
                    return Ok(Some(header));
                }
                NO_BLOCKS | BATCH_DONE => bail!("it no longer has blocks that it announced"),
                _ => bail!("it sent an unexpected block-fetch message"),
            }
        }
        Ok(None)
    }

    fn keep_alive(&mut self) -> Result<()> {
        while let Some(message) = self.wire.take(Protocol::KEEP_ALIVE)? {
            let (_, echoed) = Reader::new(message).record(|reader| Ok((reader.u8()?, reader.u16()?)))?;
            ensure!(
                self.open_keep_alive.take().is_some_and(|(sent, _)| sent == echoed),
                "it answered a keep-alive wrongly"
            );
        }
        if self.open_keep_alive.is_none() && self.last_keep_alive.elapsed() >= KEEP_ALIVE_PERIOD {
            let cookie = self.sync.node_height() as u16;
            self.wire
                .send(Protocol::KEEP_ALIVE, &cbor::encode(|out| out.array(2)?.u8(KEEP_ALIVE)?.u16(cookie)))?;
            (self.open_keep_alive, self.last_keep_alive) = (Some((cookie, Duration::ZERO)), Instant::now());
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let began = Instant::now();
        let heard = self.wire.receive()?;
        self.waited += began.elapsed();
        check_patience(self.waited, self.sync.is_idle && self.ranges.is_empty())?;
        if !heard && let Some((_, waited)) = &mut self.open_keep_alive {
            *waited += TICK;
            ensure!(*waited < ANSWER_TIMEOUT, "it does not answer");
        }
        Ok(())
    }
}

impl Feed for PeerFeed {
    fn next(&mut self, wait: Duration) -> Result<FeedEvent<'_>> {
        if !self.sync.intersects {
            return Ok(FeedEvent::NoCommonPoint);
        }
        let began = Instant::now();
        loop {
            self.take_headers()?;
            self.keep_alive()?;
            let block = self.take_block()?;
            self.request()?;
            if let Some(header) = block {
                return Ok(FeedEvent::Block(header, &self.block));
            }
            if self.ranges.is_empty() {
                if let Some(error) = self.bad_header.take() {
                    return Err(error);
                }
                if std::mem::take(&mut self.must_report_tip) {
                    return Ok(FeedEvent::AtTip);
                }
            }
            if began.elapsed() >= wait {
                return Ok(FeedEvent::Nothing);
            }
            self.wait()?;
        }
    }

    /// Cardano's blocks are small, so their bytes count only once they are whole.
    fn bytes_arriving(&mut self) -> Option<u64> {
        self.wire.has_part_of_message().then_some(0)
    }

    fn node_height(&self) -> u64 {
        self.sync.node_height()
    }
}
