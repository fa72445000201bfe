//! Loads a file that is no chain, such as a snapshot of unspent outputs.
//!
//! The file is cut into pieces, which go through the loader as the blocks of a chain would. The offset in the file is that
//! chain's state, so it commits with the rows, and an import resumes like any load.

use anyhow::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::apply::chain::{Chain, Detail};
use crate::apply::rows::Rows;
use crate::block::{Header, Identity, Point};
use crate::load::limit::Limit;
use crate::load::{Loader, Resources};
use crate::progress::Phase;
use crate::schema::Schema;
use crate::sink::Sink;
use crate::source::{RawBlocks, Source};
use crate::support::error::Stop;

pub trait Import: Sync {
    /// A decoded piece, which may borrow from its bytes.
    type Piece<'a>;

    /// The cursor. It is stored with the rows, so it must say where in the file to go on.
    type State: Clone + Send + Serialize + DeserializeOwned;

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

/// Loads what the sink lacks of the file. Returns the cursor at its end, and each table's next id.
pub fn import_file<I: Import>(
    import: &I,
    sink: &dyn Sink,
    resources: Resources<'_>,
) -> Result<(I::State, Vec<u64>)> {
    let Resources { budget, progress, stop } = resources;
    let loader = Loader { chain: &PiecesAsBlocks(import), sink, budget, progress, stop };
    let mut applied = loader.resume(None).map_err(FileError::unwrap)?;
    applied.rows.position.tip = Some(EVERY_PIECE);
    let mut source = Pieces(import.open(&applied.state)?);
    let (done, total) = import.extent(&applied.state);
    progress.begin(Phase::Importing, total.saturating_sub(done));
    loader.load(&mut source, &mut applied, Limit::default()).map_err(FileError::unwrap)?;
    loader.take_checkpoint(&mut applied)?;
    Ok((applied.state, applied.rows.position.next_ids))
}

/// Pieces have no heights or hashes. All stand at this point, and so each follows the one before.
const EVERY_PIECE: Point = Point { height: 0, slot: 0, hash: [0; 32] };

/// Carries an error through the loader, which would add at which block it happened.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct FileError(Error);

impl FileError {
    fn wrap(error: Error) -> Error {
        Self(error).into()
    }

    fn unwrap(error: Error) -> Error {
        error.downcast().map_or_else(|other| other, |Self(error)| error)
    }
}

struct Pieces(Box<dyn Source>);

impl Source for Pieces {
    fn read(&mut self, blocks: &mut RawBlocks, bytes: usize, stop: &Stop) -> Result<()> {
        // Only the cursor knows how much of a compressed file a piece took.
        blocks.source_bytes = Some(0);
        self.0.read(blocks, bytes, stop).map_err(FileError::wrap)
    }
}

struct PiecesAsBlocks<'i, I>(&'i I);

impl<I: Import> Chain for PiecesAsBlocks<'_, I> {
    type Block<'a> = I::Piece<'a>;
    type State = I::State;

    fn schema(&self) -> &Schema {
        self.0.schema()
    }

    fn identity(&self) -> Identity {
        Identity { chain: "import".to_owned(), network: "file".to_owned(), genesis: EVERY_PIECE.hash }
    }

    fn genesis(&self, rows: &mut Rows) -> Result<I::State> {
        self.0.start(rows)
    }

    fn decode<'a>(&self, raw: &'a RawBlocks, _: Detail, pieces: &mut Vec<I::Piece<'a>>) -> Result<()> {
        for bytes in raw.iter() {
            pieces.push(self.0.decode(bytes).map_err(FileError::wrap)?);
        }
        Ok(())
    }

    fn header(&self, _: &I::Piece<'_>) -> Header {
        Header { point: EVERY_PIECE, parent: Some(EVERY_PIECE.hash) }
    }

    fn apply(&self, piece: &I::Piece<'_>, state: &mut I::State, rows: &mut Rows) -> Result<()> {
        let (before, _) = self.0.extent(state);
        self.0.apply(piece, state, rows).map_err(FileError::wrap)?;
        rows.count_source_bytes(self.0.extent(state).0.saturating_sub(before));
        Ok(())
    }
}
