//! One spork of a network, and the steps that move it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};
use rand::Rng;
use tokio::sync::watch;

use super::history::{Execution, History};
use super::outline::Topic;
use super::wire::{Block, Encoding, ExecutionResult, Transaction};
use super::{EXECUTORS, Fork, Id, Outcome, Spec, Totals};

/// The executors that [`Chain::grow`] and [`Chain::seal`] have vouch for a winner.
const HONEST: [u8; 2] = [0, 1];

/// Clones are handles to the same chain. The same spec and the same steps give the same blocks.
#[derive(Clone)]
pub struct Chain {
    history: Arc<RwLock<History>>,
    pub(super) changes: watch::Sender<()>,
}

impl Chain {
    /// Only a root block, which is sealed.
    pub fn new(spec: Spec) -> Self {
        Self::rooted(spec, [0; 32])
    }

    fn rooted(spec: Spec, parent: Id) -> Self {
        Self { history: Arc::new(RwLock::new(History::new(spec, parent))), changes: watch::Sender::new(()) }
    }

    /// The next spork, whose root is the child of one of this chain's blocks. Views start again from 0. This
    /// chain keeps its blocks from that height up, as the nodes of a halted network do.
    pub fn spork(&self, spec: Spec) -> Self {
        let parent = self.block_id(spec.root_height - 1);
        Self::rooted(spec, parent)
    }

    pub fn grown(self, blocks: u64) -> Self {
        self.grow(blocks);
        self
    }

    /// Finalizes blocks as a healthy network does: receipts follow a block or two later, rivals come and go,
    /// and each block seals up to a few others.
    pub fn grow(&self, blocks: u64) {
        self.change(|history| (0..blocks).for_each(|_| history.take_routine_step()));
    }

    /// Finalizes a block that holds the receipts since the last one, and no seal. Returns its height.
    pub fn finalize(&self) -> u64 {
        self.change(|history| history.finalize(history.sealed()))
    }

    /// These executors vouch for a result of an unsealed block. The receipt calls tell of it at once, and the
    /// next block holds the receipts.
    pub fn execute(&self, height: u64, fork: Fork, executors: &[u8]) {
        self.change(|history| history.execute(height, fork, executors, true));
    }

    /// As [`Self::execute`], but no block will ever hold these receipts.
    pub fn gossip(&self, height: u64, fork: Fork, executors: &[u8]) {
        self.change(|history| history.execute(height, fork, executors, false));
    }

    /// Finalizes a block that seals the winners up to this height. If no block holds one of them yet, a block
    /// with its receipts comes first.
    pub fn seal(&self, height: u64) {
        self.change(|history| {
            assert!(height > history.sealed() && height <= history.finalized(), "{height} awaits no seal");
            if history.incorporated() < height {
                history.execute_winners(height);
                history.finalize(history.sealed());
            }
            history.finalize(height);
        });
    }

    /// So many rounds of consensus time out before the next block.
    pub fn skip_views(&self, views: u64) {
        self.change(|history| history.skipped_views += views);
    }

    pub fn spec(&self) -> Spec {
        self.read().spec.clone()
    }

    pub fn root(&self) -> u64 {
        self.read().root()
    }

    pub fn finalized(&self) -> u64 {
        self.read().finalized()
    }

    pub fn sealed(&self) -> u64 {
        self.read().sealed()
    }

    pub fn block_id(&self, height: u64) -> Id {
        self.read().link(height).id
    }

    pub fn result_id(&self, height: u64, fork: Fork) -> Id {
        self.read().result_id(height, fork)
    }

    pub fn block(&self, height: u64) -> Block {
        self.read().block(height, true)
    }

    pub fn result(&self, height: u64, fork: Fork) -> ExecutionResult {
        self.read().result(height, fork)
    }

    /// In order, the system's last.
    pub fn transactions(&self, height: u64) -> Vec<(Id, Transaction)> {
        self.read().body(height).entries().map(|(_, entry)| (entry.id, entry.transaction.clone())).collect()
    }

    pub fn outcomes(&self, height: u64, fork: Fork, encoding: Encoding) -> Vec<Outcome> {
        self.read().outcomes(height, fork, encoding)
    }

    /// Of the root and all sealed blocks.
    pub fn totals(&self) -> Totals {
        self.totals_of(self.root()..=self.sealed())
    }

    pub fn totals_of(&self, heights: RangeInclusive<u64>) -> Totals {
        Totals::default().and(self, heights)
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, History> {
        self.history.read()
    }

    fn change<T>(&self, step: impl FnOnce(&mut History) -> T) -> T {
        let outcome = step(&mut self.history.write());
        self.changes.send_replace(());
        outcome
    }
}

impl History {
    fn sealed(&self) -> u64 {
        self.sealed_as_of(self.finalized())
    }

    /// The highest block whose winner is in a block, or will be with the first `known` executions.
    fn highest_winner(&self, known: usize) -> u64 {
        let is_winner = |one: &&Execution| one.fork == Fork::Winner && one.brings_result;
        self.root()
            + self.executions[..known].iter().rfind(is_winner).map_or(0, |one| u64::from(one.above_root))
    }

    fn incorporated(&self) -> u64 {
        self.highest_winner(self.link(self.finalized()).executions as usize)
    }

    fn execute_winners(&mut self, up_to: u64) {
        for height in self.highest_winner(self.executions.len()) + 1..=up_to {
            self.execute(height, Fork::Winner, &HONEST, true);
        }
    }

    fn execute(&mut self, height: u64, fork: Fork, executors: &[u8], enters_block: bool) {
        assert!(height > self.sealed() && height <= self.finalized(), "{height} awaits no receipt");
        assert!(!executors.is_empty() && executors.iter().all(|&executor| executor < EXECUTORS));
        if fork != Fork::Winner && !self.rivals.contains_key(&(height, fork)) {
            let goes_on = height - 1 > self.sealed() && self.rivals.contains_key(&(height - 1, fork));
            let parent = if goes_on { fork } else { Fork::Winner };
            self.rivals.insert((height, fork), ([0; 32], parent));
            let id = self.compute_result_id(height, fork);
            self.rivals.insert((height, fork), (id, parent));
        }
        let is_included = |height, fork| {
            self.executions_of(height, self.executions.len()).any(|one| one.fork == fork && one.brings_result)
        };
        let brings_result = enters_block && !is_included(height, fork);
        assert!(
            !brings_result
                || height - 1 == self.root()
                || is_included(height - 1, self.parent_fork(height, fork)),
            "a block cannot hold a result for {height} before its parent",
        );
        self.executions.push(Execution {
            above_root: (height - self.root()) as u32,
            fork,
            executors: executors.iter().fold(0, |bits, executor| bits | 1 << executor),
            enters_block,
            brings_result,
        });
    }

    fn finalize(&mut self, sealed: u64) -> u64 {
        let view = self.link(self.finalized()).view + 1 + std::mem::take(&mut self.skipped_views);
        self.append(view, (sealed - self.root()) as u32);
        self.finalized()
    }

    fn take_routine_step(&mut self) {
        let dice = &mut self.spec.dice(Topic::Routine, self.finalized(), 0);
        let sealed = self.incorporated().saturating_sub(dice.random_range(0..4)).max(self.sealed());
        let next = self.highest_winner(self.executions.len()) + 1;
        let executed = self.finalized().saturating_sub(dice.random_range(0..2));
        let has_rival = self.spec.rivals_every > 0 && dice.random_ratio(1, self.spec.rivals_every);
        if has_rival && next <= executed {
            // A number of its own keeps it from building on a rival that a test has made.
            (next..=executed)
                .for_each(|height| self.execute(height, Fork::Rival(u8::MAX), &[EXECUTORS - 1], true));
        }
        self.execute_winners(executed);
        if dice.random_ratio(1, 30) {
            self.skipped_views += dice.random_range(1..4);
        }
        self.finalize(sealed);
    }
}
