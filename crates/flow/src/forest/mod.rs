//! The results forest: the execution results of the blocks after the last persisted one, and what is to be done for
//! each.
//!
//! Flow finalizes a block before it is executed, and executors may disagree. Block 100 may have the results A and
//! B, each with descendants, until a seal in block 110 picks A; B and its descendants are then abandoned. Only
//! sealed results are handed over, in the order of their heights. The forest does no I/O: its owner asks it for
//! work, and tells it what has arrived, in any order.
//!
//! There is one level for each finalized block, and at most `bound` levels. Each level always has room for its
//! sealed result, since unsealed results count against a limit of their own. The first level can always be
//! completed by asking for its height, and that frees a level, so a full forest cannot deadlock.

mod level;
mod preview;
mod schedule;
#[cfg(test)]
mod simulation;

use std::collections::{BTreeSet, HashMap, VecDeque};

use anyhow::{Result, ensure};

pub use self::level::Pipeline;
use self::level::{Level, Vertex};
pub use self::preview::{Agreement, Review};
use crate::ids::Id;

const UNSEALED_RESULTS_FOR_A_LEVEL: usize = 2;
/// The most executors that are noted for one result. Flow has about ten.
const MOST_EXECUTORS: usize = 256;

/// The greatest heights that any node has claimed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heads {
    pub sealed: u64,
    pub finalized: u64,
}

pub struct Forest {
    bound: u64,
    agreement: Agreement,
    heads: Heads,
    /// The last persisted result. After a restart it is unknown until its seal comes by.
    root: Option<Id>,
    /// The height of the first level.
    first: u64,
    levels: VecDeque<Level>,
    heights: HashMap<Id, u64>,
    unsealed_results: usize,
    /// The first height whose block has not been asked for.
    asked_to: u64,
    /// The first height that lacks its sealed result.
    sealed_to: u64,
    /// The height after the highest seal.
    seals_to: u64,
    /// The first height that has not been handed over.
    handed_to: u64,
    to_download: BTreeSet<u64>,
    previews: usize,
    tickets: u64,
}

impl Forest {
    pub fn new(first: u64, bound: u64, agreement: Agreement) -> Self {
        Self {
            bound,
            agreement,
            heads: Heads::default(),
            root: None,
            first,
            levels: VecDeque::new(),
            heights: HashMap::new(),
            unsealed_results: 0,
            asked_to: first,
            sealed_to: first,
            seals_to: first,
            handed_to: first,
            to_download: BTreeSet::new(),
            previews: 0,
            tickets: 0,
        }
    }

    pub fn first(&self) -> u64 {
        self.first
    }

    /// The height after the last level.
    pub fn end(&self) -> u64 {
        self.first + self.levels.len() as u64
    }

    /// The first height for which there is no room yet.
    pub fn horizon(&self) -> u64 {
        self.first.saturating_add(self.bound)
    }

    pub fn heads(&self) -> Heads {
        self.heads
    }

    pub fn result_count(&self) -> usize {
        self.heights.len()
    }

    /// Whether the newest block fits. Otherwise the forest is loading by height.
    pub fn reaches_tip(&self) -> bool {
        self.heads.finalized < self.horizon()
    }

    fn level(&self, height: u64) -> Option<&Level> {
        self.levels.get(usize::try_from(height.checked_sub(self.first)?).ok()?)
    }

    fn level_mut(&mut self, height: u64) -> Option<&mut Level> {
        self.levels.get_mut(usize::try_from(height.checked_sub(self.first)?).ok()?)
    }

    pub fn seal_of(&self, height: u64) -> Option<Id> {
        if height.checked_add(1) == Some(self.first) { self.root } else { self.level(height)?.seal }
    }

    pub fn is_contested(&self, height: u64) -> bool {
        self.level(height).is_some_and(|level| level.is_contested)
    }

    /// The results at a height, each with its parent, its number of executors and its pipeline.
    pub fn results(&self, height: u64) -> impl Iterator<Item = (Id, Id, usize, Pipeline)> {
        self.level(height).into_iter().flat_map(|level| {
            let describe = |it: &Vertex| (it.id, it.previous, it.executors.len(), level.pipeline(it));
            level.results.iter().map(describe)
        })
    }

    /// Heads never move back, whatever a node behind a load balancer says.
    pub fn raise_heads(&mut self, heads: Heads) {
        self.heads.sealed = self.heads.sealed.max(heads.sealed);
        self.heads.finalized = self.heads.finalized.max(heads.finalized).max(self.heads.sealed);
    }

    /// Adds the level at [`end`](Self::end), which must be below the horizon.
    pub fn add_block(&mut self) {
        assert!(self.end() < self.horizon(), "the forest is full");
        self.raise_heads(Heads { sealed: 0, finalized: self.end() });
        self.levels.push_back(Level::default());
    }

    /// Says whether the result is new and was taken. One that is left out is asked for by height if it wins.
    pub fn add_result(&mut self, height: u64, id: Id, previous: Id) -> bool {
        let has_room =
            self.unsealed_results < UNSEALED_RESULTS_FOR_A_LEVEL.saturating_mul(self.bound as usize);
        if self.heights.contains_key(&id) {
            return false;
        }
        let Some(level) = self.level_mut(height) else { return false };
        let is_sealed = level.seal == Some(id);
        level.is_contested |= !is_sealed && (level.seal.is_some() || !level.results.is_empty() || !has_room);
        if !is_sealed && !has_room {
            return false;
        }
        level.results.push(Vertex { id, previous, executors: Vec::new(), is_abandoned: false });
        self.heights.insert(id, height);
        if is_sealed {
            self.schedule_sealed(height)
        } else {
            self.unsealed_results += 1
        }
        self.abandon_from(height);
        true
    }

    /// Notes that the block has a result whose id is not known.
    pub fn mark_contested(&mut self, height: u64) {
        if let Some(level) = self.level_mut(height) {
            level.is_contested = true;
        }
    }

    /// Returns the executed block's height if the receipt is new and its result is here.
    pub fn add_receipt(&mut self, result: Id, executor: Id) -> Option<u64> {
        let height = *self.heights.get(&result)?;
        let executors = &mut self.level_mut(height)?.results.iter_mut().find(|it| it.id == result)?.executors;
        if executors.contains(&executor) || executors.len() >= MOST_EXECUTORS {
            return None;
        }
        executors.push(executor);
        Some(height)
    }

    /// The result may come before or after, and so may the seals of its ancestors.
    pub fn add_seal(&mut self, height: u64, id: Id) -> Result<()> {
        if let Some(known) = self.seal_of(height) {
            ensure!(known == id, "two different results of block {height} are said to be sealed");
            return Ok(());
        }
        if height.checked_add(1) == Some(self.first) {
            self.root = Some(id);
            self.abandon_from(self.first);
        }
        let Some(level) = self.level_mut(height) else { return Ok(()) };
        level.seal = Some(id);
        level.is_contested |= level.results.iter().any(|result| result.id != id);
        if level.sealed().is_some() {
            self.unsealed_results -= 1;
            self.schedule_sealed(height);
        }
        self.seals_to = self.seals_to.max(height + 1);
        self.raise_heads(Heads { sealed: height, finalized: height });
        self.abandon_from(height);
        Ok(())
    }

    fn schedule_sealed(&mut self, height: u64) {
        self.to_download.insert(height);
        while self.level(self.sealed_to).is_some_and(|level| level.sealed().is_some()) {
            self.sealed_to += 1;
        }
    }

    /// Abandons the rivals of sealed results and their descendants, after a change at this height.
    fn abandon_from(&mut self, changed: u64) {
        for height in changed..self.end() {
            let below = height.checked_sub(1);
            let (parents, parent_seal) =
                (below.and_then(|at| self.level(at)), below.and_then(|at| self.seal_of(at)));
            let level = &self.levels[(height - self.first) as usize];
            let has_lost = |result: &Vertex| match (level.seal, parent_seal) {
                (Some(seal), _) => seal != result.id,
                (None, Some(seal)) => seal != result.previous,
                (None, None) => {
                    parents.and_then(|level| level.find(result.previous)).is_some_and(|it| it.is_abandoned)
                }
            };
            let lost = level.results.iter().enumerate().filter(|(_, it)| !it.is_abandoned && has_lost(it));
            let lost: Vec<usize> = lost.map(|(index, _)| index).collect();
            if lost.is_empty() && height > changed {
                return;
            }
            let results = &mut self.levels[(height - self.first) as usize].results;
            lost.into_iter().for_each(|index| results[index].is_abandoned = true);
        }
    }
}
