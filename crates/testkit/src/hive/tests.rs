//! The generator against real operations and blocks.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value as Json;

use super::block::block_id;
use super::{AssetForm, BlockLog, Chain, Operation, Symbol, Value, kind, recorded};

fn generated_operations() -> Vec<Operation> {
    let (mut chain, mut operations) = (Chain::new(1, 0, 0), Vec::new());
    for _ in 0..150 {
        chain.push(20, |draft| {
            let in_transactions = draft.transactions.iter().flat_map(|transaction| &transaction.operations);
            operations.extend(in_transactions.chain(&draft.closing).cloned());
        });
    }
    operations
}

/// A value of the model's types, with the contents of the JSON. None where the model does not tell a type.
fn in_shape_of(model: &Value, json: &Json) -> Option<Value> {
    fn number<T: std::str::FromStr>(json: &Json) -> Option<T> {
        json.to_string().trim_matches('"').parse().ok()
    }
    Some(match model {
        Value::Bool(_) => Value::Bool(json.as_bool()?),
        Value::U16(_) => Value::U16(number(json)?),
        Value::U32(_) => Value::U32(number(json)?),
        Value::U64(_) => Value::U64(number(json)?),
        Value::I16(_) => Value::I16(number(json)?),
        Value::I64(_) => Value::I64(number(json)?),
        Value::Text(_) => json.as_str()?.into(),
        Value::Time(_) => {
            Value::Time(format!("{}Z", json.as_str()?).parse::<jiff::Timestamp>().ok()?.as_second() as u32)
        }
        Value::Key(_) => Value::Key(*bs58::decode(&json.as_str()?[3..]).into_vec().ok()?.first_chunk()?),
        Value::Asset(..) => {
            let symbols = [("21", Symbol::Hive), ("13", Symbol::Hbd), ("37", Symbol::Vests)];
            let nai = json["nai"].as_str()?;
            Value::Asset(number(&json["amount"])?, symbols.iter().find(|(end, _)| nai.ends_with(end))?.1)
        }
        Value::Amount(_, symbol) => Value::Amount(number(&json["amount"])?, *symbol),
        Value::Optional(_) if json.is_null() => Value::Optional(None),
        Value::Optional(inner) => Value::Optional(Some(Box::new(in_shape_of(inner.as_ref()?, json)?))),
        Value::List(items) => Value::List(
            json.as_array()?.iter().map(|item| in_shape_of(items.first()?, item)).collect::<Option<_>>()?,
        ),
        Value::Tuple(items) => {
            let pairs = items.iter().zip(json.as_array()?);
            Value::Tuple(pairs.map(|(item, json)| in_shape_of(item, json)).collect::<Option<_>>()?)
        }
        Value::Record(fields) => {
            let fields = fields.iter().map(|(name, value)| Some((*name, in_shape_of(value, &json[name])?)));
            Value::Record(fields.collect::<Option<_>>()?)
        }
        Value::Variant(tag, name, value) if json["type"] == *name => {
            Value::Variant(*tag, name, Box::new(in_shape_of(value, &json["value"])?))
        }
        Value::Variant(..) | Value::Fixed(_) | Value::Version(..) => return None,
    })
}

#[test]
fn generated_operations_have_the_fields_and_the_bytes_of_real_ones() {
    let Some(vectors) = recorded::lines("derived/wax-operation-vectors.jsonl.gz") else { return };
    let (models, mut checked) = (generated_operations(), BTreeSet::new());
    for vector in &vectors {
        let read = |model: &Operation| Some((model.kind, in_shape_of(&model.value, &vector["op"])?));
        let Some((kind, value)) = models.iter().find_map(read) else { continue };
        assert_eq!(hex::encode(value.binary(AssetForm::Legacy)), vector["legacy_hex"], "{vector}");
        assert_eq!(hex::encode(value.binary(AssetForm::Nai)), vector["nai_hex"], "{vector}");
        assert_eq!(serde_json::from_slice::<Json>(&value.json()).unwrap(), vector["op"]);
        checked.insert(kind);
    }
    assert_eq!(checked, kind::ALL.iter().map(|kind| kind.id).collect());
}

#[test]
fn a_header_gets_the_id_that_mainnet_gave_it() {
    let Some(blocks) = recorded::mainnet() else { return };
    let (block, json): (_, Json) = (&blocks[999], serde_json::from_slice(&blocks[999].json).unwrap());
    let bytes = |field: &str| Value::Fixed(hex::decode(json[field].as_str().unwrap()).unwrap());
    let header = Value::Tuple(vec![
        bytes("previous"),
        Value::Time(block.time),
        block.witness.as_str().into(),
        bytes("transaction_merkle_root"),
        Value::NO_EXTENSIONS,
        bytes("witness_signature"),
    ]);
    assert_eq!(block_id(1_000, &header.binary(AssetForm::Legacy)), block.id);
}

#[test]
fn a_seed_fixes_the_chain_and_a_fork_leaves_it() {
    let chain = Chain::new(7, 12, 3);
    assert_eq!(Chain::new(7, 5, 3).grown(7, 3).tip().bytes, chain.tip().bytes);
    let [one, other] = [1, 2].map(|branch| chain.fork_at(11, branch).grown(1, 3));
    assert_eq!([one.tip().previous, other.tip().previous], [chain.block(11).id; 2]);
    assert_eq!(BTreeSet::from([chain.tip().id, one.tip().id, other.tip().id]).len(), 3);
}

#[test]
fn a_log_is_written_as_the_real_one_was() {
    let Some(shared) = recorded::folder() else { return };
    let real = std::fs::read(shared.join("derived/mainnet-1-1000/block_log")).unwrap();
    let records = real.chunks(real.len() / 1_000);
    let blocks =
        records.map(|record| super::Block { bytes: record[..record.len() - 8].into(), ..Default::default() });
    let folder = tempfile::tempdir().unwrap();
    let written = BlockLog::default().write(folder.path(), blocks.map(Arc::new)).unwrap();
    assert!(std::fs::read(written).unwrap() == real);
}
