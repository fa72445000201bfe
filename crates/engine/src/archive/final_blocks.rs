//! Nodes that seem to end at their last final block.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

use crate::{Feed, Live, News, Node, Point, Stop};

/// A block is final if its node says so, and otherwise once it is `Live::finality` blocks below the node's tip.
/// `depth` takes the place of both.
pub fn final_blocks(live: Live, depth: Option<u64>) -> Live {
    let rule = Rule { depth: depth.unwrap_or(live.finality), asks_node: depth.is_none() };
    let nodes = live.nodes.into_iter().map(|node| Box::new(Final { inner: node, rule }) as Box<dyn Node>);
    Live { nodes: nodes.collect(), finality: 0, tip_blocks: 0, thresholds: None, ..live }
}

#[derive(Clone, Copy)]
struct Rule {
    depth: u64,
    asks_node: bool,
}

struct Final<T> {
    inner: T,
    rule: Rule,
}

impl fmt::Display for Final<Box<dyn Node>> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide the node's own method")]
impl Node for Final<Box<dyn Node>> {
    fn connect(&self, known: &[Option<Point>], stop: &Stop) -> Result<Box<dyn Feed>> {
        Ok(Box::new(Final { inner: self.inner.connect(known, stop)?, rule: self.rule }))
    }

    fn is_trusted(&self) -> bool {
        self.inner.is_trusted()
    }

    fn starts_anywhere(&self) -> bool {
        self.inner.starts_anywhere()
    }
}

impl Feed for Final<Box<dyn Feed>> {
    fn next(&mut self, wait: Duration) -> Result<News<'_>> {
        let last = self.node_height();
        Ok(match self.inner.next(wait)? {
            // The block is lost to this feed, but a follower of history ends at the tip.
            News::Block(header, _) if header.point.height > last => News::AtTip,
            news => news,
        })
    }

    fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        self.inner.next_piece()
    }

    fn node_height(&self) -> u64 {
        let said = self.inner.final_height().filter(|_| self.rule.asks_node);
        said.unwrap_or_else(|| self.inner.node_height().saturating_sub(self.rule.depth))
    }

    fn final_height(&self) -> Option<u64> {
        Some(self.node_height())
    }
}
