//! Keeps up with a node that must be asked: where its chain leaves ours, then its next blocks.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use chainsink_engine::{Feed, News, Overlap, Point, Unusable, WithHint, overlap};

use super::ApiNode;
use super::client::Head;
use super::orders::{Order, Orders};
use crate::execution;
use crate::protocol::block::{Header, widen};
use crate::source::DEEPEST_FORK;

const BLOCK_PERIOD: Duration = Duration::from_secs(3);
/// A node whose head stands for so long has lost the network, and another may do better.
const STALL: Duration = Duration::from_secs(60);
/// How often in a row a node may fail to give the blocks that it claims.
const MAX_MISSES: u32 = 8;

pub struct NodeFeed {
    node: ApiNode,
    /// Our last blocks, oldest first.
    ours: VecDeque<Point>,
    head: Head,
    /// When `head` was heard, and when it last changed.
    heard: Instant,
    moved: Instant,
    /// Whether the node had nothing for us at this head.
    is_idle: bool,
    /// The first block that is not on order. `None` until the chains have been compared.
    unordered: Option<u32>,
    orders: Orders,
    misses: u32,
    block: Vec<u8>,
}

impl NodeFeed {
    pub fn new(node: ApiNode, known: &[Option<Point>], head: Head) -> Self {
        let (filler, now) = (node.clone(), Instant::now());
        Self {
            orders: Orders::new(node.api.target_bytes(), Arc::new(move |order, _| filler.fill(order))),
            node,
            ours: known.iter().rev().flatten().copied().collect(),
            head,
            heard: now,
            moved: now,
            is_idle: false,
            unordered: None,
            misses: 0,
            block: Vec::new(),
        }
    }

    fn height(&self) -> u32 {
        self.ours.back().map_or(0, |tip| tip.height as u32)
    }

    /// `None` if there are blocks to get.
    fn compare_chains(&mut self, wait: Duration) -> Result<Option<News<'static>>> {
        if self.is_idle || self.misses > 0 {
            let pause = self.node.client().poll_period().saturating_sub(self.heard.elapsed());
            std::thread::sleep(wait.min(pause));
            if pause > wait {
                return Ok(Some(News::Nothing));
            }
        }
        let head = self.node.head()?;
        self.heard = Instant::now();
        if std::mem::replace(&mut self.head, head) != head {
            self.moved = self.heard;
        } else if self.is_idle {
            ensure!(
                self.node.is_alone() || self.moved.elapsed() < STALL,
                "it has had no new block for a minute"
            );
            return Ok(Some(News::Nothing));
        }
        self.is_idle = false;
        // A longer chain is compared only once one of its blocks has failed to follow ours.
        if (head.number <= self.height() || self.misses > 0)
            && let Some(news) = self.find_fork()?
        {
            return Ok(Some(news));
        }
        self.is_idle = head.number <= self.height();
        self.unordered = (!self.is_idle).then_some(self.height() + 1);
        Ok(self.is_idle.then_some(News::AtTip))
    }

    fn find_fork(&mut self) -> Result<Option<News<'static>>> {
        let head = self.head;
        let hash_at = |height| {
            let number = height as u32;
            let id = if number == head.number { Some(head.id) } else { self.node.id_at(number)? };
            Ok(id.as_ref().map(widen))
        };
        let Some(Overlap { reached, kept }) = overlap(&self.ours, head.number.into(), hash_at)? else {
            return self.miss().map(|()| Some(News::Nothing));
        };
        let Some(&lost) = self.ours.get(kept).filter(|_| kept < reached) else { return Ok(None) };
        let is_settled = u64::from(head.irreversible) >= lost.height;
        if head.number < self.height() && !is_settled {
            // A shorter branch is a stale node's, unless the witnesses have confirmed it.
            return Ok(None);
        } else if kept == 0 {
            let error = anyhow!("its chain lacks {lost}, which is irreversible");
            return Err(if is_settled { error.context(Unusable) } else { error })
                .hint("if its chain is the right one, go back to where they part with chainsink rollback");
        }
        self.ours.truncate(kept);
        Ok(Some(News::Back(self.ours[kept - 1])))
    }

    fn place_orders(&mut self) -> Result<()> {
        while let Some((first, (count, _))) = self.unordered.zip(self.orders.room()) {
            // After a long run of history, the node has moved on. Nothing that a fork can undo is on order yet.
            if (first..first + count).contains(&self.head.irreversible) && self.heard.elapsed() > BLOCK_PERIOD
            {
                let head = self.node.head()?;
                self.heard = Instant::now();
                self.head = if head.irreversible > self.head.irreversible { head } else { self.head };
            }
            let count = count.min(self.head.number + 1 - first);
            self.orders.place(Order { first, count, blocks: Vec::new(), head: Some(self.head) });
            self.unordered = Some(first + count).filter(|&next| next <= self.head.number);
        }
        Ok(())
    }

    /// The node has changed its chain meanwhile, or a stale one has answered.
    fn miss(&mut self) -> Result<()> {
        self.orders.cancel();
        (self.unordered, self.misses) = (None, self.misses + 1);
        ensure!(
            self.misses < MAX_MISSES,
            "it claims block {}, but does not give the next ones",
            self.head.number
        );
        Ok(())
    }
}

impl Feed for NodeFeed {
    fn next(&mut self, wait: Duration) -> Result<News<'_>> {
        if self.orders.is_empty()
            && self.unordered.is_none()
            && let Some(news) = self.compare_chains(wait)?
        {
            return Ok(news);
        }
        self.place_orders()?;
        let Some((block, _)) = self.orders.next(wait)? else {
            return if self.orders.is_empty() { self.miss() } else { Ok(()) }.map(|()| News::Nothing);
        };
        let header = Header::read(&mut execution::block_of(&block)?)?.link();
        if header.parent != self.ours.back().map(|tip| tip.hash) {
            return self.miss().map(|()| News::Nothing);
        }
        (self.block, self.misses) = (block, 0);
        self.ours.push_back(header.point);
        let oldest = header.point.height.min(self.head.irreversible.into());
        let oldest = oldest.max(header.point.height.saturating_sub(DEEPEST_FORK));
        while self.ours.pop_front_if(|ours| ours.height < oldest).is_some() {}
        Ok(News::Block(header, &self.block))
    }

    fn bytes_arriving(&mut self) -> Option<u64> {
        (!self.orders.is_empty()).then(|| self.node.client().received.take())
    }

    fn node_height(&self) -> u64 {
        self.head.number.into()
    }

    fn final_height(&self) -> Option<u64> {
        Some(self.head.irreversible.into())
    }
}
