//! How the driver takes in what has arrived.
//!
//! Answers come in any order and may repeat, since blocks are both streamed and asked for by height. Block 102
//! waits in `early` until 101 has come, and a second copy of either is dropped. A block enters the forest only as
//! the child of the one before, and its results, receipts and seals enter with it.

use anyhow::{Result, anyhow};
use chainsink_engine::{Remedy, Unusable, WithHint};

use super::blocks::{CalledReceipt, Finalized};
use super::driver::Driver;
use super::held::{LevelData, now};
use super::tasks::Arrival;
use crate::forest::Heads;
use crate::ids::{self, Id};
use crate::sealed::Seen;
use crate::unsealed::{Provisional, SeenReceipt};
use crate::wire::ExecutionResult;

impl Driver {
    pub(super) fn take(&mut self, arrival: Arrival) -> Result<()> {
        match arrival {
            Arrival::Checked => {
                self.check_nodes()?;
                self.forest.raise_heads(self.shared.nodes.heads());
            }
            Arrival::Block(finalized) => self.take_block(finalized)?,
            Arrival::SealedResult { height, id, result } => {
                self.troubles.remove(&height);
                self.take_seal(height, id, now())?;
                self.take_result(height, id, result)?;
            }
            Arrival::Receipts { height, receipts } => {
                self.take_called_receipts(height, receipts)?;
                self.change(height, |held| held.receipts_task = None);
            }
            Arrival::Collection { height, index, transactions } => self.change_early(height, |held| {
                held.collection_sizes[index] = Some(transactions.len() as u64);
                held.collections[index] = Some(transactions);
            }),
            Arrival::Preview { height, ticket, outcomes, receipts } => {
                self.take_called_receipts(height, receipts)?;
                if self.forest.end_preview(height, ticket) {
                    let outcomes = Some(Provisional(outcomes.into()));
                    self.change_early(height, |held| {
                        (held.provisional, held.preview_task) = (outcomes, None)
                    });
                }
            }
            Arrival::Download { height, bytes, collection_sizes } => {
                self.take_download(height, bytes, collection_sizes)
            }
            Arrival::Taken => self.drop_first(),
            Arrival::Trouble { height, error } => _ = self.troubles.insert(height, error),
        }
        Ok(())
    }

    fn change(&mut self, height: u64, change: impl FnOnce(&mut LevelData)) {
        if let Some(held) = self.held.get_mut(&height) {
            change(held);
            held.observe(&self.shared.metrics);
        }
    }

    pub(super) fn change_early(&mut self, height: u64, change: impl FnOnce(&mut LevelData)) {
        let size = |driver: &Self| driver.held.get(&height).map_or(0, LevelData::early_bytes);
        self.early_bytes -= size(self);
        self.change(height, change);
        self.early_bytes += size(self);
    }

    fn take_block(&mut self, finalized: Box<Finalized>) -> Result<()> {
        let height = finalized.block.height;
        self.forest.raise_heads(Heads { sealed: 0, finalized: height });
        if (self.forest.end()..self.forest.horizon()).contains(&height) {
            self.loading.remove(&height);
            self.troubles.remove(&height);
            self.early.entry(height).or_insert((finalized, now()));
        }
        while let Some((finalized, at)) = self.early.remove(&self.forest.end()) {
            self.add_block(*finalized, at)?;
        }
        Ok(())
    }

    fn add_block(&mut self, Finalized { block, id, results }: Finalized, at: i64) -> Result<()> {
        let height = block.height;
        let parent = self.held.last_key_value().map(|(_, held)| held.id).or(self.root);
        if parent.is_some_and(|parent| parent[..] != block.parent_id) {
            let error = anyhow!("its block {height} does not follow the block {} that we have", height - 1);
            let hint = "check that every --access is of this database's network; if its chain is the right one, go \
                        back to where they part with chainsink rollback";
            // Blocks that are not persisted may be an ended spork's, and are loaded again.
            return Err(if self.held.is_empty() { error.context(Unusable) } else { error })
                .remedy(Remedy::RollBack, hint);
        }
        let seen =
            (height > self.watched_from).then_some(Seen { finalized: at, executed: None, sealed: None });
        let mut held = LevelData::new(block, id, seen);
        held.observe(&self.shared.metrics);
        let block = held.block.clone();
        self.forest.add_block();
        self.held.insert(height, held);
        self.heights.insert(id, height);
        for (id, result) in results {
            match (self.heights.get(&result.block_id[..]), id) {
                (Some(&executed), Some(id)) => self.take_result(executed, id, result)?,
                (Some(&executed), None) => self.forest.mark_contested(executed),
                (None, _) => {}
            }
        }
        for stub in &block.receipts {
            let (result, executor) = (ids::id(&stub.result_id)?, ids::id(&stub.executor_id)?);
            self.take_receipt(SeenReceipt { result, executor, source: "payload" }, at);
        }
        for seal in &block.seals {
            if let Some(&sealed) = self.heights.get(&seal.block_id[..]) {
                self.take_seal(sealed, ids::id(&seal.result_id)?, at)?;
            }
        }
        Ok(())
    }

    fn take_result(&mut self, height: u64, id: Id, result: ExecutionResult) -> Result<()> {
        if self.forest.add_result(height, id, ids::id(&result.previous_result_id)?) {
            self.change(height, |held| {
                if let Some(request) = held.request.upgrade() {
                    request.evidence.lock().add_result(id, &result);
                }
                held.results.push((id, result));
            });
        }
        Ok(())
    }

    fn take_called_receipts(&mut self, height: u64, receipts: Vec<CalledReceipt>) -> Result<()> {
        for (id, executor, result) in receipts {
            self.take_result(height, id, result)?;
            self.take_receipt(SeenReceipt { result: id, executor, source: "call" }, now());
        }
        Ok(())
    }

    fn take_receipt(&mut self, receipt: SeenReceipt, at: i64) {
        if let Some(height) = self.forest.add_receipt(receipt.result, receipt.executor) {
            self.change(height, |held| {
                if let Some(request) = held.request.upgrade() {
                    request.evidence.lock().add_receipt(receipt.result, receipt.executor);
                }
                held.receipts.push(receipt);
                if let Some(seen) = &mut held.seen {
                    seen.executed.get_or_insert(at.max(seen.finalized));
                }
            });
        }
    }

    fn take_seal(&mut self, height: u64, id: Id, at: i64) -> Result<()> {
        self.change(height, |held| {
            if let Some(seen) = &mut held.seen {
                seen.sealed.get_or_insert(at.max(seen.executed.unwrap_or(seen.finalized)));
            }
        });
        self.forest.add_seal(height, id)
    }

    fn take_download(&mut self, height: u64, bytes: Vec<u8>, collection_sizes: Vec<u64>) {
        let downloads = &mut self.downloads;
        downloads.running -= 1;
        downloads.usual_bytes = bytes.len().max(downloads.usual_bytes - downloads.usual_bytes / 8);
        self.troubles.remove(&height);
        if self.forest.end_download(height, downloads.held_bytes + bytes.len() <= self.shared.room_bytes) {
            downloads.held_bytes += bytes.len();
            self.change(height, |held| {
                held.collection_sizes = collection_sizes.into_iter().map(Some).collect();
                held.collection_tasks.clear();
                (held.download_bytes, held.download) = (bytes.len(), bytes);
            });
        }
    }

    fn drop_first(&mut self) {
        let Some((_, held)) = self.held.pop_first() else { return };
        self.forest.persisted();
        self.downloads.held_bytes -= held.download_bytes;
        self.early_bytes -= held.early_bytes();
        if let Some(former) = self.root.replace(held.id) {
            self.heights.remove(&former);
        }
        self.waiting_since = std::time::Instant::now();
    }
}
