//! Cardano as the engine sees it.

use std::sync::Arc;

use anyhow::Result;
use chainsink_engine::schema::{Row, Schema};
use chainsink_engine::{Chain, Detail, Header, Identity, LiveSink, Outline, RawBlocks, Rows, Scope};

use crate::block::{AddressForm, Block, Input, MetadataForm, Parts, Tx};
use crate::config::Genesis;
use crate::groups::{LEDGER, METADATA, MULTI_ASSET, SCRIPTS, UTXO};
use crate::profile::{Addresses, JsonType, Layout};
use crate::state::State;
use crate::tables;
use crate::tables::output::OutputTables;

pub struct Cardano {
    pub genesis: Arc<Genesis>,
    layout: Layout,
    schema: Schema,
}

impl Cardano {
    pub fn new(genesis: Genesis) -> Self {
        let schema = tables::schema();
        Self { genesis: Arc::new(genesis), layout: Layout::default(), schema }
    }

    pub fn in_layout(&self, layout: Layout) -> Self {
        let schema = tables::schema_in(&layout, self.genesis.shelley.security);
        Self { genesis: self.genesis.clone(), layout, schema }
    }

    fn decode_parts<'a>(
        &self,
        raw: &'a RawBlocks,
        parts: Parts<'_>,
        blocks: &mut Vec<Block<'a>>,
    ) -> Result<()> {
        let decoded = Block::decode_all(raw.iter(), self.genesis.byron.epoch_slots, parts, blocks);
        // The first block names the genesis file as its parent, but to the engine it has none.
        for block in blocks {
            if block.parent == Some(self.genesis.byron.hash) {
                block.parent = None;
            }
        }
        decoded
    }

    /// A group that is not written still needs what decides its ids.
    fn parts_for(&self, scope: &Scope) -> Parts<'_> {
        let writes_outputs = scope.writes(OutputTables::of(self.layout.addresses).tx_out);
        Parts {
            detail: Detail::Full,
            addresses: match self.layout.addresses {
                Addresses::Inline if writes_outputs => AddressForm::Text,
                Addresses::Table if scope.has(&UTXO) => AddressForm::Bytes,
                _ => AddressForm::None,
            },
            assets: scope.has(&MULTI_ASSET),
            scripts: scope.has(&SCRIPTS),
            inline_datums: scope.has(&SCRIPTS) || writes_outputs,
            metadata: scope.has(&METADATA).then_some(&self.layout.metadata_keys),
            metadata_form: match self.layout.json_type {
                _ if !scope.writes(tables::tx::TxMetadata::table()) => MetadataForm::Label,
                JsonType::Jsonb => MetadataForm::Jsonb,
                JsonType::Text => MetadataForm::Text,
            },
        }
    }

    /// Lists spends and outputs for the look-ahead, in the order in which [`tables`] writes their rows.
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
        tables::genesis::write(&self.genesis, &self.layout, rows)
    }

    fn decode<'a>(&self, raw: &'a RawBlocks, detail: Detail, blocks: &mut Vec<Block<'a>>) -> Result<()> {
        self.decode_parts(raw, detail.into(), blocks)
    }

    fn decode_for<'a>(&self, raw: &'a RawBlocks, scope: &Scope, blocks: &mut Vec<Block<'a>>) -> Result<()> {
        self.decode_parts(raw, self.parts_for(scope), blocks)
    }

    fn header(&self, block: &Block<'_>) -> Header {
        block.header()
    }

    fn apply(&self, block: &Block<'_>, state: &mut State, rows: &mut Rows) -> Result<()> {
        tables::block::write(block, &self.genesis, self.layout.addresses, state, rows)
    }

    fn resume(
        &self,
        state: &mut State,
        earlier: Option<State>,
        sink: &dyn LiveSink,
        rows: &mut Rows,
    ) -> Result<()> {
        tables::ledger::resume(state, earlier, &self.genesis.ledger, sink, rows)
    }

    fn save(&self, state: &State) -> Result<Vec<u8>> {
        tables::ledger::save(state)
    }

    fn restore(&self, state: &mut State, saved: &[u8]) -> Result<()> {
        tables::ledger::restore(state, saved)
    }

    fn alarm(&self, state: &State, scope: &Scope) -> Option<String> {
        if scope.has(&LEDGER) { state.ledger_health.alarm() } else { None }
    }

    fn outline_genesis(&self, outline: &mut Outline) {
        Self::outline_txs(&self.genesis.byron_txs(), outline);
        Self::outline_txs(&self.genesis.shelley_txs(), outline);
    }

    fn outline(&self, block: &Block<'_>, outline: &mut Outline) {
        Self::outline_txs(&block.txs, outline);
    }
}
