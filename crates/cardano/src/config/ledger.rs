//! What the ledger's rules take from the genesis files.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::ratio;
use crate::block::{Anchor, Credential, Param, ParamUpdate, Ratio};
use crate::hash::{Hash28, Hash32};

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
    /// Of the first epoch: the hash of the Shelley genesis.
    pub nonce: Hash32,
    /// The parameters that each era starts with, or adds.
    pub shelley: ParamUpdate,
    pub alonzo: ParamUpdate,
    /// `None` without the file, or with one from before the era was final.
    pub conway: Option<ConwayGenesis>,
}

#[derive(Clone)]
pub struct ConwayGenesis {
    pub params: ParamUpdate,
    /// Cold credentials, and the last epoch of each one's term.
    pub committee: Vec<(Credential, u64)>,
    pub quorum: Ratio,
    pub constitution: Anchor,
    pub guardrail: Option<Hash28>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ShelleyFile {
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
        alonzo: ParamUpdate,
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
            alonzo,
            conway,
        })
    }
}

/// `names` are those that the field has had, with `|` between them.
fn field<'a>(json: &'a Value, names: &str) -> Result<&'a Value> {
    names.split('|').find_map(|name| json.get(name)).with_context(|| format!("it lacks {names}"))
}

fn number(json: &Value, names: &str) -> Result<u64> {
    field(json, names)?.as_u64().with_context(|| format!("its {names} is not a whole number"))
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

fn hex<const N: usize>(text: Option<&str>) -> Result<[u8; N]> {
    const_hex::decode_to_array(text.unwrap_or_default()).with_context(|| format!("{text:?} is not a hash"))
}

/// Takes the parameters' numbers and names.
fn plain(json: &Value, numbers: &[(u64, &str)], ratios: &[(u64, &str)]) -> Result<BTreeMap<u64, Param>> {
    let numbers = numbers.iter().map(|(key, name)| Ok((*key, Param::Number(number(json, name)?))));
    numbers.chain(ratios.iter().map(|(key, name)| Ok((*key, Param::Ratio(fraction(json, name)?))))).collect()
}

/// A list, or costs by name, whose order is that of the names.
fn costs(json: &Value) -> Result<Vec<i128>> {
    let values: Vec<&Value> = match json {
        Value::Array(list) => list.iter().collect(),
        Value::Object(named) => named.iter().collect::<BTreeMap<_, _>>().into_values().collect(),
        _ => bail!("a cost model is neither a list nor a map"),
    };
    values
        .into_iter()
        .map(|cost| cost.as_i64().map(i128::from).context("a cost is not a whole number"))
        .collect()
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
    let entropy = json["extraEntropy"]["contents"].as_str();
    params.insert(13, Param::Nonce(entropy.map(|text| hex(Some(text))).transpose()?));
    params.insert(14, numbers(json, "protocolVersion", &["major", "minor"])?);
    for (key, name) in [(15, "minUTxOValue"), (16, "minPoolCost")] {
        params.insert(key, Param::Number(json[name].as_u64().unwrap_or(0)));
    }
    Ok(ParamUpdate(params))
}

pub(super) fn alonzo_params(json: &Value) -> Result<ParamUpdate> {
    let whole = [
        (17, "lovelacePerUTxOWord"),
        (22, "maxValueSize"),
        (23, "collateralPercentage"),
        (24, "maxCollateralInputs"),
    ];
    let mut params = plain(json, &whole, &[])?;
    let languages = (0..).zip(["PlutusV1|PlutusScriptV1", "PlutusV2|PlutusScriptV2", "PlutusV3"]);
    let models =
        languages.filter_map(|(language, names)| Some((language, field(&json["costModels"], names).ok()?)));
    let models = models.map(|(language, model)| Ok((language, costs(model)?))).collect::<Result<_>>()?;
    params.insert(18, Param::CostModels(models));
    params.insert(19, fractions(json, "executionPrices", &["prMem|priceMemory", "prSteps|priceSteps"])?);
    for (key, name) in [(20, "maxTxExUnits"), (21, "maxBlockExUnits")] {
        params.insert(key, numbers(json, name, &["exUnitsMem|memory", "exUnitsSteps|steps"])?);
    }
    Ok(ParamUpdate(params))
}

impl ConwayGenesis {
    pub(super) fn new(json: &Value) -> Result<Self> {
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
        params.insert(18, Param::CostModels(vec![(2, costs(field(json, "plutusV3CostModel")?)?)]));

        let (committee, constitution) = (field(json, "committee")?, field(json, "constitution")?);
        let members = committee["members"].as_object().into_iter().flatten().map(|(name, last_epoch)| {
            let (kind, hash) = name.split_once('-').unzip();
            let cold = Credential::new(kind == Some("scriptHash"), &hex(hash)?);
            Ok((cold, last_epoch.as_u64().context("a member's term is not an epoch")?))
        });
        let anchor = field(constitution, "anchor")?;
        let url = field(anchor, "url")?.as_str().unwrap_or_default().replace('\0', "");
        Ok(Self {
            params: ParamUpdate(params),
            committee: members.collect::<Result<BTreeMap<_, _>>>()?.into_iter().collect(),
            quorum: fraction(committee, "threshold")?,
            constitution: Anchor { url, hash: hex(anchor["dataHash"].as_str())? },
            guardrail: constitution["script"].as_str().map(|text| hex(Some(text))).transpose()?,
        })
    }
}
