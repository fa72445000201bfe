//! A chain of any length, block by block.

use super::scheduled::HARDFORK_26_BLOCK;
use super::traffic::{Traffic, account_created};
use super::{Block, Draft, Value};
use crate::cardano::random::{Domain, Random};

/// Mainnet's, in its order.
const GENESIS_ACCOUNTS: [&str; 5] = ["miners", "null", "temp", "initminer", "steem"];
const INITMINER: usize = 3;
const WITNESSES: usize = 21;
/// 2016-03-24 16:05:00, as on mainnet.
const FIRST_BLOCK_TIME: u32 = 1_458_835_500;
const SLOT_SECONDS: u32 = 3;

#[derive(Clone)]
pub struct Generator {
    seed: u64,
    height: u32,
    tip: [u8; 20],
    time: u32,
    accounts: Vec<String>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { seed, height: 0, tip: [0; 20], time: FIRST_BLOCK_TIME - SLOT_SECONDS, accounts: Vec::new() }
    }

    /// One that has not begun, and makes other blocks than this one, and others for each `branch`.
    pub(super) fn branch(&self, branch: u64) -> Self {
        Self::new(Random::derive(self.seed, Domain::Chain, branch).word())
    }

    /// Block 1 is empty whatever is asked for, as it is on mainnet.
    pub fn grow(&mut self, transactions: usize) -> Block {
        self.grow_with(transactions, |_| {})
    }

    /// The next block, changed before it is sealed.
    pub fn grow_with(&mut self, transactions: usize, change: impl FnOnce(&mut Draft)) -> Block {
        let known = self.accounts.len();
        let mut draft = self.draft(if self.height == 0 { 0 } else { transactions });
        self.accounts.truncate(known);
        change(&mut draft);
        let block = draft.seal();
        self.follow(&block);
        block
    }

    pub(super) fn follow(&mut self, block: &Block) {
        (self.height, self.tip, self.time) = (block.number, block.id, block.time);
        self.accounts.extend_from_slice(&block.new_accounts);
    }

    fn draft(&mut self, transactions: usize) -> Draft {
        let number = self.height + 1;
        let mut random = Random::derive(self.seed, Domain::Header, number);
        let mut opening = Vec::new();
        if number == 1 {
            opening.extend(GENESIS_ACCOUNTS.map(|name| account_created(name, name)));
            self.accounts.extend(GENESIS_ACCOUNTS.map(str::to_owned));
        }
        let turn = if number == 1 { 0 } else { random.index(WITNESSES.min(self.accounts.len() - INITMINER)) };
        let witness = self.accounts[INITMINER + turn].clone();
        let missed = number > 1 && random.chance(0.02);
        let time = self.time + SLOT_SECONDS * (1 + u32::from(missed));
        let extensions = if random.chance(0.05) { announcements(time) } else { Vec::new() };
        let mut traffic = Traffic { random, accounts: &mut self.accounts, time };
        let transactions: Vec<_> =
            (0..transactions).map(|_| traffic.transaction(number > HARDFORK_26_BLOCK)).collect();
        let closing = traffic.close(number, &witness, missed, transactions.len());
        Draft { previous: self.tip, time, witness, extensions, opening, transactions, closing }
    }
}

/// What a witness says after an upgrade.
fn announcements(time: u32) -> Vec<Value> {
    let vote = vec![("hf_version", Value::Version(1, 28, 0)), ("hf_time", Value::Time(time))];
    vec![
        Value::Variant(1, "version", Box::new(Value::Version(1, 28, 7))),
        Value::Variant(2, "hardfork_version_vote", Box::new(Value::Record(vote))),
    ]
}
