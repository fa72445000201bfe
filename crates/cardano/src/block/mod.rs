//! Blocks of every era, decoded into one form that borrows from their bytes.

mod address;
mod byron;
mod certificate;
mod digests;
mod governance;
mod output;
mod params;
mod parts;
mod proof;
mod shelley;
mod tx;
mod witness;

pub use address::{Account, Address, Credential, Pointer, StakeReference};
use anyhow::{Context, Result};
pub(crate) use byron::redeem_address;
pub use certificate::{Certificate, DRep, Instant, Pool, Pot, Relay};
use chainsink_engine::{Detail, Header, Point, WithHint, refuse};
pub use governance::{Action, ActionId, Anchor, Ballot, Proposal, Voter};
pub use output::{Asset, Datum, Input, Output};
pub use params::{CostModel, Param, ParamUpdate, Ratio, Update};
pub use parts::{AddressForm, MetadataForm, MetadataKeys, Parts};
pub use proof::body_matches_header;
pub use tx::{Tx, TxBytes};
pub use witness::{Metadatum, Redeemer, Script};

use crate::cbor::Reader;
use crate::hash::{Hash28, Hash32, blake2b};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Era {
    #[default]
    Byron,
    Shelley,
    Allegra,
    Mary,
    Alonzo,
    Babbage,
    Conway,
}

pub struct Block<'a> {
    pub era: Era,
    pub hash: Hash32,
    pub parent: Option<Hash32>,
    /// A boundary block has the height of the block before it.
    pub height: u64,
    pub slot: u64,
    pub size: u64,
    pub protocol: (u64, u64),
    pub producer: Producer<'a>,
    pub txs: Vec<Tx<'a>>,
}

pub enum Producer<'a> {
    /// Nobody makes a Byron epoch's boundary block.
    Boundary,
    Byron {
        genesis_key: Hash28,
    },
    Praos {
        header: &'a [u8],
        issuer_key: &'a [u8],
        issuer: Hash28,
        vrf_key: String,
        /// The VRF output that feeds the epoch's nonce.
        vrf_output: &'a [u8],
        hot_key: &'a Hash32,
        counter: u64,
    },
}

impl<'a> Block<'a> {
    /// Decodes blocks of the form `[era, block]`, as nodes store and send them, up to the first that fails.
    pub fn decode_all(
        mut raw: impl Iterator<Item = &'a [u8]>,
        byron_epoch_slots: u64,
        parts: Parts<'_>,
        blocks: &mut Vec<Self>,
    ) -> Result<()> {
        let parsed = raw.try_for_each(|bytes| {
            Self::parse(bytes, byron_epoch_slots, parts).map(|block| blocks.push(block))
        });
        digests::fill(blocks, parts);
        parsed
    }

    pub fn header(&self) -> Header {
        Header { point: Point { height: self.height, slot: self.slot, hash: self.hash }, parent: self.parent }
    }

    fn parse(bytes: &'a [u8], byron_epoch_slots: u64, parts: Parts<'_>) -> Result<Self> {
        const DAMAGED: &str = "if the node accepts this block, report it as a bug in chainsink";
        let mut reader = Reader::new(bytes);
        reader.check_item_count().context("a block cannot be decoded").hint(DAMAGED)?;
        let tag = reader.array().and_then(|_| reader.u64()).context("a block has no era").hint(DAMAGED)?;
        let block = match Era::of_tag(tag)? {
            Era::Byron if tag == 0 => byron::boundary_block(&mut reader, byron_epoch_slots),
            Era::Byron => byron::block(&mut reader, byron_epoch_slots, parts),
            era => shelley::block(&mut reader, era, parts),
        };
        block.context("a block cannot be decoded").hint(DAMAGED)
    }
}

/// Reads a header alone.
pub(crate) fn header(
    reader: &mut Reader<'_>,
    era: Era,
    is_boundary: bool,
    byron_epoch_slots: u64,
) -> crate::cbor::Result<Header> {
    if era == Era::Byron {
        let read = if is_boundary { byron::boundary_header } else { byron::header };
        return read(reader, byron_epoch_slots).map(|block| block.header());
    }
    let (header, bytes) = reader.spanned(|reader| shelley::header(reader, era))?;
    let point = Point { height: header.height, slot: header.slot, hash: blake2b(&[bytes]) };
    Ok(Header { point, parent: header.parent.copied() })
}

impl Era {
    /// Tag 0 is a Byron boundary block.
    pub fn of_tag(tag: u64) -> Result<Self> {
        Ok(match tag {
            0 | 1 => Self::Byron,
            2 => Self::Shelley,
            3 => Self::Allegra,
            4 => Self::Mary,
            5 => Self::Alonzo,
            6 => Self::Babbage,
            7 => Self::Conway,
            _ => refuse!(
                "the next block is of an era newer than this build knows (era tag {tag}; Conway is 7)";
                "upgrade chainsink, or pass --stop-at-height to load the blocks before it"
            ),
        })
    }
}
