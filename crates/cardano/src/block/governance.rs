//! Conway's proposals and votes.

use super::{Account, Credential, Input, ParamUpdate, Ratio};
use crate::cbor::{Reader, Result};
use crate::hash::{Hash28, Hash32};
use crate::sql_types::{ActionType, Vote};

/// The proposing transaction, and the proposal's index in it.
pub type ActionId = Input;

#[derive(Clone, PartialEq)]
pub struct Anchor {
    pub url: String,
    pub hash: Hash32,
}

impl Anchor {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.record(|reader| Ok(Self { url: reader.column_text()?, hash: *reader.fixed()? }))
    }
}

/// Ordered as in the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Voter {
    Committee(Credential),
    DRep(Credential),
    Pool(Hash28),
}

impl Voter {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.record(|reader| match (reader.u64()?, reader.fixed()?) {
            (tag @ (0 | 1), hash) => Ok(Self::Committee(Credential::new(tag == 1, hash))),
            (tag @ (2 | 3), hash) => Ok(Self::DRep(Credential::new(tag == 3, hash))),
            (4, hash) => Ok(Self::Pool(*hash)),
            _ => reader.unexpected("kind of voter"),
        })
    }

    pub fn script(&self) -> Option<&Hash28> {
        match self {
            Self::Committee(credential) | Self::DRep(credential) => credential.script(),
            Self::Pool(_) => None,
        }
    }
}

pub struct Ballot {
    pub vote: Vote,
    pub anchor: Option<Anchor>,
}

impl Ballot {
    pub(super) fn decode_all(reader: &mut Reader<'_>) -> Result<Vec<(ActionId, Self)>> {
        let ballot = |reader: &mut Reader<'_>| {
            let Some(&vote) = [Vote::No, Vote::Yes, Vote::Abstain].get(usize::from(reader.u8()?)) else {
                return reader.unexpected("vote");
            };
            Ok(Self { vote, anchor: reader.nullable(Anchor::decode)? })
        };
        reader.sorted_map(|reader| Ok((ActionId::decode(reader)?, reader.record(ballot)?)))
    }
}

pub struct Proposal {
    pub deposit: u64,
    pub return_account: Account,
    /// The action of the same purpose on which this one builds.
    pub previous: Option<ActionId>,
    pub action: Action,
    pub anchor: Anchor,
}

pub enum Action {
    ParameterChange { update: ParamUpdate, guardrail: Option<Hash28> },
    HardFork { major: u64, minor: u64 },
    TreasuryWithdrawals { withdrawals: Vec<(Account, u64)>, guardrail: Option<Hash28> },
    NoConfidence,
    UpdateCommittee { removed: Vec<Credential>, added: Vec<(Credential, u64)>, quorum: Ratio },
    NewConstitution { anchor: Anchor, script: Option<Hash28> },
    Info,
}

impl Proposal {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.record(|reader| {
            let (deposit, return_account) = (reader.u64()?, Account::decode(reader)?);
            let (previous, action) = reader.record(|reader| {
                let tag = reader.u64()?;
                let previous = if matches!(tag, 2 | 6) { None } else { reader.nullable(ActionId::decode)? };
                Ok((previous, Action::decode(reader, tag)?))
            })?;
            Ok(Self { deposit, return_account, previous, action, anchor: Anchor::decode(reader)? })
        })
    }
}

impl Action {
    fn decode(reader: &mut Reader<'_>, tag: u64) -> Result<Self> {
        let script = |reader: &mut Reader<'_>| reader.nullable(|reader| reader.fixed().copied());
        Ok(match tag {
            0 => Self::ParameterChange { update: ParamUpdate::decode(reader)?, guardrail: script(reader)? },
            1 => reader
                .record(|reader| Ok(Self::HardFork { major: reader.natural()?, minor: reader.natural()? }))?,
            2 => Self::TreasuryWithdrawals {
                withdrawals: reader.sorted_map(|reader| Ok((Account::decode(reader)?, reader.u64()?)))?,
                guardrail: script(reader)?,
            },
            3 => Self::NoConfidence,
            4 => Self::UpdateCommittee {
                removed: reader.set(Credential::decode)?,
                added: reader.sorted_map(|reader| Ok((Credential::decode(reader)?, reader.u64()?)))?,
                quorum: Ratio::decode(reader)?,
            },
            5 => reader.record(|reader| {
                Ok(Self::NewConstitution { anchor: Anchor::decode(reader)?, script: script(reader)? })
            })?,
            6 => Self::Info,
            _ => return reader.unexpected("kind of governance action"),
        })
    }

    pub fn kind(&self) -> ActionType {
        match self {
            Self::ParameterChange { .. } => ActionType::ParameterChange,
            Self::HardFork { .. } => ActionType::HardForkInitiation,
            Self::TreasuryWithdrawals { .. } => ActionType::TreasuryWithdrawals,
            Self::NoConfidence => ActionType::NoConfidence,
            Self::UpdateCommittee { .. } => ActionType::NewCommittee,
            Self::NewConstitution { .. } => ActionType::NewConstitution,
            Self::Info => ActionType::InfoAction,
        }
    }

    /// The script that must approve the proposal, if any.
    pub fn guardrail(&self) -> Option<&Hash28> {
        match self {
            Self::ParameterChange { guardrail, .. } | Self::TreasuryWithdrawals { guardrail, .. } => {
                guardrail.as_ref()
            }
            _ => None,
        }
    }
}
