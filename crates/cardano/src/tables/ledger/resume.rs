//! Makes the ledger again from what is [stored](super::store), after a start or a rollback.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use chainsink_engine::{Sink, WithHint, refuse};
use tracing::warn;

use super::stake;
use super::store::{BLOCKS_BETWEEN_CHECKPOINTS, Books, CHECKPOINTS, Entry, LedgerLog, Load, Running};
use crate::State;
use crate::config::LedgerGenesis;
use crate::ledger::Shared;
use crate::tables::prelude::*;

/// Brings the ledger to the stored block. On the way it passes each epoch whose bulk is missing.
pub fn resume(
    state: &mut State,
    earlier: Option<State>,
    genesis: &LedgerGenesis,
    sink: &dyn Sink,
    rows: &mut Rows,
) -> Result<()> {
    if !rows.scope().has(&LEDGER) {
        return Ok(());
    }
    let (log_id, mut missing) = (rows.next_id::<LedgerLog>() - 1, BTreeSet::new());
    if rows.writes_bulk() {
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
    let mut checkpoints =
        earlier.and_then(|state| state.ledger).map(|running| running.checkpoints.clone()).unwrap_or_default();
    checkpoints.retain(|books| books.log_id <= log_id && books.ledger.epoch < first_missing);
    let mut running = match checkpoints.back().cloned() {
        Some(books) => Running { books, checkpoints },
        None => {
            read_snapshot(log_id, first_missing, sink)?.map_or_else(|| Running::new(genesis), Running::at)
        }
    };
    replay(&mut running, log_id, &missing, genesis, sink, rows)?;
    state.ledger = (!has_stopped).then(|| Shared::new(running));
    Ok(())
}

pub fn save(state: &State) -> Result<Vec<u8>> {
    Ok(postcard::to_stdvec(&state.ledger.as_ref().map(|running| &running.books))?)
}

pub fn restore(state: &mut State, saved: &[u8]) -> Result<()> {
    let books: Option<Books> = postcard::from_bytes(saved).context("the ledger's state is damaged")?;
    state.ledger = books.map(|books| Shared::new(Running::at(books)));
    Ok(())
}

fn read_snapshot(log_id: u64, before_epoch: u64, sink: &dyn Sink) -> Result<Option<Books>> {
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
    running: &mut Running,
    last_id: u64,
    missing: &BTreeSet<u64>,
    genesis: &LedgerGenesis,
    sink: &dyn Sink,
    rows: &mut Rows,
) -> Result<()> {
    const DAMAGED: &str = "the ledger's log in chainsink.ledger_log is damaged";
    const WAY_OUT: &str = "restore a backup, or run chainsink rebuild ledger";
    let sql = format!(
        "SELECT bytes FROM ledger_log WHERE id > {} AND id <= {last_id} ORDER BY id",
        running.books.log_id
    );
    let is_indexed = rows.is_indexed();
    let keep_if_recent = |running: &mut Running| {
        if is_indexed && running.books.log_id + CHECKPOINTS * BLOCKS_BETWEEN_CHECKPOINTS > last_id {
            running.keep_checkpoint();
        }
    };
    keep_if_recent(running);
    let mut apply = |bytes: &[u8]| {
        let (entry, mut begun): (Entry, _) = (postcard::from_bytes(bytes)?, Vec::new());
        entry.events.iter().try_for_each(|event| running.books.ledger.apply(event, genesis, &mut begun))?;
        let is_missing = |load: &Load| load.distributions.iter().any(|rows| missing.contains(&rows.epoch));
        if let Some(load) = running.books.count(&entry, begun).filter(is_missing) {
            rows.missing_bulk(move |bulk| load.write(bulk));
        }
        keep_if_recent(running);
        anyhow::Ok(())
    };
    sink.read(&sql, &mut |bytes| apply(bytes).context(DAMAGED).hint(WAY_OUT))?;
    if running.books.log_id != last_id {
        refuse!("{DAMAGED}: rows are missing"; "{WAY_OUT}");
    }
    Ok(())
}
