//! Whether outcomes are those of the sealed result. Execution data always is. For the other calls, a node that does not
//! index outcomes itself asks the executors with the most receipts, and calls their answer sealed even if they lost.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use crate::ids::Id;
use crate::wire::{ExecutionResult, Outcome};

/// What is known of a sealed block's results.
#[derive(Clone)]
pub struct Evidence {
    pub seal: Id,
    pub sealed: ExecutionResult,
    /// There may be a rival that is not among the known ones.
    pub is_contested: bool,
    rivals: BTreeMap<Id, ExecutionResult>,
    /// Each receipt as the id of its result and that of its executor.
    receipts: BTreeSet<(Id, Id)>,
}

/// Whether each chunk has as many transactions, and used as much computation. Each transaction's is rounded down.
fn fits(result: &ExecutionResult, mut outcomes: &[Outcome]) -> bool {
    let chunks_fit = result.chunks.iter().all(|chunk| {
        let members = outcomes.split_off(..chunk.transaction_count as usize);
        let sum =
            members.and_then(|all| all.iter().try_fold(0u64, |sum, one| sum.checked_add(one.computation?)));
        sum.and_then(|sum| chunk.computation.checked_sub(sum))
            .is_some_and(|lost| lost <= chunk.transaction_count.into())
    });
    chunks_fit && outcomes.is_empty()
}

impl Evidence {
    pub fn new(seal: Id, sealed: ExecutionResult) -> Self {
        Self { seal, sealed, is_contested: false, rivals: BTreeMap::new(), receipts: BTreeSet::new() }
    }

    pub fn add_result(&mut self, id: Id, result: &ExecutionResult) {
        if id != self.seal {
            self.rivals.entry(id).or_insert_with(|| result.clone());
        }
    }

    pub fn add_receipt(&mut self, result: Id, executor: Id) {
        self.receipts.insert((result, executor));
    }

    /// Fails for a list that was cut short. The oldest results do not count their transactions.
    pub fn check_count(&self, found: usize) -> Result<()> {
        let count: u64 = self.sealed.chunks.iter().map(|chunk| u64::from(chunk.transaction_count)).sum();
        ensure!(count == 0 || count == found as u64, "it sent {found} of the block's {count} transactions");
        Ok(())
    }

    /// Whether the outcomes fit the sealed result and no other. That needs their computation, which not every node
    /// reports.
    pub fn proves(&self, outcomes: &[Outcome]) -> bool {
        fits(&self.sealed, outcomes) && !self.rivals.values().any(|rival| fits(rival, outcomes))
    }

    /// Without proof, it is enough that nothing points to a rival, and that most executors are not a rival's.
    pub fn check(&self, outcomes: &[Outcome]) -> Result<()> {
        let votes = |id: Id| self.receipts.range((id, [0; 32])..=(id, [u8::MAX; 32])).count();
        let is_suspect = |(&id, rival): (&Id, &ExecutionResult)| {
            votes(id) >= votes(self.seal) || (fits(rival, outcomes) && !fits(&self.sealed, outcomes))
        };
        let is_reported = outcomes.iter().all(|outcome| outcome.computation.is_some());
        let points_elsewhere = self.is_contested && self.rivals.is_empty() && is_reported;
        ensure!(
            self.proves(outcomes) || !(points_elsewhere || self.rivals.iter().any(is_suspect)),
            "its outcomes may be those of a result that lost; a node with execution data would settle it"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Chunk;

    fn result(computation: u64) -> ExecutionResult {
        let chunks = vec![Chunk { transaction_count: 2, computation, ..Chunk::default() }];
        ExecutionResult { chunks, ..ExecutionResult::default() }
    }

    fn is_taken(rival_votes: u8, computation: Option<u64>) -> bool {
        let mut evidence = Evidence::new([1; 32], result(21));
        (0..2).for_each(|executor| evidence.add_receipt([1; 32], [executor; 32]));
        for executor in 0..rival_votes {
            evidence.add_result([2; 32], &result(40));
            evidence.add_receipt([2; 32], [10 + executor; 32]);
        }
        evidence.check(&vec![Outcome { computation, ..Outcome::default() }; 2]).is_ok()
    }

    #[test]
    fn a_list_that_is_cut_short_is_refused() {
        let evidence = Evidence::new([1; 32], result(21));
        assert_eq!([1, 2, 3].map(|found| evidence.check_count(found).is_ok()), [false, true, false]);
    }

    #[test]
    fn computation_decides_if_it_is_reported_and_otherwise_the_receipts_do() {
        assert_eq!([0, 1, 2, 3].map(|votes| is_taken(votes, Some(10))), [true; 4]);
        assert_eq!([1, 2, 3].map(|votes| is_taken(votes, Some(20))), [false; 3]);
        assert_eq!([0, 1, 2, 3].map(|votes| is_taken(votes, None)), [true, true, false, false]);
    }
}
