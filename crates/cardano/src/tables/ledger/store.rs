//! Keeps the ledger in the database: each block's events, and now and then the whole state. The state after
//! any block is the last snapshot before it and the events since, so no block is ever read again.

use std::collections::VecDeque;

use anyhow::Result;
use chainsink_engine::{Bulk, FEW_ROWS};
use serde::{Deserialize, Serialize};

use super::stake::Distribution;
use crate::config::LedgerGenesis;
use crate::ledger::{AccountId, Event, Ledger, NewEpoch, Paged, Shared};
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
pub const BLOCKS_BETWEEN_CHECKPOINTS: u64 = 64;
pub const CHECKPOINTS: u64 = 2;

/// A row of the log.
#[derive(Default, Serialize, Deserialize)]
pub struct Entry {
    pub events: Vec<Event>,
    /// The ids in `drep_hash` of the DReps that the events are the first to delegate to.
    pub drep_ids: Vec<u64>,
    /// Of the accounts that register. See [`rank`](super::stake::rank).
    pub ranks: Vec<(AccountId, u64)>,
}

/// What a snapshot holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Books {
    pub ledger: Ledger,
    /// In the order of the ledger's numbers for them.
    pub drep_ids: Shared<Vec<u64>>,
    ranks: Paged<u64>,
    /// The last ids of the tables, so that a bulk that went missing gets the same ones again.
    pub log_id: u64,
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
    pub checkpoints: VecDeque<Books>,
}

/// The large part of what a block that begins an epoch writes.
pub struct Load {
    pub distributions: Vec<Distribution>,
    snapshot: Option<Books>,
}

impl Running {
    pub fn new(genesis: &LedgerGenesis) -> Self {
        Self::at(Books { ledger: Ledger::new(genesis), ..Books::default() })
    }

    pub fn at(books: Books) -> Self {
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

    pub fn keep_checkpoint(&mut self) {
        let is_recent = |last: &Books| self.books.log_id < last.log_id + BLOCKS_BETWEEN_CHECKPOINTS;
        if !self.checkpoints.back().is_some_and(is_recent) {
            self.checkpoints.push_back(self.books.clone());
            self.checkpoints.drain(..self.checkpoints.len().saturating_sub(CHECKPOINTS as usize));
        }
    }
}

impl Books {
    /// Takes note of a block whose events have been applied.
    pub fn count(&mut self, entry: &Entry, begun: Vec<NewEpoch>) -> Option<Load> {
        self.log_id += 1;
        self.work += WORK_OF_AN_EVENT * entry.events.len() as u64;
        if !entry.drep_ids.is_empty() {
            self.drep_ids.extend(&entry.drep_ids);
        }
        entry.ranks.iter().for_each(|&(account, rank)| *self.ranks.get_mut(account) = rank);
        let accounts = self.ledger.accounts.all.end();
        let mut distributions = Vec::new();
        for epoch in begun {
            let first_stake_id = self.stake_id + 1;
            self.stake_id += epoch.stake.stakes.len() as u64;
            self.progress_id += 1;
            let distribution = Distribution::new(epoch, self.ranks.clone(), first_stake_id, self.progress_id);
            self.work += distribution.count() + accounts / 4;
            distributions.push(distribution);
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

    pub fn write(self, bulk: &mut Bulk<'_>) -> Result<()> {
        self.distributions.into_iter().try_for_each(|distribution| distribution.write(bulk))?;
        let Some(books) = self.snapshot else { return Ok(()) };
        let bytes = &postcard::to_stdvec(&books)?;
        bulk.extend([(
            books.snapshot_id,
            LedgerSnapshot { log_id: books.log_id, epoch_no: books.ledger.epoch, bytes },
        )])
    }
}
