//! Keeps up with a node that must be asked: where its chain leaves ours, then its next blocks.

use std::collections::VecDeque;
use std::io::{Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use chainsink_engine::{Feed, News, Overlap, Point, Unusable, WithHint, overlap};
use tempfile::SpooledTempFile;

use super::download::{Downloader, Session};
use super::{BLOCKS_IN_FLIGHT, DEEPEST_FORK, RpcNode};
use crate::chain::link;
use crate::hash::{Hash, reversed};
use crate::piece::{Cutter, TooLarge};

const POLL_PERIOD: Duration = Duration::from_millis(100);
/// A node that is behind may reject our next block without moving its tip. Asking it that is costly.
const RECHECK_PERIOD: Duration = Duration::from_secs(2);

/// `None` if the node's chain no longer reaches that height.
type Download = Result<Option<SpooledTempFile>>;

pub struct NodeFeed {
    node: RpcNode,
    session: Arc<Session>,
    /// Our last blocks, oldest first.
    ours: VecDeque<Point>,
    node_height: u64,
    /// The node's tip when we last said that it has nothing for us.
    idle_at: Option<Hash>,
    compared: Instant,
    /// Heights that are still to be asked for.
    wanted: Range<u64>,
    downloads: VecDeque<Receiver<Download>>,
    block: Option<Cutter<SpooledTempFile>>,
    piece: Vec<u8>,
}

impl NodeFeed {
    pub fn new(node: RpcNode, known: &[Option<Point>], node_height: u64) -> Self {
        Self {
            node,
            session: Arc::default(),
            ours: known.iter().rev().flatten().copied().collect(),
            node_height,
            idle_at: None,
            compared: Instant::now(),
            wanted: 0..0,
            downloads: VecDeque::new(),
            block: None,
            piece: Vec::new(),
        }
    }

    fn next_height(&self) -> u64 {
        self.ours.back().map_or(0, |tip| tip.height + 1)
    }

    /// `None` if there are blocks to get.
    fn compare_chains(&mut self, wait: Duration) -> Result<Option<News<'static>>> {
        let best = self.node.best_hash()?;
        let is_due = self.next_height() > self.node_height.saturating_add(1)
            && self.compared.elapsed() > RECHECK_PERIOD;
        if self.idle_at == Some(best) && !is_due {
            std::thread::sleep(wait.min(POLL_PERIOD));
            return Ok(Some(News::Nothing));
        }
        (self.idle_at, self.compared) = (None, Instant::now());
        self.node_height = self.node.height_of(&best)?.context("it lacks its own tip")?;
        let hash_at = |height| Ok(self.node.hash_at(height)?.as_ref().map(reversed));
        let Overlap { reached, kept } =
            overlap(&self.ours, self.node_height, hash_at)?.context("its chain has just become shorter")?;
        if kept == 0 && reached > 0 {
            let error = anyhow!(
                "its chain lacks {}, and chainsink does not go back past a snapshot, or {DEEPEST_FORK} blocks",
                self.ours[0]
            );
            return Err(error.context(Unusable)).hint(
                "if its chain is the right one, go back to where they part with chainsink rollback, \
                 or start from another snapshot with --resync-from-genesis",
            );
        }
        // A node that is only behind undoes nothing.
        if let Some(lost) = self.ours.get(kept).filter(|_| kept > 0)
            && (kept < reached || self.node.rejects(lost.height, &reversed(&lost.hash))?)
        {
            self.ours.truncate(kept);
            return Ok(Some(News::Back(self.ours[kept - 1])));
        }
        self.wanted = self.next_height()..self.node_height.saturating_add(1);
        self.idle_at = self.wanted.is_empty().then_some(best);
        Ok(self.idle_at.map(|_| News::AtTip))
    }

    fn start_downloads(&mut self) {
        for height in self.wanted.by_ref().take(BLOCKS_IN_FLIGHT - self.downloads.len()) {
            let (node, session, (sender, receiver)) =
                (self.node.clone(), self.session.clone(), mpsc::channel());
            self.downloads.push_back(receiver);
            std::thread::spawn(move || {
                let (client, asset, spill_folder) =
                    (&node.0.client, node.0.asset.as_ref(), &node.0.budget.spill_folder);
                let downloader = Downloader { client, asset, spill_folder, session: &session };
                sender.send(
                    node.hash_at(height)
                        .and_then(|hash| hash.map(|hash| downloader.block(&hash, height)).transpose()),
                )
            });
        }
    }

    /// Goes over the whole block first, so that no piece is given of one that turns out bad.
    fn check(&self, mut block: SpooledTempFile) -> Result<Cutter<SpooledTempFile>> {
        let (start, height, most) =
            (block.stream_position()?, self.next_height(), self.node.0.budget.item_bytes);
        Cutter::new(&mut block, height, most).and_then(Cutter::check).map_err(|error| {
            let error = error.context(format!("cannot use its block {height}"));
            if error.is::<TooLarge>() { error.context(Unusable) } else { error }
        })?;
        block.seek(SeekFrom::Start(start))?;
        let cutter = Cutter::new(block, height, most)?;
        ensure!(self.node.0.network.has_work(&cutter.header), "its block {height} lacks its proof of work");
        self.node.0.network.check_block(height, &cutter.header.hash).context(Unusable)?;
        Ok(cutter)
    }
}

impl Drop for NodeFeed {
    fn drop(&mut self) {
        self.session.ended.cancel();
    }
}

impl Feed for NodeFeed {
    fn next(&mut self, wait: Duration) -> Result<News<'_>> {
        self.block = None;
        if self.downloads.is_empty()
            && self.wanted.is_empty()
            && let Some(news) = self.compare_chains(wait)?
        {
            return Ok(news);
        }
        self.start_downloads();
        let block = match self.downloads[0].recv_timeout(wait) {
            Err(RecvTimeoutError::Timeout) => return Ok(News::Nothing),
            downloaded => downloaded??,
        };
        self.downloads.pop_front();
        self.start_downloads();
        let block = block.map(|block| self.check(block)).transpose()?;
        let header = block.as_ref().map(|block| link(self.next_height(), &block.header));
        let Some(header) = header.filter(|header| header.parent == self.ours.back().map(|tip| tip.hash))
        else {
            // The node has changed its chain meanwhile.
            (self.downloads, self.wanted) = (VecDeque::new(), 0..0);
            std::thread::sleep(wait.min(POLL_PERIOD));
            return Ok(News::Nothing);
        };
        self.block = block;
        self.ours.push_back(header.point);
        self.ours.drain(..self.ours.len().saturating_sub(DEEPEST_FORK as usize + 1));
        Ok(News::Block(header, self.next_piece()?.context("a block has no pieces")?))
    }

    fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        self.piece.clear();
        let has_more = self.block.as_mut().map_or(Ok(false), |block| block.cut(&mut self.piece))?;
        Ok(has_more.then_some(&self.piece))
    }

    fn bytes_arriving(&mut self) -> Option<u64> {
        (!self.downloads.is_empty()).then(|| self.session.received.take())
    }

    fn node_height(&self) -> u64 {
        self.node_height
    }
}
