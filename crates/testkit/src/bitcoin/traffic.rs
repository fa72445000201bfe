//! Payments that spend what earlier ones made, mostly the young outputs.

use bitcoin::{OutPoint, Transaction, absolute};

use super::scripts::{Kind, Payees, data_carrier};
use super::{Flavour, forge};
use crate::cardano::random::Random;

/// About 2.3 inputs and 2.7 outputs a transaction.
const INPUTS: [(u64, u64); 6] = [(640, 1), (170, 2), (80, 3), (70, 5), (30, 10), (10, 40)];
const OUTPUTS: [(u64, u64); 6] = [(170, 1), (680, 2), (80, 3), (45, 6), (20, 16), (5, 80)];
/// Until there are so many coins, payments only split them.
const ENOUGH_COINS: usize = 50;

#[derive(Clone, Copy)]
pub struct Coin {
    pub outpoint: OutPoint,
    pub value: u64,
    pub kind: Kind,
}

#[derive(Clone)]
pub struct Traffic {
    flavour: Flavour,
    pub payees: Payees,
    /// Roughly the oldest first.
    pub coins: Vec<Coin>,
}

impl Traffic {
    pub fn new(seed: u64, flavour: Flavour) -> Self {
        Self { flavour, payees: Payees::new(seed, flavour), coins: Vec::new() }
    }

    /// A transaction and its fee, unless there is nothing to spend. It carries `ballast` bytes of data, if any.
    pub fn pay(&mut self, random: &mut Random, height: u32, ballast: usize) -> Option<(Transaction, u64)> {
        let inputs = if self.coins.len() < ENOUGH_COINS { 1 } else { random.weighted(&INPUTS) };
        let spent: Vec<Coin> = (0..inputs).map(|_| self.take_coin(random)).collect::<Option<_>>()?;
        let funds: u64 = spent.iter().map(|coin| coin.value).sum();
        let fee = random.between(100, 3_000).min(funds / 100);

        let (mut left, mut outputs, mut kinds) = (funds - fee, Vec::new(), Vec::new());
        for remaining in (1..=random.weighted(&OUTPUTS)).rev() {
            let value = if remaining == 1 { left } else { share_of(left, remaining, random) };
            let (kind, script) = self.payees.choose(random);
            left -= value;
            kinds.push(kind);
            outputs.push(forge::output(value, script));
        }
        if let Some(length) = Some(ballast).filter(|&bytes| bytes > 0).or_else(|| self.data_length(random)) {
            outputs.push(forge::output(0, data_carrier(self.flavour, length, random)));
        }

        let inputs = spent.iter().map(|coin| coin.kind.input(coin.outpoint, random)).collect();
        let mut tx = forge::transaction(inputs, outputs);
        if random.chance(0.2) {
            tx.lock_time = absolute::LockTime::from_consensus(height - 1);
        }
        let txid = tx.compute_txid();
        for ((vout, output), kind) in (0..).zip(&tx.output).zip(kinds) {
            self.coins.push(Coin { outpoint: OutPoint { txid, vout }, value: output.value.to_sat(), kind });
        }
        Some((tx, fee))
    }

    fn take_coin(&mut self, random: &mut Random) -> Option<Coin> {
        let youngest = self.coins.len().checked_sub(1)?;
        let age = random.skewed(self.coins.len() as u64, 3) as usize;
        Some(self.coins.swap_remove(youngest - age))
    }

    fn data_length(&self, random: &mut Random) -> Option<usize> {
        let (share, longest) = if self.flavour == Flavour::Btc { (0.04, 55) } else { (0.4, 2_000) };
        random.chance(share).then(|| 20 + random.skewed(longest, 4) as usize)
    }
}

/// Often a round amount, which snapshots pack differently.
fn share_of(funds: u64, outputs: u64, random: &mut Random) -> u64 {
    let value = random.between(funds / outputs / 2, funds / outputs);
    let unit = 10u64.pow(random.skewed(10, 2) as u32);
    if value > unit { value - value % unit } else { value }
}
