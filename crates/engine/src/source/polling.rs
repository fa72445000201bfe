//! A feed from a node that announces nothing, and must be asked.
//!
//! Such a node answers three questions: which block is your head, which hash do you have at this height, and what is in
//! that block? The feed polls the head. When that moves, it finds where the node's chain leaves ours, and then fetches
//! the blocks after that. If we hold 100, 101a and 102a, and the node's head becomes 103b, the feed gives `Back(100)`,
//! then 101b, 102b and 103b.
//!
//! The node may change its chain between any two answers. So a block is given only if it follows the one before. Any
//! other is a *miss*: the requests that are under way are cancelled, and the chains are compared again.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};

use crate::block::{Hash, Header, Point};
use crate::source::node::{Feed, FeedEvent};

/// A node that is behind may reject our next block without moving its head. Asking it that is costly.
const RECHECK_PERIOD: Duration = Duration::from_secs(2);
/// How often in a row a node may fail to give the blocks that it claims.
const MOST_MISSES: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NodeHead {
    pub height: u64,
    pub hash: Hash,
    /// See [`Feed::final_height`].
    pub final_height: Option<u64>,
}

/// When a chain that is longer than ours is checked for a fork.
#[derive(PartialEq, Eq)]
pub enum Compare {
    /// For blocks that cost far more to fetch than a hash does.
    BeforeFetching,
    /// For a node that gives a hash only with its whole block.
    AfterAMiss,
}

/// Why the node's chain lacks a block of ours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Absence {
    /// It has another block at that height.
    Replaced,
    /// It ends just before that block.
    NotReached,
}

pub enum Fetched {
    /// Its bytes come from [`PolledNode::next_piece`].
    Block(Header),
    NotYet,
    /// The node no longer has the next block.
    Missing,
}

/// One connection to a node. Dropping it cancels its requests.
pub trait PolledNode: Send {
    const FIRST_HEIGHT: u64;
    const DEEPEST_FORK: u64;
    const COMPARE: Compare;

    fn poll_period(&self) -> Duration;

    /// Asks the node for its head.
    fn poll(&mut self) -> Result<()>;

    /// What the node last answered.
    fn head(&self) -> NodeHead;

    /// Fails if a node whose head has stood for so long should be left.
    fn check_stall(&self, _stood_for: Duration) -> Result<()> {
        Ok(())
    }

    fn hash_at(&self, height: u64) -> Result<Option<Hash>>;

    /// Whether the node's word is good enough to undo `lost`, the first of our blocks that it lacks.
    fn undoes(&self, lost: Point, absence: Absence, our_tip: Point) -> Result<bool>;

    /// The error for a chain that lacks even the oldest block that could be undone.
    fn too_deep(&self, lost: Point) -> Error;

    /// Cancels the requests that are under way. The next ones begin at this height.
    fn restart_at(&mut self, height: u64);

    /// Requests blocks up to the head, and waits for the one at `height`, which is the oldest not yet given.
    fn fetch(&mut self, height: u64, wait: Duration) -> Result<Fetched>;

    /// The pieces of the block that was last fetched. There is at least one.
    fn next_piece(&mut self) -> Result<Option<&[u8]>>;

    /// How many bytes of blocks have come since the last call.
    fn take_byte_count(&mut self) -> u64;
}

#[derive(PartialEq, Eq)]
enum Activity {
    Comparing,
    Fetching,
    /// The node has nothing for us at its present head.
    Idle,
}

pub struct PollingFeed<N> {
    node: N,
    /// Our blocks that a fork could undo and the one before them, oldest first.
    ours: VecDeque<Point>,
    activity: Activity,
    misses: u32,
    polled: Instant,
    compared: Instant,
    head_moved: Instant,
}

impl<N: PolledNode> PollingFeed<N> {
    /// `known` is as for [`Node::connect`](crate::Node::connect).
    pub fn new(node: N, known: &[Option<Point>]) -> Self {
        let ours = known.iter().rev().flatten().copied().collect();
        let now = Instant::now();
        Self {
            node,
            ours,
            activity: Activity::Comparing,
            misses: 0,
            polled: now,
            compared: now,
            head_moved: now,
        }
    }

    fn next_height(&self) -> u64 {
        self.ours.back().map_or(N::FIRST_HEIGHT, |tip| tip.height + 1)
    }

    fn has_blocks_for_us(&self) -> bool {
        self.next_height() <= self.node.head().height
    }

    /// Polls the head once that is due, and says whether the chains must be compared.
    fn poll(&mut self, wait: Duration) -> Result<bool> {
        let is_idle = self.activity == Activity::Idle;
        if is_idle || self.misses > 0 {
            let pause = self.node.poll_period().saturating_sub(self.polled.elapsed());
            std::thread::sleep(wait.min(pause));
            if pause > wait {
                return Ok(false);
            }
        }
        let before = self.node.head();
        self.node.poll()?;
        self.polled = Instant::now();
        if self.node.head() != before {
            self.head_moved = self.polled;
        } else if is_idle {
            self.node.check_stall(self.head_moved.elapsed())?;
            let is_behind = self.ours.back().is_some_and(|tip| before.height < tip.height);
            return Ok(is_behind && self.compared.elapsed() > RECHECK_PERIOD);
        }
        Ok(true)
    }

    /// Returns `None` if there are blocks to fetch.
    fn compare_chains(&mut self) -> Result<Option<FeedEvent<'static>>> {
        (self.activity, self.compared) = (Activity::Comparing, Instant::now());
        let assumes_no_fork =
            N::COMPARE == Compare::AfterAMiss && self.misses == 0 && self.has_blocks_for_us();
        if !assumes_no_fork && let Some(event) = self.find_fork()? {
            return Ok(Some(event));
        }
        if !self.has_blocks_for_us() {
            self.activity = Activity::Idle;
            return Ok(Some(FeedEvent::AtTip));
        }
        self.activity = Activity::Fetching;
        self.node.restart_at(self.next_height());
        Ok(None)
    }

    fn find_fork(&mut self) -> Result<Option<FeedEvent<'static>>> {
        let head = self.node.head();
        // Both count our blocks from the oldest: those at heights that the node has, and those on its chain.
        let reached = self.ours.partition_point(|ours| ours.height <= head.height);
        let mut kept = reached;
        while kept > 0 {
            let ours = self.ours[kept - 1];
            let theirs =
                if ours.height == head.height { Some(head.hash) } else { self.node.hash_at(ours.height)? };
            match theirs {
                Some(hash) if hash == ours.hash => break,
                Some(_) => kept -= 1,
                None => return self.miss().map(Some),
            }
        }
        let (Some(&lost), Some(&our_tip)) = (self.ours.get(kept), self.ours.back()) else { return Ok(None) };
        let absence = if kept < reached { Absence::Replaced } else { Absence::NotReached };
        if reached == 0 || !self.node.undoes(lost, absence, our_tip)? {
            return Ok(None);
        }
        if kept == 0 {
            return Err(self.node.too_deep(lost));
        }
        self.ours.truncate(kept);
        Ok(Some(FeedEvent::Back(self.ours[kept - 1])))
    }

    /// The node has changed its chain meanwhile, or a stale one behind its proxy has answered.
    fn miss(&mut self) -> Result<FeedEvent<'static>> {
        self.node.restart_at(self.next_height());
        self.activity = Activity::Comparing;
        self.misses += 1;
        let claimed = self.node.head().height;
        ensure!(self.misses < MOST_MISSES, "it claims block {claimed}, but does not give the next ones");
        Ok(FeedEvent::Nothing)
    }

    fn append(&mut self, tip: Point) {
        self.ours.push_back(tip);
        let final_height = self.node.head().final_height.unwrap_or(0).min(tip.height);
        let oldest = final_height.max(tip.height.saturating_sub(N::DEEPEST_FORK));
        self.ours.drain(..self.ours.partition_point(|ours| ours.height < oldest));
        self.misses = 0;
        if !self.has_blocks_for_us() {
            self.activity = Activity::Comparing;
        }
    }
}

impl<N: PolledNode> Feed for PollingFeed<N> {
    fn next(&mut self, wait: Duration) -> Result<FeedEvent<'_>> {
        if self.activity != Activity::Fetching {
            if !self.poll(wait)? {
                return Ok(FeedEvent::Nothing);
            }
            if let Some(event) = self.compare_chains()? {
                return Ok(event);
            }
        }
        match self.node.fetch(self.next_height(), wait)? {
            Fetched::NotYet => Ok(FeedEvent::Nothing),
            Fetched::Block(header) if header.parent == self.ours.back().map(|tip| tip.hash) => {
                self.append(header.point);
                Ok(FeedEvent::Block(header, self.node.next_piece()?.context("a block has no pieces")?))
            }
            Fetched::Block(_) | Fetched::Missing => self.miss(),
        }
    }

    fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        self.node.next_piece()
    }

    fn bytes_arriving(&mut self) -> Option<u64> {
        (self.activity == Activity::Fetching).then(|| self.node.take_byte_count())
    }

    fn node_height(&self) -> u64 {
        self.node.head().height
    }

    fn final_height(&self) -> Option<u64> {
        self.node.head().final_height
    }
}
