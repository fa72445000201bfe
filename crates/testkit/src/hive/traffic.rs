//! What accounts do, each act with the virtual operations that it causes.

use super::Symbol::{Hbd, Hive, Vests};
use super::Value::{Amount, Asset, Bool, I16, I64, List, Optional, Record, Tuple, U16, U32, U64};
use super::{AssetForm, Operation, Transaction, Value, kind, texts};
use crate::cardano::random::Random;

/// Until there are so many accounts, every second act makes one.
const FIRST_ACCOUNTS: usize = 40;

type Act = fn(&mut Traffic) -> Vec<Operation>;

/// In thousandths, roughly as on mainnet, where games' messages and votes are most of it.
const MIX: [(u64, Act); 13] = [
    (450, |traffic| traffic.custom_json()),
    (320, |traffic| traffic.vote()),
    (65, |traffic| traffic.comment()),
    (50, |traffic| traffic.transfer()),
    (35, |traffic| traffic.claim_reward()),
    (20, |traffic| traffic.place_order()),
    (10, |traffic| traffic.cancel_order()),
    (15, |traffic| traffic.create_account()),
    (10, |traffic| traffic.power_up()),
    (7, |traffic| traffic.delegate()),
    (6, |traffic| traffic.publish_feed()),
    (6, |traffic| traffic.update_account()),
    (6, |traffic| traffic.vote_for_witness()),
];

/// The making of one block.
pub struct Traffic<'a> {
    pub random: Random,
    pub accounts: &'a mut Vec<String>,
    pub time: u32,
}

impl Traffic<'_> {
    pub fn transaction(&mut self, may_use_nai: bool) -> Transaction {
        let mut operations = Vec::new();
        for _ in 0..self.random.weighted(&[(90, 1), (7, 2), (3, 5)]) {
            let is_early = self.accounts.len() < FIRST_ACCOUNTS && self.random.chance(0.5);
            operations.extend(if is_early {
                self.create_account()
            } else {
                self.random.weighted(&MIX)(self)
            });
        }
        let signatures = (0..self.random.weighted(&[(96, 1), (3, 2), (1, 3)])).map(|_| self.random.bytes());
        let signatures = signatures.collect();
        let form = if may_use_nai && self.random.chance(0.3) { AssetForm::Nai } else { AssetForm::Legacy };
        Transaction { operations, signatures, form }
    }

    /// Old accounts are the busiest.
    pub fn account(&mut self) -> String {
        self.accounts[self.random.skewed(self.accounts.len() as u64, 2) as usize].clone()
    }

    pub fn amount(&mut self) -> i64 {
        1 + self.random.skewed(1_000_000_000, 8).cast_signed()
    }

    fn key(&mut self) -> Value {
        let mut point: [u8; 33] = self.random.bytes();
        point[0] = 2 + point[0] % 2;
        Value::Key(point)
    }

    fn authority(&mut self, names_account: bool) -> Value {
        let account = names_account.then(|| Tuple(vec![self.account().into(), U16(1)]));
        Record(vec![
            ("weight_threshold", U32(1)),
            ("account_auths", List(account.into_iter().collect())),
            ("key_auths", List(vec![Tuple(vec![self.key(), U16(1)])])),
        ])
    }

    fn custom_json(&mut self) -> Vec<Operation> {
        let (account, other) = (self.account(), self.account());
        let (id, json) = texts::message(&mut self.random, &account, &other);
        let mut signers = vec![account.as_str()];
        if self.random.chance(0.02) && other != account {
            signers.push(&other);
            signers.sort_unstable();
        }
        let (named, nobody) = (List(signers.iter().map(|&name| name.into()).collect()), List(Vec::new()));
        let (active, posting) = if id == "tokens" { (named, nobody) } else { (nobody, named) };
        let fields = [
            ("required_auths", active),
            ("required_posting_auths", posting),
            ("id", id.into()),
            ("json", json.into()),
        ];
        vec![Operation::new(kind::CUSTOM_JSON, &signers, fields)]
    }

    fn vote(&mut self) -> Vec<Operation> {
        let (voter, author) = (&*self.account(), &*self.account());
        let permlink = &*texts::permlink(&mut self.random);
        let weight = self.random.weighted(&[(60, 10_000), (20, 5_000), (17, 150), (3, -10_000)]);
        let shares = self.random.skewed(1 << 54, 8);
        let vote = [
            ("voter", voter.into()),
            ("author", author.into()),
            ("permlink", permlink.into()),
            ("weight", I16(weight)),
        ];
        let effect = [
            ("voter", voter.into()),
            ("author", author.into()),
            ("permlink", permlink.into()),
            ("weight", U64(shares)),
            ("rshares", I64(shares.cast_signed() * i64::from(weight.signum()))),
            ("total_vote_weight", U64(self.random.skewed(u64::MAX, 40))),
            ("pending_payout", Amount(self.amount(), Hbd)),
        ];
        vec![
            Operation::new(kind::VOTE, &[voter, author], vote),
            Operation::new(kind::EFFECTIVE_COMMENT_VOTE, &[voter, author], effect),
        ]
    }

    fn comment(&mut self) -> Vec<Operation> {
        let is_post = self.random.chance(0.25);
        let (author, parent) = (&*self.account(), if is_post { String::new() } else { self.account() });
        let permlink = &*texts::permlink(&mut self.random);
        let paragraphs = if is_post { 2 + self.random.skewed(60, 3) } else { 1 };
        let comment = [
            ("parent_author", parent.as_str().into()),
            ("parent_permlink", texts::permlink(&mut self.random).into()),
            ("author", author.into()),
            ("permlink", permlink.into()),
            ("title", if is_post { texts::remark(&mut self.random) } else { "".into() }),
            ("body", texts::article(&mut self.random, paragraphs)),
            ("json_metadata", r#"{"tags":["life","photo"],"app":"blog/0.1","format":"markdown"}"#.into()),
        ];
        let mut operations = vec![Operation::new(kind::COMMENT, &[author, &parent], comment)];
        if is_post && self.random.chance(0.6) {
            operations.push(self.comment_options(author, permlink));
        }
        operations
    }

    fn comment_options(&mut self, author: &str, permlink: &str) -> Operation {
        let beneficiary = &*self.account();
        let share = Record(vec![("account", beneficiary.into()), ("weight", U16(500))]);
        let shares = Box::new(Record(vec![("beneficiaries", List(vec![share]))]));
        let fields = [
            ("author", author.into()),
            ("permlink", permlink.into()),
            ("max_accepted_payout", Asset(1_000_000_000, Hbd)),
            ("percent_hbd", U16(10_000)),
            ("allow_votes", Bool(true)),
            ("allow_curation_rewards", Bool(true)),
            ("extensions", List(vec![Value::Variant(0, "comment_payout_beneficiaries", shares)])),
        ];
        Operation::new(kind::COMMENT_OPTIONS, &[author, beneficiary], fields)
    }

    fn create_account(&mut self) -> Vec<Operation> {
        let creator = &*self.account();
        let name = &*texts::account_name(&mut self.random, self.accounts.len());
        let is_shared = self.random.chance(0.4);
        let mut fields = vec![
            ("creator", creator.into()),
            ("new_account_name", name.into()),
            ("owner", self.authority(is_shared)),
            ("active", self.authority(is_shared)),
            ("posting", self.authority(is_shared)),
            ("memo_key", self.key()),
            ("json_metadata", "".into()),
        ];
        self.accounts.push(name.to_owned());
        let mut operations = Vec::new();
        if self.random.chance(0.5) {
            fields.insert(0, ("fee", Asset(3_000, Hive)));
            operations.push(Operation::new(kind::ACCOUNT_CREATE, &[creator, name], fields));
        } else {
            let claim =
                [("creator", creator.into()), ("fee", Asset(0, Hive)), ("extensions", Value::NO_EXTENSIONS)];
            operations.push(Operation::new(kind::CLAIM_ACCOUNT, &[creator], claim));
            fields.push(("extensions", Value::NO_EXTENSIONS));
            operations.push(Operation::new(kind::CREATE_CLAIMED_ACCOUNT, &[creator, name], fields));
        }
        operations.push(account_created(creator, name));
        operations
    }

    fn update_account(&mut self) -> Vec<Operation> {
        let (account, rekeys) = (&*self.account(), self.random.chance(0.5));
        let authority = Optional(rekeys.then(|| Box::new(self.authority(true))));
        let fields = [
            ("account", account.into()),
            ("owner", authority.clone()),
            ("active", authority.clone()),
            ("posting", authority),
            ("memo_key", Optional(rekeys.then(|| Box::new(self.key())))),
            ("json_metadata", "".into()),
            ("posting_json_metadata", format!(r#"{{"profile":{{"name":"{account}"}}}}"#).into()),
            ("extensions", Value::NO_EXTENSIONS),
        ];
        vec![Operation::new(kind::ACCOUNT_UPDATE2, &[account], fields)]
    }

    fn vote_for_witness(&mut self) -> Vec<Operation> {
        let (account, witness) = (&*self.account(), &*self.account());
        let approve = Bool(self.random.chance(0.8));
        let fields = [("account", account.into()), ("witness", witness.into()), ("approve", approve)];
        vec![Operation::new(kind::ACCOUNT_WITNESS_VOTE, &[account, witness], fields)]
    }
}

pub fn account_created(creator: &str, name: &str) -> Operation {
    let fields = [
        ("new_account_name", name.into()),
        ("creator", creator.into()),
        ("initial_vesting_shares", Amount(0, Vests)),
        ("initial_delegation", Amount(0, Vests)),
    ];
    Operation::new(kind::ACCOUNT_CREATED, &[creator, name], fields)
}
