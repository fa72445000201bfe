//! What identifies a block, and a chain.

use std::fmt;

use serde::{Deserialize, Serialize};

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
