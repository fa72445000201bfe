//! A block's transactions, by collection.

use rand::Rng;
use rand::rngs::SmallRng;

use super::cadence::Value;
use super::history::History;
use super::outline::{Kind, Sketch, noise};
use super::wire::{ProposalKey, Signature, Transaction};
use super::{Id, ids};

const SERVICE_ACCOUNT: u64 = 0xf8d6_e058_6b0a_20c7;
const ACCOUNTS: u64 = 5000;
/// A transaction may have 1,500,000 bytes.
pub const HEAVY_BYTES: usize = 1_250_000;

const TRANSFER: &str = "import FungibleToken from 0xee82856bf20e2aa6
transaction(amount: UFix64, to: Address) {
    prepare(sender: auth(BorrowValue) &Account) {
        let vault = sender.storage.borrow<auth(FungibleToken.Withdraw) &{FungibleToken.Vault}>(from: /storage/vault)!
        getAccount(to).capabilities.borrow<&{FungibleToken.Receiver}>(/public/receiver)!
            .deposit(from: <-vault.withdraw(amount: amount))
    }
}";

pub struct Body {
    pub height: u64,
    /// The last is the system's, and its id is zero.
    pub chunks: Vec<Collection>,
}

pub struct Collection {
    pub id: Id,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub id: Id,
    pub sketch: Sketch,
    pub transaction: Transaction,
}

impl Body {
    /// Those that the block guarantees.
    pub fn collections(&self) -> &[Collection] {
        self.chunks.split_last().map_or(&[], |(_system, users)| users)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Collection, &Entry)> {
        self.chunks.iter().flat_map(|chunk| chunk.entries.iter().map(move |entry| (chunk, entry)))
    }
}

impl Collection {
    pub fn transactions(&self) -> Vec<Transaction> {
        self.entries.iter().map(|entry| entry.transaction.clone()).collect()
    }
}

/// Who pays whom how much. A transaction and its events both begin by drawing it.
pub struct Deal {
    pub from: u64,
    pub to: u64,
    pub amount: u64,
}

impl Deal {
    pub fn draw(dice: &mut SmallRng) -> Self {
        // Account 0 begins with zero bytes, which an id must keep.
        let mut account = || dice.random_range(0..ACCOUNTS).pow(2) / ACCOUNTS;
        let [from, to] = [account(), account()].map(|number| number.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1);
        Self { from, to, amount: dice.random_range(1..100_000_000_000) }
    }
}

impl History {
    pub fn make_body(&self, height: u64) -> Body {
        let outline = self.spec.outline(height);
        let chunk = |(index, sketches): (usize, &Vec<Sketch>)| {
            let entry = |&sketch: &Sketch| {
                let transaction = self.transaction(&sketch);
                Entry { id: ids::transaction(&transaction), sketch, transaction }
            };
            let entries: Vec<Entry> = sketches.iter().map(entry).collect();
            if index + 1 == outline.len() {
                return Collection { id: [0; 32], entries };
            }
            let members: Vec<Id> = entries.iter().map(|entry| entry.id).collect();
            let id = ids::collection(&members);
            self.tell(height, members.iter().chain([&id]));
            Collection { id, entries }
        };
        Body { height, chunks: outline.iter().enumerate().map(chunk).collect() }
    }

    fn transaction(&self, sketch: &Sketch) -> Transaction {
        let dice = &mut sketch.dice();
        let deal = Deal::draw(dice);
        let (script, arguments) = match sketch.kind {
            Kind::Transfer => (TRANSFER, vec![Value::UFix64(deal.amount), Value::Address(deal.to)]),
            Kind::NewAccount => (
                "transaction { prepare(payer: auth(BorrowValue) &Account) { Account(payer: payer) } }",
                vec![],
            ),
            Kind::Listing => (
                "transaction(id: UInt64) { execute { Market.list(id: id) } }",
                vec![Value::UInt64(deal.amount)],
            ),
            Kind::Heavy => (
                "transaction(text: String) { execute { Market.post(text: text) } }",
                vec![Value::String("x".repeat(HEAVY_BYTES))],
            ),
            Kind::ProcessSchedule => return system("transaction { execute { Scheduler.process() } }", &[]),
            Kind::Scheduled => {
                return system(
                    "transaction(id: UInt64) { execute { Scheduler.run(id: id) } }",
                    &[Value::UInt64(sketch.seed)],
                );
            }
            Kind::SystemChunk => return system("transaction { execute { Epoch.advance() } }", &[]),
        };
        let reference = sketch.first_height.saturating_sub(dice.random_range(1..12)).max(self.root());
        let payer = if dice.random_ratio(1, 3) { SERVICE_ACCOUNT } else { deal.from };
        let mut authorizers = vec![deal.from];
        authorizers.extend((sketch.kind == Kind::Listing && deal.to != deal.from).then_some(deal.to));
        let key = ProposalKey {
            address: address(deal.from),
            key_id: dice.random_range(0..3),
            sequence_number: dice.random_range(0..100_000),
        };
        let mut sign = |signer| Signature {
            address: address(signer),
            key_id: key.key_id,
            signature: noise(dice, 64),
            extension_data: match dice.random_range(0..20) {
                0 => vec![0],
                1 => [vec![1], noise(dice, 40)].concat(),
                _ => Vec::new(),
            },
        };
        Transaction {
            script: script.into(),
            arguments: arguments.iter().map(Value::to_json).collect(),
            reference_block_id: self.link(reference).id.to_vec(),
            gas_limit: 9999,
            payer: address(payer),
            payload_signatures: authorizers
                .iter()
                .copied()
                .filter(|&signer| signer != payer)
                .map(&mut sign)
                .collect(),
            envelope_signatures: vec![sign(payer)],
            authorizers: authorizers.into_iter().map(address).collect(),
            proposal_key: Some(key),
        }
    }
}

fn system(script: &str, arguments: &[Value]) -> Transaction {
    Transaction {
        script: script.into(),
        arguments: arguments.iter().map(Value::to_json).collect(),
        reference_block_id: vec![0; 32],
        gas_limit: 100_000_000,
        proposal_key: Some(ProposalKey { address: address(0), ..ProposalKey::default() }),
        payer: address(0),
        authorizers: vec![address(SERVICE_ACCOUNT)],
        ..Transaction::default()
    }
}

fn address(account: u64) -> Vec<u8> {
    account.to_be_bytes().to_vec()
}
