//! Adds groups to a database that is synced already, while the rest of it goes on following the tip.
//!
//! A user who has synced for days and then asks for one more group should not have to start again. So a second sink on the
//! same database, with a cursor of its own, is loaded from genesis like any other, and writes only what the new groups add.
//! When it is near, following pauses, and the two meet at one block. Each of its commits must end at a block that the first
//! sink has, with the same ids, so the result is that of a load with all the groups.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use itertools::Itertools;
use tracing::{info, warn};

use crate::apply::chain::Chain;
use crate::block::name_of;
use crate::load::ApplyState;
use crate::load::bad_block::BadBlock;
use crate::load::limit::Limit;
use crate::progress::Phase;
use crate::refuse;
use crate::sink::live::LiveSink;
use crate::sink::position::{Diverged, Position, Stage};
use crate::source::{Located, Sources, open_after};
use crate::support::error::{Stop, Stopped, WithHint, describe};
use crate::support::retry::{Backoff, pause};
use crate::sync::Syncer;

fn way_out(chain: &impl Chain) -> String {
    match chain.schema().flags.files {
        Some(flag) => format!("give {flag} or a node with all of this database's blocks"),
        None => "give a node with all of this database's blocks".to_owned(),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Adding,
    /// The rows that are being replaced may be too damaged to follow the tip with, and that must not end the work.
    Rebuilding,
}

struct Filler<'a, C: Chain> {
    purpose: Purpose,
    syncer: Syncer<'a, C>,
    /// The sink of the other groups.
    ahead: &'a dyn LiveSink,
    sources: Sources<'a>,
    /// Kept from pass to pass, since reading its keys back takes long.
    applied: Option<ApplyState<'a, C>>,
}

fn position_of(sink: &dyn LiveSink) -> Result<Option<Position>> {
    Ok(sink.stored()?.map(|stored| stored.position))
}

impl<C: Chain> Syncer<'_, C> {
    /// Fails unless the sources look able to give every stored block again.
    pub fn check_sources(&self, Sources { history, nodes: node_set, .. }: Sources<'_>) -> Result<()> {
        let tip = position_of(self.sink)?.and_then(|position| position.tip);
        let found = history.map(|history| history.after(None).and_then(|_| history.after(tip.as_ref())));
        if let Some(Located::Found { .. }) = found.transpose()? {
            return Ok(());
        }
        let lacking = || anyhow!("the source lacks {}", name_of(tip));
        let Some(node_set) = node_set else { return Err(lacking()).hint(way_out(self.chain)) };
        // The last blocks may have lost to a fork.
        let least = tip.map_or(0, |tip| tip.height).saturating_sub(node_set.finality);
        let tries = node_set.nodes.iter().map(|node| match node.connect(&[None], self.stop)?.node_height() {
            height if height < least => Err(lacking()),
            _ => Ok(()),
        });
        { tries }.find_or_last(Result::is_ok).unwrap_or_else(|| Err(lacking())).hint(way_out(self.chain))
    }

    /// Returns when `behind` stands where our own sink does, and neither moves. `stop` ends its work alone.
    pub fn back_fill(&self, behind: &dyn LiveSink, stop: &Stop, sources: Sources<'_>) -> Result<()> {
        self.fill(Purpose::Adding, self.chain, behind, stop, sources)
    }

    /// Back-fills a group that our own sink has too. The new rows are those of `chain`, which may have another layout.
    pub fn rebuild(&self, chain: &C, beside: &dyn LiveSink, stop: &Stop, sources: Sources<'_>) -> Result<()> {
        self.fill(Purpose::Rebuilding, chain, beside, stop, sources)
    }

    fn fill(
        &self,
        purpose: Purpose,
        chain: &C,
        behind: &dyn LiveSink,
        stop: &Stop,
        sources: Sources<'_>,
    ) -> Result<()> {
        let (began, groups) =
            (Instant::now(), behind.scope().added().iter().map(|group| group.name).join(", "));
        match position_of(behind)? {
            Some(position) => info!("resuming the back-fill of {groups} at {}", name_of(position.tip)),
            None => info!("back-filling {groups} from genesis"),
        }
        self.progress.start_at(position_of(self.sink)?.and_then(|position| position.tip));
        let (to_follow, to_fill) = self.budget.split();
        let progress = self.progress.begin_back_fill(&groups);
        let budget = if sources.nodes.is_some() { &to_fill } else { self.budget };
        let syncer = Syncer { chain, sink: behind, budget, progress: &progress, stop, stop_at_height: None };
        let filler = Filler { purpose, syncer, ahead: self.sink, sources, applied: None };
        let filled = Syncer { budget: &to_follow, ..*self }.meet(filler);
        self.progress.end_back_fill();
        filled.inspect(|()| info!("back-filled {groups} in {:.1?}", began.elapsed()))
    }

    /// Lets the back-fill approach while the tip is followed, then pauses following for its last blocks.
    fn meet(&self, mut filler: Filler<'_, C>) -> Result<()> {
        let (mut backoff, mut missed) = (Backoff::default(), None);
        loop {
            let (node_set, stop) = (filler.sources.nodes, filler.syncer.stop);
            let has_ended = self.follow_during(filler.purpose, filler.sources, stop, || {
                backoff.wait(stop)?;
                filler.approach()
            })?;
            let goal = position_of(self.sink)?.unwrap_or_default();
            if filler.reach(goal.blocks, goal.blocks)? {
                return Ok(());
            }
            let (at, tip) =
                (name_of(position_of(filler.syncer.sink)?.and_then(|at| at.tip)), name_of(goal.tip));
            if node_set.is_none() || (has_ended && missed.as_ref() == Some(&goal)) {
                refuse!("the back-fill has got to {at}, and the source does not lead on to {tip}"; "{}", way_out(self.chain));
            }
            info!("the back-fill waits at {at}, since the node's chain does not lead on to {tip}");
            missed = Some(goal);
            backoff.failed();
        }
    }

    /// Says whether following ended by itself. If its failure ends the work, `stop` is fired.
    fn follow_during(
        &self,
        purpose: Purpose,
        sources: Sources<'_>,
        stop: &Stop,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        if sources.nodes.is_none() {
            return work().map(|()| true);
        }
        let done = self.stop.child_token();
        std::thread::scope(|scope| {
            let following = scope.spawn(|| {
                let on_failure = stop.clone().drop_guard();
                let has_ended = match (Syncer { stop: &done, ..*self }).follow(sources) {
                    Err(error) if error.is::<Stopped>() && !self.stop.is_cancelled() => false,
                    Err(error) if purpose == Purpose::Rebuilding && !error.is::<Stopped>() => {
                        warn!("the tip is not followed during the rebuild: {}", describe(&error));
                        true
                    }
                    followed => followed.map(|()| true)?,
                };
                on_failure.disarm();
                Ok(has_ended)
            });
            let worked = {
                let _then = done.clone().drop_guard();
                work()
            };
            let followed: Result<_> =
                following.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            followed.and_then(|has_ended| worked.map(|()| has_ended))
        })
    }
}

impl<C: Chain> Filler<'_, C> {
    /// Does nearly all the work, while the other groups move on.
    fn approach(&mut self) -> Result<()> {
        // The other groups' rows are amended by their ids, so their indexes must be there first.
        while self.ahead.stored()?.is_none_or(|stored| stored.stage != Stage::Ready) {
            pause(Duration::from_millis(200), self.syncer.stop)?;
        }
        let ahead = self.ahead;
        let blocks_ahead = || Ok::<_, anyhow::Error>(position_of(ahead)?.unwrap_or_default().blocks);
        // A fork costs the keys, so the long stretch keeps clear of what a fork could undo.
        let (blocks, finality) =
            (blocks_ahead()?, self.sources.nodes.map_or(0, |node_set| node_set.finality));
        self.reach(blocks, blocks.saturating_sub(finality))?;
        self.syncer.sink.build_indexes(self.syncer.progress)?;
        let blocks = blocks_ahead()?;
        self.reach(blocks, blocks).map(drop)
    }

    /// Loads up to so many blocks from history and from a node. Says whether it got as far as the latter.
    fn reach(&mut self, from_history: u64, from_node: u64) -> Result<bool> {
        match self.load(from_history, from_node) {
            Err(error)
                if self.sources.nodes.is_some() && (error.is::<Diverged>() || error.is::<BadBlock>()) =>
            {
                warn!("the back-fill will try again: {}", describe(&error));
                self.applied = None;
            }
            Err(error) if error.is::<Diverged>() => return Err(error).hint(way_out(self.syncer.chain)),
            loaded => loaded?,
        }
        Ok(position_of(self.syncer.sink)?.is_some_and(|position| position.blocks >= from_node))
    }

    fn load(&mut self, from_history: u64, from_node: u64) -> Result<()> {
        let (syncer, limit) = (&self.syncer, |blocks| Limit { blocks: Some(blocks), height: None });
        let loader = syncer.loader();
        // A fork may have taken the back-fill back, and what was applied is then of no use.
        let stored = position_of(syncer.sink)?;
        if self.applied.as_ref().map(|applied| applied.rows.stored_position()) != stored.as_ref() {
            self.applied = None;
        }
        let lacks = |blocks| position_of(syncer.sink).map(|at| at.is_none_or(|at| at.blocks < blocks));
        match (self.sources.history, &mut self.applied) {
            (Some(history), None) => {
                self.applied = loader.load_history(loader.find_start()?, history, limit(from_history))?;
                syncer.sink.build_early_indexes()?;
            }
            (Some(history), Some(applied)) if lacks(from_history)? => {
                let (mut source, bytes) = open_after(history, applied.rows.position.tip)?;
                syncer.progress.begin(Phase::Loading, bytes);
                loader.load(&mut *source, applied, limit(from_history))?;
            }
            _ => {}
        }
        if let (Some(node_set), true) = (self.sources.nodes, lacks(from_node)?) {
            let applied = match &mut self.applied {
                Some(applied) => applied,
                none => {
                    loader.drop_unmet_horizon()?;
                    none.insert(loader.resume(None)?)
                }
            };
            syncer.fetch(node_set, applied, limit(from_node))?;
        }
        Ok(())
    }
}
