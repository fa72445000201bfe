//! Following nodes: their history without indexes, then the tip through forks.

mod follower;
mod recent;

use anyhow::{Context, Result};
use tracing::info;

use self::follower::{End, Follower};
pub(crate) use self::recent::Recent;
use crate::load::Limit;
use crate::sync::is_worth_dropping_indexes;
use crate::{Back, Chain, Live, Phase, Stage, Stored, Syncer, roll_back};

/// Fewer blocks than this are quick to add whatever indexes there are.
const LARGE_BACKLOG_BLOCKS: u64 = 50_000;

impl<C: Chain> Syncer<'_, C> {
    /// Loads from the nodes and stays at their tip. Ends only if `live` or the height limit say so.
    pub fn follow(&self, live: &Live) -> Result<()> {
        let stored = self.sink.stored()?;
        self.progress.start_at(stored.as_ref().and_then(|stored| stored.position.tip));
        match &stored {
            Some(Stored { stage: Stage::Indexing | Stage::Ready, .. }) => self.sink.prepare(self.progress)?,
            Some(Stored { horizon: Some(_), position, .. }) => self.sink.drop_horizon(position)?,
            _ => {}
        }
        let mut follower =
            Follower::new(live, self.sink, self.progress, self.recent(&stored, live.finality)?);
        if !self.is_at_limit() {
            let node_height = follower.await_node(self.stop)?.min(self.stop_at_height.unwrap_or(u64::MAX));
            let backlog = node_height.saturating_sub(follower.height());
            let mut is_loading = stored.is_none_or(|stored| stored.stage == Stage::Loading);
            if !is_loading
                && backlog > LARGE_BACKLOG_BLOCKS
                && is_worth_dropping_indexes(backlog, follower.height())
            {
                self.sink.unprepare()?;
                is_loading = true;
            }
            if is_loading {
                follower.history_only = true;
                self.take_blocks(&mut follower, Phase::Fetching)?;
                follower.history_only = false;
                follower.hang_up();
            }
        }
        self.sink.prepare(self.progress)?;
        if !self.is_at_limit() {
            info!("following the chain from {}", crate::name_of(follower.recent.tip()));
            self.take_blocks(&mut follower, Phase::Following)?;
        }
        Ok(())
    }

    fn is_at_limit(&self) -> bool {
        let limit = Limit { blocks: None, height: self.stop_at_height };
        limit.is_reached(0, self.progress.snapshot().tip.map(|tip| tip.height))
    }

    pub(crate) fn recent(&self, stored: &Option<Stored>, finality: u64) -> Result<Recent> {
        let (points, blocks) = match stored {
            Some(Stored { position, .. }) => {
                let oldest = position.tip.map_or(0, |tip| tip.height).checked_sub(finality);
                (self.sink.points_from(oldest)?, position.blocks)
            }
            None => (vec![None], 0),
        };
        Ok(Recent::new(points, blocks, finality, &self.budget.spill_folder))
    }

    fn take_blocks(&self, follower: &mut Follower<'_>, phase: Phase) -> Result<()> {
        loop {
            follower.end = None;
            // A new resolver also forgets the keys of blocks that were undone.
            let mut resolver = self.resolver(self.sink.stored()?, None)?;
            self.progress.begin(phase, 0);
            self.load(follower, &mut resolver, Limit { blocks: None, height: self.stop_at_height })?;
            match follower.end {
                Some(End::Fork(blocks)) if !self.is_at_limit() => {
                    let position =
                        roll_back(self.sink, Back::ToBlocks(blocks))?.context("the fork's parent is gone")?;
                    self.progress.rolled_back(position.tip);
                }
                _ => return Ok(()),
            }
        }
    }
}
