//! Decides what the [loader](crate::load) is given next.
//!
//! A sync of a database has three steps, and each finds by itself whether an earlier run has done it: it loads history from
//! files, [back-fills](back_fill) the groups that were added, and follows the [tip]. This file has the first.

pub mod archive;
mod back_fill;
mod draft;
pub mod import;
pub mod resync;
mod tip;

use anyhow::Result;
use tracing::{info, warn};

use crate::apply::chain::Chain;
use crate::block::{Point, name_of};
use crate::load::Loader;
use crate::load::limit::Limit;
use crate::progress::Progress;
use crate::refuse;
use crate::sink::live::{LiveSink, RollbackTarget, roll_back};
use crate::sink::position::{Stage, Stored};
use crate::source::backlog::IndexPolicy;
use crate::source::{History, Located, NoBlocks, Sources};
use crate::support::budget::Budget;
use crate::support::error::Stop;

/// Keeps a [`LiveSink`] in step with its chain.
pub struct Syncer<'a, C> {
    pub chain: &'a C,
    pub sink: &'a dyn LiveSink,
    pub budget: &'a Budget,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
    /// The first block at or above this height is the last to be loaded.
    pub stop_at_height: Option<u64>,
}

impl<'a, C: Chain> Syncer<'a, C> {
    fn loader(&self) -> Loader<'a, C> {
        let Self { chain, sink, budget, progress, stop, .. } = *self;
        Loader { chain, sink, budget, progress, stop }
    }

    /// Says what a run will do with what the sink holds.
    pub fn announce(&self) -> Result<()> {
        let stored = self.sink.stored()?;
        let tip = name_of(tip_of(&stored));
        match stored.map(|stored| stored.stage) {
            None => info!("starting a fresh load from genesis"),
            Some(Stage::Loading) => info!("resuming an unfinished load at {tip}"),
            Some(Stage::Indexing) => info!("finishing the indexes of a load that ended at {tip}"),
            Some(Stage::Ready) => info!("the database is at {tip}: following on with what is new"),
        }
        Ok(())
    }

    /// Loads what the files have and the sink lacks, and builds what indexes are missing. With nodes alone, that is
    /// all left to [`follow`](Self::follow).
    pub fn sync_history(&self, sources: Sources<'_>) -> Result<()> {
        let history = match (sources.history, sources.nodes) {
            (Some(history), _) => history,
            (None, Some(_)) => return Ok(()),
            (None, None) => &NoBlocks,
        };
        self.compare_chains(history, sources)?;
        let stored = self.sink.stored()?;
        self.progress.start_at(tip_of(&stored));
        // An interrupted load first ends as it would have, and then goes on to what the history has gained.
        if let Some(Stored { horizon, stage, .. }) = &stored {
            if horizon.is_some() {
                self.load_files(history)?;
            }
            if horizon.is_some() || *stage == Stage::Indexing {
                self.sink.build_indexes(self.progress)?;
            }
            // With a limit, the backlog says nothing of how much will be loaded.
            let tip = self.progress.report().tip;
            if self.stop_at_height.is_none() && sources.index_policy.drops_indexes(history.backlog(tip)?) {
                self.sink.drop_indexes()?;
            }
        }
        self.load_files(history)?;
        self.write_missing_deferred_rows()?;
        match (sources.index_policy, sources.nodes) {
            (IndexPolicy::AboveBlocks(_), Some(_)) => Ok(()),
            _ => self.sink.build_indexes(self.progress),
        }
    }

    fn load_files(&self, history: &dyn History) -> Result<()> {
        let (loader, limit) = (self.loader(), Limit { blocks: None, height: self.stop_at_height });
        loader.load_history(loader.find_start()?, history, limit).map(drop)
    }

    /// Every load writes the deferred rows that stored blocks lack. When there are no new blocks, a load of none does it.
    fn write_missing_deferred_rows(&self) -> Result<()> {
        if !self.sink.lacks_deferred_rows()? {
            return Ok(());
        }
        let loader = self.loader();
        loader.load(&mut NoBlocks, &mut loader.resume(None)?, Limit::default())
    }

    /// Makes sure that the history is of the database's chain.
    fn compare_chains(&self, history: &dyn History, sources: Sources<'_>) -> Result<()> {
        let stored = self.sink.stored()?;
        let Some(tip) = tip_of(&stored) else { return Ok(()) };
        match history.after(Some(&tip))? {
            Located::Found { .. } => Ok(()),
            Located::Behind => self.check_shorter_history(history, &stored, tip, sources),
            Located::Forked => self.leave_lost_fork(history, &stored, tip),
        }
    }

    /// A history that adds nothing may be an old copy of the right files, or the wrong files.
    fn check_shorter_history(
        &self,
        history: &dyn History,
        stored: &Option<Stored>,
        tip: Point,
        sources: Sources<'_>,
    ) -> Result<()> {
        let Some(is_stored) = history.is_stored(self.sink, &tip)? else { return Ok(()) };
        if is_stored {
            info!("the files end before {tip}, and are an earlier part of the database's chain");
            return Ok(());
        }
        // If the chains part where a fork can still reach, either may be the one that has lost.
        if sources.nodes.is_some() {
            for (_, point) in self.recent(stored, history.finality())?.all() {
                if point.is_some() && matches!(history.after(point.as_ref())?, Located::Found { .. }) {
                    warn!(
                        "the files end on another fork than {tip}, so they are left out, and the node decides"
                    );
                    return Ok(());
                }
            }
        }
        refuse!(
            "the database ends with {tip}, and the files are of another chain, which does not reach past it";
            "point chainsink at the blocks that this database came from; or go back with chainsink rollback"
        )
    }

    /// The database may end with blocks from a node's tip that lost to a fork while we were down.
    fn leave_lost_fork(&self, history: &dyn History, stored: &Option<Stored>, tip: Point) -> Result<()> {
        for (blocks, point) in self.recent(stored, history.finality())?.all() {
            match history.after(point.as_ref())? {
                Located::Found { bytes: 0, .. } => return Ok(()),
                // Every history passes through genesis, also another network's.
                Located::Found { .. } if point.is_some() => {
                    return roll_back(self.sink, RollbackTarget::Blocks(blocks)).map(drop);
                }
                _ => {}
            }
        }
        refuse!(
            "the database ends with {tip}, and the source's chain parts from it further back than a fork can go";
            "point chainsink at the blocks that this database came from; or go back with chainsink rollback"
        )
    }
}

fn tip_of(stored: &Option<Stored>) -> Option<Point> {
    stored.as_ref().and_then(|stored| stored.position.tip)
}
