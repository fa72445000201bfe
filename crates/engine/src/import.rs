//! Loading a file that is no chain, such as a snapshot: its pieces go through the pipeline as blocks do.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::archive::write_checkpoint;
use crate::in_order::for_each_run;
use crate::keys::KeyStore;
use crate::schema::Schema;
use crate::writers::with_writers;
use crate::{Budget, Phase, Point, Position, Progress, Rows, Source, Stop, Store};

pub trait Import: Sync {
    /// A decoded piece, which may borrow from its bytes.
    type Piece<'a>;

    /// The cursor. It is stored with the rows, so it must say where in the file to go on.
    type State: Send + Serialize + DeserializeOwned;

    fn schema(&self) -> &Schema;

    /// Writes the rows that precede the first piece.
    fn start(&self, rows: &mut Rows) -> Result<Self::State>;

    /// The pieces after `state`. A fault that shows only at the file's end is an error of the last read.
    fn open(&self, state: &Self::State) -> Result<Box<dyn Source>>;

    /// How many bytes of the file are behind `state`, and how many it has, or 0 if that is unknown.
    fn extent(&self, state: &Self::State) -> (u64, u64);

    /// Runs in parallel.
    fn decode<'a>(&self, piece: &'a [u8]) -> Result<Self::Piece<'a>>;

    /// Writes a piece's rows, and moves the cursor past it. Runs in order.
    fn apply(&self, piece: &Self::Piece<'_>, state: &mut Self::State, rows: &mut Rows) -> Result<()>;
}

pub struct Importer<'a> {
    pub budget: &'a Budget,
    pub progress: &'a Progress,
    pub stop: &'a Stop,
}

impl Importer<'_> {
    /// Loads what the store lacks of the file. Returns the cursor at its end, and each table's next id.
    pub fn run<I: Import>(&self, import: &I, store: &dyn Store) -> Result<(I::State, Vec<u64>)> {
        let position = store.stored()?.map(|stored| stored.position);
        let resumed = position.as_ref().map(|position| postcard::from_bytes(&position.state));
        let keys = KeyStore::new(import.schema(), self.budget, None);
        let mut rows = Rows::new(import.schema(), store, keys, position);
        let mut state = match resumed {
            Some(state) => state.context("the stored cursor is damaged")?,
            None => {
                store.create()?;
                let state = import.start(&mut rows)?;
                rows.end_block(None, &state, 0)?;
                state
            }
        };
        let mut source = import.open(&state)?;
        let (done, total) = import.extent(&state);
        self.progress.begin(Phase::Importing, total.saturating_sub(done));
        with_writers(store, self.budget, self.progress, self.stop, |batches, budget, stop| {
            for_each_run(
                &mut *source,
                budget,
                self.progress,
                stop,
                (batches, &mut rows, &mut state),
                |run, ticket| {
                    let pieces: Result<Vec<_>> =
                        run.timed(|| run.blocks.iter().map(|piece| import.decode(piece)).collect());
                    ticket.take(|(batches, rows, state)| {
                        for piece in pieces? {
                            let (before, _) = import.extent(state);
                            import.apply(&piece, state, rows)?;
                            let bytes = import.extent(state).0.saturating_sub(before);
                            rows.end_block(Some(piece_after(&rows.position)), state, bytes as usize)?;
                            batches.flush_if_full(rows)?;
                        }
                        match run.failure {
                            Some(error) => Err(error),
                            None if run.blocks.is_end() => batches.flush(rows).map(ControlFlow::Break),
                            None => Ok(ControlFlow::Continue(())),
                        }
                    })
                },
            )
        })?;
        store.keep_checkpoint(&mut |out| write_checkpoint(import.schema(), &[], &mut rows.keys, out))?;
        Ok((state, rows.position.next_ids))
    }
}

fn piece_after(position: &Position) -> Point {
    Point { height: position.blocks, slot: position.blocks, hash: [0; 32] }
}
