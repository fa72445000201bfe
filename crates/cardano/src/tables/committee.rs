//! Those who vote: DReps and members of the constitutional committee.

use chainsink_text::bech32;

use super::ADDED;
use super::governance;
use super::prelude::*;
use crate::block::{Anchor, Credential, DRep};

table! {
    /// A DRep that the chain mentions, or one of the two predefined ones.
    DrepHash = drep_hash in GOVERNANCE {
        /// NULL for the predefined ones.
        raw: Option<Bytes28>,
        /// Bech32 of `raw` alone, `drep_always_abstain` or `drep_always_no_confidence`.
        view: Varchar,
        has_script: Bool,
    }
    indexes { unique_drep_hash: Unique(raw, has_script) }
}

table! {
    /// A DRep's registration, update or retirement.
    DrepRegistration = drep_registration in GOVERNANCE {
        tx_id: Id => tx,
        cert_index: Integer,
        /// Positive to register, negative to retire, and NULL in an update.
        deposit: Option<SignedBigInt>,
        drep_hash_id: Id => drep_hash,
        voting_anchor_id: Option<Id> => voting_anchor,
    }
    indexes { idx_drep_registration_drep_hash_id: Tree(drep_hash_id) comment ADDED }
}

table! {
    /// The delegation of an account's vote to a DRep.
    DelegationVote = delegation_vote in GOVERNANCE {
        addr_id: Id => stake_address,
        cert_index: Integer,
        drep_hash_id: Id => drep_hash,
        tx_id: Id => tx,
        /// Always NULL.
        redeemer_id: Option<Id> => redeemer,
    }
    indexes { idx_delegation_vote_addr_id: Tree(addr_id) comment ADDED }
}

table! {
    /// A committee member's cold or hot credential.
    CommitteeHash = committee_hash in GOVERNANCE {
        raw: Bytes28,
        has_script: Bool,
    }
    indexes { unique_committee_hash: Unique(raw, has_script) }
}

table! {
    /// A member's choice of a hot credential to vote with.
    CommitteeRegistration = committee_registration in GOVERNANCE {
        tx_id: Id => tx,
        cert_index: Integer,
        cold_key_id: Id => committee_hash,
        hot_key_id: Id => committee_hash,
    }
}

table! {
    /// A member's resignation.
    CommitteeDeRegistration = committee_de_registration in GOVERNANCE {
        tx_id: Id => tx,
        cert_index: Integer,
        voting_anchor_id: Option<Id> => voting_anchor,
        cold_key_id: Id => committee_hash,
    }
}

/// No index covers the whole key, because the predefined DReps have no hash; the table is small.
pub static DREPS: KeySpace = KeySpace::ids(
    "drep_hash",
    &[Part::Number("has_script::int"), Part::Rest("coalesce(raw, convert_to(view, 'UTF8'))")],
);
pub static MEMBERS: KeySpace =
    KeySpace::ids("committee_hash", &[Part::Number("has_script::int"), Part::Bytes("raw", 28)]);

fn key(has_script: bool, name: &[u8]) -> Vec<u8> {
    [&u64::from(has_script).to_be_bytes(), name].concat()
}

pub fn drep(drep: DRep, rows: &mut Rows) -> u64 {
    let (raw, predefined, has_script) = match &drep {
        DRep::Credential(credential) => (Some(&credential.hash()[..]), "", credential.script().is_some()),
        DRep::AlwaysAbstain => (None, "drep_always_abstain", false),
        DRep::AlwaysNoConfidence => (None, "drep_always_no_confidence", false),
    };
    rows.intern(&DREPS, &key(has_script, raw.unwrap_or(predefined.as_bytes())), |rows| {
        let view = raw.map_or_else(|| predefined.to_owned(), |raw| bech32::encode("drep", raw));
        rows.push(DrepHash { raw, view: &view, has_script })
    })
}

pub fn member(credential: Credential, rows: &mut Rows) -> u64 {
    let (raw, has_script) = (credential.hash(), credential.script().is_some());
    rows.intern(&MEMBERS, &key(has_script, raw), |rows| rows.push(CommitteeHash { raw, has_script }))
}

pub fn delegate_vote(addr_id: u64, to: DRep, cert_index: u64, context: TxContext, rows: &mut Rows) {
    let drep_hash_id = drep(to, rows);
    rows.push(DelegationVote { addr_id, cert_index, drep_hash_id, tx_id: context.tx_id, redeemer_id: None });
}

pub fn register_drep(
    credential: Credential,
    deposit: Option<i128>,
    anchor: Option<&Anchor>,
    cert_index: u64,
    context: TxContext,
    rows: &mut Rows,
) {
    let drep_hash_id = drep(DRep::Credential(credential), rows);
    let voting_anchor_id = anchor.map(|anchor| governance::anchor(anchor, AnchorType::DRep, context, rows));
    rows.push(DrepRegistration { tx_id: context.tx_id, cert_index, deposit, drep_hash_id, voting_anchor_id });
}

pub fn authorise(cold: Credential, hot: Credential, cert_index: u64, context: TxContext, rows: &mut Rows) {
    let (hot_key_id, cold_key_id) = (member(hot, rows), member(cold, rows));
    rows.push(CommitteeRegistration { tx_id: context.tx_id, cert_index, cold_key_id, hot_key_id });
}

pub fn resign(
    cold: Credential,
    anchor: Option<&Anchor>,
    cert_index: u64,
    context: TxContext,
    rows: &mut Rows,
) {
    let voting_anchor_id =
        anchor.map(|anchor| governance::anchor(anchor, AnchorType::CommitteeResignation, context, rows));
    let cold_key_id = member(cold, rows);
    rows.push(CommitteeDeRegistration { tx_id: context.tx_id, cert_index, voting_anchor_id, cold_key_id });
}
