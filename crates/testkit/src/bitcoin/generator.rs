//! Mines a chain one block at a time, and keeps none of them.

use std::collections::VecDeque;

use bitcoin::block::Header;
use bitcoin::{Block, OutPoint, Transaction};

use super::traffic::{Coin, Traffic};
use super::{Flavour, forge};
use crate::cardano::random::{Domain, Random};

const MATURITY: usize = 100;
const HALVING_INTERVAL: u32 = 150;
const FIRST_SUBSIDY: u64 = 5_000_000_000;
const POOLS: [&str; 4] = ["/Alder/", "/Birch Pool/", "/cedar.example/", "/Damson/"];

#[derive(Clone)]
pub struct Generator {
    seed: u64,
    random: Random,
    traffic: Traffic,
    immature: VecDeque<Coin>,
    tip: Header,
    height: u32,
}

impl Generator {
    /// The first height at which there is something to spend. Blocks below it hold only their coinbase.
    pub const FIRST_PAYMENTS: u32 = MATURITY as u32 + 1;

    /// Its tip is regtest's genesis block.
    pub fn new(seed: u64, flavour: Flavour) -> Self {
        Self {
            seed,
            random: Random::derive(seed, Domain::Chain, 0u64),
            traffic: Traffic::new(seed, flavour),
            immature: VecDeque::new(),
            tip: forge::genesis().header,
            height: 0,
        }
    }

    /// Goes on from the same tip with other blocks, and other ones again for each `branch`.
    pub fn fork(&self, branch: u64) -> Self {
        let seed = self.seed ^ self.random.clone().word();
        Self { random: Random::derive(seed, Domain::Chain, branch), ..self.clone() }
    }

    /// The next block, with so many transactions besides its coinbase.
    pub fn grow(&mut self, payments: usize) -> Block {
        self.grow_with_ballast(payments, 0)
    }

    /// Each payment also carries `ballast` bytes of data, so the block can be of any size.
    pub fn grow_with_ballast(&mut self, payments: usize, ballast: usize) -> Block {
        self.height += 1;
        if self.immature.len() == MATURITY {
            self.traffic.coins.extend(self.immature.pop_front());
        }
        let (txs, fees): (Vec<Transaction>, Vec<u64>) =
            (0..payments).map_while(|_| self.traffic.pay(&mut self.random, self.height, ballast)).unzip();

        let subsidy = FIRST_SUBSIDY.checked_shr(self.height / HALVING_INTERVAL).unwrap_or(0);
        let value = subsidy + fees.iter().sum::<u64>();
        let (kind, script) = self.traffic.payees.choose(&mut self.random);
        let pool = POOLS[self.random.index(POOLS.len())];
        let tag = [pool.as_bytes(), &self.random.bytes::<8>()].concat();
        let coinbase = forge::coinbase(self.height, &tag, vec![forge::output(value, script)]);

        let block = forge::block(&self.tip, [coinbase].into_iter().chain(txs).collect());
        let outpoint = OutPoint::new(block.txdata[0].compute_txid(), 0);
        self.immature.push_back(Coin { outpoint, value, kind });
        self.tip = block.header;
        block
    }
}
