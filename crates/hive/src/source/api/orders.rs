//! Requests that overlap, and whose blocks still come out in order.
//!
//! One request at a time would spend most of its time waiting for the node. An [`Order`] asks for a run of blocks,
//! and several are in flight, each sized by the replies before it. If the order for blocks 100 to 199 brings only
//! 40, the rest is ordered again at the front of the queue. Blocks thus come out in the order of their numbers,
//! without a gap.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chainsink_engine::{Request, Stop};

use super::client::Head;
use super::window::IN_FLIGHT;

const FIRST_BLOCKS: u32 = 32;

#[derive(Clone, Default)]
pub struct Order {
    pub first: u32,
    pub count: u32,
    /// The blocks and their sizes in the log, if only their virtual operations are wanted.
    pub blocks: Vec<(Vec<u8>, usize)>,
    /// Where the node stood, if the blocks come from it.
    pub head: Option<Head>,
}

#[derive(Default)]
pub struct Delivery {
    pub blocks: Vec<Vec<u8>>,
    pub reply_bytes: usize,
    /// The most blocks that the node can bear in one order just now.
    pub most_blocks: u32,
}

type FillOrder = dyn Fn(&Order, &Stop) -> Result<Delivery> + Send + Sync;

struct PendingOrder {
    order: Arc<Order>,
    delivery: Request<Delivery>,
}

pub struct Orders {
    fill: Arc<FillOrder>,
    placed: VecDeque<PendingOrder>,
    delivered: VecDeque<(Vec<u8>, usize)>,
    /// How many blocks are likely to take `target_bytes` in replies.
    count: u32,
    /// How many orders may be in flight. It falls if single blocks take more than `target_bytes`.
    in_flight: usize,
    target_bytes: usize,
}

impl Orders {
    pub fn new(target_bytes: usize, fill: Arc<FillOrder>) -> Self {
        let (placed, delivered) = Default::default();
        Self { fill, placed, delivered, count: FIRST_BLOCKS, in_flight: IN_FLIGHT, target_bytes }
    }

    /// If another order may be placed, the most blocks and bytes that it should have.
    pub fn room(&self) -> Option<(u32, usize)> {
        (self.placed.len() < self.in_flight).then_some((self.count, self.target_bytes))
    }

    pub fn is_empty(&self) -> bool {
        self.placed.is_empty() && self.delivered.is_empty()
    }

    pub fn cancel(&mut self) {
        self.placed.clear();
        self.delivered.clear();
    }

    pub fn place(&mut self, order: Order) -> Result<()> {
        let placed = self.start(Arc::new(order))?;
        self.placed.push_back(placed);
        Ok(())
    }

    /// Gives up the requests that are under way, and places the same orders again.
    pub fn start_again(&mut self) -> Result<()> {
        let orders: Vec<_> = self.placed.drain(..).map(|placed| placed.order).collect();
        self.placed = orders.into_iter().map(|order| self.start(order)).collect::<Result<_>>()?;
        Ok(())
    }

    fn start(&self, order: Arc<Order>) -> Result<PendingOrder> {
        let (fill, shared) = (self.fill.clone(), order.clone());
        Ok(PendingOrder { order, delivery: Request::start(move |stop| fill(&shared, stop))? })
    }

    /// The next block and its size in the log, if it comes in time. An order that brings nothing cancels all.
    pub fn next(&mut self, wait: Duration) -> Result<Option<(Vec<u8>, usize)>> {
        if let Some(block) = self.delivered.pop_front() {
            return Ok(Some(block));
        }
        let Some(oldest) = self.placed.pop_front() else { return Ok(None) };
        let Some(Delivery { blocks, reply_bytes, most_blocks }) = oldest.delivery.answer(wait)? else {
            self.placed.push_front(oldest);
            return Ok(None);
        };
        let count = blocks.len();
        if count == 0 {
            self.cancel();
            return Ok(None);
        }
        let fitting = (self.target_bytes * count / reply_bytes.max(1)).min(4 * self.count as usize);
        self.count = (fitting as u32).min(most_blocks).max(1);
        let bytes = reply_bytes + blocks.iter().map(Vec::len).sum::<usize>();
        self.in_flight = (2 * IN_FLIGHT * self.target_bytes * count / bytes).clamp(1, IN_FLIGHT);
        let mut order = Arc::unwrap_or_clone(oldest.order);
        let sizes = order.blocks.drain(..count.min(order.blocks.len())).map(|(_, size)| size);
        self.delivered.extend(blocks.into_iter().zip(sizes.chain(std::iter::repeat(0))));
        (order.first, order.count) = (order.first + count as u32, order.count - count as u32);
        if order.count > 0 {
            let rest = self.start(Arc::new(order))?;
            self.placed.push_front(rest);
        }
        Ok(self.delivered.pop_front())
    }
}
