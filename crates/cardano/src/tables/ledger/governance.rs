//! What comes of proposals, and who has the power to decide them.

use anyhow::{Context, Result};
use chainsink_engine::schema::Mark;

use crate::block::{ActionId, DRep};
use crate::ledger::governance::{self as rules, ActionPurpose, Outcome};
use crate::tables::committee;
use crate::tables::governance::{self, BY_PROPOSAL, CONSTITUTIONS, GENESIS, GovActionProposal};
use crate::tables::prelude::*;

table! {
    /// The committee and constitution of an epoch.
    EpochState = epoch_state in LEDGER {
        committee_id: Option<Id> => committee,
        no_confidence_id: Option<Id> => gov_action_proposal,
        constitution_id: Option<Id> => constitution,
        epoch_no: Word31,
    }
    indexes { unique_epoch_state: Unique(epoch_no) }
}

table! {
    /// A DRep's voting power in an epoch.
    DrepDistr = drep_distr in LEDGER {
        hash_id: Id => drep_hash,
        amount: BigInt,
        epoch_no: Word31,
        active_until: Option<Word31>,
    }
    indexes { idx_drep_distr_hash_id_epoch_no: Tree(hash_id, epoch_no) }
}

table! {
    /// A constitutional committee, in office or proposed.
    Committee = committee in LEDGER {
        gov_action_proposal_id: Option<Id> => gov_action_proposal,
        quorum_numerator: BigInt,
        quorum_denominator: BigInt,
    }
}

table! {
    /// A member of a `committee`.
    CommitteeMember = committee_member in LEDGER {
        committee_id: Id => committee,
        committee_hash_id: Id => committee_hash,
        expiration_epoch: Word31,
    }
    indexes { idx_committee_member_committee_id: Tree(committee_id) }
}

table! {
    /// Unused, also by cardano-db-sync.
    NewCommittee = new_committee in LEDGER {
        gov_action_proposal_id: Id => gov_action_proposal,
        deleted_members: Varchar,
        added_members: Varchar,
        quorum_numerator: BigInt,
        quorum_denominator: BigInt,
    }
}

table! {
    /// A ledger event.
    EventInfo = event_info in LEDGER {
        tx_id: Option<Id> => tx,
        epoch: Word31,
        r#type: Varchar,
        explanation: Option<Varchar>,
    }
}

pub static COMMITTEES: KeySpace = KeySpace::ids("committee", BY_PROPOSAL);

/// Returns the id of the proposal's committee.
pub fn write_committee(proposal_id: u64, committee: &rules::Committee, rows: &mut Rows) -> u64 {
    rows.intern(&COMMITTEES, &proposal_id.to_be_bytes(), |rows| {
        let committee_id = rows.push(Committee {
            gov_action_proposal_id: (proposal_id != GENESIS).then_some(proposal_id),
            quorum_numerator: committee.quorum.numerator,
            quorum_denominator: committee.quorum.denominator,
        });
        for (&cold, &expiration_epoch) in &committee.members {
            let committee_hash_id = committee::member(cold, rows);
            rows.push(CommitteeMember { committee_id, committee_hash_id, expiration_epoch });
        }
        committee_id
    })
}

pub fn write_outcomes(outcome: &Outcome, epoch: u64, rows: &mut Rows) -> Result<()> {
    let Outcome { ratification, enacted, dropped, .. } = outcome;
    // In the order of the table's marks.
    for (column, actions) in
        [&ratification.ratified, enacted, dropped, &ratification.expired].into_iter().enumerate()
    {
        for action in actions {
            let id = governance::action(action, rows)?;
            rows.mark(Mark { table: GovActionProposal::table(), column }, id, epoch);
        }
    }
    Ok(())
}

pub fn write_power(
    outcome: &Outcome,
    epoch_no: u64,
    id_of: impl Fn(&DRep) -> Option<u64>,
    rows: &mut Rows,
) -> Result<()> {
    for (drep, &amount) in &outcome.power.dreps {
        let active_until = match drep {
            DRep::Credential(credential) => outcome.expiries.get(credential).copied(),
            _ => None,
        };
        let hash_id = id_of(drep).context("the ledger has a DRep that no certificate names")?;
        rows.push(DrepDistr { hash_id, amount, epoch_no, active_until });
    }
    Ok(())
}

pub fn write_state(Outcome { in_force, .. }: &Outcome, epoch_no: u64, rows: &mut Rows) -> Result<()> {
    let mut id_of = |action: Option<&ActionId>| match action {
        Some(id) => governance::action(id, rows),
        None => Ok(GENESIS),
    };
    let by_committee = id_of(in_force.latest.get(&ActionPurpose::Committee))?;
    let by_constitution = id_of(in_force.latest.get(&ActionPurpose::Constitution))?;
    let committee_id =
        in_force.committee.as_ref().map(|committee| write_committee(by_committee, committee, rows));
    let constitution = rows.get(&CONSTITUTIONS, &by_constitution.to_be_bytes());
    rows.push(EpochState {
        committee_id,
        no_confidence_id: (committee_id.is_none() && by_committee != GENESIS).then_some(by_committee),
        constitution_id: constitution.map(|[id, ..]| id),
        epoch_no,
    });
    Ok(())
}
