//! Following nodes: their history without indexes, then the tip through forks.

mod follower;
mod probe;
mod recent;

use std::time::Duration;

use anyhow::{Context, Result};
use tracing::info;

pub(crate) use self::follower::{End, Follower};
use self::probe::Prober;
pub(crate) use self::recent::Recent;
use crate::load::{BadBlock, Limit, Resolver};
use crate::{Back, Chain, Live, Phase, Stage, Stored, Syncer, name_of, pause, roll_back};

/// A block that fails once will most likely fail again, from any node.
const PAUSE_AFTER_A_BAD_BLOCK: Duration = Duration::from_secs(3);

impl<'a, C: Chain> Syncer<'a, C> {
    /// Loads from the nodes and stays at their tip. Ends only if `live` or the height limit say so.
    pub fn follow(&self, live: &Live) -> Result<()> {
        Prober::during(live, self.stop, |prober| self.follow_with(live, prober))
    }

    fn follow_with(&self, live: &Live, prober: Prober) -> Result<()> {
        let stored = self.sink.stored()?;
        self.progress.start_at(stored.as_ref().and_then(|stored| stored.position.tip));
        match &stored {
            Some(Stored { stage: Stage::Indexing | Stage::Ready, .. }) => self.sink.prepare(self.progress)?,
            Some(Stored { horizon: Some(_), position, .. }) => self.sink.drop_horizon(position)?,
            _ => {}
        }
        let recent = self.recent(&stored, live.finality)?;
        let mut follower = Follower::new(live, self.sink, self.progress, recent, self.stop_at_height);
        follower.prober = Some(prober);
        let mut is_loading = stored.is_none_or(|stored| stored.stage == Stage::Loading);
        loop {
            if is_loading && !self.is_at_limit() {
                // A node of another network is refused before the database is named for ours.
                follower.await_node(self.stop)?;
                self.take_blocks(&mut follower, live, Phase::Fetching)?;
                follower.hang_up();
            }
            if is_loading {
                self.sink.prepare(self.progress)?;
            }
            if self.is_at_limit() {
                return self.write_missing_bulk();
            }
            info!("following the chain from {}", name_of(follower.recent.tip()));
            if self.take_blocks(&mut follower, live, Phase::Following)? != Some(End::Backlog) {
                return Ok(());
            }
            self.sink.unprepare()?;
            is_loading = true;
        }
    }

    /// Loads from the nodes for as long as their chain extends the resolver's.
    pub(crate) fn fetch(&self, live: &Live, resolver: &mut Resolver<'a, C>, limit: Limit) -> Result<()> {
        let at = &resolver.rows.position;
        let recent = Recent::new(vec![at.tip], at.blocks, live.finality, &self.budget.spill_folder);
        self.progress.begin(Phase::Fetching, 0);
        Prober::during(live, self.stop, |prober| {
            let mut follower = Follower::new(live, self.sink, self.progress, recent, None);
            (follower.is_catching_up, follower.prober) = (true, Some(prober));
            self.load(&mut follower, resolver, limit)
        })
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
        let mut recent = Recent::new(points, blocks, finality, &self.budget.spill_folder);
        if let Some(height) = self.sink.final_height()? {
            recent.settle(height);
        }
        Ok(recent)
    }

    fn take_blocks(&self, follower: &mut Follower<'_>, live: &Live, phase: Phase) -> Result<Option<End>> {
        follower.history_only = phase == Phase::Fetching;
        let mut earlier = None;
        loop {
            follower.end = None;
            // A new resolver also forgets the keys of blocks that were undone.
            let mut resolver = self.resolver(self.sink.stored()?, None, earlier)?;
            self.progress.begin(phase, 0);
            match (
                self.load(follower, &mut resolver, Limit { blocks: None, height: self.stop_at_height }),
                follower.end,
            ) {
                // Even an honest peer passes a block on before it has validated it.
                (Err(error), _)
                    if error.is::<BadBlock>()
                        && !live.once
                        && live.nodes.iter().any(|node| !node.is_trusted()) =>
                {
                    follower.recent = self.recent(&self.sink.stored()?, live.finality)?;
                    follower.leave_node(error, None)?;
                    pause(PAUSE_AFTER_A_BAD_BLOCK, self.stop)?;
                }
                (Ok(()), Some(End::Fork(blocks))) if !self.is_at_limit() => {
                    let position =
                        roll_back(self.sink, Back::ToBlocks(blocks))?.context("the fork's parent is gone")?;
                    self.progress.rolled_back(position.tip);
                }
                (loaded, end) => {
                    loaded.and_then(|()| follower.note_final())?;
                    return Ok(end.filter(|_| !self.is_at_limit()));
                }
            }
            earlier = Some(resolver.state);
        }
    }
}
