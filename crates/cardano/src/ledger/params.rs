//! The protocol parameters in force, and which of them each era has.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::block::{CostModel, Era, Param, ParamUpdate as P, Ratio};
use crate::hash::Hash32;

/// Every parameter of the era, in the form of an update that sets them all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Params(pub P);

impl Params {
    /// Gives zero if the era lacks the parameter.
    pub fn number(&self, key: u64) -> u64 {
        self.0.number(key).unwrap_or(0)
    }

    /// Gives zero if the era lacks the parameter.
    pub fn ratio(&self, key: u64) -> Ratio {
        self.nth_ratio(key, 0)
    }

    pub fn nth_ratio(&self, key: u64, index: usize) -> Ratio {
        self.0.nth_ratio(key, index).unwrap_or(Ratio::ZERO)
    }

    pub fn major(&self) -> u64 {
        self.number(P::PROTOCOL_VERSION)
    }

    pub fn key_deposit(&self) -> u64 {
        self.number(P::KEY_DEPOSIT)
    }

    pub fn pool_deposit(&self) -> u64 {
        self.number(P::POOL_DEPOSIT)
    }

    /// In Conway's first protocol version DReps do not vote yet.
    pub fn is_bootstrap(&self) -> bool {
        self.major() == 9
    }

    pub fn entropy(&self) -> Option<Hash32> {
        self.0.entropy().copied()
    }

    /// From Conway on, an update leaves the cost models of other languages as they are.
    pub fn apply(&mut self, update: &P, merges_cost_models: bool) {
        let before: Vec<CostModel> = self.0.cost_models().unwrap_or_default().to_vec();
        self.0.0.extend(update.0.clone());
        if merges_cost_models && let Some(new) = update.cost_models() {
            let merged: BTreeMap<_, _> = before.into_iter().chain(new.iter().cloned()).collect();
            self.0.0.insert(P::COST_MODELS, Param::CostModels(merged.into_iter().collect()));
        }
    }

    pub(super) fn drop_those_gone_by(&mut self, era: Era) {
        self.0.0.retain(|key, _| match *key {
            P::MIN_UTXO_VALUE => era < Era::Alonzo,
            P::DECENTRALISATION | P::ENTROPY => era < Era::Babbage,
            _ => true,
        });
    }
}
