//! A source that stays with whichever node works, and ends when a better chain needs a rollback.
//!
//! The pipeline only ever appends. So when a fork wins, the follower ends its stream of blocks and says how far to go back.
//! Its caller lets the pipeline commit what it has, rolls the sink back, and reads from the same follower again, which then
//! gives the winner's blocks. Within one stream, each block follows the one before.

use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use tracing::{info, warn};

use super::probe::{Probe, Prober};
use super::recent::{RecentBlocks, Verdict};
use crate::progress::Progress;
use crate::sink::live::LiveSink;
use crate::source::backlog::{Backlog, IndexPolicy, Intake, OLD};
use crate::source::failover::{Failover, IF_NO_NODE_ANSWERS};
use crate::source::node::{Feed, FeedEvent, Node, NodeSet, TipRule, Unusable};
use crate::source::watchdog::Watchdog;
use crate::source::{RawBlocks, Source};
use crate::support::error::{Hint, Remedy, Stop, Stopped, WithHint, check_stop, describe};
use crate::support::retry::Backoff;

/// How long a node may be quiet before the blocks so far are committed.
const PATIENCE: Duration = Duration::from_millis(200);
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

/// What a follower is for, which decides where it ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FollowMode {
    /// It ends before the blocks that count as the tip.
    History,
    /// It stays at the tip and decides between forks. It ends for a backlog for which this policy drops indexes.
    Tip(IndexPolicy),
    /// It ends at the tip, or where the chains part, since another follower decides between forks.
    BackFill,
    /// It ends after the last final block, or where the chains part, since nothing can be undone.
    Archive,
}

impl FollowMode {
    fn ends_with_history(self) -> bool {
        matches!(self, Self::History | Self::Archive)
    }

    fn decides_forks(self) -> bool {
        matches!(self, Self::History | Self::Tip(_))
    }
}

pub struct Follower<'a> {
    node_set: &'a NodeSet,
    /// It is told how far the node is, and what has become final.
    sink: Option<&'a dyn LiveSink>,
    progress: &'a Progress,
    pub recent: RecentBlocks,
    pub mode: FollowMode,
    pub end: Option<End>,
    stop_at_height: u64,
    /// Up to where a node has called our blocks final.
    final_height: Option<u64>,
    failover: Failover,
    /// How many blocks this node has added to our chain.
    taken: u64,
    pub(crate) intake: Intake,
    feed: Option<Box<dyn Feed>>,
    /// The feed may have more pieces of its last block.
    in_block: bool,
    /// What each node did last, if that will not pass by itself.
    faults: Vec<Option<NodeFault>>,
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
pub enum NodeFault {
    Behind,
    Unusable,
}

impl<'a> Follower<'a> {
    pub fn new(
        node_set: &'a NodeSet,
        sink: Option<&'a dyn LiveSink>,
        progress: &'a Progress,
        mode: FollowMode,
        mut recent: RecentBlocks,
        stop_at_height: Option<u64>,
    ) -> Self {
        recent.starts_anywhere = node_set.nodes.iter().all(|node| node.starts_anywhere());
        Self {
            node_set,
            sink,
            progress,
            recent,
            mode,
            end: None,
            stop_at_height: stop_at_height.unwrap_or(u64::MAX),
            final_height: None,
            failover: Failover::default(),
            taken: 0,
            intake: Intake::default(),
            feed: None,
            in_block: false,
            faults: vec![None; node_set.nodes.len()],
            backoff: Backoff::default(),
            watchdog: Watchdog::new(node_set.nodes.len(), node_set.once),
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
        let node = self.node();
        let connected = node.connect(&self.recent.all().map(|(_, point)| point).collect::<Vec<_>>(), stop);
        self.watchdog.waited(began.elapsed());
        match connected {
            Ok(feed) => {
                if self.mode.decides_forks() {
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
    pub fn leave_node(&mut self, error: Error, fault: Option<NodeFault>) -> Result<()> {
        if error.is::<Stopped>() {
            return Err(error);
        }
        let ordinal = self.failover.node();
        self.faults[ordinal] = if error.is::<Unusable>() { Some(NodeFault::Unusable) } else { fault };
        let error = error.context(self.node().to_string());
        if self.faults.iter().all(|fault| *fault == Some(NodeFault::Unusable)) {
            return Err(error);
        }
        let is_last = self.is_on_last_node();
        self.watchdog.failed();
        let has_answered = self.progress.report().node_height.is_some();
        if self.node_set.once && is_last && (!has_answered || self.watchdog.should_give_up()) {
            return Err(error).hint(IF_NO_NODE_ANSWERS);
        }
        if self.node_set.once && self.faults.iter().all(Option::is_some) {
            self.end = Some(End::Tip);
        }
        self.report(describe(&error));
        self.failover.change(ordinal, (ordinal + 1) % self.node_set.nodes.len());
        self.on_other_node();
        if is_last {
            self.backoff.failed();
        }
        Ok(())
    }

    fn node(&self) -> &'a dyn Node {
        &*self.node_set.nodes[self.failover.node()]
    }

    fn is_on_last_node(&self) -> bool {
        self.failover.node() + 1 == self.node_set.nodes.len()
    }

    fn on_other_node(&mut self) {
        self.hang_up();
        self.taken = 0;
    }

    /// Goes back to a node that was named before the present one, if a probe has found that it serves again.
    fn return_to_preferred_node(&mut self) {
        let (Some(prober), Some(feed), node @ 1..) = (&mut self.prober, &self.feed, self.failover.node())
        else {
            return;
        };
        let probe = Probe { node, node_height: feed.node_height(), tip: self.recent.tip() };
        if let Some(ordinal) = prober.poll(&self.failover, probe)
            && self.failover.go_back_to(ordinal)
        {
            info!("going back to {}, which serves again", self.node());
            self.on_other_node();
            self.watchdog.changed_connection();
        }
    }

    /// Called when no block has come in time.
    fn on_silence(&mut self) -> Result<()> {
        if self.watchdog.should_leave() {
            return self.leave_node(Watchdog::complaint(), None);
        }
        // An earlier failure that is still on show explains a shortfall better.
        let is_unexplained = self.watchdog.is_slow() && self.progress.report().trouble.is_none();
        if is_unexplained || self.watchdog.is_connection_slow() {
            self.report(format!("{}: {}", self.node(), Watchdog::complaint()));
        }
        self.heartbeat()
    }

    fn report(&self, trouble: String) {
        if self.progress.set_trouble(Some(trouble.clone())) {
            warn!("{trouble}");
        }
    }

    fn all_is_well(&mut self) {
        self.faults[self.failover.node()] = None;
        self.backoff = Backoff::default();
        self.watchdog.worked();
        if !self.watchdog.is_slow() {
            self.progress.set_trouble(None);
        }
    }

    /// While nothing is written, a lost database would otherwise go unnoticed.
    fn heartbeat(&mut self) -> Result<()> {
        if let Some(sink) = self.sink
            && self.last_heartbeat.elapsed() >= HEARTBEAT
        {
            sink.heartbeat(self.progress.report().node_height)?;
            self.note_final()?;
            self.last_heartbeat = Instant::now();
        }
        Ok(())
    }

    /// Blocks become final while none is added, too.
    pub fn note_final(&self) -> Result<()> {
        match (self.sink, self.final_height) {
            (Some(sink), Some(height)) => sink.note_final(height),
            _ => Ok(()),
        }
    }

    /// Only while our tip is on the node's chain does its word apply to our blocks.
    fn take_final_height(&mut self) {
        let height = self.feed.as_ref().and_then(|feed| feed.final_height()).min(Some(self.height()));
        if height.is_some_and(|height| self.recent.make_final(height)) {
            self.final_height = self.final_height.max(height);
        }
    }

    /// How many final blocks are still to come, if those are what counts as history.
    fn final_backlog(&self) -> Option<u64> {
        let TipRule::NotFinal { .. } = self.node_set.tip_rule else { return None };
        let height = self.feed.as_ref()?.final_height()?;
        Some(height.min(self.stop_at_height).saturating_sub(self.height()))
    }

    /// Whether we are within so many blocks of the node's tip.
    fn is_within(&self, blocks: u64) -> bool {
        self.feed.as_ref().is_some_and(|feed| self.height().saturating_add(blocks) >= feed.node_height())
    }

    fn has_all_history(&self) -> bool {
        match self.node_set.tip_rule {
            TipRule::NewestBlocks(blocks) => self.is_within(blocks),
            TipRule::NotFinal { .. } => self.final_backlog().map_or(self.is_within(0), |blocks| blocks == 0),
        }
    }

    fn commits_each_block(&self) -> bool {
        let TipRule::NotFinal { also_newest } = self.node_set.tip_rule else { return false };
        self.final_backlog() == Some(0) || (!self.mode.ends_with_history() && self.is_within(also_newest))
    }

    /// A node's claim to be far ahead counts only once it has shown more blocks than a fork could have, unless the
    /// chain's consensus calls them final.
    fn blocks_ahead(&self) -> u64 {
        if let Some(ahead) = self.final_backlog() {
            return ahead;
        }
        let node_height = self.feed.as_ref().map_or(0, |feed| feed.node_height());
        let ahead = node_height.min(self.stop_at_height).saturating_sub(self.height());
        if self.taken.min(ahead) > self.node_set.finality { ahead } else { 0 }
    }

    /// Whether so much is still to come that the indexes should go. It may ask the sink, so no block may be under way.
    fn is_far_behind(&mut self) -> Result<bool> {
        let (FollowMode::Tip(policy), Some(sink), 1..) = (self.mode, self.sink, self.taken) else {
            return Ok(false);
        };
        let (ahead, once) = (self.blocks_ahead(), self.node_set.once);
        let backlog = match policy {
            IndexPolicy::AboveBlocks(_) => Some(Backlog::Blocks { ahead, stored: self.recent.held() }),
            // A run that ends at the node's tip gets no more than the node announces.
            IndexPolicy::WhenMostIsAhead => {
                self.intake.weigh(ahead, || Ok(!once && sink.tip_age()? > Some(OLD)))?
            }
        };
        Ok(backlog.is_some_and(|backlog| policy.drops_indexes(backlog)))
    }

    fn behind(&self, node_height: u64) -> Error {
        anyhow!(
            "it is at block {node_height}, and the database at {}; nothing is undone for that",
            self.height()
        )
    }

    /// The node's chain and ours part further back than a fork may go.
    fn on_no_common_point(&mut self, node_height: u64) -> Result<()> {
        if !self.mode.decides_forks() && self.is_on_last_node() {
            self.end = Some(End::Tip);
            return Ok(());
        } else if node_height <= self.height() || !self.mode.decides_forks() {
            return self.leave_node(self.behind(node_height), Some(NodeFault::Behind));
        }
        let error =
            anyhow!("its chain parts from the database's more than {} blocks back", self.node_set.finality);
        let hint = "if its chain is the right one, go back to where they part with chainsink rollback";
        self.leave_node(
            error.context(Unusable).context(Remedy::RollBack).context(Hint(hint.to_owned())),
            None,
        )
    }

    fn on_block(&mut self, node_height: u64) {
        // A node that always needs a moment for its newest blocks may keep up, and yet never be at its tip.
        let has_grown = std::mem::replace(&mut self.node_height_at_last_block, node_height) < node_height;
        if has_grown && !self.node_set.once && node_height.saturating_sub(self.height()) <= NEAR_TIP_BLOCKS {
            self.watchdog.caught_up();
        }
        self.all_is_well();
        self.take_final_height();
        self.taken += 1;
    }

    fn on_tip(&mut self, node_height: u64) -> Result<()> {
        self.has_reached_tip = true;
        if node_height >= self.height() {
            self.watchdog.caught_up();
            self.all_is_well();
            self.take_final_height();
            self.end = match self.mode {
                FollowMode::History | FollowMode::Archive => Some(End::History),
                FollowMode::Tip(_) if !self.node_set.once => None,
                FollowMode::Tip(_) | FollowMode::BackFill => Some(End::Tip),
            };
        } else if self.node_set.once || self.node_set.nodes.len() > 1 {
            self.leave_node(self.behind(node_height), Some(NodeFault::Behind))?;
        } else {
            self.report(format!("{}: {}", self.node(), self.behind(node_height)));
        }
        Ok(())
    }

    /// Takes one event of the feed. Says whether more is likely to follow at once.
    fn step(&mut self, blocks: &mut RawBlocks) -> Result<bool> {
        self.return_to_preferred_node();
        if self.mode.ends_with_history() && self.has_all_history() {
            self.end = Some(End::History);
            return Ok(false);
        }
        if self.is_far_behind()? {
            self.end = Some(End::Backlog);
            return Ok(false);
        }
        let ours = self.height();
        let wins_ties = self.node().is_trusted();
        let Some(feed) = &mut self.feed else { return Ok(false) };
        let is_idle = self.has_reached_tip && feed.node_height() <= ours;
        let began = Instant::now();
        let event = feed.next(PATIENCE);
        if !is_idle {
            self.watchdog.waited(began.elapsed());
        }
        let verdict = match event {
            Ok(FeedEvent::Block(header, bytes)) => {
                self.watchdog.received(1, bytes.len() as u64);
                self.recent.weigh(header, bytes, wins_ties).inspect(|verdict| {
                    if *verdict == Verdict::Extends {
                        self.intake.add(1, bytes.len() as u64);
                        blocks.push(bytes);
                    }
                })
            }
            Ok(FeedEvent::Back(to)) => Ok(self.recent.go_back(to)),
            Ok(FeedEvent::NoCommonPoint) => Ok(Verdict::TooDeep),
            Ok(FeedEvent::Nothing) => {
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
            Ok(FeedEvent::AtTip) => {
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
        self.feed.as_ref().is_some_and(|feed| self.height() < feed.node_height())
            && !self.commits_each_block()
    }
}

impl Source for Follower<'_> {
    fn is_at_fork(&self) -> bool {
        matches!(self.end, Some(End::Fork(_)))
    }

    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        while (self.end.is_none() || self.in_block) && !blocks.flush && blocks.bytes.len() < bytes {
            check_stop(stop)?;
            if self.in_block
                && let Some(feed) = &mut self.feed
            {
                let piece = feed.next_piece()?;
                self.in_block = piece.is_some();
                if let Some(piece) = piece {
                    self.watchdog.received(0, piece.len() as u64);
                    self.intake.add(0, piece.len() as u64);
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
