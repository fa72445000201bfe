//! What the ledger's rules take from the genesis files.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use super::fields::{Hex, field, ratio, read, whole};
use super::{ConwayGenesis, cost_models};
use crate::block::{Era, Param, ParamUpdate, Ratio};
use crate::hash::Hash32;

#[derive(Clone)]
pub struct LedgerGenesis {
    pub mainnet: bool,
    pub supply: u64,
    pub epoch_slots: u64,
    /// The share of slots that have a block: f.
    pub active_slots: Ratio,
    /// k
    pub security: u64,
    pub update_quorum: usize,
    /// The first epoch's nonce, which is the hash of the Shelley genesis.
    pub nonce: Hash32,
    /// The parameters that each era starts with, or adds.
    pub shelley: ParamUpdate,
    pub alonzo: ParamUpdate,
    /// Cost models that replace others in the first epoch. Only devnets have any.
    pub extra_cost_models: ParamUpdate,
    /// `None` if the config names no such file.
    pub conway: Option<ConwayGenesis>,
}

pub(super) struct AlonzoGenesis {
    pub params: ParamUpdate,
    extra_cost_models: ParamUpdate,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AlonzoExtraConfig {
    cost_models: Option<Value>,
}

#[derive(Deserialize)]
#[serde(tag = "tag")]
enum Entropy {
    NeutralNonce,
    Nonce { contents: Hex<Hash32> },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ShelleyFile {
    #[serde(deserialize_with = "whole")]
    max_lovelace_supply: u64,
    #[serde(deserialize_with = "ratio")]
    active_slots_coeff: Ratio,
    protocol_params: Value,
}

impl LedgerGenesis {
    /// The slots in which the chain is expected to gain this many times k blocks.
    pub fn window(&self, times: u64) -> u64 {
        let Ratio { numerator, denominator } = self.active_slots;
        let blocks = u128::from(self.security.saturating_mul(times));
        (blocks * u128::from(denominator)).div_ceil(numerator.max(1).into()).try_into().unwrap_or(u64::MAX)
    }

    pub(super) fn new(
        (file, shelley, nonce): (ShelleyFile, &super::ShelleyGenesis, Hash32),
        alonzo: AlonzoGenesis,
        conway: Option<ConwayGenesis>,
    ) -> Result<Self> {
        Ok(Self {
            mainnet: shelley.mainnet,
            supply: file.max_lovelace_supply,
            epoch_slots: shelley.epoch_slots,
            active_slots: file.active_slots_coeff,
            security: shelley.security,
            update_quorum: shelley.update_quorum,
            nonce,
            shelley: shelley_params(&file.protocol_params)?,
            alonzo: alonzo.params,
            extra_cost_models: alonzo.extra_cost_models,
            conway,
        })
    }
}

fn number(json: &Value, names: &str) -> Result<u64> {
    whole(field(json, names)?).with_context(|| format!("its {names}"))
}

fn fraction(json: &Value, names: &str) -> Result<Ratio> {
    ratio(field(json, names)?).with_context(|| format!("its {names}"))
}

fn numbers(json: &Value, name: &str, parts: &[&str]) -> Result<Param> {
    parts.iter().map(|part| number(field(json, name)?, part)).collect::<Result<_>>().map(Param::Numbers)
}

fn fractions(json: &Value, name: &str, parts: &[&str]) -> Result<Param> {
    parts.iter().map(|part| fraction(field(json, name)?, part)).collect::<Result<_>>().map(Param::Ratios)
}

/// Takes the parameters' numbers and names.
fn plain(json: &Value, numbers: &[(u64, &str)], ratios: &[(u64, &str)]) -> Result<BTreeMap<u64, Param>> {
    let numbers = numbers.iter().map(|(key, name)| Ok((*key, Param::Number(number(json, name)?))));
    numbers.chain(ratios.iter().map(|(key, name)| Ok((*key, Param::Ratio(fraction(json, name)?))))).collect()
}

fn shelley_params(json: &Value) -> Result<ParamUpdate> {
    let whole = [
        (0, "minFeeA|txFeePerByte"),
        (1, "minFeeB|txFeeFixed"),
        (2, "maxBlockBodySize"),
        (3, "maxTxSize"),
        (4, "maxBlockHeaderSize"),
        (5, "keyDeposit"),
        (6, "poolDeposit"),
        (7, "eMax"),
        (8, "nOpt"),
    ];
    let mut params =
        plain(json, &whole, &[(9, "a0"), (10, "rho"), (11, "tau"), (12, "decentralisationParam")])?;
    let entropy = match read(&json["extraEntropy"]).context("its extraEntropy")? {
        Some(Entropy::Nonce { contents }) => Some(contents.0),
        Some(Entropy::NeutralNonce) | None => None,
    };
    params.insert(13, Param::Nonce(entropy));
    params.insert(14, numbers(json, "protocolVersion", &["major", "minor"])?);
    for (key, name) in [(15, "minUTxOValue"), (16, "minPoolCost")] {
        let lovelace = if json[name].is_null() { 0 } else { number(json, name)? };
        params.insert(key, Param::Number(lovelace));
    }
    Ok(ParamUpdate(params))
}

impl AlonzoGenesis {
    pub fn new(json: &Value, first_era: Era) -> Result<Self> {
        let extra: Option<AlonzoExtraConfig> = read(&json["extraConfig"]).context("its extraConfig")?;
        let mut extra_cost_models = ParamUpdate::default();
        if let Some(models) = extra.and_then(|extra| extra.cost_models) {
            let models = cost_models::all(&models).context("its extraConfig.costModels")?;
            if first_era >= Era::Alonzo {
                extra_cost_models.0.insert(ParamUpdate::COST_MODELS, Param::CostModels(models));
            } else {
                warn!(
                    "the Alonzo genesis's extraConfig has no effect, as in the node: the network starts \
                     before Alonzo"
                );
            }
        }
        Ok(Self { params: alonzo_params(json)?, extra_cost_models })
    }
}

fn alonzo_params(json: &Value) -> Result<ParamUpdate> {
    let whole = [
        (17, "lovelacePerUTxOWord"),
        (22, "maxValueSize"),
        (23, "collateralPercentage"),
        (24, "maxCollateralInputs"),
    ];
    let mut params = plain(json, &whole, &[])?;
    let models = cost_models::all(field(json, "costModels")?).context("its costModels")?;
    params.insert(18, Param::CostModels(models));
    params.insert(19, fractions(json, "executionPrices", &["prMem|priceMemory", "prSteps|priceSteps"])?);
    for (key, name) in [(20, "maxTxExUnits"), (21, "maxBlockExUnits")] {
        params.insert(key, numbers(json, name, &["exUnitsMem|memory", "exUnitsSteps|steps"])?);
    }
    Ok(ParamUpdate(params))
}

pub(super) fn conway_params(json: &Value) -> Result<ParamUpdate> {
    let whole = [
        (27, "committeeMinSize"),
        (28, "committeeMaxTermLength"),
        (29, "govActionLifetime"),
        (30, "govActionDeposit"),
        (31, "dRepDeposit"),
        (32, "dRepActivity"),
    ];
    let mut params = plain(json, &whole, &[(33, "minFeeRefScriptCostPerByte")])?;
    let on_committee = ["motionNoConfidence", "committeeNormal", "committeeNoConfidence"];
    let of_pools = [&on_committee[..], &["hardForkInitiation", "ppSecurityGroup"]].concat();
    let groups =
        ["ppNetworkGroup", "ppEconomicGroup", "ppTechnicalGroup", "ppGovGroup", "treasuryWithdrawal"];
    let of_dreps = [&on_committee[..], &["updateToConstitution", "hardForkInitiation"], &groups].concat();
    params.insert(25, fractions(json, "poolVotingThresholds", &of_pools)?);
    params.insert(26, fractions(json, "dRepVotingThresholds", &of_dreps)?);
    let costs = cost_models::costs(2, field(json, "plutusV3CostModel")?).context("its plutusV3CostModel")?;
    params.insert(18, Param::CostModels(vec![(2, costs)]));
    Ok(ParamUpdate(params))
}
