//! The cost models of genesis files.
//!
//! The ledger holds a model as a list, in the order in which Plutus declares its parameters, and a transaction's
//! script data hash depends on that order. A genesis file may give the costs by name instead. Plutus declares the
//! parameters of its first builtins in alphabetical order, and has appended each later builtin's behind them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use super::fields::{read, whole};
use crate::block::CostModel;

/// By the number that the ledger gives each.
const LANGUAGES: [&str; 4] = ["PlutusV1", "PlutusV2", "PlutusV3", "PlutusV4"];

/// The builtins and machine steps that were appended until PlutusV3 began, in their order.
const APPENDED: &str = "cekConstrCost cekCaseCost
    bls12_381_G1_add bls12_381_G1_compress bls12_381_G1_equal bls12_381_G1_hashToGroup bls12_381_G1_neg
    bls12_381_G1_scalarMul bls12_381_G1_uncompress
    bls12_381_G2_add bls12_381_G2_compress bls12_381_G2_equal bls12_381_G2_hashToGroup bls12_381_G2_neg
    bls12_381_G2_scalarMul bls12_381_G2_uncompress
    bls12_381_finalVerify bls12_381_millerLoop bls12_381_mulMlResult
    keccak_256 blake2b_224 integerToByteString byteStringToInteger";

/// Reads an object such as `{"PlutusV1": […], "PlutusV2": {…}}`. The models come in the order of their languages.
pub fn all(json: &Value) -> Result<Vec<CostModel>> {
    let mut models = BTreeMap::new();
    for (name, model) in json.as_object().context("they are not an object")? {
        // Early files call the languages PlutusScriptV1 and PlutusScriptV2.
        let language = LANGUAGES.iter().position(|language| *language == name.replace("Script", ""));
        match language {
            _ if model.is_null() => {}
            Some(language) => {
                let costs = costs(language as u64, model).with_context(|| name.clone())?;
                models.insert(language as u64, costs);
            }
            // The ledger keeps the models of languages that it does not know yet by their numbers.
            None if name == "Unknown" => {
                for (language, model) in read::<BTreeMap<u8, Value>>(model).context("Unknown")? {
                    models.insert(language.into(), costs(language.into(), &model).context("Unknown")?);
                }
            }
            None => bail!("{name} is not a version of Plutus that chainsink knows"),
        }
    }
    Ok(models.into_iter().collect())
}

/// Reads one language's costs, from a list or by name.
pub fn costs(language: u64, json: &Value) -> Result<Vec<i128>> {
    let values = match json {
        Value::Array(list) => list.iter().collect(),
        Value::Object(named) => in_order(language, named)?,
        _ => bail!("it is neither a list nor an object"),
    };
    values.into_iter().map(cost).collect()
}

/// Unlike the other whole numbers of a genesis file, a cost may be negative.
fn cost(json: &Value) -> Result<i128> {
    let cost = match json.as_i64() {
        Some(cost) => cost,
        None => whole(json)?,
    };
    Ok(cost.into())
}

fn in_order(language: u64, named: &Map<String, Value>) -> Result<Vec<&Value>> {
    // `None` for one of the first builtins, which sorts before every position.
    let position =
        |name: &str| APPENDED.split_whitespace().position(|builtin| name.split('-').next() == Some(builtin));
    let mut costs: Vec<_> = named.iter().map(|(name, cost)| (position(name), name, cost)).collect();
    costs.sort_by_key(|(position, name, _)| (*position, *name));

    // With a name more or less, every cost after it would be in another's position.
    let first = costs.iter().filter(|(position, ..)| position.is_none()).count();
    let (is_whole, expected) = match language {
        0 => (matches!((first, costs.len()), (166, 166)), "166"),
        1 => (matches!((first, costs.len()), (175, 175 | 185)), "175, or the 185 of Conway"),
        _ => (matches!((first, costs.len()), (193, 251)), "251"),
    };
    if !is_whole {
        bail!(
            "its {} costs by name are not the language's first {expected}, so they must be given as a list",
            costs.len()
        );
    }
    Ok(costs.into_iter().map(|(.., cost)| cost).collect())
}
