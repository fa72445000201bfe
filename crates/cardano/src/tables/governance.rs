//! Governance actions and the votes on them.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::action_json;
use super::prelude::*;
use super::{committee, names, params};
use crate::block::{Action, ActionId, Anchor, DRep, Tx, Voter};
use crate::config::ConwayGenesis;
use crate::state::TrackedParams;

table! {
    /// A proposed governance action.
    GovActionProposal = gov_action_proposal in GOVERNANCE {
        tx_id: Id => tx,
        /// Its place in the transaction.
        index: BigInt,
        /// The action of the same purpose on which it builds.
        prev_gov_action_proposal: Option<Id> => gov_action_proposal,
        deposit: Lovelace,
        return_address: Id => stake_address,
        /// The first epoch in which it takes no votes. Without the group `ledger`, NULL once a proposal may have changed the lifetime.
        expiration: Option<Word31>,
        voting_anchor_id: Option<Id> => voting_anchor,
        r#type: ActionType,
        /// The action in the ledger's own JSON.
        description: Jsonb,
        param_proposal: Option<Id> => param_proposal,
    }
    marks {
        /// The epoch at whose start it had the votes. This and the next three need the group `ledger`.
        ratified_epoch: Word31,
        /// The epoch after that.
        enacted_epoch: Word31,
        /// The epoch at whose start it was removed without being enacted.
        dropped_epoch: Word31,
        /// The epoch at whose start its time had run out.
        expired_epoch: Word31,
    }
}

table! {
    /// A payment that a proposal asks of the treasury.
    TreasuryWithdrawal = treasury_withdrawal in GOVERNANCE {
        gov_action_proposal_id: Id => gov_action_proposal,
        stake_address_id: Id => stake_address,
        amount: Lovelace,
    }
}

table! {
    /// A proposed constitution, or that of the Conway genesis.
    Constitution = constitution in GOVERNANCE {
        gov_action_proposal_id: Option<Id> => gov_action_proposal,
        voting_anchor_id: Id => voting_anchor,
        /// The guardrail script.
        script_hash: Option<Bytes28>,
    }
}

table! {
    /// A vote on an action.
    VotingProcedure = voting_procedure in GOVERNANCE {
        tx_id: Id => tx,
        /// Its place among this voter's votes in the transaction.
        index: Integer,
        gov_action_proposal_id: Id => gov_action_proposal,
        voter_role: VoterRole,
        drep_voter: Option<Id> => drep_hash,
        pool_voter: Option<Id> => pool_hash,
        vote: Vote,
        voting_anchor_id: Option<Id> => voting_anchor,
        committee_voter: Option<Id> => committee_hash,
        /// Always NULL.
        invalid: Option<Id> => event_info,
    }
}

table! {
    /// A link to a document. One document in two roles is two rows.
    VotingAnchor = voting_anchor in GOVERNANCE {
        url: Varchar,
        data_hash: Bytea,
        r#type: AnchorType,
        /// The first block to show it.
        block_id: Id => block,
    }
    indexes { unique_voting_anchor: Unique(data_hash, url, r#type) }
}

pub static ACTIONS: KeySpace = KeySpace {
    from: "gov_action_proposal p JOIN tx ON tx.id = p.tx_id",
    key: &[Part::Bytes("tx.hash", 32), Part::Number("p.index")],
    value: &[Part::Number("p.id")],
    spent_by: None,
};

pub static ANCHORS: KeySpace = KeySpace::ids(
    "voting_anchor",
    &[Part::Bytes("data_hash", 32), Part::Rest("convert_to(type || ' ' || url, 'UTF8')")],
);

pub const BY_PROPOSAL: &[Part] = &[Part::Number("coalesce(gov_action_proposal_id, 0)")];
/// Stands for a proposal's id in the keys of what the Conway genesis sets up.
pub const GENESIS: u64 = 0;

pub static CONSTITUTIONS: KeySpace = KeySpace::ids("constitution", BY_PROPOSAL);

/// Adds the first committee's members and the first constitution, unless they are there. Only the ledger's tables
/// name them, but no id may depend on whether it runs.
pub fn write_genesis(genesis: &ConwayGenesis, block_id: u64, rows: &mut Rows) {
    genesis.committee.iter().sorted().for_each(|(cold, _)| _ = committee::member(*cold, rows));
    rows.intern(&CONSTITUTIONS, &GENESIS.to_be_bytes(), |rows| {
        let voting_anchor_id = anchor_in(&genesis.constitution, AnchorType::Constitution, block_id, rows);
        let script_hash = genesis.guardrail.as_ref().map(|hash| &hash[..]);
        rows.push(Constitution { gov_action_proposal_id: None, voting_anchor_id, script_hash })
    });
}

/// Gives a row in `committee_hash` to each member whom the transaction proposes for the committee.
pub fn name_candidates(tx: &Tx<'_>, rows: &mut Rows) {
    for proposal in &tx.proposals {
        if let Action::UpdateCommittee { added, .. } = &proposal.action {
            added.iter().for_each(|(cold, _)| _ = committee::member(*cold, rows));
        }
    }
}

pub fn anchor(document: &Anchor, role: AnchorType, context: TxContext, rows: &mut Rows) -> u64 {
    anchor_in(document, role, context.block_id, rows)
}

fn anchor_in(Anchor { url, hash }: &Anchor, role: AnchorType, block_id: u64, rows: &mut Rows) -> u64 {
    let key = [hash, role.label().as_bytes(), b" ", url.as_bytes()].concat();
    rows.intern(&ANCHORS, &key, |rows| {
        rows.push(VotingAnchor { url, data_hash: hash, r#type: role, block_id })
    })
}

pub fn action(id: &ActionId, rows: &mut Rows) -> Result<u64> {
    let found = rows.get(&ACTIONS, &id.key()).map(|[id, ..]| id);
    found.with_context(|| format!("it names the governance action {id}, which was never proposed"))
}

pub fn write_proposals(
    tx: &Tx<'_>,
    context: TxContext,
    tracked: &mut TrackedParams,
    rows: &mut Rows,
) -> Result<()> {
    for (proposal, index) in tx.proposals.iter().zip(0..) {
        let description = action_json::proposal(proposal);
        let row = GovActionProposal {
            tx_id: context.tx_id,
            index,
            prev_gov_action_proposal: proposal.previous.map(|id| action(&id, rows)).transpose()?,
            deposit: proposal.deposit,
            return_address: names::account(&proposal.return_account, rows),
            expiration: tracked
                .action_lifetime
                .in_epoch(context.epoch)
                .or_else(|| {
                    rows.dependent(
                        GovActionProposal::table(),
                        &LEDGER,
                        Some(tracked.in_ledger?.action_lifetime),
                    )
                })
                .map(|epochs| epochs.saturating_add(context.epoch + 1)),
            voting_anchor_id: Some(anchor(&proposal.anchor, AnchorType::GovAction, context, rows)),
            r#type: proposal.action.kind(),
            description: description.as_bytes(),
            param_proposal: match &proposal.action {
                Action::ParameterChange { update, .. } => {
                    Some(params::write_proposal(update, None, context, rows))
                }
                _ => None,
            },
        };
        let id = rows.push(row);
        rows.put(&ACTIONS, &ActionId { tx: tx.hash, index }.key(), [id, 0, 0, 0]);
        match &proposal.action {
            Action::ParameterChange { update, .. } => tracked.note_proposal(update, context.epoch),
            Action::TreasuryWithdrawals { withdrawals, .. } => {
                for (account, amount) in withdrawals {
                    let stake_address_id = names::account(account, rows);
                    rows.push(TreasuryWithdrawal {
                        gov_action_proposal_id: id,
                        stake_address_id,
                        amount: *amount,
                    });
                }
            }
            Action::NewConstitution { anchor: document, script } => {
                let voting_anchor_id = anchor(document, AnchorType::Constitution, context, rows);
                let script_hash = script.as_ref().map(|hash| &hash[..]);
                let row = rows.push(Constitution {
                    gov_action_proposal_id: Some(id),
                    voting_anchor_id,
                    script_hash,
                });
                rows.put(&CONSTITUTIONS, &id.to_be_bytes(), [row, 0, 0, 0]);
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn write_votes(tx: &Tx<'_>, context: TxContext, rows: &mut Rows) -> Result<()> {
    for (voter, ballots) in &tx.votes {
        let (voter_role, voter_id) = match *voter {
            Voter::Committee(hot) => (VoterRole::Committee, committee::member(hot, rows)),
            Voter::DRep(credential) => (VoterRole::DRep, committee::drep(DRep::Credential(credential), rows)),
            Voter::Pool(pool) => (VoterRole::Pool, names::pool(&pool, rows)),
        };
        let voter_as = |role| (voter_role == role).then_some(voter_id);
        for ((id, ballot), index) in ballots.iter().zip(0..) {
            let row = VotingProcedure {
                tx_id: context.tx_id,
                index,
                gov_action_proposal_id: action(id, rows)?,
                voter_role,
                drep_voter: voter_as(VoterRole::DRep),
                pool_voter: voter_as(VoterRole::Pool),
                vote: ballot.vote,
                voting_anchor_id: ballot
                    .anchor
                    .as_ref()
                    .map(|document| anchor(document, AnchorType::Vote, context, rows)),
                committee_voter: voter_as(VoterRole::Committee),
                invalid: None,
            };
            rows.push(row);
        }
    }
    Ok(())
}
