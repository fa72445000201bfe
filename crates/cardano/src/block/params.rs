//! Proposed changes to the protocol's parameters.

use std::collections::BTreeMap;

use num_rational::BigRational;
use num_traits::{ToPrimitive, Zero};
use serde::{Deserialize, Serialize};

use crate::cbor::{Reader, Result};
use crate::hash::{Hash28, Hash32};

/// A fraction in lowest terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ratio {
    pub numerator: u64,
    pub denominator: u64,
}

impl Ratio {
    pub const ZERO: Self = Self { numerator: 0, denominator: 1 };

    /// Whether this share of a whole is at least the ratio.
    pub fn is_reached_by(self, share: u64, whole: u64) -> bool {
        u128::from(share) * u128::from(self.denominator) >= u128::from(self.numerator) * u128::from(whole)
    }

    /// `None` if the ratio is negative, or does not fit even in lowest terms.
    pub fn new(numerator: num_bigint::BigInt, denominator: num_bigint::BigInt) -> Option<Self> {
        let reduced = (!denominator.is_zero()).then(|| BigRational::new(numerator, denominator))?;
        Some(Self { numerator: reduced.numer().to_u64()?, denominator: reduced.denom().to_u64()? })
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.skip_tag()?;
        let ratio = reader.record(|reader| Ok(Self::new(reader.big_integer()?, reader.big_integer()?)))?;
        ratio.map_or_else(|| reader.unexpected("ratio"), Ok)
    }

    /// The nearest double, which dividing two doubles does not always give.
    pub fn to_f64(self) -> f64 {
        num_rational::Ratio::new_raw(self.numerator, self.denominator).to_f64().unwrap_or(f64::NAN)
    }
}

/// A language's number, where 0 is Plutus V1, and its costs.
pub type CostModel = (u64, Vec<i128>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Param {
    Number(u64),
    Numbers(Vec<u64>),
    Ratio(Ratio),
    Ratios(Vec<Ratio>),
    Nonce(Option<Hash32>),
    CostModels(Vec<CostModel>),
}

/// New values, by the numbers that the ledger gives the parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ParamUpdate(pub BTreeMap<u64, Param>);

impl ParamUpdate {
    pub const MAX_BLOCK_SIZE: u64 = 2;
    pub const MAX_TX_SIZE: u64 = 3;
    pub const MAX_HEADER_SIZE: u64 = 4;
    pub const KEY_DEPOSIT: u64 = 5;
    pub const POOL_DEPOSIT: u64 = 6;
    pub const OPTIMAL_POOLS: u64 = 8;
    pub const INFLUENCE: u64 = 9;
    pub const EXPANSION: u64 = 10;
    pub const TREASURY_CUT: u64 = 11;
    pub const DECENTRALISATION: u64 = 12;
    pub const ENTROPY: u64 = 13;
    pub const PROTOCOL_VERSION: u64 = 14;
    pub const MIN_UTXO_VALUE: u64 = 15;
    pub const COINS_PER_SIZE: u64 = 17;
    pub const COST_MODELS: u64 = 18;
    pub const PRICES: u64 = 19;
    pub const POOL_THRESHOLDS: u64 = 25;
    pub const DREP_THRESHOLDS: u64 = 26;
    pub const MIN_COMMITTEE_SIZE: u64 = 27;
    pub const MAX_COMMITTEE_TERM: u64 = 28;
    pub const ACTION_LIFETIME: u64 = 29;
    pub const DREP_DEPOSIT: u64 = 31;
    pub const DREP_ACTIVITY: u64 = 32;

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let entries = reader.sorted_map(|reader| {
            let key = reader.u64()?;
            let value = match key {
                9..=12 | 33 => Param::Ratio(Ratio::decode(reader)?),
                Self::ENTROPY => Param::Nonce(reader.record(|reader| match reader.u64()? {
                    0 => Ok(None),
                    _ => reader.fixed().copied().map(Some),
                })?),
                Self::PROTOCOL_VERSION | 20 | 21 => Param::Numbers(reader.list(Reader::natural)?),
                Self::COST_MODELS => {
                    let cost =
                        |reader: &mut Reader<'_>| Ok(reader.big_integer()?.to_i128().unwrap_or(i128::MAX));
                    Param::CostModels(reader.sorted_map(|reader| Ok((reader.u64()?, reader.list(cost)?)))?)
                }
                Self::PRICES | 25 | 26 => Param::Ratios(reader.list(Ratio::decode)?),
                _ => Param::Number(reader.natural()?),
            };
            Ok((key, value))
        })?;
        Ok(Self(entries.into_iter().collect()))
    }

    pub fn number(&self, key: u64) -> Option<u64> {
        self.nth_number(key, 0)
    }

    pub fn version(&self) -> Option<[u64; 2]> {
        Some([self.nth_number(Self::PROTOCOL_VERSION, 0)?, self.nth_number(Self::PROTOCOL_VERSION, 1)?])
    }

    pub fn entropy(&self) -> Option<&Hash32> {
        if let Param::Nonce(nonce) = self.0.get(&Self::ENTROPY)? { nonce.as_ref() } else { None }
    }

    pub fn cost_models(&self) -> Option<&[CostModel]> {
        if let Param::CostModels(models) = self.0.get(&Self::COST_MODELS)? { Some(models) } else { None }
    }

    pub fn nth_number(&self, key: u64, index: usize) -> Option<u64> {
        match self.0.get(&key)? {
            Param::Number(number) => Some(*number),
            Param::Numbers(numbers) => numbers.get(index).copied(),
            _ => None,
        }
    }

    pub fn nth_ratio(&self, key: u64, index: usize) -> Option<Ratio> {
        match self.0.get(&key)? {
            Param::Ratio(ratio) => Some(*ratio),
            Param::Ratios(ratios) => ratios.get(index).copied(),
            _ => None,
        }
    }
}

/// Before Conway, the holders of the genesis keys vote on parameters.
pub struct Update {
    pub votes: Vec<(Hash28, ParamUpdate)>,
    /// The votes count at the end of this epoch.
    pub epoch: u64,
}

impl Update {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.record(|reader| {
            let votes = reader.sorted_map(|reader| Ok((*reader.fixed()?, ParamUpdate::decode(reader)?)))?;
            Ok(Self { votes, epoch: reader.u64()? })
        })
    }
}
