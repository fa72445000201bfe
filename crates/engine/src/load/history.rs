//! Loads from files, with a look-ahead if the sink has a use for one.

use std::time::Instant;

use anyhow::Result;
use tracing::{info, warn};

use crate::apply::chain::Chain;
use crate::apply::spend_index::SpendIndex;
use crate::load::fingerprints::{FirstReading, SourceChanged};
use crate::load::limit::Limit;
use crate::load::resume::Start;
use crate::load::{ApplyState, Loader};
use crate::progress::Phase;
use crate::refuse;
use crate::sink::position::{Diverged, Horizon, Stage, Stored};
use crate::source::{History, open_after};
use crate::support::error::{WithHint, describe};

impl<'a, C: Chain> Loader<'a, C> {
    /// Loads what the history has after `start`. Returns the state at the end, unless there was no need to make it.
    pub fn load_history(
        &self,
        start: Start<'a, C>,
        history: &dyn History,
        mut limit: Limit,
    ) -> Result<Option<ApplyState<'a, C>>> {
        let began = Instant::now();
        let looked_ahead = match &start.stored {
            // Readers may be using an indexed database, and must not see marks from the future.
            Some(Stored { stage: Stage::Ready, .. }) => {
                self.drop_unmet_horizon()?;
                None
            }
            _ => self.build_spend_index(&start, history, limit)?,
        };
        let (mut source, mut bytes) = open_after(history, start.tip())?;
        let (spend_index, first_reading) = looked_ahead.unzip();
        if let Some(spend_index) = &spend_index {
            (limit.blocks, bytes) = (Some(spend_index.horizon.blocks), spend_index.bytes);
        }
        if let Some(first_reading) = first_reading {
            source = Box::new(first_reading.read_again(source)?);
        }
        let before = start.stored.as_ref().map(|stored| stored.position.clone());
        if before.as_ref().is_some_and(|before| bytes == 0 || limit.is_reached_at(before)) {
            return Ok(start.into_restored());
        }

        let mut applied = self.resume_at(start, spend_index, None)?;
        self.progress.begin(Phase::Loading, bytes);
        self.load(&mut *source, &mut applied, limit).or_else(|error| self.give_up_horizon(error))?;
        applied.rows.spend_index = None;
        let blocks = applied.rows.stored_position().blocks - before.map_or(0, |before| before.blocks);
        info!("loaded {blocks} blocks in {:.1?}", began.elapsed());
        if !applied.rows.is_indexed() {
            info!("keys: {}", applied.rows.keys);
        }
        Ok(Some(applied))
    }

    /// Looks ahead to the stored horizon if it still holds, and otherwise as far as this run will go.
    fn build_spend_index(
        &self,
        start: &Start<'a, C>,
        history: &dyn History,
        mut limit: Limit,
    ) -> Result<Option<(SpendIndex, FirstReading)>> {
        let promised = start.stored.as_ref().and_then(|stored| stored.horizon);
        limit.blocks = promised.map(|horizon| horizon.blocks).into_iter().chain(limit.blocks).min();
        let pruned_to = start.stored.as_ref().map(|stored| stored.pruned_to);
        let (source, bytes) = open_after(history, start.tip())?;
        let mut source = FirstReading::new(source, self.budget);
        let Some(mut spend_index) =
            self.look_ahead((&mut source, bytes), start.position(), limit, pruned_to)?
        else {
            return Ok(None);
        };
        match promised {
            Some(promised)
                if promised == (Horizon { first_output: promised.first_output, ..spend_index.horizon }) =>
            {
                spend_index.horizon = promised;
            }
            Some(_) => self.drop_unmet_horizon()?,
            None => {
                // The look-ahead may have begun among stored blocks, whose outputs were written without its marks.
                if let Some(stored) = &start.stored {
                    spend_index.horizon.first_output = stored.position.next_ids[spend_index.table];
                }
            }
        }
        Ok(Some((spend_index, source)))
    }

    /// Passes an error of a load on.
    fn give_up_horizon(&self, error: anyhow::Error) -> Result<()> {
        if self.sink.as_live().is_some() {
            self.drop_horizon_after(&error);
        }
        if error.is::<SourceChanged>() {
            Err(error).hint("run the same command again, once the files are whole")
        } else {
            Err(error)
        }
    }

    /// After some errors, the blocks up to the horizon will never come, unlike after a stop or a lost connection.
    pub fn drop_horizon_after(&self, error: &anyhow::Error) {
        if (error.is::<SourceChanged>() || error.is::<Diverged>())
            && let Err(failure) = self.drop_unmet_horizon()
        {
            warn!("marks that point past the last block are left in place: {}", describe(&failure));
        }
    }

    /// Clears the marks that point past the stored blocks, if there are any.
    pub fn drop_unmet_horizon(&self) -> Result<()> {
        let Some(Stored { horizon: Some(_), position, .. }) = self.sink.stored()? else { return Ok(()) };
        match self.sink.as_live() {
            Some(sink) => sink.drop_horizon(&position),
            None => refuse!(
                "an unfinished load has marked outputs as spent by later blocks, which the source does not give";
                "finish it with the same files and no lower --stop-at-height, or load the chain again somewhere else"
            ),
        }
    }
}
