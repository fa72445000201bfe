//! Loading a history: afresh, or from wherever the last run ended.

use std::time::Instant;

use anyhow::Result;
use bytesize::MB;
use tracing::{info, warn};

use crate::keys::KeyStore;
use crate::load::{Limit, Resolver};
use crate::look_ahead::{FirstReading, Foresight, SourceChanged};
use crate::{
    Back, Budget, Chain, Diverged, History, Horizon, Live, Located, Phase, Point, Position, Progress,
    RawBlocks, Rows, Sink, Source, Stage, Stop, Stored, WithHint, describe, name_of, refuse, roll_back,
};

/// Less than this is quick to add whatever indexes there are.
const LARGE_BACKLOG_BYTES: u64 = 100 * MB;

pub struct Syncer<'a, C> {
    pub chain: &'a C,
    pub sink: &'a dyn Sink,
    pub budget: &'a Budget,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
    /// The first block at or above this height is the last to be loaded.
    pub stop_at_height: Option<u64>,
}

/// A database that has only the start of its chain, after a trial run say, serves nobody yet, and rows go in
/// several times faster without indexes.
pub(crate) fn is_worth_dropping_indexes(backlog: u64, held: u64) -> bool {
    backlog / 3 > held
}

impl<'a, C: Chain> Syncer<'a, C> {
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

    /// Loads what the history has and the sink lacks, then builds what indexes are missing.
    pub fn sync(&self, history: &dyn History) -> Result<()> {
        self.sync_before(history, None)
    }

    /// The same, if `live` is followed next. Nodes with thresholds may have far more history than the files, so
    /// the indexes are left for [`Self::follow`] to build.
    pub fn sync_before(&self, history: &dyn History, live: Option<&Live>) -> Result<()> {
        self.compare_chains(history, live.is_some())?;
        let stored = self.sink.stored()?;
        self.progress.start_at(tip_of(&stored));
        let limit = Limit { blocks: None, height: self.stop_at_height };
        // An interrupted load first ends as it would have, and then goes on to what the history has gained.
        match &stored {
            Some(Stored { horizon: Some(_), .. }) => {
                self.load_history(history, limit).map(drop).and_then(|()| self.sink.prepare(self.progress))?
            }
            Some(Stored { stage: Stage::Indexing, .. }) => self.sink.prepare(self.progress)?,
            _ => {}
        }
        let (_, backlog) = open(history, self.progress.snapshot().tip)?;
        let is_large = || {
            backlog > LARGE_BACKLOG_BYTES
                && open(history, None)
                    .is_ok_and(|(_, all)| is_worth_dropping_indexes(backlog, all.saturating_sub(backlog)))
        };
        // With a limit, the backlog in bytes says nothing of how much will be loaded.
        if stored.is_some()
            && self.stop_at_height.is_none()
            && history.is_large_backlog(self.progress.snapshot().tip).unwrap_or_else(is_large)
        {
            self.sink.unprepare()?;
        }
        self.load_history(history, limit)?;
        self.write_missing_bulk()?;
        if live.is_some_and(|live| live.thresholds.is_some()) {
            return Ok(());
        }
        self.sink.prepare(self.progress)
    }

    /// Every load writes the bulks that stored blocks lack. When there are no new blocks, a load of none does it.
    pub(crate) fn write_missing_bulk(&self) -> Result<()> {
        if !self.sink.lacks_bulk()? {
            return Ok(());
        }
        self.load(&mut Nothing, &mut self.resolver(self.sink.stored()?, None, None)?, Limit::default())
    }

    /// Makes sure that the history is of the database's chain.
    fn compare_chains(&self, history: &dyn History, has_nodes: bool) -> Result<()> {
        let stored = self.sink.stored()?;
        let Some(tip) = tip_of(&stored) else { return Ok(()) };
        match history.after(Some(&tip))? {
            Located::Found { .. } => Ok(()),
            Located::Behind => self.check_shorter_history(history, &stored, tip, has_nodes),
            Located::Forked => self.leave_lost_fork(history, &stored, tip),
        }
    }

    /// A history that adds nothing may be an old copy of the right files, or the wrong files.
    fn check_shorter_history(
        &self,
        history: &dyn History,
        stored: &Option<Stored>,
        tip: Point,
        has_nodes: bool,
    ) -> Result<()> {
        let Some(is_stored) = history.is_stored(self.sink, &tip)? else { return Ok(()) };
        if is_stored {
            info!("the files end before {tip}, and are an earlier part of the database's chain");
            return Ok(());
        }
        // If the chains part where a fork can still reach, either may be the one that has lost.
        if has_nodes {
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
                    return roll_back(self.sink, Back::ToBlocks(blocks)).map(drop);
                }
                _ => {}
            }
        }
        refuse!(
            "the database ends with {tip}, and the source's chain parts from it further back than a fork can go";
            "point chainsink at the blocks that this database came from; or go back with chainsink rollback"
        )
    }

    /// Returns the resolver at the end, if there was anything to load.
    pub(crate) fn load_history(
        &self,
        history: &dyn History,
        mut limit: Limit,
    ) -> Result<Option<Resolver<'a, C>>> {
        let began = Instant::now();
        let stored = self.sink.stored()?;
        let foreseen = match &stored {
            // Readers may be using an indexed database, and must not see marks from the future.
            Some(Stored { stage: Stage::Ready, .. }) => {
                self.drop_unmet_horizon()?;
                None
            }
            _ => self.foresee(history, &stored, limit)?,
        };
        let (mut source, mut bytes) = open(history, start_of(&stored).and_then(|start| start.tip))?;
        let (foresight, first_reading) = foreseen.unzip();
        if let Some(foresight) = &foresight {
            (limit.blocks, bytes) = (Some(foresight.horizon.blocks), foresight.bytes);
        }
        if let Some(first_reading) = first_reading {
            source = Box::new(first_reading.read_again(source)?);
        }
        let before = stored.as_ref().map(|stored| stored.position.blocks);
        let height = tip_of(&stored).map(|tip| tip.height);
        if before.is_some_and(|blocks| bytes == 0 || limit.is_reached(blocks, height)) {
            return Ok(None);
        }

        let mut resolver = self.resolver(stored, foresight, None)?;
        self.progress.begin(Phase::Loading, bytes);
        match self.load(&mut *source, &mut resolver, limit) {
            // The blocks up to the horizon will never come, unlike after a stop or a lost connection.
            Err(error) if error.is::<SourceChanged>() || error.is::<Diverged>() => {
                if let Err(failure) = self.drop_unmet_horizon() {
                    warn!("marks that point past the last block are left in place: {}", describe(&failure));
                }
                if error.is::<SourceChanged>() {
                    return Err(error).hint("run the same command again, once the files are whole");
                }
                return Err(error);
            }
            loaded => loaded?,
        }
        resolver.rows.foresight = None;
        let blocks = resolver.rows.stored_position().blocks - before.unwrap_or(0);
        info!("loaded {blocks} blocks in {:.1?}", began.elapsed());
        if resolver.rows.keys.is_complete() {
            info!("keys: {}", resolver.rows.keys);
        }
        Ok(Some(resolver))
    }

    /// Looks ahead to the stored horizon if it still holds, and otherwise as far as this run will go.
    fn foresee(
        &self,
        history: &dyn History,
        stored: &Option<Stored>,
        mut limit: Limit,
    ) -> Result<Option<(Foresight, FirstReading)>> {
        let (position, start) = (stored.as_ref().map(|stored| &stored.position), start_of(stored));
        let promised = stored.as_ref().and_then(|stored| stored.horizon);
        limit.blocks = promised.map(|horizon| horizon.blocks).into_iter().chain(limit.blocks).min();
        let pruned_to = stored.as_ref().map(|stored| stored.pruned_to);
        let (source, bytes) = open(history, start.and_then(|start| start.tip))?;
        let mut source = FirstReading::new(source, self.budget);
        let mut foresight = self.look_ahead((&mut source, bytes), start, limit, pruned_to)?;
        if let (Some(promised), Some(position), Some(Foresight { horizon, .. })) =
            (promised, position, &mut foresight)
        {
            if promised == (Horizon { first_output: promised.first_output, ..*horizon }) {
                *horizon = promised;
            } else {
                self.sink.drop_horizon(position)?;
            }
        }
        Ok(foresight.map(|foresight| (foresight, source)))
    }

    /// Clears the marks that point past the stored blocks, if there are any.
    fn drop_unmet_horizon(&self) -> Result<()> {
        match self.sink.stored()? {
            Some(Stored { horizon: Some(_), position, .. }) => self.sink.drop_horizon(&position),
            _ => Ok(()),
        }
    }

    /// Picks up after what is stored, or starts with genesis.
    pub(crate) fn resolver(
        &self,
        stored: Option<Stored>,
        foresight: Option<Foresight>,
        earlier: Option<C::State>,
    ) -> Result<Resolver<'a, C>> {
        let schema = self.chain.schema();
        let is_ready = stored.as_ref().is_some_and(|stored| stored.stage == Stage::Ready);
        let mut keys = KeyStore::new(schema, self.budget, is_ready.then_some(self.sink));
        let start = start_of(&stored).cloned();
        match &stored {
            None => self.sink.create()?,
            Some(stored) if stored.lacks_keys() => {
                info!(
                    "outputs are pruned, so the blocks up to {} are read again",
                    name_of(stored.position.tip)
                );
            }
            Some(Stored { position, .. }) if !is_ready => {
                self.progress.begin(Phase::ReadingKeys, 0);
                keys.fill(schema, self.sink, position, self.progress)?;
            }
            Some(_) => {}
        }
        if !is_ready && foresight.as_ref().is_none_or(|foresight| foresight.horizon.first_output > 1) {
            self.sink.expect_marks()?;
        }
        let is_fresh = start.is_none();
        let mut rows = Rows::new(schema, self.sink, keys, start);
        rows.replay_to = stored.filter(Stored::lacks_keys).map(|stored| stored.position);
        rows.foresight = foresight;
        let state = if is_fresh {
            let state = self.chain.genesis(&mut rows);
            let state = rows.checked(state)?;
            rows.end_block(None, &state, 0)?;
            state
        } else {
            let mut state = crate::decode_state(&rows.position.state)?;
            self.chain.resume(&mut state, earlier, self.sink, &mut rows)?;
            state
        };
        self.progress.set_alarm(self.chain.alarm(&state, rows.scope()));
        Ok(Resolver { rows, state })
    }

    /// For a source that cannot be read twice.
    pub(crate) fn resolver_without_horizon(&self) -> Result<Resolver<'a, C>> {
        self.drop_unmet_horizon()?;
        self.resolver(self.sink.stored()?, None, None)
    }
}

/// After which block reading goes on. `None` is before genesis.
fn start_of(stored: &Option<Stored>) -> Option<&Position> {
    stored.as_ref().filter(|stored| !stored.lacks_keys()).map(|stored| &stored.position)
}

fn tip_of(stored: &Option<Stored>) -> Option<Point> {
    stored.as_ref().and_then(|stored| stored.position.tip)
}

pub(crate) struct Nothing;

impl Source for Nothing {
    fn read(&mut self, _: &mut RawBlocks, _: usize, _: &Stop) -> Result<()> {
        Ok(())
    }
}

/// The blocks after `tip`, and their size. There are none if the history does not reach it.
pub(crate) fn open(history: &dyn History, tip: Option<Point>) -> Result<(Box<dyn Source>, u64)> {
    Ok(match history.after(tip.as_ref())? {
        Located::Found { source, bytes } => (source, bytes),
        Located::Behind | Located::Forked => (Box::new(Nothing), 0),
    })
}
