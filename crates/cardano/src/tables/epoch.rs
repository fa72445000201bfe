//! Each epoch's totals.

use std::time::Instant;

use chainsink_engine::schema::View;

use super::prelude::*;
use crate::config::Genesis;
use crate::metrics;
use crate::state::{EpochTotals, Moment, State};

table! {
    /// An epoch that has ended. Its id is its number plus one. Query the view `epoch`.
    EpochFinalized = epoch_finalized in CORE, ids WithGaps {
        out_sum: Word128,
        /// NULL if the fee of one of its transactions is.
        fees: Option<Lovelace>,
        tx_count: Word31,
        /// Boundary blocks count.
        blk_count: Word31,
        no: Word31,
        /// The time of its first block.
        start_time: Timestamp,
        /// The time of its last block.
        end_time: Timestamp,
    }
    indexes { unique_epoch_finalized_no: Unique(no) }
}

table! {
    /// One row, which switches the view `epoch` on.
    EpochSyncEnabled = epoch_sync_enabled in CORE, ids None {
        singleton: Bool,
        enabled: Bool,
    }
    indexes { epoch_sync_enabled_pkey: Primary(singleton) }
}

table! {
    /// How long an epoch took to sync, counted from the last start or rollback if that came later.
    EpochSyncTime = epoch_sync_time in CORE, ids Observed {
        no: BigInt,
        seconds: Word63,
        /// `following` if the epoch ended at the node's tip.
        state: SyncState,
    }
    indexes { unique_epoch_sync_time: Unique(no) }
}

macro_rules! current_epoch {
    () => {
        "SELECT b.epoch_no::bigint + 1 AS id, coalesce(sum(tx.out_sum), 0) AS out_sum,
             CASE WHEN count(tx.fee) = count(tx.id) THEN coalesce(sum(tx.fee), 0) END AS fees,
             count(tx.id) AS tx_count, count(DISTINCT b.id) AS blk_count,
             b.epoch_no::bigint AS no, min(b.time) AS start_time, max(b.time) AS end_time
         FROM block b LEFT JOIN tx ON tx.block_id = b.id
         WHERE b.epoch_no = (SELECT max(epoch_no) FROM block) AND (SELECT enabled FROM epoch_sync_enabled)
         GROUP BY b.epoch_no"
    };
}

pub static VIEWS: [View; 2] = [
    View {
        name: "epoch_current",
        about: "The totals of the last block's epoch, computed on each query.",
        query: current_epoch!(),
    },
    View {
        name: "epoch",
        about: "Every epoch that has a block, with the columns of `epoch_finalized`.",
        query: "SELECT id, out_sum, fees, tx_count, blk_count, no, start_time, end_time
                FROM epoch_finalized WHERE (SELECT enabled FROM epoch_sync_enabled)
                UNION ALL SELECT * FROM epoch_current",
    },
];

/// Ends the last block's epoch if this block is in a later one. Returns the totals with this block counted.
pub fn enter(moment: Moment, state: &mut State, genesis: &Genesis, rows: &mut Rows) -> EpochTotals {
    if let Some(ended) = state.totals.take_if(|totals| totals.epoch < moment.epoch) {
        rows.skip_to::<EpochFinalized>(ended.epoch + 1);
        let fees = if std::mem::take(&mut state.fees_need_outputs) {
            rows.dependent(EpochFinalized::table(), &UTXO, Some(ended.fees))
        } else {
            Some(ended.fees)
        };
        rows.push(EpochFinalized {
            out_sum: ended.out_sum,
            fees,
            tx_count: ended.txs,
            blk_count: ended.blocks,
            no: ended.epoch,
            start_time: ended.first_time,
            end_time: ended.last_time,
        });
        let paid = fees.map(|fees| format!(", {fees} lovelace in fees")).unwrap_or_default();
        let summary =
            format!("epoch {}: {} blocks, {} transactions{paid}", ended.epoch, ended.blocks, ended.txs);
        let seconds = std::mem::replace(&mut state.epoch_began, Instant::now()).elapsed().as_secs_f64();
        let sync_state = if rows.is_at_tip() { SyncState::Following } else { SyncState::Lagging };
        rows.push(EpochSyncTime { no: ended.epoch, seconds: seconds.round() as u64, state: sync_state });
        // A back-fill passes epochs that were reported long ago.
        if rows.scope().added().is_empty() {
            rows.after_commit(move || {
                metrics::note_epoch(ended.epoch, seconds);
                tracing::info!("{summary}, in {seconds:.1}s");
            });
        }
        state.params.enter_epoch(moment.epoch, genesis.shelley.update_quorum);
    }
    let first = EpochTotals { epoch: moment.epoch, first_time: moment.time, ..EpochTotals::default() };
    let totals = state.totals.clone().unwrap_or(first);
    EpochTotals { blocks: totals.blocks + 1, last_time: moment.time, ..totals }
}
