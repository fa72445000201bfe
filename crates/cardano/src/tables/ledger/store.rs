//! Keeps the ledger in the database: each block's events, and now and then the whole state.
//!
//! At mainnet's size the state is too large to store with every block, and too slow to compute again from the
//! blocks. So each block adds a row to `ledger_log`, and some epochs add one to `ledger_snapshot`. An epoch's stake,
//! its rewards and the snapshot are deferred rows, which may be committed later than their block.
//!
//! The state after any block is the last snapshot before it plus the log since, so no block is ever read again.

use anyhow::Result;
use chainsink_engine::DeferredRows;

use super::stake;
use crate::ledger::NewEpoch;
use crate::state::ledger::{BoundaryRows, LedgerState, LogEntry, RunningLedger};
use crate::tables::prelude::*;

table! {
    /// What a block means to the ledger.
    LedgerLog = ledger_log in LEDGER, role Internal {
        bytes: Bytea,
    }
}

table! {
    /// The ledger's state after an epoch's first block. The newest two and every sixteenth are kept.
    LedgerSnapshot = ledger_snapshot in LEDGER, ids Observed, role Internal {
        /// The last row of `ledger_log` that it covers.
        log_id: BigInt,
        epoch_no: BigInt,
        bytes: Bytea,
    }
}

pub const SPARE_SNAPSHOTS: &str = "id % 16 <> 0 AND id < (SELECT max(id) - 1 FROM ledger_snapshot)";

/// Whether a snapshot would be [spare](SPARE_SNAPSHOTS) by the end of the load. A load by pages deletes nothing until
/// then, and mainnet's spare snapshots would take tens of gigabytes.
fn will_be_spare(snapshot: &LedgerState, blocks_ahead: u64) -> bool {
    /// The public networks' epochs have 21,600 blocks on average, or fewer.
    const MOST_BLOCKS_IN_AN_EPOCH: u64 = 25_000;
    let epochs_for_two_more = 2 * snapshot.most_epochs_between_snapshots();
    !snapshot.snapshot_id.is_multiple_of(16) && blocks_ahead > epochs_for_two_more * MOST_BLOCKS_IN_AN_EPOCH
}

/// Stores a block whose events have been applied.
pub fn write_block(
    running: &mut RunningLedger,
    entry: &LogEntry,
    begun: Vec<NewEpoch>,
    rows: &mut Rows,
) -> Result<()> {
    rows.push(LedgerLog { bytes: &postcard::to_stdvec(entry)? });
    if let Some(mut boundary) = running.current.record(entry, begun) {
        boundary.distributions.iter().for_each(|distribution| stake::reserve(distribution, rows));
        rows.reserve::<LedgerSnapshot>(boundary.snapshot.is_some().into());
        boundary.snapshot.take_if(|snapshot| will_be_spare(snapshot, rows.blocks_ahead()));
        rows.defer(boundary.cost(), move |deferred| write_boundary(boundary, deferred));
    }
    if rows.is_indexed() {
        running.keep_savepoint();
    }
    Ok(())
}

pub fn write_boundary(boundary: BoundaryRows, deferred: &mut DeferredRows<'_>) -> Result<()> {
    for distribution in boundary.distributions {
        stake::write(&distribution, deferred)?;
    }
    let Some(snapshot) = boundary.snapshot else { return Ok(()) };
    let bytes = &postcard::to_stdvec(&snapshot)?;
    let row = LedgerSnapshot { log_id: snapshot.log_id, epoch_no: snapshot.ledger.epoch, bytes };
    deferred.extend([(snapshot.snapshot_id, row)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_snapshots_that_two_later_ones_would_displace_are_left_out() {
        let snapshot = |id, accounts: u32| {
            let mut state = LedgerState::default();
            state.snapshot_id = id;
            state.ledger.accounts.all.get_mut(accounts - 1);
            state
        };
        // A ledger of a million accounts is stored at least every 24 epochs.
        assert!(will_be_spare(&snapshot(17, 1_000_000), 10_000_000));
        assert!(!will_be_spare(&snapshot(17, 1_000_000), 48 * 21_600));
        assert!(!will_be_spare(&snapshot(16, 1_000_000), 10_000_000));
        assert!(!will_be_spare(&snapshot(17, 100), 10_000_000));
    }
}
