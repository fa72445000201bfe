//! Plutus data for datums and redeemers.

use crate::cardano::cbor::Cbor;
use crate::cardano::random::{Domain, Random};

/// Different numbers give different bytes. Odd numbers are the larger values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Data(pub u32);

impl Data {
    /// The first few are bare constructors, as most redeemers are.
    const CONSTRUCTORS: u32 = 6;

    pub fn encode(self, seed: u64) -> Vec<u8> {
        if self.0 < Self::CONSTRUCTORS {
            return Cbor::encode(|c| c.tag(121 + u64::from(self.0)).array(0));
        }
        let mut random = Random::derive(seed, Domain::Data, self.0);
        Cbor::encode(|c| {
            c.tag(121).begin_array().uint(self.0).bytes(&random.bytes::<28>());
            if self.0 % 2 == 1 {
                for _ in 0..random.between(2, 8) {
                    field(c, &mut random);
                }
            }
            c.end()
        })
    }
}

fn field(c: &mut Cbor, random: &mut Random) {
    match random.below(12) {
        0..3 => c.tag(121).begin_array().bytes(&random.bytes::<28>()).bytes(&random.bytes::<8>()).end(),
        3..6 => c.uint(random.skewed(1 << 50, 8)),
        6 => c.int(-(random.below(1_000_000) as i64)),
        7 => c.map(1).bytes(&random.bytes::<28>()).uint(random.below(1_000)),
        8 => c.array(2).bytes(&random.bytes::<32>()).bytes(&[]),
        9 => c.tag(1_280 + random.below(4)).array(0),
        10 => c.tag(102).array(2).uint(200 + random.below(4)).array(0),
        _ => c.tag(2 + random.below(2)).bytes(&((1 << 127) | u128::from(random.word())).to_be_bytes()),
    };
}

/// Hands out new data and repeats old.
#[derive(Clone, Default)]
pub struct DataSource {
    issued: u32,
}

impl DataSource {
    pub fn new_small(&mut self) -> Data {
        self.issued += 1;
        Data(Data::CONSTRUCTORS + 2 * self.issued)
    }

    pub fn new_large(&mut self) -> Data {
        Data(self.new_small().0 + 1)
    }

    pub fn constructor(random: &mut Random) -> Data {
        Data(random.skewed(Data::CONSTRUCTORS.into(), 2) as u32)
    }

    /// Likely to have been handed out before, if it was of this size.
    pub fn old(&self, is_large: bool, random: &mut Random) -> Data {
        let number = 1 + random.skewed(self.issued.into(), 2) as u32;
        Data(Data::CONSTRUCTORS + 2 * number + u32::from(is_large))
    }
}
