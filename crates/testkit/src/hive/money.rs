//! The acts that move assets.

use super::Symbol::{Hbd, Hive, Vests};
use super::Value::{Amount, Asset, Bool, Record, Time, U32};
use super::traffic::Traffic;
use super::{Operation, kind, texts};

const ORDER_SECONDS: u32 = 27 * 24 * 3600;

impl Traffic<'_> {
    pub fn transfer(&mut self) -> Vec<Operation> {
        let (from, to) = (&*self.account(), &*self.account());
        let symbol = if self.random.chance(0.7) { Hive } else { Hbd };
        let fields = [
            ("from", from.into()),
            ("to", to.into()),
            ("amount", Asset(self.amount(), symbol)),
            ("memo", texts::remark(&mut self.random)),
        ];
        vec![Operation::new(kind::TRANSFER, &[from, to], fields)]
    }

    pub fn claim_reward(&mut self) -> Vec<Operation> {
        let account = &*self.account();
        let fields = [
            ("account", account.into()),
            ("reward_hive", Asset(0, Hive)),
            ("reward_hbd", Asset(self.amount(), Hbd)),
            ("reward_vests", Asset(self.amount(), Vests)),
        ];
        vec![Operation::new(kind::CLAIM_REWARD_BALANCE, &[account], fields)]
    }

    pub fn place_order(&mut self) -> Vec<Operation> {
        let (owner, order) = (&*self.account(), self.random.word() as u32);
        let fields = [
            ("owner", owner.into()),
            ("orderid", U32(order)),
            ("amount_to_sell", Asset(self.amount(), Hive)),
            ("min_to_receive", Asset(self.amount(), Hbd)),
            ("fill_or_kill", Bool(false)),
            ("expiration", Time(self.time + ORDER_SECONDS)),
        ];
        let mut operations = vec![Operation::new(kind::LIMIT_ORDER_CREATE, &[owner], fields)];
        for _ in 0..self.random.weighted(&[(5, 0), (4, 1), (1, 3)]) {
            let other = &*self.account();
            let fields = [
                ("current_owner", owner.into()),
                ("current_orderid", U32(order)),
                ("current_pays", Asset(self.amount(), Hive)),
                ("open_owner", other.into()),
                ("open_orderid", U32(self.random.word() as u32)),
                ("open_pays", Asset(self.amount(), Hbd)),
            ];
            operations.push(Operation::new(kind::FILL_ORDER, &[owner, other], fields));
        }
        operations
    }

    pub fn cancel_order(&mut self) -> Vec<Operation> {
        let (owner, order) = (&*self.account(), self.random.word() as u32);
        let effect =
            [("seller", owner.into()), ("orderid", U32(order)), ("amount_back", Asset(self.amount(), Hive))];
        vec![
            Operation::new(
                kind::LIMIT_ORDER_CANCEL,
                &[owner],
                [("owner", owner.into()), ("orderid", U32(order))],
            ),
            Operation::new(kind::LIMIT_ORDER_CANCELLED, &[owner], effect),
        ]
    }

    /// An empty `to` means the sender.
    pub fn power_up(&mut self) -> Vec<Operation> {
        let (from, amount) = (&*self.account(), self.amount());
        let to = &*if self.random.chance(0.5) { String::new() } else { self.account() };
        let receiver = if to.is_empty() { from } else { to };
        let fields = [("from", from.into()), ("to", to.into()), ("amount", Asset(amount, Hive))];
        let effect = [
            ("from_account", from.into()),
            ("to_account", receiver.into()),
            ("hive_vested", Amount(amount, Hive)),
            ("vesting_shares_received", Amount(amount * 1_700_000, Vests)),
        ];
        vec![
            Operation::new(kind::TRANSFER_TO_VESTING, &[from, to], fields),
            Operation::new(kind::TRANSFER_TO_VESTING_COMPLETED, &[from, receiver], effect),
        ]
    }

    pub fn delegate(&mut self) -> Vec<Operation> {
        let (from, to) = (&*self.account(), &*self.account());
        let shares = Asset(self.amount(), Vests);
        let fields = [("delegator", from.into()), ("delegatee", to.into()), ("vesting_shares", shares)];
        vec![Operation::new(kind::DELEGATE_VESTING_SHARES, &[from, to], fields)]
    }

    pub fn publish_feed(&mut self) -> Vec<Operation> {
        let publisher = &*self.account();
        let price = Record(vec![("base", Asset(self.amount(), Hbd)), ("quote", Asset(1_000, Hive))]);
        let fields = [("publisher", publisher.into()), ("exchange_rate", price)];
        vec![Operation::new(kind::FEED_PUBLISH, &[publisher], fields)]
    }
}
