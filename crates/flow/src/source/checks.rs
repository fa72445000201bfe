//! The checks that a node's transactions and outcomes must pass.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::contents::Contents;
use crate::ids;
use crate::wire::{self, Block, ExecutionDataReply, Guarantee, Outcome, Transaction};

fn check_collection(guarantee: &Guarantee, transaction_ids: &[impl AsRef<[u8]>]) -> Result<()> {
    let id = &guarantee.collection_id;
    let is_right = ids::of_collection(transaction_ids)[..] == id[..];
    ensure!(is_right, "its transactions are not those of collection {}", const_hex::encode(id));
    Ok(())
}

pub fn check_bodies(guarantee: &Guarantee, transactions: &[Transaction]) -> Result<Vec<ids::Id>> {
    let found = transactions.iter().map(ids::of_transaction).collect_vec();
    check_collection(guarantee, &found).map(|()| found)
}

/// Returns the collections' sizes.
pub fn check_outcomes(block: &Block, outcomes: &[Outcome], least_status: i32) -> Result<Vec<u64>> {
    // Behind a load balancer, a node that has not seen the seal may answer from a result that lost.
    let is_due = |outcome: &Outcome| (least_status..=wire::TRANSACTION_SEALED).contains(&outcome.status);
    ensure!(outcomes.iter().all(is_due), "it does not have the outcomes yet");
    let is_here = |outcome: &Outcome| outcome.block_id.is_empty() || outcome.block_id == block.id;
    ensure!(outcomes.iter().all(is_here), "it sent another block's outcomes");
    let (mut rest, mut sizes) = (outcomes, Vec::new());
    for guarantee in &block.guarantees {
        let members = rest.iter().take_while(|outcome| outcome.collection_id == guarantee.collection_id);
        let members = members.map(|outcome| &outcome.transaction_id).collect_vec();
        check_collection(guarantee, &members)?;
        rest = &rest[members.len()..];
        sizes.push(members.len() as u64);
    }
    ensure!(!rest.is_empty(), "it left out the system transactions");
    Ok(sizes)
}

/// Checks and unpacks a block's execution data, which has no error messages.
pub fn read_execution_data(block: &Block, reply: ExecutionDataReply) -> Result<Contents> {
    let data = reply.data.filter(|data| data.block_id == block.id).context("it sent another block's data")?;
    ensure!(data.chunks.len() == block.guarantees.len() + 1, "it sent the wrong number of chunks");
    let (mut contents, mut events) = (Contents::default(), Vec::new());
    for (index, chunk) in data.chunks.into_iter().enumerate() {
        let transactions = chunk.collection.unwrap_or_default().transactions;
        ensure!(transactions.len() == chunk.outcomes.len(), "its transactions and outcomes do not pair up");
        if let Some(guarantee) = block.guarantees.get(index) {
            let found = check_bodies(guarantee, &transactions)?;
            let are_theirs =
                found.iter().zip(&chunk.outcomes).all(|(id, outcome)| id[..] == outcome.transaction_id);
            ensure!(are_theirs, "it sent other transactions' outcomes");
            contents.collection_sizes.push(transactions.len() as u64);
        } else {
            ensure!(!transactions.is_empty(), "it left out the system transactions");
        }
        contents.transactions.extend(transactions);
        contents.outcomes.extend(chunk.outcomes.into_iter().map(|short| Outcome {
            transaction_id: short.transaction_id,
            status_code: short.failed.into(),
            computation: Some(short.computation),
            ..Outcome::default()
        }));
        events.extend(chunk.events);
    }
    for event in events {
        let outcome = contents.outcomes.get_mut(event.transaction_index as usize);
        outcome.context("it sent an event of no transaction")?.events.push(event);
    }
    Ok(contents)
}

/// Users' transactions are already held to their collections. Old nodes mislabel the system's.
pub fn check_same(executed: &[Outcome], told: &[Outcome]) -> Result<()> {
    let is_same = |(executed, told): (&Outcome, &Outcome)| {
        (executed.has_failed(), executed.events.len()) == (told.has_failed(), told.events.len())
            && told.computation.is_none_or(|told| executed.computation == Some(told))
    };
    let are_same = executed.len() == told.len() && executed.iter().zip(told).all(is_same);
    ensure!(are_same, "its error messages come with other outcomes than those in the execution data");
    Ok(())
}

/// A node says only "failed" when no executor gives it the message.
pub fn lacks_message(outcome: &Outcome) -> bool {
    outcome.error_message == "failed"
}
