//! The genesis keys' parameter updates, from Shelley to Babbage.

use std::ops::Range;

use super::Context;
use super::draft::Draft;
use crate::cardano::block::Era;
use crate::cardano::cbor::{Cbor, Record};
use crate::cardano::genesis::cost_model;
use crate::cardano::network::{ADA, BOOTSTRAP_MAJOR, Network, Parameters, UPDATE_QUORUM, genesis_key_hash};

/// The update on the table in one epoch. With a quorum, it is in force from the next.
#[derive(Clone)]
pub struct Update {
    encoded: Vec<u8>,
    outcome: Parameters,
    /// The genesis keys that have yet to propose it.
    supporters: Range<u32>,
    keys_per_transaction: u32,
}

impl Update {
    pub fn planned(network: &Network, epoch: u64, current: Parameters) -> Option<Update> {
        let (era, next_era) = (network.era_of(epoch), network.era_of(epoch + 1));
        let mut outcome = current;
        let mut changes = Record::with_capacity(32);
        let (mut supporters, mut keys_per_transaction) = (UPDATE_QUORUM, UPDATE_QUORUM);
        match (era, epoch - network.first_epoch(era)) {
            (Era::Byron | Era::Conway, _) => return None,
            _ if next_era != era => {
                changes.field(14).array(2).uint(next_era.protocol_major().min(BOOTSTRAP_MAJOR)).uint(0u8);
            }
            (Era::Shelley, 0) | (Era::Mary, 1) | (Era::Babbage, 4) => {
                outcome.key_deposit += ADA / 2;
                changes.field(5).uint(outcome.key_deposit);
            }
            (Era::Alonzo, 1) | (Era::Babbage, 2) => {
                changes.field(14).array(2).uint(era.protocol_major() + 1).uint(0u8);
            }
            (Era::Alonzo, 3) | (Era::Babbage, 7) => {
                outcome.memory_price += 31;
                outcome.step_price -= 43;
                let prices = changes.field(19).array(2).ratio(outcome.memory_price, Parameters::MEMORY_UNITS);
                prices.ratio(outcome.step_price, Parameters::STEP_UNITS);
                // These reach the quorum only over two transactions.
                keys_per_transaction = UPDATE_QUORUM.div_ceil(2);
            }
            (Era::Alonzo, 5) => {
                // This one falls a key short, and must change nothing.
                outcome.key_deposit *= 10;
                changes.field(5).uint(outcome.key_deposit);
                supporters -= 1;
            }
            (Era::Babbage, 0) => {
                let costs = cost_model(175);
                changes.field(18).map(1).label(1).array(costs.len()).each(costs, |c, cost| c.uint(cost));
            }
            _ => return None,
        }
        Some(Update {
            encoded: changes.into_bytes(),
            outcome,
            supporters: 0..supporters,
            keys_per_transaction,
        })
    }

    pub fn lacks_supporters(&self) -> bool {
        !self.supporters.is_empty()
    }

    pub fn propose(&mut self, draft: &mut Draft, context: &mut Context) {
        if !context.is_early || !self.lacks_supporters() {
            return;
        }
        let keys: Vec<_> = self.supporters.by_ref().take(self.keys_per_transaction as usize).collect();
        context.tally.add("param_proposal", keys.len());
        draft.update = Some(Cbor::encode(|c| {
            c.array(2).map(keys.len());
            c.each(keys, |c, key| c.bytes(&genesis_key_hash(context.catalog.seed, key)).raw(&self.encoded));
            c.uint(context.epoch)
        }));
    }

    /// The new parameters, if enough keys proposed them in time.
    pub fn adopted(&self) -> Option<Parameters> {
        (self.supporters.start >= UPDATE_QUORUM).then_some(self.outcome)
    }
}
