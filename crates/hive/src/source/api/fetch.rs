//! Getting a run of blocks and their virtual operations from one node.

use anyhow::{Result, ensure};
use chainsink_engine::{Unusable, WithHint};
use serde_json::json;

use super::client::{Client, MAX_REPLY_BYTES, TooLong};
use super::orders::{Delivery, Order};
use super::{omissions, virtuals};
use crate::execution::{self, Execution};
use crate::network::Network;
use crate::protocol::block::{self, Header};

/// So far below the irreversible block, a lost branch may still be about.
const RECENT_BLOCKS: u32 = 100;

pub struct Fetcher<'a> {
    pub client: &'a Client,
    pub network: Network,
    pub with_virtual_ops: bool,
    /// Of the blocks before this one, only accounts are kept.
    pub first_block: u32,
    /// About the most that a reply may take, unless it is for a single block.
    pub reply_bytes: usize,
}

impl Fetcher<'_> {
    /// Gives as many of the order's first blocks as come at once. None if the node no longer has them.
    pub fn fetch(&self, order: &Order) -> Result<Delivery> {
        let most_blocks = self.client.window.most_blocks();
        let unkept = self.first_block.saturating_sub(order.first);
        let is_unkept = self.with_virtual_ops && unkept > 0;
        let count = order.count.min(if is_unkept { unkept.min(most_blocks) } else { most_blocks });
        let mut delivery = match &order.blocks[..] {
            [] => self.blocks(order.first, count)?,
            known => {
                let blocks = known[..count as usize].iter().map(|(block, _)| block.clone()).collect();
                Delivery { blocks, ..Delivery::default() }
            }
        };
        delivery.most_blocks = most_blocks;
        if delivery.blocks.is_empty() {
            return Ok(delivery);
        }
        let added = match self.with_virtual_ops {
            true => self.add_virtual_ops(order, is_unkept, &mut delivery),
            false => Ok(()),
        };
        if self.is_stale(order, &delivery.blocks)? {
            Ok(Delivery::default())
        } else {
            added.map(|()| delivery)
        }
    }

    fn add_virtual_ops(&self, order: &Order, is_unkept: bool, delivery: &mut Delivery) -> Result<()> {
        if is_unkept && virtuals::add_creations(self.client, order.first, delivery, self.reply_bytes)? {
            return omissions::check_creations(order.head, &delivery.blocks);
        }
        virtuals::add(self.client, order.first, delivery, self.reply_bytes)?;
        omissions::check(self.client, self.network, order.head, &delivery.blocks)
    }

    /// Whether the blocks are of a branch that the node has left, or that a stale node behind a proxy is on.
    fn is_stale(&self, order: &Order, blocks: &[Vec<u8>]) -> Result<bool> {
        let Some((head, last)) = order.head.zip(blocks.last()) else { return Ok(false) };
        let last = Header::read(&mut execution::block_of(last)?)?;
        let is_in_doubt = match last.number == head.number {
            true if last.id() != head.id => return Ok(true),
            // Virtual operations name no block id, so they count only if the node is still on this branch.
            true => self.with_virtual_ops && last.number > head.irreversible,
            // Blocks that are stored as irreversible cannot be undone, so recent ones are checked first.
            false => last.number + RECENT_BLOCKS > head.irreversible || blocks.len() < order.count as usize,
        };
        Ok(is_in_doubt && self.client.id_at(last.number)? != Some(last.id()))
    }

    fn blocks(&self, first: u32, mut count: u32) -> Result<Delivery> {
        let reply = loop {
            let params = json!({"starting_block_num": first, "count": count});
            let most_bytes = if count == 1 { MAX_REPLY_BYTES } else { self.reply_bytes };
            match self.client.call("block_api.get_block_range", params, most_bytes) {
                Err(error) if error.is::<TooLong>() && count > 1 => count = count.div_ceil(4),
                reply => break reply?,
            }
        };
        let (mut blocks, mut packed, mut previous) = (Vec::new(), Vec::new(), None);
        for (json, number) in reply.result()?.get("blocks")?.items()?.zip(first..first + count) {
            packed.clear();
            match block::pack(json, &mut packed) {
                Ok(()) => {}
                Err(_) if !blocks.is_empty() => break,
                Err(error) => {
                    return Err(error.context(format!("cannot use its block {number}")).context(Unusable))
                        .hint(
                            "run this again with a --block-log that has it; \
                               if the chain has changed, upgrade chainsink",
                        );
                }
            }
            let bytes = blocks.push_mut(Vec::new());
            execution::begin(&packed, bytes);
            let block = Execution::read(bytes)?.block;
            ensure!(block.header.number == number, "it sent block {} for {number}", block.header.number);
            let parent = previous.replace(block.header.id());
            ensure!(
                parent.is_none_or(|id| id == block.header.previous),
                "its block {number} does not follow the last"
            );
            block.check_merkle_root(self.network)?;
        }
        Ok(Delivery { blocks, reply_bytes: reply.bytes(), ..Delivery::default() })
    }
}
