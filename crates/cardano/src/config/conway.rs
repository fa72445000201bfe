//! The Conway genesis file. Only devnets have DReps and delegations in it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use super::ShelleyGenesis;
use super::fields::{Hex, Injected, Whole, injected_or, ratio, read, whole};
use super::ledger::conway_params;
use crate::block::{Anchor, Credential, DRep, Era, ParamUpdate, Ratio};
use crate::hash::{Hash28, Hash32};

#[derive(Clone)]
pub struct ConwayGenesis {
    pub params: ParamUpdate,
    /// Cold credentials, and the last epoch of each one's term.
    pub committee: Vec<(Credential, u64)>,
    pub quorum: Ratio,
    pub constitution: Anchor,
    pub guardrail: Option<Hash28>,
    /// The DReps that are registered before the first block.
    pub dreps: BTreeMap<Credential, InitialDRep>,
    /// The delegations of accounts that the Shelley genesis registers.
    pub delegations: BTreeMap<Credential, Delegatee>,
}

/// Its anchor is left out, since no rule and no row depends on it.
#[derive(Clone, Deserialize)]
pub struct InitialDRep {
    #[serde(deserialize_with = "whole")]
    pub deposit: u64,
    #[serde(deserialize_with = "whole")]
    pub expiry: u64,
}

#[derive(Clone)]
pub struct Delegatee {
    pub pool: Option<Hash28>,
    pub drep: Option<DRep>,
}

type DReps = BTreeMap<String, InitialDRep>;
type Delegations = BTreeMap<String, DelegateeFile>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    committee: CommitteeFile,
    constitution: ConstitutionFile,
    initial_d_reps: Option<DReps>,
    delegs: Option<Delegations>,
    extra_config: Option<ExtraConfig>,
}

/// Whatever a later ledger adds here will change its first state, so an unknown field is refused.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ExtraConfig {
    initial_d_reps: Option<Injected<DReps>>,
    delegs: Option<Injected<Delegations>>,
}

#[derive(Deserialize)]
struct CommitteeFile {
    members: BTreeMap<String, Whole>,
    #[serde(deserialize_with = "ratio")]
    threshold: Ratio,
}

#[derive(Deserialize)]
struct ConstitutionFile {
    anchor: AnchorFile,
    script: Option<Hex<Hash28>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnchorFile {
    url: String,
    data_hash: Hex<Hash32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DelegateeFile {
    pool_id: Option<Hex<Hash28>>,
    d_rep: Option<String>,
}

impl ConwayGenesis {
    pub(super) fn new(json: &Value, shelley: &ShelleyGenesis, first_era: Era) -> Result<Self> {
        let file: File = read(json)?;
        let extra = file.extra_config.unwrap_or_default();
        let mut dreps =
            injected_or("initialDReps", extra.initial_d_reps, file.initial_d_reps.unwrap_or_default())?;
        let mut delegs = injected_or("delegs", extra.delegs, file.delegs.unwrap_or_default())?;
        if first_era < Era::Conway && !(dreps.is_empty() && delegs.is_empty()) {
            warn!(
                "the Conway genesis's initialDReps and delegs have no effect, as in the node: the network starts \
                 before Conway"
            );
            dreps.clear();
            delegs.clear();
        }
        let members = by_credential(file.committee.members).context("its committee.members")?;
        let AnchorFile { url, data_hash } = file.constitution.anchor;
        Ok(Self {
            params: conway_params(json)?,
            committee: members.into_iter().map(|(cold, last_epoch)| (cold, last_epoch.0)).collect(),
            quorum: file.committee.threshold,
            constitution: Anchor { url: url.replace('\0', ""), hash: data_hash.0 },
            guardrail: file.constitution.script.map(|hash| hash.0),
            dreps: by_credential(dreps).context("its initialDReps")?,
            delegations: delegations(delegs, shelley).context("its delegs")?,
        })
    }
}

fn delegations(file: Delegations, shelley: &ShelleyGenesis) -> Result<BTreeMap<Credential, Delegatee>> {
    let mut delegations = BTreeMap::new();
    for (account, DelegateeFile { pool_id, d_rep }) in by_credential(file)? {
        let delegatee =
            Delegatee { pool: pool_id.map(|id| id.0), drep: d_rep.as_deref().map(drep).transpose()? };
        if delegatee.pool.is_none() && delegatee.drep.is_none() {
            bail!("{} has neither a dRep nor a poolId", const_hex::encode(account.hash()));
        }
        if let Some(id) = delegatee.pool
            && shelley.pools.binary_search_by_key(&id, |pool| pool.id).is_err()
        {
            bail!("the pool {} is not in the Shelley genesis", const_hex::encode(id));
        }
        // A delegation registers no account, and the ledger passes over that of an account that it does not have.
        if shelley.stake.binary_search_by_key(&account, |(key, _)| Credential::Key(*key)).is_ok() {
            delegations.insert(account, delegatee);
        }
    }
    Ok(delegations)
}

fn by_credential<T>(entries: BTreeMap<String, T>) -> Result<BTreeMap<Credential, T>> {
    entries.into_iter().map(|(name, value)| Ok((credential(&name)?, value))).collect()
}

fn credential(text: &str) -> Result<Credential> {
    let parts = text.split_once('-').map(|(kind, hash)| (kind, const_hex::decode_to_array(hash)));
    match parts {
        Some(("keyHash", Ok(hash))) => Ok(Credential::Key(hash)),
        Some(("scriptHash", Ok(hash))) => Ok(Credential::Script(hash)),
        _ => bail!("{text:?} is neither keyHash-HEX nor scriptHash-HEX"),
    }
}

fn drep(text: &str) -> Result<DRep> {
    match text.strip_prefix("drep-") {
        Some("alwaysAbstain") => Ok(DRep::AlwaysAbstain),
        Some("alwaysNoConfidence") => Ok(DRep::AlwaysNoConfidence),
        Some(rest) => credential(rest).map(DRep::Credential),
        None => bail!("the dRep {text:?} does not begin with drep-"),
    }
}
