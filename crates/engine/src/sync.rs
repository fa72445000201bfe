//! Decides what a run must do, from what the sink holds: load, resume, or only finish the indexes.

use std::time::Instant;

use anyhow::{Context, Result};
use tracing::info;

use crate::keys::KeyStore;
use crate::load::{Limit, Resolver};
use crate::look_ahead::Foresight;
use crate::{
    Budget, Chain, History, Located, Phase, Point, Progress, Rows, Sink, Source, Stop, Stored, refuse,
};

pub struct Syncer<'a, C> {
    pub chain: &'a C,
    pub sink: &'a dyn Sink,
    pub budget: &'a Budget,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
    /// The first block at or above this height is the last to be loaded.
    pub stop_at_height: Option<u64>,
}

impl<'a, C: Chain> Syncer<'a, C> {
    /// Loads what the history has and the sink lacks, then builds what indexes are missing.
    pub fn sync(&self, history: &dyn History) -> Result<()> {
        let mut stored = self.sink.stored()?;
        self.progress.committed(tip_of(&stored), 0);
        match (&stored, tip_of(&stored)) {
            (Some(Stored { indexed: true, .. }), Some(tip)) => {
                info!("the database is at {tip}: loading what is new")
            }
            (_, Some(tip)) => info!("resuming an unfinished load at {tip}"),
            (_, None) => info!("loading from genesis"),
        }
        // A resumed load first goes to the horizon that it had, and then on to what the history has gained.
        if stored.as_ref().is_some_and(|stored| stored.horizon.is_some()) {
            self.load_history(history, stored)?;
            self.sink.prepare(self.progress)?;
            stored = self.sink.stored()?;
        }
        self.load_history(history, stored)?;
        self.sink.prepare(self.progress)
    }

    fn load_history(&self, history: &dyn History, stored: Option<Stored>) -> Result<()> {
        let began = Instant::now();
        let foresight = match &stored {
            // Readers may be using an indexed database, and must not see marks from the future.
            Some(Stored { indexed: true, .. }) => None,
            _ => self.foresee(history, &stored)?,
        };
        let (mut source, mut bytes) = open(history, tip_of(&stored))?;
        let mut limit = Limit { blocks: None, height: self.stop_at_height };
        if let Some(foresight) = &foresight {
            (limit.blocks, bytes) = (Some(foresight.horizon.blocks), foresight.bytes);
        }
        let before = stored.as_ref().map(|stored| stored.position.blocks);
        let height = tip_of(&stored).map(|tip| tip.height);
        if before.is_some_and(|blocks| bytes == 0 || limit.is_reached(blocks, height)) {
            return Ok(());
        }

        let mut resolver = self.resolver(stored, foresight)?;
        self.progress.begin(Phase::Loading, bytes);
        self.load(&mut *source, &mut resolver, limit)?;
        let blocks = resolver.rows.position.blocks - before.unwrap_or(0);
        info!("loaded {blocks} blocks in {:.1?}", began.elapsed());
        if resolver.rows.keys.is_complete() {
            info!("keys: {}", resolver.rows.keys);
        }
        Ok(())
    }

    /// Looks ahead to the stored horizon if it still holds, and otherwise as far as this run will go.
    fn foresee(&self, history: &dyn History, stored: &Option<Stored>) -> Result<Option<Foresight>> {
        let position = stored.as_ref().map(|stored| &stored.position);
        let promised = stored.as_ref().and_then(|stored| stored.horizon);
        let limit = Limit { blocks: promised.map(|horizon| horizon.blocks), height: self.stop_at_height };
        let (mut source, bytes) = open(history, tip_of(stored))?;
        let mut foresight = self.look_ahead((&mut *source, bytes), position, limit)?;
        if let (Some(promised), Some(position), Some(Foresight { horizon, .. })) =
            (promised, position, &mut foresight)
        {
            if promised == (crate::Horizon { first_output: promised.first_output, ..*horizon }) {
                *horizon = promised;
            } else {
                self.sink.drop_horizon(position)?;
            }
        }
        Ok(foresight)
    }

    fn resolver(&self, stored: Option<Stored>, foresight: Option<Foresight>) -> Result<Resolver<'a, C>> {
        let schema = self.chain.schema();
        let Some(Stored { position, indexed, .. }) = stored else {
            self.sink.create()?;
            let mut rows = Rows::new(schema, self.sink, KeyStore::new(self.budget, None), None);
            rows.foresight = foresight;
            let state = self.chain.genesis(&mut rows);
            let state = rows.checked(state)?;
            rows.end_block(None, &state, 0)?;
            return Ok(Resolver { rows, state });
        };
        let mut keys = KeyStore::new(self.budget, indexed.then_some(self.sink));
        if !indexed {
            self.progress.begin(Phase::ReadingKeys, 0);
            keys.fill(schema, self.sink, &position, self.progress)?;
            if foresight.as_ref().is_none_or(|foresight| foresight.horizon.first_output > 1) {
                self.sink.expect_marks()?;
            }
        }
        let state = postcard::from_bytes(&position.state).context("the stored chain state is damaged")?;
        let mut rows = Rows::new(schema, self.sink, keys, Some(position));
        rows.foresight = foresight;
        Ok(Resolver { rows, state })
    }
}

fn tip_of(stored: &Option<Stored>) -> Option<Point> {
    stored.as_ref().and_then(|stored| stored.position.tip)
}

fn open(history: &dyn History, tip: Option<Point>) -> Result<(Box<dyn Source>, u64)> {
    struct Nothing;
    impl Source for Nothing {
        fn read(&mut self, _: &mut crate::RawBlocks, _: usize, _: &Stop) -> Result<()> {
            Ok(())
        }
    }
    match (history.after(tip.as_ref())?, tip) {
        (Located::Found { source, bytes }, _) => Ok((source, bytes)),
        (Located::Forked, Some(tip)) => refuse!(
            "the database ends with {tip}, which is not in the source's chain";
            "point chainsink at the blocks that this database came from, or at another database"
        ),
        _ => {
            info!("the source ends before the database does");
            Ok((Box::new(Nothing), 0))
        }
    }
}
