//! A block's transactions and their outcomes, checked against the ids of its collections.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::{join, maybe_done, try_join_all};
use parking_lot::Mutex;

use super::checks::{check_bodies, check_outcomes, check_same, lacks_message, read_execution_data};
use super::endpoint;
use super::evidence::Evidence;
use super::nodes::Nodes;
use crate::ids;
use crate::wire::{
    self, Block, ByBlock, ById, Guarantee, Outcome, Outcomes, SystemTransaction, Transaction,
    TransactionReply, Transactions,
};

/// A node gets a block's execution data only after the seal.
const WAIT_FOR_DATA: Duration = Duration::from_secs(30);
const WAIT_FOR_MESSAGES: Duration = Duration::from_secs(5);

pub type Collection = Arc<[Transaction]>;

#[derive(Default)]
pub struct Contents {
    pub collection_sizes: Vec<u64>,
    pub transactions: Vec<Transaction>,
    pub outcomes: Vec<Outcome>,
}

/// A sealed block whose contents are to be downloaded.
pub struct ContentsRequest {
    pub block: Arc<Block>,
    pub evidence: Mutex<Evidence>,
    pub since: Instant,
    /// The collections that were downloaded ahead of the seal.
    pub held_collections: Vec<Option<Collection>>,
    /// Ask at once for all that may be needed, to save a round trip.
    pub is_urgent: bool,
}

impl Nodes {
    pub async fn collection(&self, height: u64, guarantee: &Guarantee) -> Result<Collection> {
        let check = |reply: Transactions| {
            check_bodies(guarantee, &reply.transactions).map(|_| reply.transactions.into())
        };
        self.ask(height, endpoint::COLLECTION, ById { id: guarantee.collection_id.clone() }, check).await
    }

    /// The block's outcomes and the sizes of its collections, from the first node whose outcomes pass `check`.
    pub async fn outcomes(
        &self,
        block: &Block,
        least_status: i32,
        check: impl Fn(&[Outcome]) -> Result<()>,
    ) -> Result<(Vec<Outcome>, Vec<u64>)> {
        let check = |Outcomes { mut outcomes }| {
            let sizes = check_outcomes(block, &outcomes, least_status)?;
            // On the wire, zero and not reported look the same.
            let is_reported = outcomes.iter().any(|outcome| outcome.computation > Some(0));
            for outcome in &mut outcomes {
                outcome.computation = is_reported.then(|| outcome.computation.unwrap_or(0));
            }
            check(&outcomes).map(|()| (outcomes, sizes))
        };
        self.ask(block.height, endpoint::OUTCOMES, by_block(block), check).await
    }

    /// The first answer if it passes a check that came to be known later, and otherwise any node's that does.
    async fn recheck(
        &self,
        block: &Block,
        first: (Vec<Outcome>, Vec<u64>),
        check: impl Fn(&[Outcome]) -> Result<()>,
    ) -> Result<(Vec<Outcome>, Vec<u64>)> {
        if check(&first.0).is_ok() {
            Ok(first)
        } else {
            self.outcomes(block, wire::TRANSACTION_SEALED, check).await
        }
    }

    /// Three calls may be under way here at once, and each has a place in the queues of `Nodes::call`. Those queues
    /// are fair, so a call that is neither polled nor dropped holds up every call behind it, for ever. At each
    /// `await`, all unfinished calls must therefore be among those that are awaited.
    pub async fn contents(&self, request: &ContentsRequest) -> Result<Contents> {
        let (block, height) = (&*request.block, request.block.height);
        let count = |found| request.evidence.lock().check_count(found);
        let is_whole = |outcomes: &[Outcome]| {
            let may_wait = request.since.elapsed() < WAIT_FOR_MESSAGES;
            ensure!(!(may_wait && outcomes.iter().any(lacks_message)), "it lacks an error message");
            count(outcomes.len())
        };
        let read = |reply| {
            read_execution_data(block, reply).and_then(|data| count(data.outcomes.len()).map(|()| data))
        };
        let mut data = pin!(self.ask(height, endpoint::EXECUTION_DATA, by_block(block), read));
        let mut told = pin!(maybe_done(self.outcomes(block, wire::TRANSACTION_SEALED, is_whole)));
        let all_of = |all: Transactions| count(all.transactions.len()).map(|()| all.transactions);
        let listed = self.ask(height, endpoint::TRANSACTIONS, by_block(block), all_of);
        let mut listed = Box::pin(maybe_done(listed));
        let data = tokio::select! {
            biased;
            data = &mut data => data,
            _ = join(&mut told, &mut listed), if request.is_urgent => data.await,
        };
        let has_had_data = self.has_had_data.fetch_or(data.is_ok(), Ordering::Relaxed);
        let mut contents = match data {
            Ok(contents) if !contents.outcomes.iter().any(Outcome::has_failed) => contents,
            Ok(mut contents) => {
                // Only the error messages are missing, so the call for the transactions must leave the queues.
                drop(listed);
                (&mut told).await;
                let first = told.take_output().context("no outcomes")??;
                let (told, _) =
                    self.recheck(block, first, |told| check_same(&contents.outcomes, told)).await?;
                for (outcome, told) in contents.outcomes.iter_mut().zip(told) {
                    outcome.error_message = told.error_message;
                }
                contents
            }
            Err(error) => {
                join(&mut told, &mut listed).await;
                let first = told.take_output().context("no outcomes")??;
                // Outcomes without proof also make other rows than execution data does, so that is worth waiting for.
                if has_had_data
                    && request.since.elapsed() < WAIT_FOR_DATA
                    && !request.evidence.lock().proves(&first.0)
                {
                    return Err(error);
                }
                let (outcomes, collection_sizes) = self.check_against_receipts(request, first).await?;
                let listed = listed.as_mut().take_output().and_then(Result::ok).unwrap_or_default();
                let contents = Contents { collection_sizes, transactions: Vec::new(), outcomes };
                self.add_transactions(block, contents, listed, &request.held_collections).await?
            }
        };
        for outcome in &mut contents.outcomes {
            outcome.events.sort_by_key(|event| event.event_index);
            if lacks_message(outcome) {
                outcome.status_code = 1;
                outcome.error_message.clear();
            }
        }
        Ok(contents)
    }

    /// Checks outcomes that have no proof against the node's receipts, some of which may be in no block.
    async fn check_against_receipts(
        &self,
        request: &ContentsRequest,
        first: (Vec<Outcome>, Vec<u64>),
    ) -> Result<(Vec<Outcome>, Vec<u64>)> {
        let (block, mut evidence) = (&request.block, request.evidence.lock().clone());
        if evidence.proves(&first.0) {
            return Ok(first);
        }

        for (id, executor, result) in self.receipts(block.height, &block.id).await? {
            evidence.add_result(id, &result);
            evidence.add_receipt(id, executor);
        }
        self.recheck(block, first, |outcomes| {
            evidence.check_count(outcomes.len()).and(evidence.check(outcomes))
        })
        .await
    }

    /// What is missing or wrong in `listed` is asked for piece by piece, of any node.
    async fn add_transactions(
        &self,
        block: &Block,
        mut contents: Contents,
        mut listed: Vec<Transaction>,
        held: &[Option<Collection>],
    ) -> Result<Contents> {
        if listed.len() != contents.outcomes.len() {
            listed.clear();
        }
        let (mut start, mut collections) = (0, HashMap::new());
        let mut missing = Vec::new();
        for (index, (guarantee, &size)) in block.guarantees.iter().zip(&contents.collection_sizes).enumerate()
        {
            let members = listed.get(start..start + size as usize);
            let sound =
                || members.filter(|members| check_bodies(guarantee, members).is_ok()).map(Collection::from);
            match held.get(index).cloned().flatten().or_else(sound) {
                Some(collection) => _ = collections.insert(index, collection),
                None => missing.push(async move {
                    anyhow::Ok((index, self.collection(block.height, guarantee).await?))
                }),
            }
            start += size as usize;
        }
        collections.extend(try_join_all(missing).await?);
        contents
            .transactions
            .extend((0..collections.len()).flat_map(|index| collections[&index].iter().cloned()));
        if !listed.is_empty() {
            contents.transactions.extend(listed.drain(start..));
        }
        for outcome in &contents.outcomes[contents.transactions.len()..] {
            let request =
                SystemTransaction { block_id: block.id.clone(), id: outcome.transaction_id.clone() };
            // Old nodes ignore the id, and always give the last.
            let is_last = contents.transactions.len() + 1 == contents.outcomes.len();
            let check = |reply: TransactionReply| {
                let is_right =
                    |body: &Transaction| is_last || ids::of_transaction(body)[..] == outcome.transaction_id;
                reply.transaction.filter(is_right).context("it sent another system transaction")
            };
            contents
                .transactions
                .push(self.ask(block.height, endpoint::SYSTEM_TRANSACTION, request, check).await?);
        }
        Ok(contents)
    }
}

fn by_block(block: &Block) -> ByBlock {
    ByBlock { block_id: block.id.clone(), encoding: wire::CCF }
}
