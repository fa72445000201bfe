//! A source that stays with whichever node works, and ends when a better chain needs a rollback.

use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use tracing::{info, warn};

use super::probe::{Probe, Prober};
use super::recent::{Recent, Verdict};
use crate::backoff::Backoff;
use crate::failover::IF_NO_NODE_ANSWERS;
use crate::sync::is_worth_dropping_indexes;
use crate::{
    Feed, Hint, Live, News, Progress, RawBlocks, Sink, Source, Stop, Stopped, Unusable, Watchdog, WithHint,
    check_stop, describe,
};

/// How long a node may be quiet before the blocks so far are committed.
const PATIENCE: Duration = Duration::from_millis(200);
/// Fewer blocks than this are quick to add whatever indexes there are.
const LARGE_BACKLOG_BLOCKS: u64 = 50_000;
/// So near to the tip of a chain that grows, the chain sets the pace, and not the node.
const NEAR_TIP_BLOCKS: u64 = 100;
const HEARTBEAT: Duration = Duration::from_secs(1);

/// Why the source ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// All after this many blocks must be undone; then the source goes on.
    Fork(u64),
    /// The next blocks are not final.
    History,
    /// So much is still to come that it should be loaded as history.
    Backlog,
    Tip,
}

pub struct Follower<'a> {
    live: &'a Live,
    sink: &'a dyn Sink,
    progress: &'a Progress,
    pub recent: Recent,
    /// End before the blocks that a fork could undo.
    pub history_only: bool,
    /// End at the tip, or where the chains part: another follower decides between forks.
    pub is_catching_up: bool,
    pub end: Option<End>,
    stop_at_height: u64,
    /// Up to where a node has called our blocks final.
    final_height: Option<u64>,
    node: usize,
    /// How many blocks this node has added to our chain.
    taken: u64,
    feed: Option<Box<dyn Feed>>,
    /// The feed may have more pieces of its last block.
    in_block: bool,
    /// What each node did last, if that will not pass by itself.
    lasting: Vec<Option<Lasting>>,
    backoff: Backoff,
    watchdog: Watchdog,
    /// The node has sent all that it had, so it may be silent until it claims more.
    has_reached_tip: bool,
    /// What the node claimed when it sent its last block.
    node_height_at_last_block: u64,
    /// Without one, a node is kept for as long as it works.
    pub prober: Option<Prober>,
    last_heartbeat: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lasting {
    Behind,
    Unusable,
}

impl<'a> Follower<'a> {
    pub fn new(
        live: &'a Live,
        sink: &'a dyn Sink,
        progress: &'a Progress,
        mut recent: Recent,
        stop_at_height: Option<u64>,
    ) -> Self {
        recent.starts_anywhere = live.nodes.iter().all(|node| node.starts_anywhere());
        Self {
            live,
            sink,
            progress,
            recent,
            history_only: false,
            is_catching_up: false,
            end: None,
            stop_at_height: stop_at_height.unwrap_or(u64::MAX),
            final_height: None,
            node: 0,
            taken: 0,
            feed: None,
            in_block: false,
            lasting: vec![None; live.nodes.len()],
            backoff: Backoff::default(),
            watchdog: Watchdog::new(live.nodes.len(), live.once),
            has_reached_tip: false,
            node_height_at_last_block: 0,
            prober: None,
            last_heartbeat: Instant::now(),
        }
    }

    pub fn height(&self) -> u64 {
        self.recent.tip().map_or(0, |tip| tip.height)
    }

    pub fn await_node(&mut self, stop: &Stop) -> Result<()> {
        while self.feed.is_none() {
            self.connect(stop)?;
        }
        Ok(())
    }

    /// A node would give up on us during a long pause.
    pub fn hang_up(&mut self) {
        (self.feed, self.in_block, self.has_reached_tip) = (None, false, false);
    }

    fn connect(&mut self, stop: &Stop) -> Result<()> {
        self.heartbeat()?;
        let began = Instant::now();
        self.backoff.wait(stop)?;
        let node = &self.live.nodes[self.node];
        let connected = node.connect(&self.recent.all().map(|(_, point)| point).collect::<Vec<_>>(), stop);
        self.watchdog.waited(began.elapsed());
        match connected {
            Ok(feed) => {
                if !self.is_catching_up {
                    info!("connected to {node}, which is at block {}", feed.node_height());
                }
                self.progress.node_is_at(feed.node_height());
                self.feed = Some(feed);
                Ok(())
            }
            Err(error) => self.leave_node(error, None),
        }
    }

    /// Moves on to the next node. Fails when none can ever serve, or when `--once` has waited long enough.
    pub fn leave_node(&mut self, error: Error, lasting: Option<Lasting>) -> Result<()> {
        if error.is::<Stopped>() {
            return Err(error);
        }
        self.lasting[self.node] = if error.is::<Unusable>() { Some(Lasting::Unusable) } else { lasting };
        let error = error.context(self.live.nodes[self.node].to_string());
        if self.lasting.iter().all(|lasting| *lasting == Some(Lasting::Unusable)) {
            return Err(error);
        }
        let is_last = self.node + 1 == self.live.nodes.len();
        self.watchdog.failed();
        let has_answered = self.progress.snapshot().node_height.is_some();
        if self.live.once && is_last && (!has_answered || self.watchdog.should_give_up()) {
            return Err(error).hint(IF_NO_NODE_ANSWERS);
        }
        if self.live.once && self.lasting.iter().all(Option::is_some) {
            self.end = Some(End::Tip);
        }
        self.report(describe(&error));
        self.change_node((self.node + 1) % self.live.nodes.len());
        self.backoff.failed(is_last);
        if let Some(prober) = &mut self.prober {
            prober.schedule.node_failed(Instant::now());
        }
        Ok(())
    }

    fn change_node(&mut self, place: usize) {
        self.hang_up();
        (self.node, self.taken) = (place, 0);
    }

    /// Goes back to a node that was named before the present one, if a probe has found that it serves again.
    fn return_to_preferred_node(&mut self) {
        let (Some(prober), Some(feed), 1..) = (&mut self.prober, &self.feed, self.node) else { return };
        let probe = Probe { node: self.node, node_height: feed.node_height(), tip: self.recent.tip() };
        if let Some(place) = prober.poll(probe) {
            info!("going back to {}, which serves again", self.live.nodes[place]);
            self.change_node(place);
            self.watchdog.changed_connection();
        }
    }

    /// Called when no block has come in time.
    fn on_silence(&mut self) -> Result<()> {
        if self.watchdog.should_leave() {
            return self.leave_node(Watchdog::complaint(), None);
        }
        // An earlier failure that is still on show explains a shortfall better.
        let is_unexplained = self.watchdog.is_slow() && self.progress.snapshot().trouble.is_none();
        if is_unexplained || self.watchdog.is_connection_slow() {
            self.report(format!("{}: {}", self.live.nodes[self.node], Watchdog::complaint()));
        }
        self.heartbeat()
    }

    fn report(&self, trouble: String) {
        if self.progress.set_trouble(Some(trouble.clone())) {
            warn!("{trouble}");
        }
    }

    fn all_is_well(&mut self) {
        self.lasting[self.node] = None;
        self.backoff = Backoff::default();
        self.watchdog.worked();
        if !self.watchdog.is_slow() {
            self.progress.set_trouble(None);
        }
    }

    /// While nothing is written, a lost database would otherwise go unnoticed.
    fn heartbeat(&mut self) -> Result<()> {
        if self.last_heartbeat.elapsed() >= HEARTBEAT {
            self.sink.heartbeat(self.progress.snapshot().node_height)?;
            self.note_final()?;
            self.last_heartbeat = Instant::now();
        }
        Ok(())
    }

    /// Blocks become final while none is added, too.
    pub fn note_final(&self) -> Result<()> {
        self.final_height.map_or(Ok(()), |height| self.sink.note_final(height))
    }

    /// Only while our tip is on the node's chain does its word apply to our blocks.
    fn take_final_height(&mut self) {
        let height = self.feed.as_ref().and_then(|feed| feed.final_height()).min(Some(self.height()));
        if height.is_some_and(|height| self.recent.settle(height)) {
            self.final_height = self.final_height.max(height);
        }
    }

    /// How many final blocks are still to come, on a chain with thresholds.
    fn final_backlog(&self) -> Option<u64> {
        let height = self.live.thresholds.and(self.feed.as_ref())?.final_height()?;
        Some(height.min(self.stop_at_height).saturating_sub(self.height()))
    }

    fn is_live(&self) -> bool {
        let near = |feed: &dyn Feed, blocks| self.height().saturating_add(blocks) >= feed.node_height();
        self.live.thresholds.zip(self.feed.as_deref()).is_some_and(|(thresholds, feed)| {
            self.final_backlog() == Some(0) || (!self.history_only && near(feed, thresholds.live))
        })
    }

    fn behind(&self, node_height: u64) -> Error {
        anyhow!(
            "it is at block {node_height}, and the database at {}; nothing is undone for that",
            self.height()
        )
    }

    /// The node's chain and ours part further back than a fork may go.
    fn on_no_common_point(&mut self, node_height: u64) -> Result<()> {
        if self.is_catching_up && self.node + 1 == self.live.nodes.len() {
            self.end = Some(End::Tip);
            return Ok(());
        } else if node_height <= self.height() || self.is_catching_up {
            return self.leave_node(self.behind(node_height), Some(Lasting::Behind));
        }
        let error =
            anyhow!("its chain parts from the database's more than {} blocks back", self.live.finality);
        let hint = "if its chain is the right one, go back to where they part with chainsink rollback";
        self.leave_node(error.context(Unusable).context(Hint(hint.to_owned())), None)
    }

    /// A node's claim to be far ahead counts only once it has shown more blocks than a fork could have.
    fn on_block(&mut self, node_height: u64) {
        // A node that always needs a moment for its newest blocks may keep up, and yet never be at its tip.
        let has_grown = std::mem::replace(&mut self.node_height_at_last_block, node_height) < node_height;
        if has_grown && !self.live.once && node_height.saturating_sub(self.height()) <= NEAR_TIP_BLOCKS {
            self.watchdog.caught_up();
        }
        self.all_is_well();
        self.take_final_height();
        self.taken += 1;
        let backlog = node_height.min(self.stop_at_height).saturating_sub(self.height());
        let is_large = backlog.saturating_add(self.live.finality) >= LARGE_BACKLOG_BLOCKS
            && backlog > self.live.finality;
        let is_history = match self.live.thresholds.zip(self.final_backlog()) {
            Some((thresholds, backlog)) => backlog > thresholds.index,
            None => {
                self.taken > self.live.finality
                    && is_large
                    && is_worth_dropping_indexes(backlog, self.recent.held())
            }
        };
        if !self.history_only && !self.is_catching_up && is_history {
            self.end = Some(End::Backlog);
        }
    }

    fn on_tip(&mut self, node_height: u64) -> Result<()> {
        self.has_reached_tip = true;
        if node_height >= self.height() {
            self.watchdog.caught_up();
            self.all_is_well();
            self.take_final_height();
            self.end = (self.live.once || self.history_only || self.is_catching_up)
                .then_some(if self.history_only { End::History } else { End::Tip });
        } else if self.live.once || self.live.nodes.len() > 1 {
            self.leave_node(self.behind(node_height), Some(Lasting::Behind))?;
        } else {
            self.report(format!("{}: {}", self.live.nodes[self.node], self.behind(node_height)));
        }
        Ok(())
    }

    /// Takes one piece of news. Says whether more is likely to follow at once.
    fn step(&mut self, blocks: &mut RawBlocks) -> Result<bool> {
        self.return_to_preferred_node();
        let (ours, backlog) = (self.height(), self.final_backlog());
        let Some(feed) = &mut self.feed else { return Ok(false) };
        let is_near_tip = ours.saturating_add(self.live.tip_blocks) >= feed.node_height();
        if self.history_only && backlog.map_or(is_near_tip, |blocks| blocks == 0) {
            self.end = Some(End::History);
            return Ok(false);
        }
        let wins_ties = self.live.nodes[self.node].is_trusted();
        let is_idle = self.has_reached_tip && feed.node_height() <= ours;
        let began = Instant::now();
        let news = feed.next(PATIENCE);
        if !is_idle {
            self.watchdog.waited(began.elapsed());
        }
        let verdict = match news {
            Ok(News::Block(header, bytes)) => {
                self.watchdog.received(1, bytes.len() as u64);
                self.recent.weigh(header, bytes, wins_ties).inspect(|verdict| {
                    if *verdict == Verdict::Extends {
                        blocks.push(bytes);
                    }
                })
            }
            Ok(News::Back(to)) => Ok(self.recent.go_back(to)),
            Ok(News::NoCommonPoint) => Ok(Verdict::TooDeep),
            Ok(News::Nothing) => {
                match feed.bytes_arriving() {
                    None if is_idle => return self.heartbeat().map(|()| false),
                    None => {}
                    Some(bytes) => {
                        // A node at its tip owes us the block that it has begun to send.
                        if is_idle {
                            self.watchdog.waited(began.elapsed());
                        }
                        self.watchdog.received(0, bytes);
                    }
                }
                return self.on_silence().map(|()| false);
            }
            Ok(News::AtTip) => {
                let node_height = feed.node_height();
                self.progress.node_is_at(node_height);
                return self.on_tip(node_height).map(|()| false);
            }
            Err(error) => Err(error),
        };
        let node_height = feed.node_height();
        self.progress.node_is_at(node_height);
        match verdict {
            Ok(Verdict::Extends) => {
                self.in_block = true;
                self.on_block(node_height)
            }
            Ok(Verdict::Wait) => {}
            Ok(Verdict::Switch(blocks)) => self.end = Some(End::Fork(blocks)),
            Ok(Verdict::TooDeep) => self.on_no_common_point(node_height)?,
            Err(error) => self.leave_node(error, None)?,
        }
        Ok(self.in_block || self.expects_more())
    }

    fn expects_more(&self) -> bool {
        self.feed.as_ref().is_some_and(|feed| self.height() < feed.node_height()) && !self.is_live()
    }
}

impl Source for Follower<'_> {
    fn is_at_fork(&self) -> bool {
        matches!(self.end, Some(End::Fork(_)))
    }

    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        while (self.end.is_none() || self.in_block) && !blocks.flush && blocks.bytes.len() < bytes {
            check_stop(stop)?;
            if let Some(feed) = self.feed.as_mut().filter(|_| self.in_block) {
                let piece = feed.next_piece()?;
                self.in_block = piece.is_some();
                if let Some(piece) = piece {
                    self.watchdog.received(0, piece.len() as u64);
                    blocks.push(piece);
                }
                blocks.flush = !self.in_block && !self.expects_more();
            } else if self.recent.adopt_next(blocks)? {
                blocks.flush = !self.expects_more();
            } else if self.feed.is_some() {
                blocks.flush = !self.step(blocks)?;
            } else {
                self.connect(stop)?;
            }
        }
        blocks.final_height = self.final_height;
        Ok(())
    }
}
