//! Keeps the ledger in the database: each block's events, and now and then the whole state. The state after
//! any block is the last snapshot before it and the events since, so no block is ever read again.

use std::collections::{BTreeSet, VecDeque};

use anyhow::{Context, Result};
use chainsink_engine::{Bulk, FEW_ROWS, Sink, WithHint, refuse};
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::stake::{self, Distribution};
use crate::State;
use crate::config::LedgerGenesis;
use crate::ledger::{Event, Ledger, NewEpoch, Shared};
use crate::tables::prelude::*;

table! {
    /// What a block means to the ledger.
    LedgerLog = ledger_log in LEDGER {
        bytes: Bytea,
    }
}

table! {
    /// The ledger's state after an epoch's first block. The newest two and every sixteenth are kept.
    LedgerSnapshot = ledger_snapshot in LEDGER, ids Observed {
        /// The last row of `ledger_log` that it covers.
        log_id: BigInt,
        epoch_no: BigInt,
        bytes: Bytea,
    }
}

pub const SPARE_SNAPSHOTS: &str = "id % 16 <> 0 AND id < (SELECT max(id) - 1 FROM ledger_snapshot)";

/// In units of one account at one boundary. At mainnet's size this makes a snapshot every second epoch.
const WORK_BETWEEN_SNAPSHOTS: u64 = 6_000_000;
const WORK_OF_AN_EVENT: u64 = 4;
/// A fork that undoes no more blocks than this finds an earlier state in memory.
const BLOCKS_BETWEEN_CHECKPOINTS: u64 = 64;
const CHECKPOINTS: u64 = 2;

/// A row of the log.
#[derive(Default, Serialize, Deserialize)]
pub struct Entry {
    pub events: Vec<Event>,
    /// The ids in `drep_hash` of the DReps that the events are the first to delegate to.
    pub drep_ids: Vec<u64>,
}

/// What a snapshot holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Books {
    pub ledger: Ledger,
    /// In the order of the ledger's numbers for them.
    pub drep_ids: Shared<Vec<u64>>,
    /// The last ids of the tables, so that a bulk that went missing gets the same ones again.
    log_id: u64,
    stake_id: u64,
    progress_id: u64,
    snapshot_id: u64,
    /// Since the last snapshot.
    work: u64,
}

#[derive(Clone)]
pub struct Running {
    pub books: Books,
    /// Oldest first.
    checkpoints: VecDeque<Books>,
}

/// The large part of what a block that begins an epoch writes.
struct Load {
    distributions: Vec<Distribution>,
    snapshot: Option<Books>,
}

impl Running {
    pub fn new(genesis: &LedgerGenesis) -> Self {
        Self::at(Books { ledger: Ledger::new(genesis), ..Books::default() })
    }

    fn at(books: Books) -> Self {
        Self { books, checkpoints: VecDeque::new() }
    }

    /// Stores a block whose events have been applied.
    pub fn write(&mut self, entry: &Entry, begun: Vec<NewEpoch>, rows: &mut Rows) -> Result<()> {
        rows.push(LedgerLog { bytes: &postcard::to_stdvec(entry)? });
        if let Some(load) = self.books.count(entry, begun) {
            load.distributions.iter().for_each(|distribution| distribution.reserve(rows));
            rows.reserve::<LedgerSnapshot>(load.snapshot.is_some().into());
            rows.bulk(load.count(), move |bulk| load.write(bulk));
        }
        if rows.is_indexed() {
            self.keep_checkpoint();
        }
        Ok(())
    }

    fn keep_checkpoint(&mut self) {
        let is_recent = |last: &Books| self.books.log_id < last.log_id + BLOCKS_BETWEEN_CHECKPOINTS;
        if !self.checkpoints.back().is_some_and(is_recent) {
            self.checkpoints.push_back(self.books.clone());
            self.checkpoints.drain(..self.checkpoints.len().saturating_sub(CHECKPOINTS as usize));
        }
    }
}

impl Books {
    fn count(&mut self, entry: &Entry, begun: Vec<NewEpoch>) -> Option<Load> {
        self.log_id += 1;
        self.work += WORK_OF_AN_EVENT * entry.events.len() as u64;
        if !entry.drep_ids.is_empty() {
            self.drep_ids.extend(&entry.drep_ids);
        }
        let accounts = self.ledger.accounts.all.end();
        let mut distributions = Vec::new();
        for epoch in begun {
            let first_stake_id = self.stake_id + 1;
            self.stake_id += epoch.stake.stakes.len() as u64;
            self.progress_id += 1;
            self.work +=
                distributions.push_mut(Distribution::new(epoch, first_stake_id, self.progress_id)).count();
            self.work += accounts / 4;
        }
        distributions.first()?;
        let snapshot = (accounts <= FEW_ROWS || self.work >= WORK_BETWEEN_SNAPSHOTS).then(|| {
            (self.work, self.snapshot_id) = (0, self.snapshot_id + 1);
            self.clone()
        });
        Some(Load { distributions, snapshot })
    }
}

impl Load {
    /// Storing an account takes about a tenth as long as adding a row.
    fn count(&self) -> u64 {
        let accounts = self.snapshot.as_ref().map_or(0, |books| books.ledger.accounts.all.end());
        self.distributions.iter().map(Distribution::count).sum::<u64>() + accounts / 10
    }

    fn write(self, bulk: &mut Bulk<'_>) -> Result<()> {
        self.distributions.into_iter().try_for_each(|distribution| distribution.write(bulk))?;
        let Some(books) = self.snapshot else { return Ok(()) };
        let bytes = &postcard::to_stdvec(&books)?;
        bulk.extend(
            books.snapshot_id,
            [LedgerSnapshot { log_id: books.log_id, epoch_no: books.ledger.epoch, bytes }],
        )
    }
}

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
