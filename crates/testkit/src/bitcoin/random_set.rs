//! A UTXO set of any size, with no chain behind it.

use bitcoin::Txid;
use bitcoin::hashes::Hash;

use super::scripts::Payees;
use super::{Flavour, Record, forge};
use crate::cardano::random::{Domain, Random};

/// About 1.7 unspent outputs a transaction.
const UNSPENT: [(u64, u64); 6] = [(790, 1), (150, 2), (35, 3), (18, 8), (6, 30), (1, 150)];

/// Records with exactly so many outputs in all, at heights from 1 to `tip_height`, in no order of txids.
pub fn random_set(
    seed: u64,
    flavour: Flavour,
    outputs: u64,
    tip_height: u32,
) -> impl Iterator<Item = Record> {
    let (mut random, mut payees) = (Random::derive(seed, Domain::Data, 0u64), Payees::new(seed, flavour));
    let mut left = outputs;
    std::iter::from_fn(move || {
        let count = Some(random.weighted(&UNSPENT).min(left)).filter(|&count| count > 0)?;
        left -= count;
        let mut next_index = 0;
        let mut output = || {
            let index = next_index + random.skewed(4, 2) as u32;
            next_index = index + 1;
            let value = 1 + random.skewed(20_000_000, 6);
            (index, forge::output(value, payees.choose(&mut random).1))
        };
        let outputs = (0..count).map(|_| output()).collect();
        Some(Record {
            txid: Txid::from_byte_array(random.bytes()),
            height: random.between(1, tip_height.into()) as u32,
            coinbase: random.chance(0.001),
            outputs,
        })
    })
}
