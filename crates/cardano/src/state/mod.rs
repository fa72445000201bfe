//! What is carried from block to block.

pub mod ledger;
mod params;

use std::time::Instant;

use anyhow::Result;
use chainsink_engine::refuse;
pub use params::{InForce, TrackedParams};
use serde::{Deserialize, Serialize};

use self::ledger::{Health, RunningLedger};
use crate::block::{Block, Era};
use crate::config::Genesis;
use crate::ledger::CowArc;

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    /// The epoch is known from the first block after Byron.
    first_shelley_epoch: Option<u64>,
    /// The totals of the last block's epoch so far.
    pub(crate) totals: Option<EpochTotals>,
    pub(crate) params: TrackedParams,
    /// Whether some fee in that epoch is known only with the group utxo.
    pub(crate) fees_need_outputs: bool,
    pub(crate) ledger_health: Health,
    /// The ledger is stored in tables of its own.
    #[serde(skip)]
    pub(crate) ledger: Option<CowArc<RunningLedger>>,
    /// When the last block's epoch began to be loaded, or else when this state was read.
    #[serde(skip, default = "Instant::now")]
    pub(crate) epoch_began: Instant,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EpochTotals {
    pub epoch: u64,
    pub blocks: u64,
    pub txs: u64,
    pub out_sum: u128,
    pub fees: u64,
    pub first_time: i64,
    pub last_time: i64,
}

/// When a block was made.
#[derive(Clone, Copy)]
pub struct Moment {
    pub epoch: u64,
    pub slot_in_epoch: u64,
    /// In microseconds since 1970.
    pub time: i64,
}

impl State {
    pub(crate) fn new(genesis: &Genesis) -> Self {
        Self {
            first_shelley_epoch: None,
            totals: None,
            params: TrackedParams::new(genesis),
            fees_need_outputs: false,
            ledger_health: Health::default(),
            ledger: None,
            epoch_began: Instant::now(),
        }
    }

    /// Slots and epochs changed length once, at the end of Byron.
    pub(crate) fn moment_of(&mut self, block: &Block<'_>, genesis: &Genesis) -> Result<Moment> {
        let (byron, shelley) = (&genesis.byron, &genesis.shelley);
        let after =
            |start: i64, slots: u64, micros: u64| start.saturating_add_unsigned(slots.saturating_mul(micros));
        if block.era == Era::Byron {
            let time = after(byron.start, block.slot, byron.slot_micros);
            return Ok(Moment {
                epoch: block.slot / byron.epoch_slots,
                slot_in_epoch: block.slot % byron.epoch_slots,
                time,
            });
        }
        // A hard fork by vote needs blocks in Byron's last epoch.
        let by_vote = self.totals.as_ref().map(|totals| totals.epoch + 1);
        let first_epoch = self.first_shelley_epoch.or(genesis.first_shelley_epoch).or(by_vote);
        let byron_slots = first_epoch.map(|epoch| epoch.saturating_mul(byron.epoch_slots));
        let Some((first_epoch, byron_slots)) =
            first_epoch.zip(byron_slots).filter(|(_, slots)| *slots <= block.slot)
        else {
            refuse!(
                "it is of the {:?} era, but by the config {} is still in Byron then",
                block.era, genesis.network;
                "pass the --node-config of the node that wrote these blocks"
            );
        };
        self.first_shelley_epoch = Some(first_epoch);
        let slots = block.slot - byron_slots;
        Ok(Moment {
            epoch: first_epoch + slots / shelley.epoch_slots,
            slot_in_epoch: slots % shelley.epoch_slots,
            time: after(after(byron.start, byron_slots, byron.slot_micros), slots, shelley.slot_micros),
        })
    }
}
