//! Nodes that give only their final blocks.
//!
//! Nothing in an archive can be undone, so no height that a node merely claims may make a block final. If a peer at
//! block 100 claimed 5,000, its newest blocks would be written, and the next fork would spoil the files. So blocks are
//! held back until enough others have arrived on top of them. A claim only says whether more are worth asking for.
//!
//! Some nodes also name their last final block. That is the verdict of the chain's consensus, which we
//! cannot work out. It is believed once the named block has arrived, and only for the blocks that lead to it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::pending::{Block, Pending};
use crate::block::{Header, Point};
use crate::source::node::{Feed, FeedEvent, Node, NodeSet, TipRule};
use crate::support::error::Stop;

/// The watchdog counts a block as this many bytes, besides its own.
const BYTES_FOR_A_BLOCK: u64 = 5_000;

/// A block is final once `NodeSet::finality` blocks are on top of it, or its node says so. `depth` takes the place of
/// both.
pub fn final_blocks(node_set: NodeSet, depth: Option<u64>, spill_folder: &Path) -> NodeSet {
    let rule = Rule { depth: depth.unwrap_or(node_set.finality), asks_node: depth.is_none() };
    // The blocks outlast a connection, so that none is downloaded twice.
    let pending = Arc::new(Mutex::new(Pending::new(spill_folder)));
    let hold_back = |inner| -> Box<dyn Node> {
        if rule.depth == 0 { inner } else { Box::new(FinalNode { inner, rule, pending: pending.clone() }) }
    };
    let nodes = node_set.nodes.into_iter().map(hold_back).collect();
    NodeSet { nodes, finality: 0, tip_rule: TipRule::NewestBlocks(0), ..node_set }
}

#[derive(Clone, Copy)]
struct Rule {
    depth: u64,
    asks_node: bool,
}

struct FinalNode {
    inner: Box<dyn Node>,
    rule: Rule,
    pending: Arc<Mutex<Pending>>,
}

impl fmt::Display for FinalNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the node's own method")]
impl Node for FinalNode {
    fn connect(&self, known: &[Option<Point>], stop: &Stop) -> Result<Box<dyn Feed>> {
        let mut pending = self.pending.lock();
        pending.start_after(known.first().copied().flatten());
        let known: Vec<_> = pending.points().map(Some).chain(known.iter().copied()).collect();
        Ok(Box::new(FinalFeed {
            inner: self.inner.connect(&known, stop)?,
            rule: self.rule,
            pending: self.pending.clone(),
            confirmed: None,
            held_back_bytes: 0,
            block: None,
            piece: Vec::new(),
        }))
    }

    fn is_trusted(&self) -> bool {
        self.inner.is_trusted()
    }

    fn starts_anywhere(&self) -> bool {
        self.inner.starts_anywhere()
    }
}

struct FinalFeed {
    inner: Box<dyn Feed>,
    rule: Rule,
    pending: Arc<Mutex<Pending>>,
    /// The height of the last block that this node has called final, and that has arrived.
    confirmed: Option<u64>,
    /// What has arrived without being given out, so that the wait for it is not taken for a stall.
    held_back_bytes: u64,
    /// The final block that is being given out, and its current piece.
    block: Option<Block>,
    piece: Vec<u8>,
}

impl FinalFeed {
    fn claimed_final_height(&self) -> Option<u64> {
        if self.rule.asks_node { self.inner.final_height() } else { None }
    }

    /// To be called only when the node has just shown that the pending blocks are on its chain.
    fn confirm(&mut self, tip: Option<Point>) {
        let named = self.claimed_final_height().filter(|&height| tip.is_some_and(|tip| tip.height >= height));
        self.confirmed = self.confirmed.max(named);
    }

    fn pop_final(&self) -> Option<Block> {
        let mut pending = self.pending.lock();
        let buried = pending.tip()?.height.checked_sub(self.rule.depth);
        pending.pop_final(buried.max(self.confirmed)?)
    }

    /// Takes one event from the node. Returns what to report if no block has become final by it.
    fn receive(&mut self, wait: Duration) -> Result<FeedEvent<'static>> {
        let pending = self.pending.clone();
        let mut pending = pending.lock();
        match self.inner.next(wait)? {
            FeedEvent::Block(header, first_piece) => {
                if !pending.go_back(header.parent) {
                    return Ok(FeedEvent::NoCommonPoint);
                }
                check_height(pending.tip(), header)?;
                let mut block = pending.begin(header)?;
                block.add_piece(first_piece)?;
                while let Some(piece) = self.inner.next_piece()? {
                    block.add_piece(piece)?;
                }
                self.held_back_bytes = BYTES_FOR_A_BLOCK + block.bytes();
                pending.push(block);
                self.confirm(pending.tip());
                Ok(FeedEvent::Nothing)
            }
            FeedEvent::Back(to) if pending.go_back(Some(to.hash)) => Ok(FeedEvent::Nothing),
            FeedEvent::Back(_) | FeedEvent::NoCommonPoint => Ok(FeedEvent::NoCommonPoint),
            FeedEvent::AtTip => {
                if pending.tip().is_some_and(|tip| tip.height <= self.inner.node_height()) {
                    self.confirm(pending.tip());
                }
                Ok(FeedEvent::AtTip)
            }
            FeedEvent::Nothing => Ok(FeedEvent::Nothing),
        }
    }
}

/// Depth is told from heights, so a block may not claim more than one above its parent.
fn check_height(parent: Option<Point>, Header { point, .. }: Header) -> Result<()> {
    let follows = |parent: Point| matches!(point.height.checked_sub(parent.height), Some(0 | 1));
    ensure!(parent.is_none_or(follows), "it sent {point}, whose height cannot follow its parent's");
    Ok(())
}

impl Feed for FinalFeed {
    fn next(&mut self, wait: Duration) -> Result<FeedEvent<'_>> {
        self.block = self.pop_final();
        let mut event = FeedEvent::Nothing;
        if self.block.is_none() {
            event = self.receive(wait)?;
            self.block = self.pop_final();
        }
        let Some(header) = self.block.as_ref().map(|block| block.header) else { return Ok(event) };
        self.held_back_bytes = 0;
        Ok(FeedEvent::Block(header, self.next_piece()?.context("a block has no pieces")?))
    }

    fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        let Some(block) = &mut self.block else { return Ok(None) };
        let has_more = block.take_piece(&mut self.piece).context("cannot read a block that was put aside")?;
        Ok(has_more.then_some(&self.piece))
    }

    fn bytes_arriving(&mut self) -> Option<u64> {
        let held_back = std::mem::take(&mut self.held_back_bytes);
        let arriving = self.inner.bytes_arriving();
        if held_back > 0 { Some(held_back + arriving.unwrap_or(0)) } else { arriving }
    }

    /// How far the final blocks reach if the node's claims are true.
    fn node_height(&self) -> u64 {
        self.claimed_final_height().unwrap_or(self.inner.node_height().saturating_sub(self.rule.depth))
    }
}
