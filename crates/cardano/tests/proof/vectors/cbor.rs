//! Reads the vectors' CBOR without the product's decoder. Anything unexpected is a panic.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use chainsink_cardano::block::{Credential, Input, Param, ParamUpdate, Ratio};
use chainsink_cardano::ledger::Params;
use chainsink_cardano::ledger::governance::Committee;
use ciborium::Value;

pub fn read(path: &Path) -> Value {
    ciborium::from_reader(BufReader::new(File::open(path).unwrap())).unwrap()
}

pub trait Item {
    /// Of an array, with or without a tag.
    fn items(&self) -> &[Value];
    fn entries(&self) -> &[(Value, Value)];
    fn number(&self) -> u64;
    fn bytes<const N: usize>(&self) -> [u8; N];

    fn fields<const N: usize>(&self) -> &[Value; N] {
        self.items().try_into().unwrap()
    }

    /// Follows positions through nested arrays.
    fn at(&self, path: &[usize]) -> &Value {
        path[1..].iter().fold(&self.items()[path[0]], |value, index| &value.items()[*index])
    }

    /// An optional value is an array of none or one.
    fn optional(&self) -> Option<&Value> {
        self.items().first()
    }

    fn credential(&self) -> Credential {
        let [kind, hash] = self.fields();
        Credential::new(kind.number() == 1, &hash.bytes())
    }

    fn reward_account(&self) -> Credential {
        let [header, hash @ ..] = self.bytes::<29>();
        Credential::new(header & 0x10 != 0, &hash)
    }

    fn input(&self) -> Input {
        let [tx, index] = self.fields();
        Input { tx: tx.bytes(), index: index.number() }
    }

    fn ratio(&self) -> Ratio {
        let [numerator, denominator] = self.fields().each_ref().map(|part| part.number().into());
        Ratio::new(numerator, denominator).unwrap()
    }

    fn committee(&self) -> Option<Committee> {
        let [members, quorum] = self.optional()?.fields();
        let members = members.entries().iter().map(|(cold, term)| (cold.credential(), term.number()));
        Some(Committee { members: members.collect(), quorum: quorum.ratio() })
    }

    /// A state names its parameters by the hash of a file in `folder`.
    fn parameters(&self, folder: &Path) -> Params {
        // An update's keys leave gaps for the parameters that Conway has dropped.
        let keys = (0..).filter(|key| ![12, 13, 15].contains(key));
        let file = read(&folder.join(const_hex::encode(self.bytes::<32>())));
        Params(ParamUpdate(keys.zip(file.items().iter().map(parameter)).collect()))
    }
}

impl Item for Value {
    fn items(&self) -> &[Value] {
        self.as_tag().map_or(self, |(_, tagged)| tagged).as_array().unwrap()
    }

    fn entries(&self) -> &[(Value, Value)] {
        self.as_map().unwrap()
    }

    fn number(&self) -> u64 {
        self.as_integer().unwrap().try_into().unwrap()
    }

    fn bytes<const N: usize>(&self) -> [u8; N] {
        self.as_bytes().unwrap()[..].try_into().unwrap()
    }
}

fn parameter(value: &Value) -> Param {
    let costs = |model: &Value| model.items().iter().map(|cost| cost.as_integer().unwrap().into()).collect();
    match value {
        Value::Tag(..) => Param::Ratio(value.ratio()),
        Value::Map(models) => Param::CostModels(
            models.iter().map(|(language, model)| (language.number(), costs(model))).collect(),
        ),
        Value::Array(items) if items[0].is_tag() => Param::Ratios(items.iter().map(Item::ratio).collect()),
        Value::Array(items) => Param::Numbers(items.iter().map(Item::number).collect()),
        _ => Param::Number(value.number()),
    }
}
