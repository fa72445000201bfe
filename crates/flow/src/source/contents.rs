//! A block's transactions and their outcomes, checked against the ids of its collections.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use chainsink_engine::Unusable;
use futures_util::future::{join, maybe_done, try_join_all};
use itertools::Itertools;

use super::endpoint;
use super::nodes::Nodes;
use crate::ids;
use crate::wire::{
    self, Block, ByBlock, ById, ExecutionDataReply, Guarantee, Outcome, Outcomes, SystemTransaction,
    Transaction, TransactionReply, Transactions,
};

pub type Collection = Arc<[Transaction]>;

#[derive(Default)]
pub struct Contents {
    pub collection_sizes: Vec<u64>,
    pub transactions: Vec<Transaction>,
    pub outcomes: Vec<Outcome>,
}

#[derive(Clone, Copy)]
pub struct Manner {
    /// Ask for all that may be needed at once, to save a round trip.
    pub is_urgent: bool,
    /// Only execution data is sure to be the sealed result's, so take nothing else if a node offers it.
    pub wants_proof: bool,
}

fn check_collection(guarantee: &Guarantee, transaction_ids: &[impl AsRef<[u8]>]) -> Result<()> {
    let id = &guarantee.collection_id;
    let is_right = ids::of_collection(transaction_ids)[..] == id[..];
    ensure!(is_right, "its transactions are not those of collection {}", const_hex::encode(id));
    Ok(())
}

fn check_bodies(guarantee: &Guarantee, transactions: &[Transaction]) -> Result<Vec<ids::Id>> {
    let found = transactions.iter().map(ids::of_transaction).collect_vec();
    check_collection(guarantee, &found).map(|()| found)
}

/// Returns the collections' sizes.
fn check_outcomes(block: &Block, outcomes: &[Outcome], least_status: i32) -> Result<Vec<u64>> {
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

/// Error messages are not in it.
fn read_execution_data(block: &Block, reply: ExecutionDataReply) -> Result<Contents> {
    let data = reply.data.filter(|data| data.block_id == block.id).context("it sent another block's data")?;
    ensure!(data.chunks.len() == block.guarantees.len() + 1, "it sent the wrong number of chunks");
    let (mut contents, mut events) = (Contents::default(), Vec::new());
    for (place, chunk) in data.chunks.into_iter().enumerate() {
        let transactions = chunk.collection.unwrap_or_default().transactions;
        ensure!(transactions.len() == chunk.outcomes.len(), "its transactions and outcomes do not pair up");
        if let Some(guarantee) = block.guarantees.get(place) {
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
            computation: short.computation,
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

impl Nodes {
    pub async fn collection(&self, height: u64, guarantee: &Guarantee) -> Result<Collection> {
        let check = |reply: Transactions| {
            check_bodies(guarantee, &reply.transactions).map(|_| reply.transactions.into())
        };
        self.ask(height, endpoint::COLLECTION, ById { id: guarantee.collection_id.clone() }, check).await
    }

    /// With the collections' sizes.
    pub async fn outcomes(&self, block: &Block, least_status: i32) -> Result<(Vec<Outcome>, Vec<u64>)> {
        let check = |Outcomes { outcomes }| {
            check_outcomes(block, &outcomes, least_status).map(|sizes| (outcomes, sizes))
        };
        self.ask(block.height, endpoint::OUTCOMES, by_block(block), check).await
    }

    /// For a block that is sealed. `held` has the collections that came ahead of that.
    pub async fn contents(
        &self,
        block: &Block,
        held: &[Option<Collection>],
        manner: Manner,
    ) -> Result<Contents> {
        let height = block.height;
        let mut data =
            pin!(self.ask(height, endpoint::EXECUTION_DATA, by_block(block), |reply| read_execution_data(
                block, reply
            )));
        let mut outcomes = pin!(maybe_done(self.outcomes(block, wire::TRANSACTION_SEALED)));
        let mut bodies = pin!(maybe_done(self.ask(
            height,
            endpoint::TRANSACTIONS,
            by_block(block),
            |reply: Transactions| Ok(reply.transactions)
        )));
        let data = tokio::select! {
            biased;
            data = &mut data => data,
            _ = join(&mut outcomes, &mut bodies), if manner.is_urgent => data.await,
        };
        let mut contents = match data {
            Ok(contents) if !contents.outcomes.iter().any(Outcome::has_failed) => contents,
            Ok(contents) => {
                (&mut outcomes).await;
                add_error_messages(contents, outcomes.take_output().context("no outcomes")??.0)?
            }
            Err(error)
                if manner.wants_proof && !error.is::<Unusable>() && self.has_execution_data(height) =>
            {
                return Err(error);
            }
            Err(_) => {
                join(&mut outcomes, &mut bodies).await;
                let (outcomes, collection_sizes) = outcomes.take_output().context("no outcomes")??;
                let bodies = bodies.take_output().and_then(Result::ok).unwrap_or_default();
                let contents = Contents { collection_sizes, transactions: Vec::new(), outcomes };
                self.add_transactions(block, contents, bodies, held).await?
            }
        };
        contents
            .outcomes
            .iter_mut()
            .for_each(|outcome| outcome.events.sort_by_key(|event| event.event_index));
        Ok(contents)
    }

    fn has_execution_data(&self, height: u64) -> bool {
        !self.offering(height, endpoint::EXECUTION_DATA).is_empty()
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
        for (place, (guarantee, &size)) in block.guarantees.iter().zip(&contents.collection_sizes).enumerate()
        {
            let members = listed.get(start..start + size as usize);
            let sound =
                || members.filter(|members| check_bodies(guarantee, members).is_ok()).map(Collection::from);
            match held.get(place).cloned().flatten().or_else(sound) {
                Some(collection) => _ = collections.insert(place, collection),
                None => missing.push(async move {
                    anyhow::Ok((place, self.collection(block.height, guarantee).await?))
                }),
            }
            start += size as usize;
        }
        collections.extend(try_join_all(missing).await?);
        contents
            .transactions
            .extend((0..collections.len()).flat_map(|place| collections[&place].iter().cloned()));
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

fn add_error_messages(mut contents: Contents, told: Vec<Outcome>) -> Result<Contents> {
    let gist = |outcome: &Outcome| (outcome.transaction_id.clone(), outcome.has_failed());
    let agree = contents.outcomes.iter().map(gist).eq(told.iter().map(gist));
    ensure!(agree, "the outcomes that have its error messages are not those of its execution data");
    contents
        .outcomes
        .iter_mut()
        .zip(told)
        .for_each(|(outcome, told)| outcome.error_message = told.error_message);
    Ok(contents)
}
