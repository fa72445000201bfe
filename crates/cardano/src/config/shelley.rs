//! The Shelley genesis file. Only devnets have funds and pools in it.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::num::NonZeroU64;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;

use super::fields::{Hex, Injected, Whole, injected_or, ratio, whole};
use crate::block::{Address, AddressForm, Credential, Pool, Ratio, Relay};
use crate::hash::{Hash28, Hash32};

pub struct ShelleyGenesis {
    /// In microseconds since 1970.
    pub start: i64,
    pub slot_micros: u64,
    pub epoch_slots: u64,
    /// How many blocks a fork can undo: k.
    pub security: u64,
    pub mainnet: bool,
    pub magic: u32,
    pub update_quorum: usize,
    pub params: ProtocolParams,
    /// Addresses and their lovelace.
    pub funds: Vec<(Vec<u8>, u64)>,
    /// In the order of their ids.
    pub pools: Vec<Pool>,
    /// Stake keys in order, and the pools that they delegate to.
    pub stake: Vec<(Hash28, Hash28)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProtocolParams {
    #[serde(deserialize_with = "whole")]
    pub key_deposit: u64,
    #[serde(deserialize_with = "whole")]
    pub pool_deposit: u64,
    #[serde(deserialize_with = "whole")]
    pub max_block_body_size: u64,
    #[serde(deserialize_with = "whole")]
    pub max_tx_size: u64,
    #[serde(deserialize_with = "whole")]
    pub max_block_header_size: u64,
}

type Funds = BTreeMap<Hex<Vec<u8>>, Whole>;
type Pools = BTreeMap<Hex<Hash28>, PoolFile>;
type Stake = BTreeMap<Hex<Hash28>, Hex<Hash28>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct File {
    system_start: jiff::Timestamp,
    #[serde(deserialize_with = "ratio")]
    slot_length: Ratio,
    #[serde(deserialize_with = "whole")]
    epoch_length: NonZeroU64,
    #[serde(deserialize_with = "whole")]
    security_param: u64,
    network_id: NetworkId,
    #[serde(deserialize_with = "whole")]
    network_magic: u32,
    #[serde(deserialize_with = "whole")]
    update_quorum: usize,
    protocol_params: ProtocolParams,
    initial_funds: Option<Funds>,
    staking: Option<Staking>,
    extra_config: Option<ExtraConfig>,
}

#[derive(Deserialize, PartialEq)]
enum NetworkId {
    Mainnet,
    Testnet,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Staking {
    pools: Pools,
    stake: Stake,
}

/// The newer place for the same things. Whatever a later ledger adds here will change its first state, so an
/// unknown field is refused.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ExtraConfig {
    initial_funds: Option<Injected<Funds>>,
    stake_pools: Option<Injected<Pools>>,
    stake_credentials: Option<Injected<Stake>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PoolFile {
    vrf: Hex<Hash32>,
    #[serde(deserialize_with = "whole")]
    pledge: u64,
    #[serde(deserialize_with = "whole")]
    cost: u64,
    #[serde(deserialize_with = "ratio")]
    margin: Ratio,
    #[serde(alias = "accountAddress")]
    reward_account: AccountFile,
    owners: Vec<Hex<Hash28>>,
    relays: Vec<RelayFile>,
    metadata: Option<MetadataFile>,
}

#[derive(Deserialize)]
struct AccountFile {
    credential: CredentialFile,
}

#[derive(Deserialize)]
enum CredentialFile {
    #[serde(rename = "keyHash", alias = "key hash")]
    Key(Hex<Hash28>),
    #[serde(rename = "scriptHash", alias = "script hash")]
    Script(Hex<Hash28>),
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "camelCase")]
enum RelayFile {
    #[serde(rename = "single host address")]
    Address {
        port: Option<u64>,
        #[serde(rename = "IPv4")]
        ipv4: Option<Ipv4Addr>,
        #[serde(rename = "IPv6")]
        ipv6: Option<Ipv6Addr>,
    },
    #[serde(rename = "single host name")]
    Name { port: Option<u64>, dns_name: String },
    #[serde(rename = "multi host name")]
    Service { dns_name: String },
}

#[derive(Deserialize)]
struct MetadataFile {
    url: String,
    hash: Hex<Vec<u8>>,
}

impl ShelleyGenesis {
    pub(super) fn new(file: File) -> Result<Self> {
        let (staking, extra) = (file.staking.unwrap_or_default(), file.extra_config.unwrap_or_default());
        let funds = injected_or("initialFunds", extra.initial_funds, file.initial_funds.unwrap_or_default())?;
        for Hex(address) in funds.keys() {
            ensure!(
                Address::parse(address, AddressForm::None).is_some(),
                "{} is not an address",
                const_hex::encode(address)
            );
        }
        let Ratio { numerator, denominator } = file.slot_length;
        Ok(Self {
            start: file.system_start.as_microsecond(),
            slot_micros: numerator.checked_mul(1_000_000).context("its slotLength is too long")?
                / denominator,
            epoch_slots: file.epoch_length.get(),
            security: file.security_param,
            mainnet: file.network_id == NetworkId::Mainnet,
            magic: file.network_magic,
            update_quorum: file.update_quorum,
            params: file.protocol_params,
            funds: funds.into_iter().map(|(address, lovelace)| (address.0, lovelace.0)).collect(),
            pools: injected_or("stakePools", extra.stake_pools, staking.pools)?
                .into_iter()
                .map(|(id, file)| pool(id.0, file))
                .collect(),
            stake: injected_or("stakeCredentials", extra.stake_credentials, staking.stake)?
                .into_iter()
                .map(|(key, pool)| (key.0, pool.0))
                .collect(),
        })
    }

    pub fn has_staking(&self) -> bool {
        !self.pools.is_empty() || !self.stake.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.funds.is_empty() && !self.has_staking()
    }
}

fn pool(id: Hash28, file: PoolFile) -> Pool {
    let relay = |relay| match relay {
        RelayFile::Address { port, ipv4, ipv6 } => Relay { port, ipv4, ipv6, ..Relay::default() },
        RelayFile::Name { port, dns_name } => Relay { port, dns_name: Some(dns_name), ..Relay::default() },
        RelayFile::Service { dns_name } => Relay { dns_srv_name: Some(dns_name), ..Relay::default() },
    };
    Pool {
        id,
        vrf_key_hash: file.vrf.0,
        pledge: file.pledge,
        cost: file.cost,
        margin: file.margin,
        reward_account: match file.reward_account.credential {
            CredentialFile::Key(hash) => Credential::Key(hash.0),
            CredentialFile::Script(hash) => Credential::Script(hash.0),
        },
        owners: file.owners.into_iter().map(|owner| owner.0).sorted().dedup().collect(),
        relays: file.relays.into_iter().map(relay).collect(),
        metadata: file.metadata.map(|metadata| (metadata.url, metadata.hash.0)),
    }
}
