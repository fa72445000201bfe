//! Before Conway, the holders of the genesis keys change parameters by a quorum of equal votes.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{CowArc, Ledger, Params};
use crate::block::{Era, ParamUpdate as P};
use crate::hash::Hash28;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Votes {
    /// The votes, by the epoch at whose end they count.
    cast: BTreeMap<u64, BTreeMap<Hash28, P>>,
    /// An era's last vote is counted first, and its outcome translated with the rest of the state.
    pub(super) decided: Option<Params>,
}

impl Votes {
    pub(super) fn cast(&mut self, epoch: u64, key: Hash28, update: &P) {
        self.cast.entry(epoch).or_default().insert(key, update.clone());
    }

    /// The parameters after the epoch, if its votes change them.
    pub fn count(&self, epoch: u64, quorum: usize, params: &Params) -> Option<Params> {
        let votes = self.cast.get(&epoch)?.values();
        let passed =
            votes.clone().filter(|update| votes.clone().filter(|other| other == update).count() >= quorum);
        let mut next = params.clone();
        next.apply(passed.dedup().exactly_one().ok()?, false);
        let largest = next.number(P::MAX_TX_SIZE).saturating_add(next.number(P::MAX_HEADER_SIZE));
        (largest < next.number(P::MAX_BLOCK_SIZE)).then_some(next)
    }
}

impl Ledger {
    pub(super) fn adopt_voted_params(&mut self, ended: u64, quorum: usize) {
        let decided = self.updates.decided.take();
        if let Some(mut next) = decided.or_else(|| self.updates.count(ended, quorum, &self.params)) {
            next.drop_those_gone_by(self.era);
            self.params = CowArc::new(next);
        }
        self.updates.cast.retain(|epoch, _| *epoch > ended);
        // Early votes for the new epoch all fall if one of them names a version that cannot follow.
        let [major, minor] = self.params.0.version().unwrap_or_default();
        let successors = [[major.saturating_add(1), 0], [major, minor.saturating_add(1)]];
        let mut versions = self.updates.cast.values().flat_map(BTreeMap::values).filter_map(P::version);
        if self.era >= Era::Conway || versions.any(|version| !successors.contains(&version)) {
            self.updates = CowArc::default();
        }
    }
}
