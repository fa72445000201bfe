//! The work that the driver starts: for sealed results, and ahead of the seals.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use itertools::Itertools;
use prost::Message;

use super::blocks::starts_spork;
use super::contents::{Contents, ContentsRequest};
use super::driver::Driver;
use super::evidence::Evidence;
use super::tasks::Arrival;
use crate::chain::link;
use crate::forest::Review;
use crate::ids::Id;
use crate::sealed::Sealed;
use crate::wire::{self, Block};

/// Work ahead of the seals is kept to a few calls, so that it never crowds out the sealed results.
const PREVIEWS_AT_ONCE: usize = 8;
const COLLECTIONS_IN_A_TURN: usize = 16;
const MOST_MISSING_COLLECTIONS: usize = 64;
const RECEIPT_CALLS_IN_A_TICK: usize = 3;
const RECEIPT_PERIODS: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(3));

impl Driver {
    pub(super) fn work_on_sealed(&mut self) -> Result<()> {
        let requests = self.shared.settings.requests;
        while let Some(height) = self.forest.hand_over() {
            let held = self.held.get_mut(&height).context("a level has no block")?;
            let (mut bytes, starts_database) =
                (std::mem::take(&mut held.download), self.starts_at == Some(height));
            Sealed { starts_database, seen: held.seen.clone(), ..Sealed::default() }.encode(&mut bytes)?;
            _ = self.deliveries.send(Ok((link(&held.block, starts_database)?, bytes)));
        }
        loop {
            let downloads = &self.downloads;
            let expected_bytes = downloads.held_bytes + (downloads.running + 1) * downloads.usual_bytes;
            let has_room = downloads.running < requests && expected_bytes <= self.shared.room_bytes;
            let Some((height, id)) = self.forest.start_download(has_room) else { break };
            self.download(height, id)?;
        }
        for height in self.forest.seals_to_load() {
            let (held, seal) =
                (self.held.get_mut(&height).context("a level has no block")?, self.forest.seal_of(height));
            held.tasks.push(self.tasks.spawn_retrying(
                Some(height),
                held.block.clone(),
                move |nodes, block| async move {
                    let found = nodes.sealed_result(height, &block.id, seal).await;
                    let (id, result) = found.context("cannot get its sealed result")?;
                    Ok(Arrival::SealedResult { height, id, result })
                },
            ));
        }
        while self.loading.len() < requests
            && let Some(height) = self.forest.block_to_load()
        {
            if !self.early.contains_key(&height) {
                let task = self.tasks.spawn_retrying(Some(height), height, |nodes, height| async move {
                    Ok(Arrival::Block(nodes.block(height).await?.into()))
                });
                self.loading.insert(height, task);
            }
        }
        Ok(())
    }

    fn download(&mut self, height: u64, id: Id) -> Result<()> {
        let held = self.held.get_mut(&height).context("a level has no block")?;
        let (_, result) = held.results.iter().find(|(known, _)| *known == id).context("a result is lost")?;
        let mut evidence = Evidence::new(id, result.clone());
        evidence.is_contested = self.forest.is_contested(height);
        held.results.iter().for_each(|(id, result)| evidence.add_result(*id, result));
        held.receipts.iter().for_each(|receipt| evidence.add_receipt(receipt.result, receipt.executor));
        let (block, held_collections) = (held.block.clone(), held.collections.clone());
        let (evidence, is_urgent) = (evidence.into(), held.seen.is_some());
        let request =
            Arc::new(ContentsRequest { block, evidence, held_collections, is_urgent, since: Instant::now() });
        held.request = Arc::downgrade(&request);
        self.downloads.running += 1;
        held.tasks.push(self.tasks.spawn_retrying(Some(height), request, move |nodes, request| async move {
            let result = request.evidence.lock().sealed.clone();
            let starts_spork = starts_spork(&result) && request.block.guarantees.is_empty();
            let Contents { collection_sizes, transactions, outcomes } = if starts_spork {
                Contents::default()
            } else {
                nodes.contents(&request).await.context("cannot get its transactions")?
            };
            let sealed = Sealed {
                block: Some(Block::clone(&request.block)),
                result_id: Bytes::copy_from_slice(&id),
                result: Some(result),
                collection_sizes,
                transactions,
                outcomes,
                starts_spork,
                ..Sealed::default()
            };
            // The spare bytes are for the fields that are appended when the block is handed over.
            let mut bytes = Vec::with_capacity(sealed.encoded_len() + 64);
            sealed.encode(&mut bytes)?;
            Ok(Arrival::Download { height, bytes, collection_sizes: sealed.collection_sizes })
        }));
        Ok(())
    }

    pub(super) fn work_ahead_of_seals(&mut self, is_tick: bool) {
        let (heads, has_room) = (self.forest.heads(), self.early_bytes < self.shared.room_bytes / 2);
        if self.forest.reaches_tip() {
            self.stream.get_or_insert_with(|| self.tasks.subscribe());
        } else {
            (self.stream, self.watched_from) = (None, heads.finalized);
        }
        let reading =
            self.held.range(heads.sealed + 1..).filter(|(_, held)| held.preview_task.is_some()).count();
        for review in self.forest.review(if has_room { PREVIEWS_AT_ONCE.saturating_sub(reading) } else { 0 })
        {
            match review {
                Review::Read { height, ticket } => self.preview(height, ticket),
                Review::Discard { height } => {
                    self.change_early(height, |held| (held.provisional, held.preview_task) = (None, None));
                }
            }
        }
        if has_room {
            self.ask_for_collections(heads.sealed + 1);
        }
        if is_tick && self.forest.reaches_tip() {
            self.ask_for_receipts(heads.sealed + 1);
        }
    }

    fn preview(&mut self, height: u64, ticket: u64) {
        let Some(held) = self.held.get_mut(&height) else { return };
        held.preview_task =
            Some(self.tasks.spawn_retrying(None, held.block.clone(), move |nodes, block| async move {
                let (outcomes, _) = nodes.outcomes(&block, wire::TRANSACTION_EXECUTED, |_| Ok(())).await?;
                Ok(Arrival::Preview {
                    height,
                    ticket,
                    outcomes,
                    receipts: nodes.receipts(height, &block.id).await?,
                })
            }));
    }

    fn ask_for_collections(&mut self, unsealed: u64) {
        let (mut missing, mut asked) = (0, 0);
        for (&height, held) in self.held.range_mut(unsealed..) {
            missing +=
                held.collection_sizes[..held.collections_asked].iter().filter(|size| size.is_none()).count();
            for index in held.collections_asked..held.collections.len() {
                if missing >= MOST_MISSING_COLLECTIONS || asked == COLLECTIONS_IN_A_TURN {
                    return;
                }
                (missing, asked, held.collections_asked) = (missing + 1, asked + 1, index + 1);
                let task =
                    self.tasks.spawn_retrying(None, held.block.clone(), move |nodes, block| async move {
                        let transactions = nodes.collection(height, &block.guarantees[index]).await?;
                        Ok(Arrival::Collection { height, index, transactions })
                    });
                held.collection_tasks.push(task);
            }
        }
    }

    /// Receipts can only be polled for. The older a block, the less often.
    fn ask_for_receipts(&mut self, unsealed: u64) {
        let now = Instant::now();
        let due = self
            .held
            .range_mut(unsealed..)
            .filter(|(_, held)| held.receipts_task.is_none() && held.receipts_due <= now);
        for (&height, held) in due.k_smallest_by_key(RECEIPT_CALLS_IN_A_TICK, |(_, held)| held.receipts_due) {
            held.receipts_due =
                now + (held.arrived.elapsed() / 4).clamp(RECEIPT_PERIODS.0, RECEIPT_PERIODS.1);
            let task = self.tasks.spawn_retrying(None, held.block.clone(), move |nodes, block| async move {
                Ok(Arrival::Receipts { height, receipts: nodes.receipts(height, &block.id).await? })
            });
            held.receipts_task = Some(task);
        }
    }
}
