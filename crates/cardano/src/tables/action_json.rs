//! Governance actions and cost models, in the ledger's own JSON.

use serde_json::{Map, Value, json};

use crate::block::{Account, Action, Anchor, CostModel, Credential, Param, ParamUpdate, Proposal, Ratio};
use crate::hash::Hash28;

/// The languages that Conway knows, by number.
const LANGUAGES: [&str; 3] = ["PlutusV1", "PlutusV2", "PlutusV3"];

/// Each parameter's name, and those of its parts, by number.
const PARAMETERS: [(&str, &[&str]); 34] = [
    ("txFeePerByte", &[]),
    ("txFeeFixed", &[]),
    ("maxBlockBodySize", &[]),
    ("maxTxSize", &[]),
    ("maxBlockHeaderSize", &[]),
    ("stakeAddressDeposit", &[]),
    ("stakePoolDeposit", &[]),
    ("poolRetireMaxEpoch", &[]),
    ("stakePoolTargetNum", &[]),
    ("poolPledgeInfluence", &[]),
    ("monetaryExpansion", &[]),
    ("treasuryCut", &[]),
    ("decentralization", &[]),
    ("extraPraosEntropy", &[]),
    ("protocolVersion", &["major", "minor"]),
    ("minUTxOValue", &[]),
    ("minPoolCost", &[]),
    ("utxoCostPerByte", &[]),
    ("costModels", &[]),
    ("executionUnitPrices", &["priceMemory", "priceSteps"]),
    ("maxTxExecutionUnits", &["memory", "steps"]),
    ("maxBlockExecutionUnits", &["memory", "steps"]),
    ("maxValueSize", &[]),
    ("collateralPercentage", &[]),
    ("maxCollateralInputs", &[]),
    (
        "poolVotingThresholds",
        &[
            "motionNoConfidence",
            "committeeNormal",
            "committeeNoConfidence",
            "hardForkInitiation",
            "ppSecurityGroup",
        ],
    ),
    (
        "dRepVotingThresholds",
        &[
            "motionNoConfidence",
            "committeeNormal",
            "committeeNoConfidence",
            "updateToConstitution",
            "hardForkInitiation",
            "ppNetworkGroup",
            "ppEconomicGroup",
            "ppTechnicalGroup",
            "ppGovGroup",
            "treasuryWithdrawal",
        ],
    ),
    ("committeeMinSize", &[]),
    ("committeeMaxTermLength", &[]),
    ("govActionLifetime", &[]),
    ("govActionDeposit", &[]),
    ("dRepDeposit", &[]),
    ("dRepActivity", &[]),
    ("minFeeRefScriptCostPerByte", &[]),
];

pub fn proposal(proposal: &Proposal) -> String {
    let previous =
        proposal.previous.map(|id| json!({"txId": const_hex::encode(id.tx), "govActionIx": id.index}));
    let script = |hash: &Option<Hash28>| hash.map(const_hex::encode);
    let (tag, contents) = match &proposal.action {
        Action::ParameterChange { update, guardrail } => {
            ("ParameterChange", json!([previous, parameters(update), script(guardrail)]))
        }
        Action::HardFork { major, minor } => {
            ("HardForkInitiation", json!([previous, {"major": major, "minor": minor}]))
        }
        Action::TreasuryWithdrawals { withdrawals, guardrail } => {
            let withdrawals: Value =
                withdrawals.iter().map(|(to, amount)| json!([account(to), amount])).collect();
            ("TreasuryWithdrawals", json!([withdrawals, script(guardrail)]))
        }
        Action::NoConfidence => ("NoConfidence", json!(previous)),
        Action::UpdateCommittee { removed, added, quorum } => {
            let removed: Value = removed.iter().map(credential).collect();
            let member =
                |cold: &Credential| format!("{}-{}", credential_kind(cold), const_hex::encode(cold.hash()));
            let added: Value = added.iter().map(|(cold, epoch)| (member(cold), *epoch)).collect();
            ("UpdateCommittee", json!([previous, removed, added, ratio(*quorum)]))
        }
        Action::NewConstitution { anchor: Anchor { url, hash }, script: guardrail } => {
            let mut constitution = json!({"anchor": {"url": url, "dataHash": const_hex::encode(hash)}});
            if let Some(script) = script(guardrail) {
                constitution["script"] = script.into();
            }
            ("NewConstitution", json!([previous, constitution]))
        }
        Action::Info => return json!({"tag": "InfoAction"}).to_string(),
    };
    json!({"tag": tag, "contents": contents}).to_string()
}

/// The models of known languages, and their JSON.
pub fn cost_models(models: &[CostModel]) -> (&[CostModel], Map<String, Value>) {
    let known = &models[..models.partition_point(|(language, _)| *language < LANGUAGES.len() as u64)];
    (
        known,
        known
            .iter()
            .map(|(language, costs)| (LANGUAGES[*language as usize].to_owned(), json!(costs)))
            .collect(),
    )
}

fn parameters(update: &ParamUpdate) -> Value {
    let named = update.0.iter().filter_map(|(key, value)| Some((PARAMETERS.get(*key as usize)?, value)));
    let entries = named.map(|(&(name, parts), value)| {
        let parts = parts.iter().copied();
        let value = match value {
            Param::Number(number) => json!(number),
            Param::Numbers(numbers) => parts.zip(numbers.iter().copied()).collect(),
            Param::Ratio(value) => ratio(*value),
            Param::Ratios(values) => parts.zip(values.iter().copied().map(ratio)).collect(),
            Param::Nonce(nonce) => json!(nonce.map(const_hex::encode)),
            Param::CostModels(models) => {
                let (known, mut json) = cost_models(models);
                if known.len() < models.len() {
                    let unknown = models[known.len()..]
                        .iter()
                        .map(|(language, costs)| (language.to_string(), json!(costs)));
                    json.insert("Unknown".to_owned(), unknown.collect());
                }
                json.into()
            }
        };
        (name, value)
    });
    entries.collect()
}

/// A decimal if one of up to 19 places is exact, and otherwise a fraction.
fn ratio(Ratio { numerator, denominator }: Ratio) -> Value {
    let places = (0..=19).find(|&places| 10u64.pow(places).is_multiple_of(denominator));
    let decimal = places.and_then(|places| {
        format!("{}e-{places}", u128::from(numerator) * u128::from(10u64.pow(places) / denominator))
            .parse()
            .ok()
    });
    decimal.map_or_else(|| json!({"numerator": numerator, "denominator": denominator}), Value::Number)
}

fn credential_kind(credential: &Credential) -> &'static str {
    if credential.script().is_some() { "scriptHash" } else { "keyHash" }
}

fn credential(credential: &Credential) -> Value {
    json!({credential_kind(credential): const_hex::encode(credential.hash())})
}

fn account(account: &Account) -> Value {
    let network = if account.mainnet { "Mainnet" } else { "Testnet" };
    json!({"network": network, "credential": credential(&account.credential)})
}
