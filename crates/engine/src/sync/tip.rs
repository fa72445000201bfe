//! Follows nodes: their history without indexes, then the tip through forks.
//!
//! A node that is itself still syncing has a tip too, but it is years old. Indexes that were built there would slow down
//! all the rest of the chain. So history ends only when the last block is young, or has stopped getting younger.

use std::time::Duration;

use anyhow::{Context, Result};
use tracing::info;

use crate::apply::chain::Chain;
use crate::block::name_of;
use crate::follow::follower::{End, FollowMode, Follower};
use crate::follow::probe::Prober;
use crate::follow::recent::RecentBlocks;
use crate::load::ApplyState;
use crate::load::bad_block::BadBlock;
use crate::load::limit::Limit;
use crate::progress::Phase;
use crate::sink::live::{RollbackTarget, roll_back};
use crate::sink::position::{Stage, Stored};
use crate::source::Sources;
use crate::source::backlog::{IndexPolicy, Intake, OLD};
use crate::source::node::NodeSet;
use crate::support::retry::pause;
use crate::support::threads::beside;
use crate::sync::Syncer;

/// A block that fails once will most likely fail again, from any node.
const PAUSE_AFTER_A_BAD_BLOCK: Duration = Duration::from_secs(3);
/// A node with an old tip gets a second to move on for each so many bytes that are stored. The more it would cost to
/// build the indexes in vain, the longer a node may stand still, as it does at the end of an epoch.
const BYTES_FOR_A_SECOND: u64 = 20 * bytesize::MB;
const LONGEST_WAIT_SECONDS: u64 = 600;

impl<'a, C: Chain> Syncer<'a, C> {
    /// Loads from the nodes, if there are any, and stays at their tip. Ends only if they or the height limit say so.
    pub fn follow(&self, sources: Sources<'_>) -> Result<()> {
        let Some(node_set) = sources.nodes else { return Ok(()) };
        Prober::during(node_set, self.stop, |prober| self.follow_with(node_set, sources.index_policy, prober))
    }

    fn follow_with(&self, node_set: &NodeSet, index_policy: IndexPolicy, prober: Prober) -> Result<()> {
        let stored = self.sink.stored()?;
        self.progress.start_at(stored.as_ref().and_then(|stored| stored.position.tip));
        match &stored {
            Some(Stored { stage: Stage::Indexing | Stage::Ready, .. }) => {
                self.sink.build_indexes(self.progress)?
            }
            Some(Stored { horizon: Some(_), position, .. }) => self.sink.drop_horizon(position)?,
            _ => {}
        }
        let recent = self.recent(&stored, node_set.finality)?;
        let mut follower = Follower::new(
            node_set,
            Some(self.sink),
            self.progress,
            FollowMode::History,
            recent,
            self.stop_at_height,
        );
        follower.prober = Some(prober);
        let mut is_loading = stored.is_none_or(|stored| stored.stage == Stage::Loading);
        loop {
            if is_loading && !self.is_at_limit() {
                // A node of another network is refused before the database is named for ours.
                follower.await_node(self.stop)?;
                self.take_blocks(&mut follower, node_set, FollowMode::History)?;
                follower.hang_up();
            }
            if is_loading {
                self.sink.build_indexes(self.progress)?;
            }
            if self.is_at_limit() {
                return self.write_missing_deferred_rows();
            }
            info!("following the chain from {}", name_of(follower.recent.tip()));
            follower.intake = Intake::after(self.sink.block_bytes()?);
            let sink = self.sink;
            let build_late_indexes = |stop: &_| {
                // A run that ends soon would only cut the build off.
                if !node_set.once {
                    sink.build_late_indexes(stop);
                }
            };
            let follow = || self.take_blocks(&mut follower, node_set, FollowMode::Tip(index_policy));
            if beside(self.stop, build_late_indexes, follow)? != Some(End::Backlog) {
                return Ok(());
            }
            self.sink.drop_indexes()?;
            is_loading = true;
        }
    }

    /// Loads from the nodes for as long as their chain extends the one that was applied.
    pub(crate) fn fetch(
        &self,
        node_set: &NodeSet,
        applied: &mut ApplyState<'a, C>,
        limit: Limit,
    ) -> Result<()> {
        let at = &applied.rows.position;
        let recent = RecentBlocks::new(vec![at.tip], at.blocks, node_set.finality, &self.budget.spill_folder);
        self.progress.begin(Phase::Fetching, 0);
        Prober::during(node_set, self.stop, |prober| {
            let mut follower =
                Follower::new(node_set, Some(self.sink), self.progress, FollowMode::BackFill, recent, None);
            follower.prober = Some(prober);
            self.loader().load(&mut follower, applied, limit)
        })
    }

    fn is_at_limit(&self) -> bool {
        let limit = Limit { blocks: None, height: self.stop_at_height };
        limit.is_reached(0, self.progress.report().tip.map(|tip| tip.height))
    }

    pub(crate) fn recent(&self, stored: &Option<Stored>, finality: u64) -> Result<RecentBlocks> {
        let (points, blocks) = match stored {
            Some(Stored { position, .. }) => {
                let oldest = position.tip.map_or(0, |tip| tip.height).checked_sub(finality);
                (self.sink.points_from(oldest)?, position.blocks)
            }
            None => (vec![None], 0),
        };
        let mut recent = RecentBlocks::new(points, blocks, finality, &self.budget.spill_folder);
        if let Some(height) = self.sink.final_height()? {
            recent.make_final(height);
        }
        Ok(recent)
    }

    /// Loads what the follower gives in this mode, and undoes each fork that it reports.
    fn take_blocks(
        &self,
        follower: &mut Follower<'_>,
        node_set: &NodeSet,
        mode: FollowMode,
    ) -> Result<Option<End>> {
        follower.mode = mode;
        let loader = self.loader();
        let phase = if mode == FollowMode::History { Phase::Fetching } else { Phase::Following };
        let mut earlier = None;
        loop {
            // Resuming also forgets the keys of blocks that were undone.
            let mut applied = loader.resume(earlier)?;
            self.progress.begin(phase, 0);
            match (self.load_from(follower, node_set, &mut applied), follower.end) {
                // Even an honest peer passes a block on before it has validated it.
                (Err(error), _)
                    if error.is::<BadBlock>()
                        && !node_set.once
                        && node_set.nodes.iter().any(|node| !node.is_trusted()) =>
                {
                    follower.recent = self.recent(&self.sink.stored()?, node_set.finality)?;
                    follower.leave_node(error, None)?;
                    pause(PAUSE_AFTER_A_BAD_BLOCK, self.stop)?;
                }
                (Ok(()), Some(End::Fork(blocks))) if !self.is_at_limit() => {
                    let position = roll_back(self.sink, RollbackTarget::Blocks(blocks))?
                        .context("the fork's parent is gone")?;
                    self.progress.rolled_back(position.tip);
                }
                (loaded, end) => {
                    loaded.and_then(|()| follower.note_final())?;
                    return Ok(if self.is_at_limit() { None } else { end });
                }
            }
            earlier = Some(applied.state);
        }
    }

    /// Loads until the follower ends. At the end of history, it goes on for as long as the node is catching up itself.
    fn load_from(
        &self,
        follower: &mut Follower<'_>,
        node_set: &NodeSet,
        applied: &mut ApplyState<'a, C>,
    ) -> Result<()> {
        let limit = Limit { blocks: None, height: self.stop_at_height };
        let mut last_age = None;
        loop {
            follower.end = None;
            self.loader().load(follower, applied, limit)?;
            if follower.end != Some(End::History) || node_set.once || self.is_at_limit() {
                return Ok(());
            }
            let is_catching_up = |age: &Duration| *age > OLD && last_age.is_none_or(|last| *age < last);
            let Some(age) = self.sink.tip_age()?.filter(is_catching_up) else { return Ok(()) };
            if last_age.replace(age).is_none() {
                info!("the node's tip is old, so the indexes wait for as long as the node is catching up");
            }
            follower.hang_up();
            let seconds = (self.sink.block_bytes()? / BYTES_FOR_A_SECOND).clamp(1, LONGEST_WAIT_SECONDS);
            pause(Duration::from_secs(seconds), self.stop)?;
        }
    }
}
