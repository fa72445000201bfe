//! What the engine needs to know of a blockchain.

use std::fmt;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::schema::Schema;
use crate::{Outline, RawBlocks, Rows, Scope, Sink};

pub type Hash = [u8; 32];

/// A block's place in its chain. Neither height nor slot ever falls; a chain without slots repeats the height.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    pub height: u64,
    pub slot: u64,
    pub hash: Hash,
}

impl Point {
    /// The hash as its chain has it: one of 20 bytes is padded with zeros here.
    pub fn id(&self) -> &[u8] {
        self.hash.strip_suffix(&[0; 12]).unwrap_or(&self.hash)
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.slot == self.height {
            // With proof of work, the start of a hash says nothing.
            return write!(f, "block {} ({})", self.height, hex::encode(self.id()));
        }
        write!(f, "block {} (slot {}, {})", self.height, self.slot, hex::encode(&self.hash[..8]))
    }
}

/// A tip, for a message.
pub fn name_of(tip: Option<Point>) -> String {
    tip.map_or("genesis".to_owned(), |tip| tip.to_string())
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub point: Point,
    /// `None` for a block that follows this network's genesis.
    pub parent: Option<Hash>,
}

/// Which chain a database holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub chain: String,
    pub network: String,
    /// Tells apart networks of one name.
    pub genesis: Hash,
}

/// How much of a block to decode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Only its height, and what [`Chain::outline`] needs.
    Outline,
    Full,
}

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

    /// Completes a stored state with what is too large for the journal, and gives each
    /// [`missing_bulk`](Rows::missing_bulk). `earlier` is the state from before a rollback, if this run has it.
    fn resume(
        &self,
        _state: &mut Self::State,
        _earlier: Option<Self::State>,
        _sink: &dyn Sink,
        _rows: &mut Rows,
    ) -> Result<()> {
        Ok(())
    }

    /// What [`resume`](Self::resume) would read, for an [`Archive`](crate::Archive), which cannot be asked.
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

    /// The same in full, but what `scope` does not need may be left out.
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
    /// When keys must come from the sink, the engine first rehearses a run of blocks to learn which keys
    /// they ask for, and answers zeros. So do not panic on zeros, and have no effects outside the arguments.
    fn apply(&self, block: &Self::Block<'_>, state: &mut Self::State, rows: &mut Rows) -> Result<()>;

    /// Lists the spenders and outputs of [`genesis`](Self::genesis), in the order of their rows.
    fn outline_genesis(&self, _outline: &mut Outline) {}

    /// Lists the spenders, spends and outputs of a block, in the order of their rows.
    fn outline(&self, block: &Self::Block<'_>, outline: &mut Outline);
}
