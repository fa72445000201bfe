//! What a run of blocks adds up to, by their winning results.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::cadence::Value;
use super::{Chain, DEPOSITED, Fork};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    pub blocks: u64,
    pub collections: u64,
    /// The system's included.
    pub transactions: u64,
    pub system_transactions: u64,
    pub failed: u64,
    pub computation: u64,
    pub events: u64,
    pub events_by_type: BTreeMap<&'static str, u64>,
    /// The sum of the amounts in [`DEPOSITED`] events, in units of 10^-8.
    pub deposited: u64,
}

impl Totals {
    /// Gives [`Self::figures`], from chainsink's tables.
    pub fn query() -> String {
        format!(
            "SELECT (SELECT count(*) FROM block), (SELECT count(*) FROM sealed_result), (SELECT count(*) FROM collection),
                 count(*), count(*) FILTER (WHERE collection_id IS NULL), count(*) FILTER (WHERE failed), count(error_message),
                 coalesce(sum(computation_used), 0), (SELECT count(*) FROM tx_event),
                 (SELECT coalesce(sum((payload->>'amount')::numeric) * 1e8, 0)::bigint FROM tx_event WHERE type = '{DEPOSITED}')
             FROM tx"
        )
    }

    pub fn figures(&self) -> Vec<u64> {
        let Self { blocks, collections, transactions, system_transactions, failed, .. } = *self;
        let Self { computation, events, deposited, .. } = *self;
        vec![
            blocks,
            blocks,
            collections,
            transactions,
            system_transactions,
            failed,
            failed,
            computation,
            events,
            deposited,
        ]
    }

    /// With more blocks, which may be another spork's.
    pub fn and(mut self, chain: &Chain, heights: RangeInclusive<u64>) -> Self {
        let history = chain.read();
        for height in heights {
            let outline = history.spec.outline(height);
            self.blocks += 1;
            self.collections += outline.len().saturating_sub(1) as u64;
            self.system_transactions += outline.last().map_or(0, Vec::len) as u64;
            for sketch in outline.iter().flatten() {
                self.transactions += 1;
                self.failed += u64::from(sketch.fails);
                self.computation += sketch.computation(Fork::Winner);
                for (definition, fields) in history.emitted(sketch, height, Fork::Winner) {
                    self.events += 1;
                    *self.events_by_type.entry(definition.name).or_default() += 1;
                    if let (DEPOSITED, Value::UFix64(amount)) = (definition.name, &fields[0]) {
                        self.deposited += amount;
                    }
                }
            }
        }
        self
    }
}
