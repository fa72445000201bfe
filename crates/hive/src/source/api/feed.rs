//! What the engine's polling feed asks of a Hive node: its head, its word on forks, and runs of blocks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow, ensure};
use chainsink_engine::{
    Absence, Compare, Fetched, Hash, Hint, NodeHead, Point, PolledNode, Remedy, Unusable,
};

use super::ApiNode;
use super::client::Head;
use super::orders::{Order, Orders};
use crate::execution;
use crate::protocol::block::{Header, widen};
use crate::source::DEEPEST_FORK;

const BLOCK_PERIOD: Duration = Duration::from_secs(3);
/// A node whose head stands for so long has lost the network, and another may do better.
const STALL: Duration = Duration::from_secs(60);

pub struct PolledApiNode {
    node: ApiNode,
    head: Head,
    /// When the node was last asked for its head.
    heard: Instant,
    /// The first block that is not on order.
    unordered: u32,
    orders: Orders,
    block: Vec<u8>,
    is_block_taken: bool,
}

impl PolledApiNode {
    pub fn new(node: ApiNode, head: Head) -> Self {
        let filler = node.clone();
        Self {
            orders: Orders::new(
                node.api.target_bytes(),
                Arc::new(move |order, stop| filler.fill(order, stop)),
            ),
            node,
            head,
            heard: Instant::now(),
            unordered: 1,
            block: Vec::new(),
            is_block_taken: true,
        }
    }

    fn is_irreversible(&self, block: Point) -> bool {
        block.height <= u64::from(self.head.irreversible)
    }

    fn place_orders(&mut self) -> Result<()> {
        while self.unordered <= self.head.number
            && let Some((count, _)) = self.orders.room()
        {
            let first = self.unordered;
            // After a long run of history, the node has moved on. Nothing that a fork can undo is on order yet.
            if (first..first + count).contains(&self.head.irreversible) && self.heard.elapsed() > BLOCK_PERIOD
            {
                let head = self.node.head()?;
                self.heard = Instant::now();
                if head.irreversible > self.head.irreversible {
                    self.head = head;
                }
            }
            let count = count.min(self.head.number + 1 - first);
            self.orders.place(Order { first, count, blocks: Vec::new(), head: Some(self.head) })?;
            self.unordered += count;
        }
        Ok(())
    }
}

impl PolledNode for PolledApiNode {
    const FIRST_HEIGHT: u64 = 1;
    const DEEPEST_FORK: u64 = DEEPEST_FORK;
    const COMPARE: Compare = Compare::AfterAMiss;

    fn poll_period(&self) -> Duration {
        self.node.client().poll_period()
    }

    fn poll(&mut self) -> Result<()> {
        self.head = self.node.head()?;
        self.heard = Instant::now();
        Ok(())
    }

    fn head(&self) -> NodeHead {
        let Head { number, id, irreversible } = self.head;
        NodeHead { height: number.into(), hash: widen(&id), final_height: Some(irreversible.into()) }
    }

    fn check_stall(&self, stood_for: Duration) -> Result<()> {
        ensure!(self.node.is_alone() || stood_for < STALL, "it has had no new block for a minute");
        Ok(())
    }

    fn hash_at(&self, height: u64) -> Result<Option<Hash>> {
        Ok(self.node.id_at(height as u32)?.as_ref().map(widen))
    }

    /// A shorter branch is a stale node's, unless the witnesses have confirmed it.
    fn undoes(&self, lost: Point, absence: Absence, our_tip: Point) -> Result<bool> {
        let is_shorter = u64::from(self.head.number) < our_tip.height;
        Ok(absence == Absence::Replaced && (!is_shorter || self.is_irreversible(lost)))
    }

    fn too_deep(&self, lost: Point) -> Error {
        let hint = "if its chain is the right one, go back to where they part with chainsink rollback";
        let error = anyhow!("its chain lacks {lost}, which is irreversible");
        let error = if self.is_irreversible(lost) { error.context(Unusable) } else { error };
        error.context(Remedy::RollBack).context(Hint(hint.to_owned()))
    }

    fn restart_at(&mut self, height: u64) {
        self.orders.cancel();
        self.unordered = height as u32;
    }

    fn fetch(&mut self, _height: u64, wait: Duration) -> Result<Fetched> {
        self.place_orders()?;
        let Some((block, _)) = self.orders.next(wait)? else {
            return Ok(if self.orders.is_empty() { Fetched::Missing } else { Fetched::NotYet });
        };
        (self.block, self.is_block_taken) = (block, false);
        Ok(Fetched::Block(Header::read(&mut execution::block_of(&self.block)?)?.link()))
    }

    fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        let was_taken = std::mem::replace(&mut self.is_block_taken, true);
        Ok(if was_taken { None } else { Some(&self.block) })
    }

    fn take_byte_count(&mut self) -> u64 {
        self.node.client().received.take()
    }
}
