//! The events that each kind of transaction emits.

use rand::Rng;
use rand::seq::IndexedRandom;

use super::cadence::{Composite, Definition, Simple, Type, Value};
use super::outline::{Kind, Sketch};
use super::transactions::{Deal, HEAVY_BYTES};

/// Its `amount`s add up to [`super::Totals::deposited`].
pub const DEPOSITED: &str = "A.0ae53cb6e3f42a79.FlowToken.TokensDeposited";
/// Every transaction emits one in a rival result, and none does in a winner.
pub const RIVAL_EVENT: &str = "A.00000000000000ff.Rival.Seen";

const ADDRESS: Type = Type::Simple(Simple::Address);
const STRING: Type = Type::Simple(Simple::String);
const UFIX64: Type = Type::Simple(Simple::UFix64);
const UINT8: Type = Type::Simple(Simple::UInt8);
const UINT64: Type = Type::Simple(Simple::UInt64);

const fn event(name: &'static str, fields: &'static [(&'static str, Type)]) -> Definition {
    Definition { composite: Composite::Event, name, fields }
}

static WITHDRAWAL: Definition = event(
    "A.0ae53cb6e3f42a79.FlowToken.TokensWithdrawn",
    &[("amount", UFIX64), ("from", Type::Optional(&ADDRESS))],
);
static DEPOSIT: Definition = event(DEPOSITED, &[("amount", UFIX64), ("to", Type::Optional(&ADDRESS))]);
pub static FEES: Definition = event(
    "A.f919ee77447b7497.FlowFees.FeesDeducted",
    &[("amount", UFIX64), ("inclusionEffort", UFIX64), ("executionEffort", UFIX64)],
);
static ACCOUNT: Definition = event("flow.AccountCreated", &[("address", ADDRESS)]);
static POST: Definition = event("A.01cf0e2f2f715450.Market.Posted", &[("text", STRING)]);
static RUN: Definition = event("A.f8d6e0586b0a20c7.Scheduler.Executed", &[("id", UINT64)]);
static TICK: Definition =
    event("A.f8d6e0586b0a20c7.EVM.BlockExecuted", &[("height", UINT64), ("hash", Type::Array(&UINT8))]);
pub static BEACON: Definition =
    event("A.f8d6e0586b0a20c7.NodeVersionBeacon.VersionBeacon", &[("sequence", UINT64)]);
pub static RIVAL: Definition = event(RIVAL_EVENT, &[("fork", UINT64)]);
static ROYALTY: Definition = Definition {
    composite: Composite::Struct,
    name: "A.01cf0e2f2f715450.Market.Royalty",
    fields: &[("receiver", ADDRESS), ("cut", UFIX64), ("path", Type::Simple(Simple::PublicPath))],
};
static RARITY: Definition = Definition {
    composite: Composite::Enum,
    name: "A.01cf0e2f2f715450.Market.Rarity",
    fields: &[("rawValue", UINT8)],
};
static LISTING: Definition = event(
    "A.01cf0e2f2f715450.Market.Listed",
    &[
        ("id", UINT64),
        ("name", STRING),
        ("prices", Type::Dictionary(&STRING, &UFIX64)),
        ("royalties", Type::Array(&Type::Composite(&ROYALTY))),
        ("rarity", Type::Composite(&RARITY)),
        ("score", Type::Simple(Simple::Int)),
        ("extra", Type::Simple(Simple::AnyStruct)),
    ],
);

/// Some need escapes, and `jsonb` refuses a NUL.
const NAMES: [&str; 5] = ["Moment #1", "", "«猫» 🐈", "a \"quote\", a \\ and\na line'); --", "nul\0inside"];

pub type Emitted = (&'static Definition, Vec<Value>);

pub fn emitted_by(sketch: &Sketch, height: u64) -> Vec<Emitted> {
    let dice = &mut sketch.dice();
    let deal = Deal::draw(dice);
    let account = |address| Value::Optional(Some(Box::new(Value::Address(address))));
    let mut events: Vec<Emitted> = match sketch.kind {
        _ if sketch.fails => Vec::new(),
        Kind::Transfer => {
            let to = if dice.random_ratio(1, 10) { Value::Optional(None) } else { account(deal.to) };
            vec![
                (&WITHDRAWAL, vec![Value::UFix64(deal.amount), account(deal.from)]),
                (&DEPOSIT, vec![Value::UFix64(deal.amount), to]),
            ]
        }
        Kind::NewAccount => vec![(&ACCOUNT, vec![Value::Address(deal.to)])],
        Kind::Listing => {
            let price = |token: &str| (Value::String(token.to_owned()), Value::UFix64(deal.amount));
            let royalty = |_| {
                Value::Composite(
                    &ROYALTY,
                    vec![Value::Address(deal.to), Value::UFix64(5_000_000), Value::PublicPath("receiver")],
                )
            };
            let extra = match dice.random() {
                true => Value::Any(Simple::Bool, Box::new(Value::Bool(dice.random()))),
                false => Value::Any(Simple::Address, Box::new(Value::Address(deal.from))),
            };
            let fields = vec![
                Value::UInt64(dice.random()),
                Value::String(NAMES.choose(dice).expect("a name").to_string()),
                Value::Dictionary(
                    ["FLOW", "USDC"][..dice.random_range(0..=2)].iter().copied().map(price).collect(),
                ),
                Value::Array((0..dice.random_range(0..3)).map(royalty).collect()),
                Value::Composite(&RARITY, vec![Value::UInt8(dice.random_range(0..4))]),
                Value::Int(dice.random::<i128>() >> dice.random_range(0..128)),
                extra,
            ];
            vec![(&LISTING, fields)]
        }
        Kind::Heavy => vec![(&POST, vec![Value::String("x".repeat(HEAVY_BYTES))])],
        Kind::ProcessSchedule => Vec::new(),
        Kind::Scheduled => vec![(&RUN, vec![Value::UInt64(sketch.seed)])],
        Kind::SystemChunk => {
            let hash = dice.random::<[u8; 8]>().map(Value::UInt8);
            vec![(&TICK, vec![Value::UInt64(height), Value::Array(hash.into())])]
        }
    };
    if matches!(sketch.kind, Kind::Transfer | Kind::NewAccount | Kind::Listing | Kind::Heavy) {
        let effort = dice.random_range(1..2000);
        events.push((&FEES, [100 + effort, 100_000_000, effort].map(Value::UFix64).into()));
    }
    events
}
