//! Certificates of every era.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};

use super::{Account, Anchor, Credential, Ratio};
use crate::cbor::{Reader, Result, Type};
use crate::hash::{Hash28, Hash32};

#[derive(PartialEq)]
pub enum Certificate {
    /// Any mix of registering an account and delegating its stake and its vote.
    Stake {
        credential: Credential,
        registers: bool,
        /// Stated from Conway on, and then equal to the protocol's.
        deposit: Option<u64>,
        pool: Option<Hash28>,
        drep: Option<DRep>,
    },
    Deregister(Credential),
    RegisterPool(Box<Pool>),
    RetirePool {
        pool: Hash28,
        epoch: u64,
    },
    GenesisDelegation,
    Instant {
        from: Pot,
        to: Instant,
    },
    CommitteeHotKey {
        cold: Credential,
        hot: Credential,
    },
    CommitteeResignation {
        cold: Credential,
        anchor: Option<Anchor>,
    },
    /// The deposit is paid to register, negative to retire, and absent from an update.
    DRep {
        credential: Credential,
        deposit: Option<i128>,
        /// A deposit of zero has no sign to say so.
        retires: bool,
        anchor: Option<Anchor>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DRep {
    Credential(Credential),
    AlwaysAbstain,
    AlwaysNoConfidence,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Pot {
    Reserves,
    Treasury,
}

/// Where an instantaneous reward goes.
#[derive(PartialEq)]
pub enum Instant {
    Accounts(Vec<(Credential, i128)>),
    OtherPot(u64),
}

#[derive(PartialEq)]
pub struct Pool {
    pub id: Hash28,
    pub vrf_key_hash: Hash32,
    pub pledge: u64,
    pub cost: u64,
    pub margin: Ratio,
    pub reward_account: Credential,
    pub owners: Vec<Hash28>,
    pub relays: Vec<Relay>,
    /// A URL and a hash.
    pub metadata: Option<(String, Vec<u8>)>,
}

#[derive(Default, PartialEq)]
pub struct Relay {
    pub port: Option<u64>,
    pub ipv4: Option<Ipv4Addr>,
    pub ipv6: Option<Ipv6Addr>,
    pub dns_name: Option<String>,
    pub dns_srv_name: Option<String>,
}

impl Certificate {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let credential = Credential::decode;
        let anchor = |reader: &mut Reader<'_>| reader.nullable(Anchor::decode);
        reader.record(|reader| {
            Ok(match reader.u64()? {
                tag @ (0 | 2 | 7 | 9..=13) => Self::stake(reader, tag)?,
                1 => Self::Deregister(credential(reader)?),
                8 => Self::Deregister((credential(reader)?, reader.u64()?).0),
                3 => Self::RegisterPool(Box::new(Pool::decode(reader)?)),
                4 => Self::RetirePool { pool: *reader.fixed()?, epoch: reader.u64()? },
                5 => (0..3).try_for_each(|_| reader.skip()).map(|()| Self::GenesisDelegation)?,
                6 => reader.record(Self::instant)?,
                14 => Self::CommitteeHotKey { cold: credential(reader)?, hot: credential(reader)? },
                15 => Self::CommitteeResignation { cold: credential(reader)?, anchor: anchor(reader)? },
                16 => Self::DRep {
                    credential: credential(reader)?,
                    deposit: Some(reader.signed()?),
                    retires: false,
                    anchor: anchor(reader)?,
                },
                17 => Self::DRep {
                    credential: credential(reader)?,
                    deposit: Some(-reader.signed()?),
                    retires: true,
                    anchor: None,
                },
                18 => Self::DRep {
                    credential: credential(reader)?,
                    deposit: None,
                    retires: false,
                    anchor: anchor(reader)?,
                },
                _ => return reader.unexpected("kind of certificate"),
            })
        })
    }

    fn stake(reader: &mut Reader<'_>, tag: u64) -> Result<Self> {
        let credential = Credential::decode(reader)?;
        let pool = matches!(tag, 2 | 10 | 11 | 13).then(|| reader.fixed().copied()).transpose()?;
        let drep = matches!(tag, 9 | 10 | 12 | 13).then(|| DRep::decode(reader)).transpose()?;
        let deposit = matches!(tag, 7 | 11..=13).then(|| reader.u64()).transpose()?;
        Ok(Self::Stake { credential, registers: tag == 0 || deposit.is_some(), deposit, pool, drep })
    }

    fn instant(reader: &mut Reader<'_>) -> Result<Self> {
        let from = if reader.u64()? == 0 { Pot::Reserves } else { Pot::Treasury };
        let to = match reader.datatype()? {
            Type::Map | Type::MapIndef => Instant::Accounts(
                reader.sorted_map(|reader| Ok((Credential::decode(reader)?, reader.signed()?)))?,
            ),
            _ => Instant::OtherPot(reader.u64()?),
        };
        Ok(Self::Instant { from, to })
    }

    /// The script that must approve this certificate, if any.
    pub fn script(&self) -> Option<&Hash28> {
        match self {
            // Anyone may register an account in the old way.
            Self::Stake { registers: true, deposit: None, .. } => None,
            Self::Stake { credential, .. }
            | Self::Deregister(credential)
            | Self::CommitteeHotKey { cold: credential, .. }
            | Self::CommitteeResignation { cold: credential, .. }
            | Self::DRep { credential, .. } => credential.script(),
            _ => None,
        }
    }
}

impl DRep {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.record(|reader| match reader.u64()? {
            tag @ (0 | 1) => Ok(Self::Credential(Credential::new(tag == 1, reader.fixed()?))),
            2 => Ok(Self::AlwaysAbstain),
            3 => Ok(Self::AlwaysNoConfidence),
            _ => reader.unexpected("kind of DRep"),
        })
    }
}

impl Pool {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self {
            id: *reader.fixed()?,
            vrf_key_hash: *reader.fixed()?,
            pledge: reader.u64()?,
            cost: reader.u64()?,
            margin: Ratio::decode(reader)?,
            reward_account: Account::decode(reader)?.credential,
            owners: reader.set(|reader| reader.fixed().copied())?,
            relays: reader.list(|reader| reader.record(Relay::decode))?,
            metadata: reader.nullable(|reader| {
                reader.record(|reader| Ok((reader.column_text()?, reader.bytes()?.to_vec())))
            })?,
        })
    }
}

impl Relay {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let port = |reader: &mut Reader<'_>| reader.nullable(|reader| reader.u64());
        Ok(match reader.u64()? {
            0 => Self {
                port: port(reader)?,
                ipv4: reader.nullable(leading_bytes)?.map(Ipv4Addr::from),
                ipv6: reader.nullable(leading_bytes)?.map(|mut bytes: [u8; 16]| {
                    // The chain holds it as four little-endian words.
                    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
                    Ipv6Addr::from(bytes)
                }),
                ..Self::default()
            },
            1 => Self { port: port(reader)?, dns_name: Some(reader.column_text()?), ..Self::default() },
            2 => Self { dns_srv_name: Some(reader.column_text()?), ..Self::default() },
            _ => return reader.unexpected("kind of relay"),
        })
    }
}

/// Before Conway the ledger ignored bytes after an IP address.
fn leading_bytes<const N: usize>(reader: &mut Reader<'_>) -> Result<[u8; N]> {
    reader.bytes()?.first_chunk().copied().map_or_else(|| reader.unexpected("length of an IP address"), Ok)
}
