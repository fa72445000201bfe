//! Writes a node's `config.json` and its four genesis files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use serde_json::{Value, json};

use super::block::Era;
use super::cbor::Cbor;
use super::hash::{Hash32, blake2b_256, byron_address_hash};
use super::network::{
    ACTION_DEPOSIT, ACTION_LIFETIME, ADA, COLLATERAL_PERCENT, COMMITTEE_TERM, DREP_DEPOSIT, FEE_PER_BYTE,
    FEE_PER_TRANSACTION, GENESIS_KEYS, MAGIC, MIN_POOL_COST, Network, POOL_DEPOSIT, Parameters, Producer,
    SLOTS_PER_BLOCK, SLOTS_PER_KES_PERIOD, UPDATE_QUORUM, genesis_key_hash, is_private_pool,
};

const START_TIME: &str = "2021-01-01T00:00:00Z";
const START_UNIX_TIME: u64 = 1_609_459_200;

impl Network {
    /// Writes `config.json` and the genesis files into `folder`, and returns the path of the first.
    pub fn write_config(&self, folder: &Path) -> Result<PathBuf> {
        fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
        let mut config = json!({
            "Protocol": "Cardano",
            "RequiresNetworkMagic": "RequiresMagic",
            "LastKnownBlockVersion-Major": 3,
            "LastKnownBlockVersion-Minor": 0,
            "LastKnownBlockVersion-Alt": 0,
        });
        for (era, genesis) in [
            (Era::Byron, byron(self)),
            (Era::Shelley, shelley(self)),
            (Era::Alonzo, alonzo()),
            (Era::Conway, conway(self)),
        ] {
            let name = format!("{era:?}-genesis.json").to_lowercase();
            let file_hash = write_json(&folder.join(&name), &genesis)?;
            let hash = if era == Era::Byron { byron_hash(self) } else { file_hash };
            config[format!("{era:?}GenesisFile")] = json!(name);
            config[format!("{era:?}GenesisHash")] = json!(hex::encode(hash));
        }
        for &era in &Era::ALL[1..] {
            config[format!("Test{era:?}HardForkAtEpoch")] = json!(self.first_epoch(era));
        }
        let path = folder.join("config.json");
        write_json(&path, &config)?;
        Ok(path)
    }
}

/// Byron's genesis is hashed as canonical JSON: sorted keys and no white space.
pub fn byron_hash(network: &Network) -> Hash32 {
    let mut genesis = byron(network);
    genesis.sort_all_objects();
    blake2b_256(genesis.to_string().as_bytes())
}

/// Made-up costs, as many as a Plutus version has parameters.
pub fn cost_model(parameters: u64) -> Vec<u64> {
    (1..=parameters).map(|n| n * n * 7_919 % 250_000).collect()
}

fn write_json(path: &Path, value: &Value) -> Result<Hash32> {
    let text = format!("{value:#}\n");
    fs::write(path, &text).with_context(|| format!("writing {}", path.display()))?;
    Ok(blake2b_256(text.as_bytes()))
}

fn object<T>(items: impl IntoIterator<Item = T>, entry: impl Fn(T) -> (String, Value)) -> Value {
    Value::Object(items.into_iter().map(entry).collect())
}

fn byron(network: &Network) -> Value {
    let stakeholder = |number| {
        hex::encode(byron_address_hash(&Cbor::encode(|c| c.bytes(&network.byron_keys(number).issuer))))
    };
    let delegation = |number| {
        let keys = network.byron_keys(number);
        json!({
            "omega": 0,
            "issuerPk": BASE64_STANDARD.encode(keys.issuer),
            "delegatePk": BASE64_STANDARD.encode(keys.delegate),
            "cert": hex::encode(keys.certificate),
        })
    };
    json!({
        "startTime": START_UNIX_TIME,
        "protocolConsts": { "k": network.security_parameter, "protocolMagic": MAGIC },
        "bootStakeholders": object(0..GENESIS_KEYS, |number| (stakeholder(number), json!(1))),
        "heavyDelegation": object(0..GENESIS_KEYS, |number| (stakeholder(number), delegation(number))),
        "avvmDistr": object(&network.avvm_balances, |(key, lovelace)| {
            (BASE64_URL_SAFE.encode(key), json!(lovelace.to_string()))
        }),
        "nonAvvmBalances": object(&network.byron_balances, |(address, lovelace)| {
            (bs58::encode(address).into_string(), json!(lovelace.to_string()))
        }),
        "blockVersionData": {
            "scriptVersion": 0,
            "slotDuration": "20000",
            "maxBlockSize": "1000000",
            "maxHeaderSize": "2000",
            "maxTxSize": "65536",
            "maxProposalSize": "1000",
            "mpcThd": "10000000000000",
            "heavyDelThd": "500000000000",
            "updateVoteThd": "2000000000000",
            "updateProposalThd": "50000000000000",
            "updateImplicit": "5000",
            "softforkRule": {
                "initThd": "800000000000000",
                "minThd": "600000000000000",
                "thdDecrement": "40000000000000",
            },
            "txFeePolicy": {
                "summand": format!("{FEE_PER_TRANSACTION}000000000"),
                "multiplier": format!("{FEE_PER_BYTE}000000000"),
            },
            "unlockStakeEpoch": u64::MAX.to_string(),
        },
    })
}

fn shelley(network: &Network) -> Value {
    let k = network.deepest_fork.unwrap_or(network.security_parameter);
    json!({
        "systemStart": START_TIME,
        "networkMagic": MAGIC,
        "networkId": "Testnet",
        // It grows with k, or an epoch would end before its rewards are computed, after 4k/f slots.
        "activeSlotsCoeff": (k as f64 / (SLOTS_PER_BLOCK * network.security_parameter) as f64).min(1.0),
        "securityParam": k,
        "epochLength": network.shelley_epoch_length(),
        "slotLength": 1,
        "slotsPerKESPeriod": SLOTS_PER_KES_PERIOD,
        "maxKESEvolutions": 62,
        "updateQuorum": UPDATE_QUORUM,
        "maxLovelaceSupply": 45_000_000_000 * ADA,
        "protocolParams": {
            "protocolVersion": { "major": network.era_of(0).max(Era::Shelley).protocol_major(), "minor": 0 },
            "minFeeA": FEE_PER_BYTE,
            "minFeeB": FEE_PER_TRANSACTION,
            "maxTxSize": 65_536,
            "maxBlockBodySize": 1_000_000,
            "maxBlockHeaderSize": 1_100,
            "keyDeposit": Parameters::GENESIS.key_deposit,
            "poolDeposit": POOL_DEPOSIT,
            "minPoolCost": MIN_POOL_COST,
            "minUTxOValue": ADA,
            "eMax": 18,
            "nOpt": 100,
            "a0": 0.3,
            "rho": 0.003,
            "tau": 0.2,
            "decentralisationParam": 0.5,
            "extraEntropy": { "tag": "NeutralNonce" },
        },
        "genDelegs": object(0..GENESIS_KEYS, |number| {
            let delegate = Producer::GenesisDelegate(number);
            let keys = json!({
                "delegate": hex::encode(delegate.key_hash(network.seed)),
                "vrf": hex::encode(delegate.vrf_key_hash(network.seed)),
            });
            (hex::encode(genesis_key_hash(network.seed, number)), keys)
        }),
        "initialFunds": object(&network.initial_funds, |(address, lovelace)| {
            (hex::encode(address), json!(lovelace))
        }),
        "staking": staking(network),
    })
}

fn staking(network: &Network) -> Value {
    let pool_id = |number| hex::encode(Producer::Pool(number).key_hash(network.seed));
    json!({
        "pools": object((0..).zip(&network.pool_owners), |(number, owner)| {
            let pool = json!({
                "publicKey": pool_id(number),
                "vrf": hex::encode(Producer::Pool(number).vrf_key_hash(network.seed)),
                "pledge": 1_000 * ADA,
                "cost": MIN_POOL_COST,
                "margin": if is_private_pool(number) { 1.0 } else { 0.02 },
                "rewardAccount": { "network": "Testnet", "credential": { "keyHash": hex::encode(owner) } },
                "owners": [hex::encode(owner)],
                "relays": [],
                "metadata": null,
            });
            (pool_id(number), pool)
        }),
        "stake": object(&network.stake, |(key, pool)| (hex::encode(key), json!(pool_id(*pool)))),
    })
}

fn alonzo() -> Value {
    json!({
        "lovelacePerUTxOWord": 34_482,
        "executionPrices": {
            "prMem": { "numerator": Parameters::GENESIS.memory_price, "denominator": Parameters::MEMORY_UNITS },
            "prSteps": { "numerator": Parameters::GENESIS.step_price, "denominator": Parameters::STEP_UNITS },
        },
        "maxTxExUnits": { "exUnitsMem": 50_000_000, "exUnitsSteps": 20_000_000_000u64 },
        "maxBlockExUnits": { "exUnitsMem": 500_000_000, "exUnitsSteps": 200_000_000_000u64 },
        "maxValueSize": 10_000,
        "collateralPercentage": COLLATERAL_PERCENT,
        "maxCollateralInputs": 3,
        "costModels": { "PlutusV1": cost_model(166) },
    })
}

fn conway(network: &Network) -> Value {
    let mut constitution = json!({
        "anchor": {
            // The ledger gives it a row, and no download must be tried for that.
            "url": "urn:example:constitution",
            "dataHash": hex::encode(blake2b_256(b"constitution")),
        },
    });
    if let Some(script) = network.guardrail {
        constitution["script"] = json!(hex::encode(script));
    }
    let term_end = network.first_epoch(Era::Conway) + COMMITTEE_TERM;
    // The committee alone decides on hard forks and treasury withdrawals, so no stake need be known.
    json!({
        "poolVotingThresholds": {
            "motionNoConfidence": 0.55,
            "committeeNormal": 0.55,
            "committeeNoConfidence": 0.55,
            "hardForkInitiation": 0,
            "ppSecurityGroup": 0.55,
        },
        "dRepVotingThresholds": {
            "motionNoConfidence": 0.7,
            "committeeNormal": 0.7,
            "committeeNoConfidence": 0.65,
            "updateToConstitution": 0.8,
            "hardForkInitiation": 0,
            "ppNetworkGroup": 0.7,
            "ppEconomicGroup": 0.7,
            "ppTechnicalGroup": 0.7,
            "ppGovGroup": 0.8,
            "treasuryWithdrawal": 0,
        },
        "committeeMinSize": 0,
        "committeeMaxTermLength": COMMITTEE_TERM,
        "govActionLifetime": ACTION_LIFETIME,
        "govActionDeposit": ACTION_DEPOSIT,
        "dRepDeposit": DREP_DEPOSIT,
        "dRepActivity": 20,
        "minFeeRefScriptCostPerByte": 0,
        "plutusV3CostModel": cost_model(251),
        "constitution": constitution,
        "committee": {
            "members": object(&network.committee, |key| {
                (format!("keyHash-{}", hex::encode(key)), json!(term_end))
            }),
            "threshold": { "numerator": 2, "denominator": 3 },
        },
    })
}
