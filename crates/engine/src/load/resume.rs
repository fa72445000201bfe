//! Begins with genesis, or picks up where a sink ends.
//!
//! The sink's cursor has the id counters and the chain's small state, but not the keys. Those come back in the cheapest
//! way that the sink allows: from its rows, from a checkpoint, or by applying its blocks again without writing them.
//! Whichever it is, the rows that follow are the same as if the run had never ended.

use anyhow::{Context, Result};
use tracing::{info, warn};

use crate::apply::chain::Chain;
use crate::apply::keys::store::KeyStore;
use crate::apply::rows::{Mode, Rows};
use crate::apply::spend_index::SpendIndex;
use crate::block::{Point, name_of};
use crate::load::checkpoint::CheckpointSchedule;
use crate::load::{ApplyState, Loader};
use crate::progress::Phase;
use crate::sink::Checkpoint;
use crate::sink::live::LiveSink;
use crate::sink::position::{Position, Stage, Stored, decode_state};
use crate::support::error::{WithHint, describe};

/// What a sink holds, and where reading its chain therefore starts.
pub struct Start<'a, C: Chain> {
    pub stored: Option<Stored>,
    keys: KeySource<'a, C>,
}

enum KeySource<'a, C: Chain> {
    /// All blocks are applied, also those that the sink has.
    Genesis,
    /// The sink's rows are read, up to this position.
    Rows(&'a dyn LiveSink, Position),
    /// They are in memory already: a checkpoint has been read, or there are none.
    Restored(Box<ApplyState<'a, C>>),
}

impl<'a, C: Chain> Start<'a, C> {
    /// After which block the source is read. `None` is before genesis.
    pub fn position(&self) -> Option<&Position> {
        match &self.keys {
            KeySource::Genesis => None,
            KeySource::Rows(_, position) => Some(position),
            KeySource::Restored(applied) => Some(&applied.rows.position),
        }
    }

    pub fn tip(&self) -> Option<Point> {
        self.position().and_then(|position| position.tip)
    }

    /// The state, if it costs nothing more to have it.
    pub fn into_restored(self) -> Option<ApplyState<'a, C>> {
        match self.keys {
            KeySource::Restored(applied) => Some(*applied),
            _ => None,
        }
    }
}

impl<'a, C: Chain> Loader<'a, C> {
    /// Picks up after what is stored, for a source that cannot be read twice. `earlier` is as for [`Chain::resume`].
    pub fn resume(&self, earlier: Option<C::State>) -> Result<ApplyState<'a, C>> {
        self.resume_at(self.find_start()?, None, earlier)
    }

    pub fn find_start(&self) -> Result<Start<'a, C>> {
        let stored = self.sink.stored()?;
        let keys = match (&stored, self.sink.as_live()) {
            (None, _) => KeySource::Genesis,
            (Some(stored), _) if stored.lacks_keys() => KeySource::Genesis,
            (Some(stored), Some(sink)) => KeySource::Rows(sink, stored.position.clone()),
            (Some(stored), None) => match self.restore(&stored.position)? {
                Some(applied) => KeySource::Restored(Box::new(applied)),
                None => KeySource::Genesis,
            },
        };
        Ok(Start { stored, keys })
    }

    pub fn resume_at(
        &self,
        Start { stored, keys }: Start<'a, C>,
        spend_index: Option<SpendIndex>,
        earlier: Option<C::State>,
    ) -> Result<ApplyState<'a, C>> {
        let stage = stored.as_ref().map_or(Stage::Loading, |stored| stored.stage);
        if stored.is_none() {
            self.sink.create()?;
        }
        let knows_all_spenders =
            spend_index.as_ref().is_some_and(|spend_index| spend_index.horizon.first_output <= 1);
        if let Some(sink) = self.sink.as_live()
            && stage != Stage::Ready
            && !knows_all_spenders
        {
            sink.build_early_indexes()?;
        }
        let applied = match keys {
            KeySource::Genesis => self.apply_genesis(stored.map(|stored| stored.position), spend_index)?,
            KeySource::Rows(sink, position) => {
                let mut applied = self.read_rows(sink, stage, position, earlier)?;
                applied.rows.spend_index = spend_index;
                applied
            }
            KeySource::Restored(mut applied) => {
                applied.rows.spend_index = spend_index;
                *applied
            }
        };
        if let Some(stored) = applied.rows.replay_end() {
            let (first, last) = (name_of(applied.rows.position.tip), name_of(stored.tip));
            info!("the blocks after {first} are read again for their keys, up to {last}");
        }
        self.progress.set_alarm(self.chain.alarm(&applied.state, applied.rows.scope()));
        Ok(applied)
    }

    /// If the sink has blocks up to `stored`, they are applied again without being written.
    fn apply_genesis(
        &self,
        stored: Option<Position>,
        spend_index: Option<SpendIndex>,
    ) -> Result<ApplyState<'a, C>> {
        let keys = KeyStore::new(self.chain.schema(), self.budget, None);
        let mut rows = Rows::new(self.chain.schema(), self.sink.scope(), Stage::Loading, keys, None);
        rows.mode = stored.map_or(Mode::Write, Mode::Replay);
        rows.spend_index = spend_index;
        let state = self.chain.genesis(&mut rows);
        let state = rows.checked(state)?;
        rows.end_block(None, &state, 0)?;
        Ok(ApplyState { rows, state, checkpoints: CheckpointSchedule::after(0) })
    }

    /// Tables with indexes are asked for keys as those are needed. From others, all keys are read at once.
    fn read_rows(
        &self,
        sink: &'a dyn LiveSink,
        stage: Stage,
        position: Position,
        earlier: Option<C::State>,
    ) -> Result<ApplyState<'a, C>> {
        let schema = self.chain.schema();
        let mut keys = KeyStore::new(schema, self.budget, (stage == Stage::Ready).then_some(sink));
        if stage != Stage::Ready {
            self.progress.begin(Phase::ReadingKeys, 0);
            keys.fill(schema, sink, &position, self.progress)?;
        }
        let mut applied = self.at(position, stage, keys)?;
        self.chain.resume(&mut applied.state, earlier, sink, &mut applied.rows)?;
        Ok(applied)
    }

    /// For a sink that cannot be asked. `None` if it has no checkpoint of any use.
    fn restore(&self, stored: &Position) -> Result<Option<ApplyState<'a, C>>> {
        let (schema, scope) = (self.chain.schema(), self.sink.scope());
        let without_keys =
            self.at(stored.clone(), Stage::Loading, KeyStore::new(schema, self.budget, None))?;
        let has_keys = schema.key_spaces.iter().any(|space| !scope.is_idle(space));
        if !has_keys && self.chain.save(&without_keys.state)?.is_empty() {
            return Ok(Some(without_keys));
        }
        self.progress.begin(Phase::ReadingKeys, 0);
        let Some(Checkpoint { position, mut bytes, way_out }) = self.sink.checkpoint()? else {
            return Ok(None);
        };
        match (self.read_checkpoint(position, &mut bytes), way_out) {
            (Ok(mut applied), _) => {
                if applied.rows.position.blocks < stored.blocks {
                    applied.rows.mode = Mode::Replay(stored.clone());
                }
                Ok(Some(applied))
            }
            (Err(error), Some(way_out)) => Err(error).context("cannot read the checkpoint").hint(way_out),
            (Err(error), None) => {
                warn!("cannot use the checkpoint: {}", describe(&error));
                Ok(None)
            }
        }
    }

    /// The state after a stored block, as far as the position and these keys make it.
    pub(super) fn at(
        &self,
        position: Position,
        stage: Stage,
        keys: KeyStore<'a>,
    ) -> Result<ApplyState<'a, C>> {
        let (state, checkpoints) =
            (decode_state(&position.state)?, CheckpointSchedule::after(position.blocks));
        let rows = Rows::new(self.chain.schema(), self.sink.scope(), stage, keys, Some(position));
        Ok(ApplyState { rows, state, checkpoints })
    }
}
