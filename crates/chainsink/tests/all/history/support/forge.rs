//! Short chains made by hand, in which each transaction spends the one before it.

use std::sync::LazyLock;

use chainsink_testkit::cardano::{Block, BlockPlan, Cbor, Era, Hash32, Network, TxParts, genesis_tx_id};
use chainsink_testkit::command::Digests;

use super::node::Node;

const ADDRESS: [u8; 29] = [0x60; 29];
const FUNDS: u64 = 1_000_000_000_000;
const FEE: u64 = 200_000;

/// Forty blocks of one payment each, ten in each of the chunks 0 to 3.
pub static PAYMENTS: LazyLock<Forge> = LazyLock::new(|| Forge::payments(FUNDS));
pub static PAYMENTS_DIGESTS: LazyLock<Digests> = LazyLock::new(|| PAYMENTS.node().digests());

pub struct Forge {
    pub network: Network,
    pub blocks: Vec<Block>,
    era: Era,
    /// The one unspent output: its transaction, and its lovelace.
    coin: (Hash32, u64),
}

impl Forge {
    /// A network that is in this era from its first block on.
    pub fn new(era: Era) -> Self {
        Self::with_funds(era, FUNDS)
    }

    /// Other funds make another network.
    pub fn payments(funds: u64) -> Self {
        let mut forge = Self::with_funds(Era::Conway, funds);
        for number in 0..40 {
            let payment = forge.tx(0, &[]);
            forge.block(10 * number, &[payment]);
        }
        forge
    }

    fn with_funds(era: Era, funds: u64) -> Self {
        let first_epochs = Era::ALL.map(|other| if other <= era { 0 } else { 1_000 });
        let network = Network { first_epochs, ..Network::devnet(vec![(ADDRESS.to_vec(), funds)]) };
        Self { network, blocks: Vec::new(), era, coin: (genesis_tx_id(&ADDRESS), funds) }
    }

    /// A transaction with these further fields in its body.
    pub fn tx(&mut self, deposit: u64, fields: &[(u8, Vec<u8>)]) -> TxParts {
        self.tx_with_assets(deposit, None, fields)
    }

    pub fn tx_with_assets(
        &mut self,
        deposit: u64,
        assets: Option<&[u8]>,
        fields: &[(u8, Vec<u8>)],
    ) -> TxParts {
        let (spent, left) = (self.coin.0, self.coin.1 - FEE - deposit);
        let tx = TxParts::unsigned(Cbor::encode(|c| {
            c.map(3 + fields.len()).label(0).array(1).array(2).bytes(&spent).uint(0u8);
            c.label(1).array(1).array(2).bytes(&ADDRESS);
            match assets {
                Some(assets) => c.array(2).uint(left).raw(assets),
                None => c.uint(left),
            };
            c.label(2).uint(FEE).each(fields, |c, (key, value)| c.label(*key).raw(value))
        }));
        self.coin = (tx.id(), left);
        tx
    }

    pub fn block(&mut self, slot: u64, txs: &[TxParts]) {
        let plan = BlockPlan::new(self.era, self.blocks.last().map(Block::tip), slot);
        self.blocks.push(plan.forge(&self.network, txs));
    }

    /// The next block, in this epoch.
    pub fn block_in(&mut self, epoch: u64, txs: &[TxParts]) {
        let earliest = self.blocks.last().map_or(0, |last| last.slot + 1);
        self.block(self.network.first_slot(epoch).max(earliest), txs);
    }

    pub fn node(&self) -> Node {
        Node::new(&self.network, &self.blocks)
    }
}
