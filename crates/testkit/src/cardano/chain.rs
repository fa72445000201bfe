//! A generated chain, one block at a time.

use super::ChainSpec;
use super::block::{Block, BlockPlan, Era, Tip};
use super::network::Network;
use super::random::{Domain, Random};
use super::schedule::{self, Schedule, Turn};
use super::totals::Totals;
use super::traffic::Traffic;

/// Yields the blocks of a [`ChainSpec`] in order, epoch boundary blocks included.
#[derive(Clone)]
pub struct Chain {
    network: Network,
    schedule: Schedule,
    traffic: Traffic,
    tip: Option<Tip>,
    /// The turn that waits behind the boundary block just yielded.
    waiting: Option<Turn>,
}

impl Chain {
    pub fn new(spec: &ChainSpec) -> Self {
        let mut network = Network {
            seed: spec.seed,
            security_parameter: schedule::security_parameter(spec),
            first_epochs: schedule::first_epochs(spec.start),
            ..Network::devnet(Vec::new())
        };
        let traffic = Traffic::at_genesis(spec, &mut network);
        Chain { network, schedule: Schedule::new(spec), traffic, tip: None, waiting: None }
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The last block yielded.
    pub fn tip(&self) -> Option<Tip> {
        self.tip
    }

    /// The totals of the genesis and the blocks yielded so far.
    pub fn totals(&self) -> &Totals {
        &self.traffic.context.tally.totals
    }

    /// A chain with the same past and, for each `branch`, another future.
    pub fn fork(&self, branch: u64) -> Chain {
        let mut fork = self.clone();
        let random = &mut fork.traffic.context.random;
        *random = Random::derive(random.word(), Domain::Chain, branch);
        fork
    }

    /// One more block, after the iterator has ended.
    pub fn grow(&mut self, transactions: u64) -> Block {
        self.extra_block(transactions, usize::MAX)
    }

    /// Like [`grow`](Self::grow), with as many transactions as it takes to reach `bytes`.
    pub fn grow_by_bytes(&mut self, bytes: usize) -> Block {
        self.extra_block(u64::MAX, bytes)
    }

    fn extra_block(&mut self, transactions: u64, bytes: usize) -> Block {
        let turn = self.schedule.extra_turn(&self.network, transactions, &mut self.traffic.context.random);
        let block = self.main_block(turn, bytes);
        self.count(block)
    }

    fn count(&mut self, block: Block) -> Block {
        self.tip = Some(block.tip());
        self.traffic.context.tally.add("block", 1);
        block
    }

    fn next_block(&mut self) -> Option<Block> {
        if let Some(turn) = self.waiting.take() {
            return Some(self.main_block(turn, usize::MAX));
        }
        let turn = self.schedule.next_turn(&self.network, &mut self.traffic.context.random)?;
        if turn.era == Era::Byron && turn.opens_epoch {
            self.waiting = Some(turn);
            return Some(Block::boundary(&self.network, self.tip, turn.epoch));
        }
        Some(self.main_block(turn, usize::MAX))
    }

    fn main_block(&mut self, turn: Turn, full_at_bytes: usize) -> Block {
        self.traffic.begin_block(&turn, &self.network);
        let plan = BlockPlan {
            producer: self.traffic.producer(),
            salt: self.traffic.context.random.word(),
            ..BlockPlan::new(turn.era, self.tip, turn.slot)
        };
        let (mut transactions, mut bytes) = (Vec::new(), 0);
        while (transactions.len() as u64) < turn.transactions && bytes < full_at_bytes {
            let tx = self.traffic.transaction(transactions.len() as u64);
            bytes += tx.body.len() + tx.witnesses.len() + tx.auxiliary_data.as_ref().map_or(0, Vec::len);
            transactions.push(tx);
        }
        plan.forge(&self.network, &transactions)
    }
}

impl Iterator for Chain {
    type Item = Block;

    fn next(&mut self) -> Option<Block> {
        let block = self.next_block()?;
        Some(self.count(block))
    }
}
