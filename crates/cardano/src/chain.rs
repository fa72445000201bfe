//! Cardano as the engine sees it.

use anyhow::Result;
use chainsink_engine::schema::Schema;
use chainsink_engine::{Chain, Detail, Header, Identity, Outline, RawBlocks, Rows};

use crate::block::{Block, Input, Tx};
use crate::config::Genesis;
use crate::{State, tables};

pub struct Cardano {
    pub genesis: Genesis,
    schema: Schema,
}

impl Cardano {
    pub fn new(genesis: Genesis) -> Self {
        Self { genesis, schema: tables::schema() }
    }

    /// Must list rows as [`tables`] writes them.
    fn outline_txs(txs: &[Tx<'_>], outline: &mut Outline) {
        for tx in txs {
            outline.spender();
            tx.spent().iter().for_each(|input| outline.spend(&input.key()));
            tx.created_indexes().for_each(|index| outline.create(&Input { tx: tx.hash, index }.key()));
        }
    }
}

impl Chain for Cardano {
    type Block<'a> = Block<'a>;
    type State = State;

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn identity(&self) -> Identity {
        Identity {
            chain: "cardano".to_owned(),
            network: self.genesis.network.clone(),
            genesis: self.genesis.fingerprint,
        }
    }

    fn genesis(&self, rows: &mut Rows) -> Result<State> {
        tables::genesis::write(&self.genesis, rows)
    }

    fn decode<'a>(&self, raw: &'a RawBlocks, detail: Detail, blocks: &mut Vec<Block<'a>>) -> Result<()> {
        let decoded = Block::decode_all(raw.iter(), self.genesis.byron.epoch_slots, detail, blocks);
        blocks
            .iter_mut()
            .for_each(|block| _ = block.parent.take_if(|parent| *parent == self.genesis.byron.hash));
        decoded
    }

    fn header(&self, block: &Block<'_>) -> Header {
        block.header()
    }

    fn apply(&self, block: &Block<'_>, state: &mut State, rows: &mut Rows) -> Result<()> {
        tables::block::write(block, &self.genesis, state, rows)
    }

    fn outline_genesis(&self, outline: &mut Outline) {
        Self::outline_txs(&tables::genesis::byron_txs(&self.genesis), outline);
        Self::outline_txs(&tables::genesis::shelley_txs(&self.genesis), outline);
    }

    fn outline(&self, block: &Block<'_>, outline: &mut Outline) {
        Self::outline_txs(&block.txs, outline);
    }
}
