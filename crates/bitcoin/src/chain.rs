//! Bitcoin as the engine sees it.

use anyhow::Result;
use chainsink_engine::schema::Schema;
use chainsink_engine::{Chain, Detail, Header, Identity, Outline, Point, RawBlocks, Rows};

use crate::hash::{Hash, reversed};
use crate::network::Network;
use crate::piece::Piece;
use crate::script::Payees;
use crate::tables::block::Totals;
use crate::{header, tables};

pub struct Bitcoin {
    network: Network,
    schema: Schema,
}

impl Bitcoin {
    pub fn new(network: Network) -> Self {
        Self { network, schema: tables::schema() }
    }
}

/// The engine prints hashes, so it is given them in the byte order that explorers show.
pub(crate) fn point(height: u64, hash: &Hash) -> Point {
    Point { height, slot: height, hash: reversed(hash) }
}

pub(crate) fn link(height: u64, header: &header::Header) -> Header {
    Header { point: point(height, &header.hash), parent: (height > 0).then(|| reversed(&header.parent())) }
}

impl Chain for Bitcoin {
    type Block<'a> = (Piece<'a>, Payees);
    type State = Totals;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn identity(&self) -> Identity {
        self.network.identity()
    }

    fn genesis(&self, _: &mut Rows) -> Result<Totals> {
        Ok(Totals::default())
    }

    fn decode<'a>(
        &self,
        raw: &'a RawBlocks,
        detail: Detail,
        blocks: &mut Vec<Self::Block<'a>>,
    ) -> Result<()> {
        for bytes in raw.iter() {
            let piece = Piece::read(bytes)?;
            self.network.check_block(piece.height, &piece.header.hash)?;
            let scripts = piece.txs.iter().flat_map(|(_, tx)| tx.outputs()).map(|output| output.script);
            let payees =
                if detail == Detail::Full { Payees::of(scripts, &self.network) } else { Payees::default() };
            blocks.push((piece, payees));
        }
        Ok(())
    }

    fn header(&self, (piece, _): &Self::Block<'_>) -> Header {
        link(piece.height, &piece.header)
    }

    fn ends_block(&self, (piece, _): &Self::Block<'_>) -> bool {
        piece.is_last()
    }

    fn apply(&self, (piece, payees): &Self::Block<'_>, totals: &mut Totals, rows: &mut Rows) -> Result<()> {
        tables::block::write(piece, payees, &self.network, totals, rows)
    }

    fn outline(&self, (piece, _): &Self::Block<'_>, outline: &mut Outline) {
        tables::coins::outline(piece, &self.network, outline);
    }
}
