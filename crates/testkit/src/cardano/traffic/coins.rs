//! The unspent outputs that later transactions draw on.

use std::collections::VecDeque;

use super::addresses::Lock;
use super::assets::Asset;
use super::data::Data;
use crate::cardano::cbor::Cbor;
use crate::cardano::hash::Hash32;
use crate::cardano::random::Random;

const RECENT_COINS: usize = 1_000;
const OLD_SPENDS: f64 = 0.12;

/// Sorts as the ledger sorts inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OutputRef {
    pub tx: Hash32,
    pub index: u16,
}

impl OutputRef {
    pub fn encode(self, cbor: &mut Cbor) -> &mut Cbor {
        cbor.array(2).bytes(&self.tx).uint(self.index)
    }
}

#[derive(Clone, Copy)]
pub enum Datum {
    Hashed(Data),
    Inline(Data),
}

/// An unspent output.
#[derive(Clone)]
pub struct Coin {
    pub source: OutputRef,
    pub lock: Lock,
    pub lovelace: u64,
    pub assets: Vec<(Asset, u64)>,
    pub datum: Option<Datum>,
}

impl Coin {
    pub fn at_genesis(tx: Hash32, lock: Lock, lovelace: u64) -> Coin {
        Coin { source: OutputRef { tx, index: 0 }, lock, lovelace, assets: Vec::new(), datum: None }
    }
}

/// Coins that are mostly spent young, with a tail that is spent at any age.
#[derive(Clone, Default)]
pub struct Purse {
    recent: VecDeque<Coin>,
    old: Vec<Coin>,
}

impl Purse {
    pub fn put(&mut self, coin: Coin) {
        if self.recent.len() == RECENT_COINS {
            self.old.extend(self.recent.pop_front());
        }
        self.recent.push_back(coin);
    }

    pub fn put_old(&mut self, coin: Coin) {
        self.old.push(coin);
    }

    pub fn take(&mut self, random: &mut Random) -> Option<Coin> {
        let old = if random.chance(OLD_SPENDS) { self.take_old(random) } else { None };
        old.or_else(|| self.take_recent(random, |_| true))
    }

    pub fn take_old(&mut self, random: &mut Random) -> Option<Coin> {
        (!self.old.is_empty()).then(|| self.old.swap_remove(random.index(self.old.len())))
    }

    /// Gives up after a few tries.
    pub fn take_recent(&mut self, random: &mut Random, suits: impl Fn(&Coin) -> bool) -> Option<Coin> {
        let newest = self.recent.len().checked_sub(1)?;
        let mut tries = (0..12).map(|_| newest - random.skewed(newest as u64 + 1, 2) as usize);
        let position = tries.find(|&position| suits(&self.recent[position]))?;
        self.recent.swap_remove_back(position)
    }

    pub fn retain(&mut self, keep: impl Fn(&Coin) -> bool) {
        self.recent.retain(&keep);
        self.old.retain(&keep);
    }
}
