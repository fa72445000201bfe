//! Blocks, results and receipts, with the ids that the wire leaves out.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use itertools::Itertools;

use super::endpoint::{self, is_absent};
use super::nodes::Nodes;
use crate::ids::{self, Id};
use crate::wire::{
    Block, BlockReply, ByHeight, ById, ExecutionResult, Receipts, ReceiptsByBlock, ResultReply,
};

/// How far to search for a block's seal, which usually comes about ten blocks later.
const MOST_BLOCKS_TO_A_SEAL: u64 = 1000;

/// A finalized block whose ids are all of the right length.
pub struct Finalized {
    /// The block, with its results moved to `results`.
    pub block: Block,
    pub id: Id,
    /// A result has no id here only if no node would say it.
    pub results: Vec<(Option<Id>, ExecutionResult)>,
}

/// A receipt from a call: its result's id, its executor and its result.
pub type CalledReceipt = (Id, Id, ExecutionResult);

pub fn starts_spork(result: &ExecutionResult) -> bool {
    result.previous_result_id.iter().all(|&byte| byte == 0)
}

fn check_result(result: &ExecutionResult) -> Result<()> {
    ids::id(&result.block_id).and(ids::id(&result.previous_result_id)).map(drop)
}

fn check_block(reply: BlockReply) -> Result<Block> {
    let block = reply.block.context("it sent no block")?;
    ensure!(block.header.is_some(), "it does not send full blocks");
    ensure!(i64::try_from(block.height).is_ok(), "it claims the height {}", block.height);
    let collections = block.guarantees.iter().map(|guarantee| &guarantee.collection_id);
    let seals = block.seals.iter().flat_map(|seal| [&seal.block_id, &seal.result_id]);
    let receipts = block.receipts.iter().flat_map(|receipt| [&receipt.result_id, &receipt.executor_id]);
    itertools::chain!([&block.id, &block.parent_id], collections, seals, receipts)
        .try_for_each(|id| ids::id(id).map(drop))?;
    block.results.iter().try_for_each(check_result)?;
    Ok(block)
}

impl Nodes {
    async fn plain_block(&self, height: u64) -> Result<Block> {
        let check = |reply| {
            let block = check_block(reply)?;
            ensure!(block.height == height, "it sent block {} for {height}", block.height);
            Ok(block)
        };
        self.ask(height, endpoint::BLOCK, ByHeight { height, full_block: true }, check).await
    }

    pub async fn block(&self, height: u64) -> Result<Finalized> {
        self.identify(self.plain_block(height).await?).await
    }

    pub async fn streamed_block(&self, reply: BlockReply) -> Result<Finalized> {
        self.identify(check_block(reply)?).await
    }

    /// Each result in a payload comes with a receipt, which has its id but does not say that it is that result's.
    async fn identify(&self, mut block: Block) -> Result<Finalized> {
        let mut named: Vec<Id> =
            block.receipts.iter().map(|receipt| ids::id(&receipt.result_id)).try_collect()?;
        let identify = |result| {
            let id = ids::of_result(&result).find(|id| named.contains(id));
            (id, result)
        };
        let mut results = std::mem::take(&mut block.results).into_iter().map(identify).collect_vec();
        if results.iter().any(|(id, _)| id.is_none()) {
            named = named
                .into_iter()
                .unique()
                .filter(|id| results.iter().all(|(known, _)| *known != Some(*id)))
                .collect();
        }
        for id in named {
            if results.iter().all(|(id, _)| id.is_some()) {
                break;
            }
            let Ok(found) = self.result(block.height, id).await else { continue };
            results
                .iter_mut()
                .filter(|(_, result)| *result == found)
                .for_each(|(unknown, _)| *unknown = Some(id));
        }
        Ok(Finalized { id: ids::id(&block.id)?, block, results })
    }

    async fn result(&self, height: u64, id: Id) -> Result<ExecutionResult> {
        let request = ById { id: Bytes::copy_from_slice(&id) };
        self.ask(height, endpoint::RESULT, request, |reply: ResultReply| {
            reply.result.context("it sent no result")
        })
        .await
    }

    async fn sealed_result_of(&self, height: u64, block_id: &Bytes) -> Result<ExecutionResult> {
        let check = |reply: ResultReply| {
            let result = reply.result.filter(|result| result.block_id == block_id);
            let result = result.context("it sent another block's result")?;
            check_result(&result).map(|()| result)
        };
        self.ask(height, endpoint::SEALED_RESULT, ById { id: block_id.clone() }, check).await
    }

    /// Asks for a block's sealed result, when loading by height. `seal` is the result's id, if that is known.
    pub async fn sealed_result(
        &self,
        height: u64,
        block_id: &Bytes,
        seal: Option<Id>,
    ) -> Result<(Id, ExecutionResult)> {
        let result = self.sealed_result_of(height, block_id).await?;
        let id = match seal {
            Some(id) => id,
            None => self.find_id(height, &result).await?,
        };
        Ok((id, result))
    }

    /// Finds a result's id. One that we compute counts only if a node knows the result by it. Otherwise the id is
    /// taken from the next block's result, or from the seal.
    async fn find_id(&self, height: u64, result: &ExecutionResult) -> Result<Id> {
        for id in ids::of_result(result).collect_vec() {
            if self.result(height, id).await.is_ok_and(|found| found == *result) {
                return Ok(id);
            }
        }
        // The later blocks are asked of this block's spork, also past its end, where its last seals are.
        for later in height + 1.. {
            let request = ByHeight { height: later, full_block: true };
            let block = self.ask(height, endpoint::BLOCK, request, check_block).await;
            let block = block.context("no later block has its result's id yet")?;
            if let Some(seal) = block.seals.iter().find(|seal| seal.block_id == result.block_id) {
                return ids::id(&seal.result_id);
            }
            if later == height + 1 {
                match self.sealed_result_of(height, &block.id).await {
                    Ok(next) => return ids::id(&next.previous_result_id),
                    // No block has the seal of a spork's root.
                    Err(error) if starts_spork(result) => return Err(error),
                    Err(_) => {}
                }
            }
        }
        bail!("no block has its seal")
    }

    /// A node that joined during a spork has blocks from its root, but collections only after the block that seals it.
    pub async fn first_whole_height(&self, root: u64) -> Result<u64> {
        if self.sporks().contains(&root) {
            return Ok(root);
        }
        let (root_id, mut first) = (self.plain_block(root).await?.id, root);
        let finalized = self.serving(root).into_iter().map(|node| node.known.lock().heads.finalized).max();
        for height in root..=finalized.unwrap_or(root).min(root + MOST_BLOCKS_TO_A_SEAL) {
            let block = self.plain_block(height).await?;
            for guarantee in &block.guarantees {
                match self.collection(height, guarantee).await {
                    Err(error) if is_absent(&error) => first = height + 1,
                    found => _ = found?,
                }
            }
            if block.seals.iter().any(|seal| seal.block_id == root_id) {
                break;
            }
        }
        Ok(first)
    }

    /// A block may have no receipts yet, and a node may lack this call. Neither is an error, since later payloads
    /// bring the receipts.
    pub async fn receipts(&self, height: u64, block_id: &Bytes) -> Result<Vec<CalledReceipt>> {
        let check = |reply: Receipts| {
            let receipts = reply.receipts.into_iter().map(|receipt| {
                let (stub, result) = receipt.stub.zip(receipt.result).context("it sent half a receipt")?;
                ensure!(result.block_id == block_id, "it sent another block's receipt");
                check_result(&result)?;
                Ok((ids::id(&stub.result_id)?, ids::id(&stub.executor_id)?, result))
            });
            receipts.collect()
        };
        let request = ReceiptsByBlock { block_id: block_id.clone(), include_result: true };
        let receipts = self.ask(height, endpoint::RECEIPTS, request, check).await;
        receipts.or_else(|error| if is_absent(&error) { Ok(Vec::new()) } else { Err(error) })
    }
}
