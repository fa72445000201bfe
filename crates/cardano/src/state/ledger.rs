//! The ledger as a sync carries it from block to block.
//!
//! The [rules](crate::ledger) know nothing of rows, but a sync must be able to write an epoch's rows again after a
//! crash, and to undo blocks after a fork. So [`LedgerState`] adds the ids that the ledger's tables have used, and
//! [`RunningLedger`] adds savepoints: recent copies, which share their memory with the current state. For example, a
//! fork of three blocks goes back to the last savepoint before it, and replays the log from there.
//!
//! A `LedgerState` depends only on the [`LogEntry`]s so far. It is stored by postcard, so the order of its fields is
//! part of the stored format.

use std::collections::VecDeque;

use chainsink_engine::FEW_ROWS;
use serde::{Deserialize, Serialize};

use crate::config::LedgerGenesis;
use crate::ledger::rewards::Reward;
use crate::ledger::stake::Snapshot;
use crate::ledger::{AccountId, Checks, CowArc, Event, Ledger, Mismatch, NewEpoch, Paged};

/// A unit of work is one account at one boundary. At mainnet's size this makes a snapshot every second epoch.
const WORK_BETWEEN_SNAPSHOTS: u64 = 6_000_000;
const WORK_OF_AN_EVENT: u64 = 4;
/// A fork that undoes no more blocks than this finds an earlier state in memory.
pub const BLOCKS_BETWEEN_SAVEPOINTS: u64 = 64;
pub const SAVEPOINTS: u64 = 2;

/// How the ledger's checks have gone. It is stored after every block, so that `status` need not read the ledger.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Health {
    pub checks: Checks,
    /// The height of the block at which the ledger stopped, and why.
    pub stopped: Option<(u64, Mismatch)>,
}

/// What one block means to the ledger: a row of `ledger_log`.
#[derive(Default, Serialize, Deserialize)]
pub struct LogEntry {
    pub events: Vec<Event>,
    /// The ids in `drep_hash` of the DReps that the events are the first to delegate to.
    pub drep_ids: Vec<u64>,
    /// The sort key of each account that registers, which orders the ids of `epoch_stake`.
    pub ranks: Vec<(AccountId, u64)>,
}

/// What a row of `ledger_snapshot` holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LedgerState {
    pub ledger: Ledger,
    /// The DReps' ids in `drep_hash`, in the order of the ledger's numbers for them.
    pub drep_ids: CowArc<Vec<u64>>,
    ranks: Paged<u64>,
    /// The last ids of four tables, so that deferred rows that went missing get the same ids again.
    pub log_id: u64,
    stake_id: u64,
    progress_id: u64,
    pub snapshot_id: u64,
    /// The work of replaying the log since the last snapshot.
    work: u64,
}

#[derive(Clone)]
pub struct RunningLedger {
    pub current: LedgerState,
    /// Oldest first.
    pub savepoints: VecDeque<LedgerState>,
}

/// What a block that begins an epoch writes as deferred rows.
pub struct BoundaryRows {
    pub distributions: Vec<Distribution>,
    pub snapshot: Option<LedgerState>,
}

/// The stake and the rewards that the start of an epoch adds.
pub struct Distribution {
    pub epoch: u64,
    pub first_stake_id: u64,
    pub progress_id: u64,
    pub stake: CowArc<Snapshot>,
    pub ranks: Paged<u64>,
    pub rewards: Vec<Reward>,
}

impl Health {
    pub fn alarm(&self) -> Option<String> {
        let (height, mismatch) = self.stopped.as_ref()?;
        Some(format!(
            "the group ledger has stopped at block {height}: {mismatch}; its rows from epoch {} on are in doubt, \
             and the other groups go on\n  hint: check that the config is the node's; if it is, report this as a \
             bug, and run chainsink rebuild ledger with a release that mends it",
            mismatch.doubtful_from
        ))
    }
}

impl RunningLedger {
    pub fn new(genesis: &LedgerGenesis) -> Self {
        Self::at(LedgerState { ledger: Ledger::new(genesis), ..LedgerState::default() })
    }

    pub fn at(current: LedgerState) -> Self {
        Self { current, savepoints: VecDeque::new() }
    }

    /// Keeps a copy of the current state, unless the last savepoint is recent.
    pub fn keep_savepoint(&mut self) {
        let is_recent = |last: &LedgerState| self.current.log_id < last.log_id + BLOCKS_BETWEEN_SAVEPOINTS;
        if !self.savepoints.back().is_some_and(is_recent) {
            self.savepoints.push_back(self.current.clone());
            self.savepoints.drain(..self.savepoints.len().saturating_sub(SAVEPOINTS as usize));
        }
    }
}

impl LedgerState {
    /// Advances the ids past a block whose events have been applied. Returns rows if the block begins an epoch.
    pub fn record(&mut self, entry: &LogEntry, begun: Vec<NewEpoch>) -> Option<BoundaryRows> {
        self.log_id += 1;
        self.work += WORK_OF_AN_EVENT * entry.events.len() as u64;
        if !entry.drep_ids.is_empty() {
            self.drep_ids.extend(&entry.drep_ids);
        }
        entry.ranks.iter().for_each(|&(account, rank)| *self.ranks.get_mut(account) = rank);
        if begun.is_empty() {
            return None;
        }
        let accounts = self.ledger.accounts.all.end();
        let mut distributions = Vec::new();
        for NewEpoch { epoch, stake, rewards, .. } in begun {
            let first_stake_id = self.stake_id + 1;
            self.stake_id += stake.stakes.len() as u64;
            self.progress_id += 1;
            let (progress_id, ranks) = (self.progress_id, self.ranks.clone());
            let distribution = Distribution { epoch, first_stake_id, progress_id, stake, ranks, rewards };
            self.work += distribution.row_count() + self.work_of_a_boundary();
            distributions.push(distribution);
        }
        let mut snapshot = None;
        if accounts <= FEW_ROWS || self.work >= WORK_BETWEEN_SNAPSHOTS {
            self.work = 0;
            self.snapshot_id += 1;
            snapshot = Some(self.clone());
        }
        Some(BoundaryRows { distributions, snapshot })
    }

    /// It holds for the rest of the chain, since accounts are only added, and each is work at every boundary.
    pub fn most_epochs_between_snapshots(&self) -> u64 {
        WORK_BETWEEN_SNAPSHOTS.div_ceil(self.work_of_a_boundary().max(1))
    }

    fn work_of_a_boundary(&self) -> u64 {
        self.ledger.accounts.all.end() / 4
    }
}

impl BoundaryRows {
    /// The cost of writing, in rows. Storing an account takes about a tenth as long as adding a row.
    pub fn cost(&self) -> u64 {
        let accounts = self.snapshot.as_ref().map_or(0, |snapshot| snapshot.ledger.accounts.all.end());
        self.distributions.iter().map(Distribution::row_count).sum::<u64>() + accounts / 10
    }
}

impl Distribution {
    fn row_count(&self) -> u64 {
        (self.stake.stakes.len() + self.rewards.len()) as u64
    }
}
