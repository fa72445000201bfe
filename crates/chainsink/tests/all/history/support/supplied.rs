//! Loads real blocks that are cut off from their chain, after a forged block that supplies what they name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use chainsink_cardano::block::{Block, Era, Input};
use chainsink_cardano::config::Genesis;
use chainsink_cardano::{Cardano, State};
use chainsink_engine::schema::Schema;
use chainsink_engine::{
    Chain, Detail, Hash, Header, History, Identity, Located, Outline, Point, RawBlocks, Rows, Source, Stop,
};
use chainsink_testkit::cardano::{self as forged, BlockPlan, Cbor, Network, TxParts};
use chainsink_testkit::postgres::TestDatabase;

use super::{library, raw};

/// The blocks must be in the order of their slots.
#[track_caller]
pub fn load(config: &Path, blocks: &[Vec<u8>]) -> TestDatabase {
    let cardano = Cardano::new(Genesis::read(config).unwrap());
    let needs = needs(&cardano, blocks);
    let blocks = [&[supplier_block(&needs)], blocks].concat();
    let hashes: Vec<Hash> = blocks.iter().map(|block| raw::hash(block)).collect();
    let chain = Supplied {
        cardano,
        supplied_txs: needs.into_keys().collect(),
        starts_in_byron: raw::is_byron(&blocks[1]),
        places: hashes.iter().copied().zip(0..).collect(),
        hashes,
    };
    let (database, spill) = (TestDatabase::new(), tempfile::tempdir().unwrap());
    library::sync(&chain, &Listed(blocks), &database, &library::budget(spill.path()), None);
    database
}

/// How many outputs and governance actions an absent transaction must have.
#[derive(Default)]
struct Need {
    outputs: usize,
    actions: usize,
}

fn needs(cardano: &Cardano, blocks: &[Vec<u8>]) -> BTreeMap<Hash, Need> {
    let (mut all, mut decoded) = (RawBlocks::default(), Vec::new());
    blocks.iter().for_each(|block| all.push(block));
    cardano.decode(&all, Detail::Full, &mut decoded).unwrap();
    let txs = || decoded.iter().flat_map(|block| &block.txs);
    let present: HashSet<Hash> = txs().map(|tx| tx.hash).collect();
    let is_absent = |named: &&Input| !present.contains(&named.tx);
    let mut needs = BTreeMap::<Hash, Need>::new();
    for tx in txs() {
        for output in tx.inputs.iter().chain(&tx.collateral).chain(&tx.reference_inputs).filter(is_absent) {
            let need = needs.entry(output.tx).or_default();
            need.outputs = need.outputs.max(output.index as usize + 1);
        }
        let voted_on = tx.votes.iter().flat_map(|(_, ballots)| ballots).map(|(action, _)| action);
        let built_on = tx.proposals.iter().filter_map(|proposal| proposal.previous.as_ref());
        for action in voted_on.chain(built_on).filter(is_absent) {
            let need = needs.entry(action.tx).or_default();
            need.actions = need.actions.max(action.index as usize + 1);
        }
    }
    needs
}

fn supplier_block(needs: &BTreeMap<Hash, Need>) -> Vec<u8> {
    let output = Cbor::encode(|c| c.array(2).bytes(&[0x60; 29]).uint(100_000_000_000_000u64));
    let info_action = Cbor::encode(|c| {
        c.array(4).uint(0u8).bytes(&[0xe0; 29]).array(1).label(6).array(2).text("supplied").bytes(&[0; 32])
    });
    let supplier = |need: &Need| {
        TxParts::unsigned(Cbor::encode(|c| {
            c.map(4).label(0).array(0).label(2).uint(0u8);
            c.label(1).array(need.outputs).raw(&output.repeat(need.outputs));
            c.label(20).array(need.actions).raw(&info_action.repeat(need.actions))
        }))
    };
    let txs: Vec<_> = needs.values().map(supplier).collect();
    BlockPlan::new(forged::Era::Conway, None, 0).forge(&Network::devnet(Vec::new()), &txs).bytes
}

/// Cardano, except that each block follows the one listed before it, and that the supplier block's
/// transactions go by the hashes of the absent ones.
struct Supplied {
    cardano: Cardano,
    supplied_txs: Vec<Hash>,
    starts_in_byron: bool,
    hashes: Vec<Hash>,
    places: HashMap<Hash, usize>,
}

impl Chain for Supplied {
    type Block<'a> = Block<'a>;
    type State = State;

    fn decode<'a>(&self, raw: &'a RawBlocks, detail: Detail, blocks: &mut Vec<Block<'a>>) -> Result<()> {
        self.cardano.decode(raw, detail, blocks)?;
        // An outline has no block hashes, but only the supplier block is of Conway at slot 0.
        for supplier in blocks.iter_mut().filter(|block| (block.era, block.slot) == (Era::Conway, 0)) {
            supplier.txs.iter_mut().zip(&self.supplied_txs).for_each(|(tx, hash)| tx.hash = *hash);
            if self.starts_in_byron {
                supplier.era = Era::Byron;
            }
        }
        Ok(())
    }

    fn header(&self, block: &Block<'_>) -> Header {
        let place = self.places.get(&block.hash).copied().unwrap_or_default();
        let point = Point { height: place as u64, slot: place as u64, hash: block.hash };
        Header { point, parent: place.checked_sub(1).map(|before| self.hashes[before]) }
    }

    fn schema(&self) -> &Schema {
        self.cardano.schema()
    }

    fn identity(&self) -> Identity {
        self.cardano.identity()
    }

    fn genesis(&self, rows: &mut Rows) -> Result<State> {
        self.cardano.genesis(rows)
    }

    fn apply(&self, block: &Block<'_>, state: &mut State, rows: &mut Rows) -> Result<()> {
        self.cardano.apply(block, state, rows)
    }

    fn outline_genesis(&self, outline: &mut Outline) {
        self.cardano.outline_genesis(outline);
    }

    fn outline(&self, block: &Block<'_>, outline: &mut Outline) {
        self.cardano.outline(block, outline);
    }
}

struct Listed(Vec<Vec<u8>>);

impl History for Listed {
    fn after(&self, tip: Option<&Point>) -> Result<Located> {
        let rest = self.0[tip.map_or(0, |tip| tip.height as usize + 1)..].to_vec();
        let bytes = rest.iter().map(|block| block.len() as u64).sum();
        Ok(Located::Found { source: Box::new(Rest(rest.into_iter())), bytes })
    }
}

struct Rest(std::vec::IntoIter<Vec<u8>>);

impl Source for Rest {
    fn read(&mut self, blocks: &mut RawBlocks, _: usize, _: &Stop) -> Result<()> {
        self.0.by_ref().take(8).for_each(|block| blocks.push(&block));
        Ok(())
    }
}
