//! Keeps an archive in step with its chain: a sink that is only appended to, such as Parquet files.
//!
//! Nothing in it can be undone, so it gets final blocks only. It stays behind the tip by the chain's finality, and a fork
//! that reaches deeper than that is an error.

use std::time::{Duration, Instant};

use anyhow::Result;
use tracing::{info, warn};

use crate::apply::chain::Chain;
use crate::block::{Point, name_of};
use crate::follow::final_blocks::final_blocks;
use crate::follow::follower::{End, FollowMode, Follower};
use crate::follow::recent::RecentBlocks;
use crate::load::limit::Limit;
use crate::load::{ApplyState, Loader};
use crate::progress::{Phase, Progress};
use crate::refuse;
use crate::sink::Sink;
use crate::sink::position::Position;
use crate::source::node::NodeSet;
use crate::source::{History, Located, NoBlocks};
use crate::support::budget::Budget;
use crate::support::error::{Remedy, Stop, WithHint, describe};
use crate::support::retry::pause;

const SHORTEST_POLL: Duration = Duration::from_millis(200);
const LONGEST_POLL: Duration = Duration::from_secs(60);
const AFTER_A_FORK: &str = "use the source that these files came from; if its chain has changed, write to a new folder, with a larger --finality";

pub struct Archiver<'a, C> {
    pub chain: &'a C,
    pub sink: &'a dyn Sink,
    pub budget: &'a Budget,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
    pub stop_at_height: Option<u64>,
    /// How many blocks must be on top of one for it to be final, in place of what the source says.
    pub finality: Option<u64>,
    /// How long blocks from a node are gathered before they are published.
    pub period: Duration,
}

impl<'a, C: Chain> Archiver<'a, C> {
    /// Appends the final blocks of the history, then those of the nodes.
    pub fn sync(&self, history: Option<&dyn History>, node_set: Option<NodeSet>) -> Result<()> {
        let tip = self.sink.stored()?.map(|stored| stored.position.tip);
        match tip {
            None => info!("starting a fresh load from genesis"),
            Some(tip) => info!("the files end at {}: going on with what is new", name_of(tip)),
        }
        self.progress.start_at(tip.flatten());
        let loaded = self.load_all(history, node_set);
        // Whole blocks are kept whatever came after them. Genesis alone may be that of the wrong network.
        if loaded.is_err()
            && self.progress.report().tip.is_some()
            && let Err(error) = self.sink.publish()
        {
            warn!("the last blocks are not published: {}", describe(&error));
        }
        loaded
    }

    fn loader(&self) -> Loader<'a, C> {
        let Self { chain, sink, budget, progress, stop, .. } = *self;
        Loader { chain, sink, budget, progress, stop }
    }

    fn limit(&self) -> Limit {
        Limit { blocks: None, height: self.stop_at_height }
    }

    fn is_at_limit(&self, applied: &ApplyState<'_, C>) -> bool {
        self.limit().is_reached_at(applied.rows.stored_position())
    }

    fn load_all(&self, history: Option<&dyn History>, node_set: Option<NodeSet>) -> Result<()> {
        let loader = self.loader();
        // An interrupted load first ends at its horizon, and only a new look-ahead can go further.
        if let Some(history) = history
            && self.sink.stored()?.is_some_and(|stored| stored.horizon.is_some())
            && let Some(mut applied) = self.load_history(history)?
        {
            loader.take_checkpoint(&mut applied)?;
        }
        let mut applied = match history.map(|history| self.load_history(history)).transpose()? {
            Some(Some(applied)) => applied,
            _ => loader.resume(None)?,
        };
        if let Some(node_set) = node_set
            && !self.is_at_limit(&applied)
        {
            loader.drop_unmet_horizon()?;
            self.follow(final_blocks(node_set, self.finality, &self.budget.spill_folder), &mut applied)?;
        }
        // A load of no blocks commits genesis, if no block has done that.
        loader.load(&mut NoBlocks, &mut applied, Limit::default())?;
        if let Some(stored) = applied.rows.replay_end()
            && !self.is_at_limit(&applied)
        {
            warn!("the source's final blocks end before {}, so nothing is added", name_of(stored.tip));
        }
        loader.take_checkpoint(&mut applied)?;
        self.sink.publish()
    }

    fn load_history(&self, history: &dyn History) -> Result<Option<ApplyState<'a, C>>> {
        let start = self.loader().find_start()?;
        let mut limit = self.limit();
        match history.after(start.tip().as_ref())? {
            Located::Found { .. } => {}
            Located::Behind => return Ok(start.into_restored()),
            Located::Forked => return refuse_fork(start.tip()),
        }
        if let Some(count) = history.count_after(start.tip().as_ref()) {
            let finality = self.finality.unwrap_or(history.finality());
            info!(
                "the newest {finality} blocks of the files are not final, and are left out; --finality sets how many"
            );
            limit.blocks =
                Some(start.position().map_or(0, |start| start.blocks) + count.saturating_sub(finality));
        }
        self.loader().load_history(start, history, limit)
    }

    fn follow(&self, mut node_set: NodeSet, applied: &mut ApplyState<'a, C>) -> Result<()> {
        let Self { sink, progress, period, .. } = *self;
        let loader = self.loader();
        let mut published: Option<Instant> = None;
        // How many nodes have been passed over since the last new block.
        let mut passed_over = 0;
        progress.begin(Phase::Fetching, 0);
        loop {
            let before = applied.rows.position.blocks;
            self.fetch_final_blocks(&node_set, applied)?;
            if node_set.once || self.is_at_limit(applied) {
                return Ok(());
            }
            progress.set_trouble(None);
            if published.is_none() {
                info!("following the final blocks from {}", name_of(applied.rows.position.tip));
                progress.begin(Phase::Following, 0);
                loader.take_checkpoint(applied)?;
            }
            if published.is_none_or(|last| last.elapsed() >= period) {
                sink.publish()?;
                published = Some(Instant::now());
            }
            if applied.checkpoints.is_due(sink) {
                loader.take_checkpoint(applied)?;
            }
            // A node without new blocks may be stuck, so the next gets a turn. After some, the preferred one is first again.
            if applied.rows.position.blocks > before {
                node_set.nodes.rotate_right(std::mem::take(&mut passed_over));
            } else {
                node_set.nodes.rotate_left(1);
                passed_over = (passed_over + 1) % node_set.nodes.len();
            }
            if let Err(stopped) = pause((period / 10).clamp(SHORTEST_POLL, LONGEST_POLL), self.stop) {
                return sink.publish().and_then(|()| loader.take_checkpoint(applied)).and(Err(stopped));
            }
        }
    }

    /// A feed tells how far its node is only as its blocks are taken, so each look is a new connection.
    fn fetch_final_blocks(&self, node_set: &NodeSet, applied: &mut ApplyState<'a, C>) -> Result<()> {
        let Position { blocks, tip, .. } = applied.rows.position;
        let recent = RecentBlocks::new(vec![tip], blocks, 0, &self.budget.spill_folder);
        let mut follower = Follower::new(node_set, None, self.progress, FollowMode::Archive, recent, None);
        self.loader()
            .load(&mut follower, applied, self.limit())
            .replace_hint(Remedy::RollBack, AFTER_A_FORK)?;
        if follower.end != Some(End::History) && !self.is_at_limit(applied) {
            return refuse_fork(applied.rows.position.tip);
        }
        Ok(())
    }
}

fn refuse_fork<T>(tip: Option<Point>) -> Result<T> {
    refuse!("the source's chain lacks {}, which was taken as final", name_of(tip); "{AFTER_A_FORK}")
}
