//! Spreads a chain's transactions over eras, epochs and blocks.

use super::block::Era;
use super::network::{Network, SLOTS_PER_BLOCK};
use super::random::Random;
use super::{ChainSpec, Start};

const EPOCHS: u64 = 36;
const TRANSACTIONS_PER_BLOCK: u64 = 10;
const FIRST_EPOCHS: [u64; 7] = [0, 2, 4, 5, 9, 18, 30];
/// Each era's share of mainnet's transactions, roughly.
const PERCENT_OF_TRANSACTIONS: [u64; 7] = [2, 1, 1, 9, 30, 40, 17];
const EMPTY_BLOCKS: f64 = 0.1;
const MISSED_BLOCKS: f64 = 0.02;

/// An epoch has room for ten times this many blocks.
pub fn security_parameter(spec: &ChainSpec) -> u64 {
    (spec.transactions / (EPOCHS * 10 * TRANSACTIONS_PER_BLOCK)).max(2)
}

pub fn first_epochs(start: Start) -> [u64; 7] {
    match start {
        Start::Byron => FIRST_EPOCHS,
        Start::Devnet => [0; 7],
    }
}

/// A block that is due.
#[derive(Clone, Copy)]
pub struct Turn {
    pub era: Era,
    pub epoch: u64,
    pub slot: u64,
    pub opens_epoch: bool,
    /// Well ahead of the deadline for update proposals, which falls four tenths into the epoch.
    pub is_early: bool,
    pub transactions: u64,
}

impl Turn {
    fn at(network: &Network, (epoch, place): (u64, u64), transactions: u64, random: &mut Random) -> Self {
        let era = network.era_of(epoch);
        // Shelley's first block comes before any pool, so it needs a slot of the genesis delegates.
        let slot_in_epoch = if era == Era::Byron || (epoch, place) == (network.first_epoch(Era::Shelley), 0) {
            place
        } else {
            place * SLOTS_PER_BLOCK + random.below(SLOTS_PER_BLOCK)
        };
        let slot = network.first_slot(epoch) + slot_in_epoch;
        let is_early = place < network.byron_epoch_length() / 4;
        Turn { era, epoch, slot, opens_epoch: place == 0, is_early, transactions }
    }
}

#[derive(Clone)]
pub struct Schedule {
    spec: ChainSpec,
    /// Counts the places for a block, from the start of the chain.
    place: u64,
    transactions_placed: u64,
}

impl Schedule {
    pub fn new(spec: &ChainSpec) -> Self {
        Schedule { spec: *spec, place: 0, transactions_placed: 0 }
    }

    pub fn next_turn(&mut self, network: &Network, random: &mut Random) -> Option<Turn> {
        let places = network.byron_epoch_length();
        let (epoch, mut place) = (self.place / places, self.place % places);
        if epoch >= EPOCHS {
            return None;
        }
        if (1..places - 1).contains(&place) && random.chance(MISSED_BLOCKS) {
            place += 1;
        }
        self.place = epoch * places + place + 1;

        let waiting = self.transactions_through(network, epoch) - self.transactions_placed;
        let mut transactions = block_size(waiting, places - place, random);
        if place == 0 {
            // However small the chain, an update proposal gets in on time.
            transactions = transactions.max(waiting.min(1));
        }
        self.transactions_placed += transactions;
        Some(Turn::at(network, (epoch, place), transactions, random))
    }

    /// A turn after the last that was planned.
    pub fn extra_turn(&mut self, network: &Network, transactions: u64, random: &mut Random) -> Turn {
        let places = network.byron_epoch_length();
        assert!(self.place / places >= EPOCHS, "the planned blocks come first");
        let place = (self.place / places, self.place % places);
        self.place += 1;
        Turn::at(network, place, transactions, random)
    }

    /// How many transactions the chain holds at the end of `epoch`.
    fn transactions_through(&self, network: &Network, epoch: u64) -> u64 {
        if self.spec.start == Start::Devnet {
            return self.spec.transactions * (epoch + 1) / EPOCHS;
        }
        let era = network.era_of(epoch) as usize;
        let epochs = FIRST_EPOCHS.get(era + 1).unwrap_or(&EPOCHS) - FIRST_EPOCHS[era];
        let earlier: u64 = PERCENT_OF_TRANSACTIONS[..era].iter().sum();
        let share = earlier * epochs + PERCENT_OF_TRANSACTIONS[era] * (epoch + 1 - FIRST_EPOCHS[era]);
        self.spec.transactions * share / (100 * epochs)
    }
}

/// Varies widely around the mean that places all waiting transactions by the end of the epoch.
fn block_size(waiting: u64, places_left: u64, random: &mut Random) -> u64 {
    if places_left == 1 {
        return waiting;
    }
    if random.chance(EMPTY_BLOCKS) {
        return 0;
    }
    let mean = waiting as f64 / places_left as f64 / (1.0 - EMPTY_BLOCKS);
    let size = mean * 4.0 * random.fraction() * random.fraction();
    ((size + random.fraction()) as u64).min(waiting)
}
