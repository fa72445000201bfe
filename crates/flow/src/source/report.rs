//! What the driver tells others: the unsealed blocks, the metrics, and what is in its way.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use chainsink_engine::{Unusable, WithHint, describe};
use itertools::Itertools;
use tracing::{info, warn};

use super::driver::Driver;
use super::held::LevelData;
use crate::ids;
use crate::unsealed::Unsealed;

/// A forest with more blocks than this is described only at ticks, and not after every arrival.
const FEW_BLOCKS: usize = 64;
/// How long the next block may be missing before that is trouble.
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_FOR_ONCE: Duration = Duration::from_secs(120);
const FAILED_CHECKS_OF_A_LOST_NODE: u32 = 3;

impl Driver {
    pub(super) fn report(&self, is_tick: bool) {
        let (forest, metrics) = (&self.forest, &self.shared.metrics);
        let heads = forest.heads();
        // Far behind, every level is sealed and about to be persisted.
        let shown = self.held.values().take(if heads.sealed < forest.horizon() { usize::MAX } else { 0 });
        if is_tick || self.held.len() <= FEW_BLOCKS {
            self.shared.board.post(shown.map(|held| self.describe(held)).collect());
        }
        let full = self.held.values().take_while(|held| held.is_full()).count() as u64;
        metrics.last_full_height.set(metrics.last_full_height.get().max((forest.first() + full) as i64 - 1));
        metrics.finalized_height.set(heads.finalized as i64);
        metrics.forest_blocks.set(self.held.len() as i64);
        metrics.forest_results.set(forest.result_count() as i64);
        metrics.live.set(forest.reaches_tip().into());
        if self.shared.is_mode_line_due(forest.reaches_tip()) {
            let behind = (heads.finalized + 1).saturating_sub(forest.first());
            if forest.reaches_tip() {
                info!("the forest reaches the newest block: taking live results");
            } else {
                info!("{behind} blocks are more than the forest holds: loading sealed results by height");
            }
        }
    }

    fn describe(&self, held: &LevelData) -> Unsealed {
        let (block, id) = (&held.block, |bytes| ids::id(bytes).unwrap_or_default());
        let collection_ids = block.guarantees.iter().map(|guarantee| id(&guarantee.collection_id));
        Unsealed {
            height: block.height,
            hash: held.id,
            parent_hash: id(&block.parent_id),
            time: block.micros(),
            collections: collection_ids.zip(held.collection_sizes.iter().copied()).collect(),
            receipts: held.receipts.clone(),
            results: self.forest.results(block.height).collect(),
            outcomes: held.provisional.clone(),
        }
    }

    /// After an error the engine connects again, with a new forest.
    pub(super) fn check_nodes(&self) -> Result<()> {
        self.shared.check_network()?;
        ensure!(self.shared.nodes.sporks() == self.sporks, "a node of another spork has answered");
        let serving = self.shared.nodes.serving(self.forest.first());
        let failures = serving.iter().map(|node| node.known.lock().failures.clone()).collect_vec();
        if !failures.is_empty() && failures.iter().all(|(count, _)| *count >= FAILED_CHECKS_OF_A_LOST_NODE) {
            bail!("{}", failures.into_iter().map(|(_, why)| why).join("; "));
        }
        Ok(())
    }

    /// A block is never skipped, so one that cannot be had is waited for. The engine clears the trouble when it comes.
    pub(super) fn check_progress(&mut self) -> Result<()> {
        let first = self.forest.first();
        self.troubles = self.troubles.split_off(&first);
        if !self.forest.is_awaiting_first() {
            self.waiting_since = Instant::now();
        }
        let waited = self.waiting_since.elapsed();
        if waited < PATIENCE {
            return Ok(());
        }
        self.shared.nodes.check_served(first)?;
        // If no call has failed, the node is only silent, and the engine reports that.
        let Some(trouble) = self.troubles.first_entry() else { return Ok(()) };
        let context = format!("waiting for block {}", trouble.key());
        if trouble.get().is::<Unusable>() {
            return Err(trouble.remove().context(context));
        } else if self.shared.settings.once && waited > PATIENCE_FOR_ONCE {
            let hint = "add a node that has it with another --access; without --once, chainsink waits for it";
            return Err(trouble.remove().context(context).context(Unusable)).hint(hint);
        }
        let said = format!("{context}: {}", describe(trouble.get()));
        // After a while the engine reports the node as stalled. If we then repeated our trouble, the two messages
        // would alternate in the log for ever.
        let is_said = said == self.said_trouble && self.shared.progress.report().trouble.is_some();
        if !is_said && self.shared.progress.set_trouble(Some(said.clone())) {
            warn!("{said}");
        }
        self.said_trouble = said;
        Ok(())
    }
}

impl Drop for Driver {
    /// With nobody watching for rival results, no provisional outcome may stay.
    fn drop(&mut self) {
        self.shared.board.post(Vec::new());
    }
}
