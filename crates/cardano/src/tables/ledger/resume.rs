//! Restores the ledger from what is [stored](super::store), after a start or a rollback.
//!
//! The ledger starts from the newest state that is old enough: a savepoint in memory, a snapshot, or genesis. It
//! then replays the log up to the stored block. A crash can also leave a block committed without its deferred rows.
//! For example, if the rows of epoch 400 are missing, the replay starts before 400, and writes them as it passes
//! that boundary.
//!
//! The result is the state that an uninterrupted sync would have, and the rows get the same ids.

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Context, Result};
use chainsink_engine::{LiveSink, WithHint, refuse};
use tracing::warn;

use super::stake;
use super::store::{self, LedgerLog};
use crate::config::LedgerGenesis;
use crate::ledger::CowArc;
use crate::state::State;
use crate::state::ledger::{
    BLOCKS_BETWEEN_SAVEPOINTS, BoundaryRows, LedgerState, LogEntry, RunningLedger, SAVEPOINTS,
};
use crate::tables::prelude::*;

/// Brings the ledger to the stored block. On the way it passes each epoch whose deferred rows are missing.
pub fn resume(
    state: &mut State,
    earlier: Option<State>,
    genesis: &LedgerGenesis,
    sink: &dyn LiveSink,
    rows: &mut Rows,
) -> Result<()> {
    if !rows.scope().has(&LEDGER) {
        return Ok(());
    }
    let (log_id, mut missing) = (rows.next_id::<LedgerLog>() - 1, BTreeSet::new());
    if rows.writes_deferred_rows() {
        sink.read(stake::MISSING, &mut |epoch| {
            missing.insert(u64::from_be_bytes(epoch.try_into()?));
            Ok(())
        })?;
    }
    let has_stopped = state.ledger_health.stopped.is_some();
    if has_stopped && missing.is_empty() {
        return Ok(());
    }
    let first_missing = missing.first().copied().unwrap_or(i64::MAX as u64);
    let mut savepoints = match earlier {
        Some(State { ledger: Some(running), .. }) => running.savepoints.clone(),
        _ => VecDeque::new(),
    };
    savepoints.retain(|savepoint| savepoint.log_id <= log_id && savepoint.ledger.epoch < first_missing);
    let mut running = if let Some(current) = savepoints.back().cloned() {
        RunningLedger { current, savepoints }
    } else if let Some(snapshot) = read_snapshot(log_id, first_missing, sink)? {
        RunningLedger::at(snapshot)
    } else {
        RunningLedger::new(genesis)
    };
    replay(&mut running, log_id, &missing, genesis, sink, rows)?;
    state.ledger = if has_stopped { None } else { Some(CowArc::new(running)) };
    Ok(())
}

pub fn save(state: &State) -> Result<Vec<u8>> {
    Ok(postcard::to_stdvec(&state.ledger.as_ref().map(|running| &running.current))?)
}

pub fn restore(state: &mut State, saved: &[u8]) -> Result<()> {
    let current: Option<LedgerState> =
        postcard::from_bytes(saved).context("the ledger's state is damaged")?;
    state.ledger = current.map(|current| CowArc::new(RunningLedger::at(current)));
    Ok(())
}

fn read_snapshot(log_id: u64, before_epoch: u64, sink: &dyn LiveSink) -> Result<Option<LedgerState>> {
    let sql = format!(
        "SELECT bytes FROM ledger_snapshot WHERE log_id <= {log_id} AND epoch_no < {before_epoch}
         ORDER BY id DESC LIMIT 1"
    );
    let mut found = None;
    sink.read(&sql, &mut |bytes| {
        found = postcard::from_bytes(bytes)
            .inspect_err(|_| warn!("a snapshot of the ledger is damaged, so all of its log is applied again"))
            .ok();
        Ok(())
    })?;
    Ok(found)
}

fn replay(
    running: &mut RunningLedger,
    last_id: u64,
    missing: &BTreeSet<u64>,
    genesis: &LedgerGenesis,
    sink: &dyn LiveSink,
    rows: &mut Rows,
) -> Result<()> {
    const DAMAGED: &str = "the ledger's log in chainsink.ledger_log is damaged";
    const WAY_OUT: &str = "restore a backup, or run chainsink rebuild ledger";
    let sql = format!(
        "SELECT bytes FROM ledger_log WHERE id > {} AND id <= {last_id} ORDER BY id",
        running.current.log_id
    );
    let is_indexed = rows.is_indexed();
    let keep_if_recent = |running: &mut RunningLedger| {
        if is_indexed && running.current.log_id + SAVEPOINTS * BLOCKS_BETWEEN_SAVEPOINTS > last_id {
            running.keep_savepoint();
        }
    };
    keep_if_recent(running);
    let mut apply = |bytes: &[u8]| {
        let (entry, mut begun): (LogEntry, _) = (postcard::from_bytes(bytes)?, Vec::new());
        entry.events.iter().try_for_each(|event| running.current.ledger.apply(event, genesis, &mut begun))?;
        let is_missing = |boundary: &BoundaryRows| {
            boundary.distributions.iter().any(|added| missing.contains(&added.epoch))
        };
        if let Some(boundary) = running.current.record(&entry, begun)
            && is_missing(&boundary)
        {
            rows.defer_missing(move |deferred| store::write_boundary(boundary, deferred));
        }
        keep_if_recent(running);
        anyhow::Ok(())
    };
    sink.read(&sql, &mut |bytes| apply(bytes).context(DAMAGED).hint(WAY_OUT))?;
    if running.current.log_id != last_id {
        refuse!("{DAMAGED}: rows are missing"; "{WAY_OUT}");
    }
    Ok(())
}
