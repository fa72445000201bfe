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
use crate::state::ledger::{BoundaryRows, LogEntry, RunningLedger};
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

/// Stores a block whose events have been applied.
pub fn write_block(
    running: &mut RunningLedger,
    entry: &LogEntry,
    begun: Vec<NewEpoch>,
    rows: &mut Rows,
) -> Result<()> {
    rows.push(LedgerLog { bytes: &postcard::to_stdvec(entry)? });
    if let Some(boundary) = running.current.record(entry, begun) {
        boundary.distributions.iter().for_each(|distribution| stake::reserve(distribution, rows));
        rows.reserve::<LedgerSnapshot>(boundary.snapshot.is_some().into());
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
