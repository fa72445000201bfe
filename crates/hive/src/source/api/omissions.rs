//! Detects virtual operations that a node has left out.
//!
//! No hash covers virtual operations, and a node silently omits those that its own filters drop or that it has not
//! indexed yet. One omission would shift every later sequence number of an account. So each block is held to rules:
//! for example, it must have a `producer_reward` for its witness. Each rule holds for every block that hived can
//! make, but the rules cannot find every omission.

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use super::client::{Client, Head, MAX_REPLY_BYTES};
use super::virtuals::{METHOD, filter};
use crate::Network;
use crate::execution::{Execution, OUTSIDE_TRANSACTIONS, PlacedOperation};
use crate::protocol::{OPERATIONS, type_id};

/// The most blocks that a node searches at once.
const MAX_RANGE: u32 = 2000;
/// The block of hardfork 1. Checking one hardfork is enough to find out a node that drops them.
const MAINNET_HARDFORK_BLOCK: u32 = 905_693;

/// Context for an error that says that a node's virtual operations cannot be those of the block.
#[derive(Debug, thiserror::Error)]
#[error("it leaves out virtual operations, or has those of another chain")]
pub struct Implausible;

/// Further context, for a block so new that the node's history may only be late.
#[derive(Debug, thiserror::Error)]
#[error("at its head")]
pub struct Late;

pub fn check(client: &Client, network: Network, head: Option<Head>, blocks: &[Vec<u8>]) -> Result<()> {
    let (mut votes, mut effective_votes, mut last) = (0, 0, 0);
    for bytes in blocks {
        let execution = Execution::read(bytes).context(Implausible)?;
        last = execution.block.header.number;
        mark_implausible(check_block(&execution, network), head, last)?;
        votes += count(&execution.operations, type_id::VOTE);
        effective_votes += count(&execution.operations, type_id::EFFECTIVE_VOTE);
    }
    // Only a vote on a comment that is paid out has no effect. On a quiet network a few such may come alone.
    let many = if network == Network::Mainnet { 1 } else { 20 };
    if votes >= many && effective_votes == 0 && !has_lately(client, type_id::EFFECTIVE_VOTE, last)? {
        let error = anyhow!("the votes up to block {last} have no effective_comment_vote");
        return Err(error.context(Implausible));
    }
    Ok(())
}

/// Checks blocks for which only `account_created` and `producer_reward` were fetched.
pub fn check_creations(head: Option<Head>, blocks: &[Vec<u8>]) -> Result<()> {
    blocks.iter().try_for_each(|bytes| {
        let Execution { block, operations } = Execution::read(bytes).context(Implausible)?;
        let number = block.header.number;
        let due: usize = type_id::CREATING.iter().map(|&creating| count(&operations, creating)).sum();
        let checked = if !operations.iter().any(|each| rewards(each, block.header.witness)) {
            Err(anyhow!("block {number} lacks its producer_reward"))
        } else if count(&operations, type_id::ACCOUNT_CREATED) < due + usize::from(number == 1) {
            Err(anyhow!("block {number} lacks one account_created"))
        } else {
            Ok(())
        };
        mark_implausible(checked, head, number)
    })
}

fn mark_implausible(checked: Result<()>, head: Option<Head>, number: u32) -> Result<()> {
    let is_new = head.is_some_and(|head| head.number - number < 2);
    checked.context(Implausible).map_err(|error| if is_new { error.context(Late) } else { error })
}

fn rewards(operation: &PlacedOperation<'_>, witness: &[u8]) -> bool {
    operation.type_id() == type_id::PRODUCER_REWARD && operation.fields().sized().ok() == Some(witness)
}

fn has_lately(client: &Client, type_id: u8, last: u32) -> Result<bool> {
    let params = json!({
        "block_range_begin": last.saturating_sub(MAX_RANGE) + 1, "block_range_end": last + 1, "limit": 1,
        "filter": filter(&[type_id]), "include_reversible": true,
    });
    let reply = client.call(METHOD, params, MAX_REPLY_BYTES)?;
    Ok(reply.result()?.get("ops")?.items()?.next().is_some())
}

fn count(operations: &[PlacedOperation<'_>], type_id: u8) -> usize {
    operations.iter().filter(|each| each.type_id() == type_id).count()
}

fn check_block(Execution { block, operations }: &Execution<'_>, network: Network) -> Result<()> {
    let lacks = |what: &str| format!("block {} lacks {what}", block.header.number);
    let is_closing = |a: &PlacedOperation<'_>, b: &PlacedOperation<'_>| {
        [a.trx_in_block, b.trx_in_block] == [OUTSIDE_TRANSACTIONS; 2] && a.op_in_trx < b.op_in_trx
    };
    let closing = operations.chunk_by(is_closing).next_back().unwrap_or_default();
    ensure!(closing.iter().any(|each| rewards(each, block.header.witness)), lacks("its producer_reward"));

    // Only an empty withdrawal leaves a gap, and withdrawals come after these. A hardfork may cause anything.
    let scheduled = closing.iter().take_while(|each| each.type_id() != type_id::HARDFORK);
    let is_whole = |(each, number): (&PlacedOperation<'_>, u32)| {
        each.op_in_trx <= number || !type_id::BEFORE_WITHDRAWALS.contains(&each.type_id())
    };
    ensure!(scheduled.zip(1..).all(is_whole), lacks("an operation among its rewards"));
    let is_paid = count(closing, type_id::COMMENT_REWARD) >= count(closing, type_id::AUTHOR_REWARD);
    ensure!(is_paid, lacks("one comment_reward"));
    let is_hardfork = network == Network::Mainnet && block.header.number == MAINNET_HARDFORK_BLOCK;
    ensure!(!is_hardfork || count(operations, type_id::HARDFORK) > 0, lacks("its hardfork"));
    let opens = block.header.number > 1 || operations[0].type_id() == type_id::ACCOUNT_CREATED;
    ensure!(opens, lacks("the account_created of the first accounts"));

    for caused in operations.chunk_by(|_, next| next.type_id() >= type_id::FIRST_VIRTUAL) {
        let Some(&(_, due)) = type_id::ALWAYS_CAUSED.iter().find(|(real, _)| *real == caused[0].type_id())
        else {
            continue;
        };
        let is_due =
            |each: &PlacedOperation<'_>| (each.type_id(), each.trx_in_block) == (due, caused[0].trx_in_block);
        ensure!(caused.iter().any(is_due), lacks(&format!("one {}", OPERATIONS[usize::from(due)].name)));
    }
    Ok(())
}
