//! What blocks add up to: the unspent outputs that a node would keep, and the counts of history.

use std::collections::BTreeMap;

use bitcoin::{Block, OutPoint, Script, Transaction, TxOut, Txid};

use super::{Flavour, GENESIS_UPGRADE};

const LONGEST_SCRIPT: usize = 10_000;

/// A transaction's unspent outputs, as both kinds of snapshot group them.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub txid: Txid,
    pub height: u32,
    pub coinbase: bool,
    /// By rising index.
    pub outputs: Vec<(u32, TxOut)>,
}

impl Record {
    /// The height and the coinbase flag, as every file joins them.
    pub fn height_code(&self) -> u32 {
        self.height * 2 + u32::from(self.coinbase)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub blocks: u64,
    pub transactions: u64,
    /// With those of coinbases.
    pub inputs: u64,
    pub outputs: u64,
    pub fees: u64,
}

#[derive(Clone)]
pub struct Ledger {
    /// None under BTC's rules.
    genesis_upgrade: Option<u32>,
    next_height: u32,
    unspent: BTreeMap<Txid, Record>,
    pub totals: Totals,
}

impl Ledger {
    /// The blocks start at genesis. Panics if one spends what is not there.
    pub fn of(flavour: Flavour, blocks: &[Block]) -> Self {
        let mut ledger = Self::starting_at(0, (flavour == Flavour::Bsv).then_some(GENESIS_UPGRADE), []);
        blocks.iter().for_each(|block| ledger.apply(block));
        ledger
    }

    /// From a snapshot of the block before `next_height`.
    pub fn starting_at(
        next_height: u32,
        genesis_upgrade: Option<u32>,
        records: impl IntoIterator<Item = Record>,
    ) -> Self {
        let unspent = records.into_iter().map(|record| (record.txid, record)).collect();
        Self { genesis_upgrade, next_height, unspent, totals: Totals::default() }
    }

    pub fn apply(&mut self, block: &Block) {
        for tx in &block.txdata {
            self.apply_transaction(tx, self.next_height);
        }
        self.totals.blocks += 1;
        self.next_height += 1;
    }

    /// By the bytes of their txids, which is the order of a node's database.
    pub fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        self.unspent.values()
    }

    fn apply_transaction(&mut self, tx: &Transaction, height: u32) {
        self.totals.transactions += 1;
        self.totals.inputs += tx.input.len() as u64;
        self.totals.outputs += tx.output.len() as u64;
        if !tx.is_coinbase() {
            let funds: u64 = tx.input.iter().map(|input| self.spend(input.previous_output)).sum();
            self.totals.fees += funds - tx.output.iter().map(|output| output.value.to_sat()).sum::<u64>();
        }
        let kept = (0..).zip(&tx.output).filter(|(_, output)| self.keeps(&output.script_pubkey, height));
        let outputs: Vec<_> = kept.map(|(index, output)| (index, output.clone())).collect();
        if !outputs.is_empty() {
            let txid = tx.compute_txid();
            self.unspent.insert(txid, Record { txid, height, coinbase: tx.is_coinbase(), outputs });
        }
    }

    fn spend(&mut self, spent: OutPoint) -> u64 {
        let outputs = &mut self.unspent.get_mut(&spent.txid).expect("an unspent transaction").outputs;
        let at = outputs.binary_search_by_key(&spent.vout, |(index, _)| *index).expect("an unspent output");
        let (_, output) = outputs.remove(at);
        if outputs.is_empty() {
            self.unspent.remove(&spent.txid);
        }
        output.value.to_sat()
    }

    fn keeps(&self, script: &Script, height: u32) -> bool {
        let is_false_return = script.as_bytes().starts_with(&[0, 0x6a]);
        let core_drops = script.is_op_return() || script.len() > LONGEST_SCRIPT;
        let is_dropped = match self.genesis_upgrade {
            None => core_drops,
            Some(upgrade) => is_false_return || (core_drops && height < upgrade),
        };
        height > 0 && !is_dropped
    }
}
