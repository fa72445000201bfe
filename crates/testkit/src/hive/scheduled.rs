//! What the chain itself does at the end of a block.

use super::Symbol::{Hbd, Hive, Vests};
use super::Value::{Amount, Asset, Bool, I64, U32};
use super::traffic::Traffic;
use super::{Operation, kind, texts};

/// From this block on, a transaction may write its symbols as numbers.
pub const HARDFORK_26_BLOCK: u32 = 10;
/// No generated chain creates it, so it is impacted and yet has no history.
const TREASURY: &str = "hive.fund";

impl Traffic<'_> {
    /// In hived's order. There are as many payouts as go with so many transactions.
    pub fn close(&mut self, number: u32, witness: &str, missed: bool, transactions: usize) -> Vec<Operation> {
        let mut operations = Vec::new();
        if missed {
            let absent = &*self.account();
            operations.push(Operation::new(kind::PRODUCER_MISSED, &[absent], [("producer", absent.into())]));
        }
        let reward = [("producer", witness.into()), ("vesting_shares", Asset(self.amount(), Vests))];
        operations.push(Operation::new(kind::PRODUCER_REWARD, &[witness], reward));
        for _ in 0..transactions {
            if self.random.chance(0.05) {
                operations.extend(self.pay_out_comment());
            }
        }
        if transactions > 0 && self.random.chance(0.2) {
            operations.push(self.power_down());
        }
        if number.is_multiple_of(25) {
            let fields = [("treasury", TREASURY.into()), ("additional_funds", Amount(self.amount(), Hbd))];
            operations.push(Operation::new(kind::DHF_FUNDING, &[TREASURY], fields));
        }
        let hardfork = |id| Operation::new(kind::HARDFORK, &["initminer"], [("hardfork_id", U32(id))]);
        operations.extend((1..=28).filter(|&id| hardfork_block(id) == number).map(hardfork));
        operations
    }

    fn pay_out_comment(&mut self) -> Vec<Operation> {
        let (author, permlink) = (&*self.account(), &*texts::permlink(&mut self.random));
        let of_comment = |kind, rest: &[_]| {
            let fields = [&[("author", author.into()), ("permlink", permlink.into())], rest].concat();
            Operation::new(kind, &[author], fields)
        };
        let mut operations = Vec::new();
        let curators = self.random.skewed(20, 4);
        for _ in 0..curators {
            let curator = &*self.account();
            let fields = [
                ("curator", curator.into()),
                ("reward", Amount(self.amount(), Vests)),
                ("author", author.into()),
                ("permlink", permlink.into()),
                ("payout_must_be_claimed", Bool(true)),
            ];
            operations.push(Operation::new(kind::CURATION_REWARD, &[curator], fields));
        }
        if curators > 0 {
            let authors_part = [
                ("hbd_payout", Amount(self.amount(), Hbd)),
                ("hive_payout", Amount(0, Hive)),
                ("vesting_payout", Amount(self.amount(), Vests)),
                ("curators_vesting_payout", Amount(self.amount(), Vests)),
                ("payout_must_be_claimed", Bool(true)),
            ];
            let whole = [
                ("payout", Amount(self.amount(), Hbd)),
                ("author_rewards", I64(self.amount())),
                ("total_payout_value", Amount(self.amount(), Hbd)),
                ("curator_payout_value", Amount(self.amount(), Hbd)),
                ("beneficiary_payout_value", Amount(0, Hbd)),
            ];
            operations.push(of_comment(kind::AUTHOR_REWARD, &authors_part));
            operations.push(of_comment(kind::COMMENT_REWARD, &whole));
        }
        operations.push(of_comment(kind::COMMENT_PAYOUT_UPDATE, &[]));
        operations
    }

    /// One that withdraws nothing impacts nobody, and leaves a gap in `op_in_trx`.
    fn power_down(&mut self) -> Operation {
        let (from, to) = (&*self.account(), &*self.account());
        let withdrawn = if self.random.chance(0.2) { 0 } else { self.amount() };
        let fields = [
            ("from_account", from.into()),
            ("to_account", to.into()),
            ("withdrawn", Amount(withdrawn, Vests)),
            ("deposited", Asset(withdrawn / 1_700, Hive)),
        ];
        Operation::new(kind::FILL_VESTING_WITHDRAW, &[from, to][..if withdrawn == 0 { 0 } else { 2 }], fields)
    }
}

fn hardfork_block(hardfork: u32) -> u32 {
    match hardfork {
        ..26 => 2 + hardfork / 5,
        26 => HARDFORK_26_BLOCK,
        27 => 30,
        _ => 60,
    }
}
