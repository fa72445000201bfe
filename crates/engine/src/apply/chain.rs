//! What the engine needs to know of a blockchain.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::apply::rows::Rows;
use crate::apply::spend_index::Outline;
use crate::block::{Header, Identity};
use crate::schema::Schema;
use crate::schema::scope::Scope;
use crate::sink::live::LiveSink;
use crate::source::RawBlocks;

/// How much of a block to decode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Only its height, and what [`Chain::outline`] needs.
    Outline,
    Full,
}

/// Decodes a blockchain's blocks, and writes their rows. A simple chain needs only the methods without a default.
pub trait Chain: Sync {
    /// A decoded block, which may borrow from its bytes.
    type Block<'a>;

    /// What [`apply`](Self::apply) carries from block to block, apart from keys. It is stored after every
    /// block, so keep it to a few dozen bytes.
    type State: Clone + Send + Serialize + DeserializeOwned;

    fn schema(&self) -> &Schema;

    fn identity(&self) -> Identity;

    /// Writes the rows that precede the first block.
    fn genesis(&self, rows: &mut Rows) -> Result<Self::State>;

    /// Completes a stored state with what is too large for the journal, by reading the chain's own tables. It also
    /// passes the [deferred rows that are missing](Rows::defer_missing). `earlier` is the state from before a
    /// rollback, if this run has it.
    fn resume(
        &self,
        _state: &mut Self::State,
        _earlier: Option<Self::State>,
        _sink: &dyn LiveSink,
        _rows: &mut Rows,
    ) -> Result<()> {
        Ok(())
    }

    /// Gives what [`resume`](Self::resume) would read from tables, for the checkpoint of a sink that cannot be asked.
    fn save(&self, _state: &Self::State) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Completes a stored state with what [`save`](Self::save) gave.
    fn restore(&self, _state: &mut Self::State, _saved: &[u8]) -> Result<()> {
        Ok(())
    }

    /// What is wrong with a group, if that will not pass by itself and the others can go on.
    fn alarm(&self, _state: &Self::State, _scope: &Scope) -> Option<String> {
        None
    }

    /// Decodes a run of blocks into `blocks`, up to the first that fails. Runs in parallel, so hashing and
    /// other pure work belongs here.
    fn decode<'a>(&self, raw: &'a RawBlocks, detail: Detail, blocks: &mut Vec<Self::Block<'a>>)
    -> Result<()>;

    /// Decodes blocks for [`apply`](Self::apply). Unlike a full decoding, it may leave out what `scope` does not need.
    fn decode_for<'a>(
        &self,
        raw: &'a RawBlocks,
        _scope: &Scope,
        blocks: &mut Vec<Self::Block<'a>>,
    ) -> Result<()> {
        self.decode(raw, Detail::Full, blocks)
    }

    fn header(&self, block: &Self::Block<'_>) -> Header;

    /// A source may give a large block as several pieces, each with the block's header, so that it never
    /// has to fit in memory. The block commits with its last piece, and only then is the state stored.
    fn ends_block(&self, _piece: &Self::Block<'_>) -> bool {
        true
    }

    /// Writes a block's rows. Runs in chain order.
    ///
    /// When keys must come from the sink, the engine first applies the blocks in a dry run, to learn which keys
    /// they ask for, and answers zeros. So do not panic on zeros, and have no effects outside the arguments.
    fn apply(&self, block: &Self::Block<'_>, state: &mut Self::State, rows: &mut Rows) -> Result<()>;

    /// Lists the spenders and outputs of [`genesis`](Self::genesis), in the order of their rows.
    fn outline_genesis(&self, _outline: &mut Outline) {}

    /// Lists the spenders, spends and outputs of a block, in the order of their rows. Only a chain whose schema has
    /// [`Spends`](crate::schema::Spends) needs it.
    fn outline(&self, _block: &Self::Block<'_>, _outline: &mut Outline) {}
}
