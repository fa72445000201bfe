//! The protocol parameters that columns depend on, as far as they are known without a ledger.
//!
//! Before Conway the blocks decide them. From Conway on, only the stake behind the votes says whether a
//! proposal passes, so a parameter becomes unknown from the first epoch in which a change could apply.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::block::{ParamUpdate, Ratio, Update};
use crate::config::Genesis;
use crate::hash::{Hash28, blake2b};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tracked<T> {
    value: Option<T>,
    unknown_from: Option<u64>,
}

impl<T: Copy + PartialEq> Tracked<T> {
    fn new(value: Option<T>) -> Self {
        Self { value, unknown_from: None }
    }

    pub fn in_epoch(&self, epoch: u64) -> Option<T> {
        match self.unknown_from {
            Some(from) if epoch >= from => None,
            _ => self.value,
        }
    }

    fn set(&mut self, value: Option<T>) {
        self.value = value.or(self.value);
    }

    fn note_proposed(&mut self, proposed: Option<T>, from_epoch: u64) {
        if proposed.is_some() && proposed != self.value {
            self.unknown_from.get_or_insert(from_epoch);
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrackedParams {
    pub key_deposit: Tracked<u64>,
    pub pool_deposit: Tracked<u64>,
    /// The prices of memory and of steps.
    pub prices: Tracked<[Ratio; 2]>,
    pub action_lifetime: Tracked<u64>,
    /// The limits on a block, a transaction and a header, which can void an update.
    sizes: [u64; 3],
    votes: Vec<Vote>,
    /// The ledger's values for the current block, if the ledger runs.
    #[serde(skip)]
    pub in_ledger: Option<InForce>,
}

#[derive(Clone, Copy, Debug)]
pub struct InForce {
    pub key_deposit: u64,
    pub pool_deposit: u64,
    pub prices: [Ratio; 2],
    pub action_lifetime: u64,
}

/// A genesis key's latest vote for the end of an epoch.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Vote {
    key: Hash28,
    epoch: u64,
    /// The hash of the whole update, since votes count together only if they agree on everything.
    digest: [u8; 16],
    change: Change,
}

/// What an update does to the tracked parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Change {
    key_deposit: Option<u64>,
    pool_deposit: Option<u64>,
    prices: Option<[Ratio; 2]>,
    sizes: [Option<u64>; 3],
    version: Option<[u64; 2]>,
}

impl Change {
    fn of(update: &ParamUpdate) -> Self {
        use ParamUpdate as P;
        Self {
            key_deposit: update.number(P::KEY_DEPOSIT),
            pool_deposit: update.number(P::POOL_DEPOSIT),
            prices: update.nth_ratio(P::PRICES, 0).zip(update.nth_ratio(P::PRICES, 1)).map(Into::into),
            sizes: [P::MAX_BLOCK_SIZE, P::MAX_TX_SIZE, P::MAX_HEADER_SIZE].map(|key| update.number(key)),
            version: update
                .number(P::PROTOCOL_VERSION)
                .zip(update.nth_number(P::PROTOCOL_VERSION, 1))
                .map(Into::into),
        }
    }
}

impl TrackedParams {
    pub fn new(genesis: &Genesis) -> Self {
        let params = &genesis.shelley.params;
        let conway = genesis.ledger.conway.as_ref();
        Self {
            key_deposit: Tracked::new(Some(params.key_deposit)),
            pool_deposit: Tracked::new(Some(params.pool_deposit)),
            prices: Tracked::new(Some(genesis.prices)),
            action_lifetime: Tracked::new(
                conway.and_then(|conway| conway.params.number(ParamUpdate::ACTION_LIFETIME)),
            ),
            sizes: [params.max_block_body_size, params.max_tx_size, params.max_block_header_size],
            votes: Vec::new(),
            in_ledger: None,
        }
    }

    pub fn count_votes(&mut self, update: &Update) {
        for (key, proposed) in &update.votes {
            self.votes.retain(|vote| (&vote.key, vote.epoch) != (key, update.epoch));
            let change = Change::of(proposed);
            if change != Change::default() {
                let digest = blake2b(&[serde_json::json!(proposed).to_string().as_bytes()]);
                self.votes.push(Vote { key: *key, epoch: update.epoch, digest, change });
            }
        }
    }

    /// A proposal is weighed during the next epoch, and enacted at its end at the earliest.
    pub fn note_proposal(&mut self, update: &ParamUpdate, epoch: u64) {
        let change = Change::of(update);
        self.key_deposit.note_proposed(change.key_deposit, epoch + 2);
        self.pool_deposit.note_proposed(change.pool_deposit, epoch + 2);
        self.prices.note_proposed(change.prices, epoch + 2);
        self.action_lifetime.note_proposed(update.number(ParamUpdate::ACTION_LIFETIME), epoch + 2);
    }

    /// Ends every epoch before this one.
    pub fn enter_epoch(&mut self, epoch: u64, quorum: usize) {
        while let Some(ended) = self.votes.iter().map(|vote| vote.epoch).min().filter(|&ended| ended < epoch)
        {
            let due: Vec<Vote> = self.votes.extract_if(.., |vote| vote.epoch == ended).collect();
            let counts = due.iter().counts_by(|vote| vote.digest);
            let passed =
                due.iter().filter(|vote| counts[&vote.digest] >= quorum).unique_by(|vote| vote.digest);
            if let Ok(vote) = passed.exactly_one() {
                self.enact(&vote.change);
            }
        }
    }

    fn enact(&mut self, change: &Change) {
        let sizes @ [block, tx, header] =
            std::array::from_fn(|at| change.sizes[at].unwrap_or(self.sizes[at]));
        if tx.saturating_add(header) >= block {
            return;
        }
        self.sizes = sizes;
        self.key_deposit.set(change.key_deposit);
        self.pool_deposit.set(change.pool_deposit);
        self.prices.set(change.prices);
        if let Some([major, minor]) = change.version {
            // Early votes for the next epoch all fall if one of them names a version that cannot follow.
            let successors = [[major.saturating_add(1), 0], [major, minor.saturating_add(1)]];
            if self
                .votes
                .iter()
                .filter_map(|vote| vote.change.version)
                .any(|next| !successors.contains(&next))
            {
                self.votes.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::block::Param;

    const QUORUM: usize = 2;

    fn params() -> TrackedParams {
        let (key_deposit, unknown) = (Tracked::new(Some(2)), Tracked::new(None));
        let (prices, sizes) = (Tracked::new(None), [65536, 16384, 1100]);
        TrackedParams {
            key_deposit,
            pool_deposit: unknown,
            prices,
            action_lifetime: unknown,
            sizes,
            votes: Vec::new(),
            in_ledger: None,
        }
    }

    fn update(values: &[(u64, u64)]) -> ParamUpdate {
        ParamUpdate(values.iter().map(|&(key, value)| (key, Param::Number(value))).collect())
    }

    /// The key deposit in epoch 5, after votes for the end of epoch 4.
    fn outcome(votes: &[(u8, &[(u64, u64)])]) -> Option<u64> {
        let mut params = params();
        for &(key, values) in votes {
            params.count_votes(&Update { votes: vec![([key; 28], update(values))], epoch: 4 });
        }
        params.enter_epoch(4, QUORUM);
        assert_eq!(params.key_deposit.in_epoch(4), Some(2));
        params.enter_epoch(5, QUORUM);
        params.key_deposit.in_epoch(5)
    }

    #[test]
    fn an_update_needs_a_quorum_of_equal_votes() {
        const THREE: (u64, u64) = (ParamUpdate::KEY_DEPOSIT, 3);
        assert_eq!(outcome(&[(1, &[THREE]), (2, &[THREE])]), Some(3));
        assert_eq!(outcome(&[(1, &[THREE]), (1, &[THREE])]), Some(2), "one key voted twice");
        assert_eq!(outcome(&[(1, &[THREE]), (2, &[THREE, (0, 44)])]), Some(2), "the votes differ");
        assert_eq!(outcome(&[(1, &[THREE]), (2, &[THREE]), (2, &[(0, 44)])]), Some(2), "a vote was replaced");
        let too_large = [THREE, (ParamUpdate::MAX_TX_SIZE, 65000)];
        assert_eq!(outcome(&[(1, &too_large), (2, &too_large)]), Some(2), "no transaction would fit a block");
    }

    #[test]
    fn a_conway_proposal_makes_a_parameter_unknown_two_epochs_later() {
        let mut params = params();
        params.note_proposal(&update(&[(ParamUpdate::KEY_DEPOSIT, 2), (0, 44)]), 1);
        params.note_proposal(&update(&[(ParamUpdate::KEY_DEPOSIT, 3)]), 7);
        assert_eq!([7, 8, 9].map(|epoch| params.key_deposit.in_epoch(epoch)), [Some(2), Some(2), None]);
    }
}
