//! What the engine's polling feed asks of a Bitcoin node: its head, its word on forks, and checked blocks.

use std::collections::VecDeque;
use std::io::{Seek, SeekFrom};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use chainsink_engine::{
    Absence, Compare, Fetched, Hint, NodeHead, Point, PolledNode, Remedy, Request, Unusable,
};
use tempfile::SpooledTempFile;

use super::download::{DownloadState, Downloader};
use super::{BLOCKS_IN_FLIGHT, DEEPEST_FORK, RpcNode};
use crate::chain::link;
use crate::hash::{Hash, reversed};
use crate::piece::{Cutter, TooLarge};

const POLL_PERIOD: Duration = Duration::from_millis(100);

pub struct PolledRpcNode {
    node: RpcNode,
    session: Arc<DownloadState>,
    head: NodeHead,
    /// The first height that has not been requested.
    unrequested: u64,
    /// Each gives `None` if the node's chain no longer reaches its height.
    downloads: VecDeque<Request<Option<SpooledTempFile>>>,
    block: Option<Cutter<SpooledTempFile>>,
    piece: Vec<u8>,
}

impl PolledRpcNode {
    pub fn new(node: RpcNode, node_height: u64) -> Self {
        Self {
            node,
            session: Arc::default(),
            // The first poll gives the hash.
            head: NodeHead { height: node_height, hash: Hash::default(), final_height: None },
            unrequested: 0,
            downloads: VecDeque::new(),
            block: None,
            piece: Vec::new(),
        }
    }

    fn start_downloads(&mut self) -> Result<()> {
        while self.downloads.len() < BLOCKS_IN_FLIGHT && self.unrequested <= self.head.height {
            let (node, session, height) = (self.node.clone(), self.session.clone(), self.unrequested);
            self.downloads.push_back(Request::start(move |stop| {
                let Some(hash) = node.hash_at(height)? else { return Ok(None) };
                let downloader = Downloader {
                    client: &node.0.client,
                    asset: node.0.asset.as_ref(),
                    spill_folder: &node.0.budget.spill_folder,
                    session: &session,
                    stop,
                };
                downloader.block(&hash, height).map(Some)
            })?);
            self.unrequested += 1;
        }
        Ok(())
    }

    /// Goes over the whole block first, so that no piece is given of one that turns out bad.
    fn check(&self, mut block: SpooledTempFile, height: u64) -> Result<Cutter<SpooledTempFile>> {
        let (start, most) = (block.stream_position()?, self.node.0.budget.item_bytes);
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

impl PolledNode for PolledRpcNode {
    const FIRST_HEIGHT: u64 = 0;
    const DEEPEST_FORK: u64 = DEEPEST_FORK;
    const COMPARE: Compare = Compare::BeforeFetching;

    fn poll_period(&self) -> Duration {
        POLL_PERIOD
    }

    fn poll(&mut self) -> Result<()> {
        let best = self.node.best_hash()?;
        if reversed(&best) != self.head.hash {
            let height = self.node.height_of(&best)?.context("it lacks its own tip")?;
            self.head = NodeHead { height, hash: reversed(&best), final_height: None };
        }
        Ok(())
    }

    fn head(&self) -> NodeHead {
        self.head
    }

    fn hash_at(&self, height: u64) -> Result<Option<Hash>> {
        Ok(self.node.hash_at(height)?.as_ref().map(reversed))
    }

    /// A node that is only behind undoes nothing.
    fn undoes(&self, lost: Point, absence: Absence, _our_tip: Point) -> Result<bool> {
        Ok(absence == Absence::Replaced || self.node.rejects(lost.height, &reversed(&lost.hash))?)
    }

    fn too_deep(&self, lost: Point) -> Error {
        let hint = "if its chain is the right one, go back to where they part with chainsink rollback, \
                    or start from another snapshot with --resync-from-genesis";
        anyhow!(
            "its chain lacks {lost}, and chainsink does not go back past a snapshot, or {DEEPEST_FORK} blocks"
        )
        .context(Unusable)
        .context(Remedy::RollBack)
        .context(Hint(hint.to_owned()))
    }

    fn restart_at(&mut self, height: u64) {
        self.downloads.clear();
        self.unrequested = height;
    }

    fn fetch(&mut self, height: u64, wait: Duration) -> Result<Fetched> {
        self.block = None;
        self.start_downloads()?;
        let Some(oldest) = self.downloads.front() else { return Ok(Fetched::Missing) };
        let Some(answer) = oldest.answer(wait)? else { return Ok(Fetched::NotYet) };
        let Some(block) = answer else { return Ok(Fetched::Missing) };
        self.downloads.pop_front();
        self.start_downloads()?;
        let block = self.block.insert(self.check(block, height)?);
        Ok(Fetched::Block(link(height, &block.header)))
    }

    fn next_piece(&mut self) -> Result<Option<&[u8]>> {
        self.piece.clear();
        let Some(block) = &mut self.block else { return Ok(None) };
        if block.cut(&mut self.piece)? {
            return Ok(Some(&self.piece));
        }
        // The block's file may take gigabytes, and the next block may be an hour away.
        self.block = None;
        Ok(None)
    }

    fn take_byte_count(&mut self) -> u64 {
        self.session.received.take()
    }
}
