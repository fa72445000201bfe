//! The shape of each block, drawn from the seed alone. It is all that a result's id needs, so a long chain
//! starts without making a transaction.

use rand::rngs::SmallRng;
use rand::{Rng, RngCore, SeedableRng};

use super::{Era, Fork, Spec};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Transfer,
    NewAccount,
    Listing,
    Heavy,
    ProcessSchedule,
    Scheduled,
    SystemChunk,
}

#[derive(Clone, Copy)]
pub struct Sketch {
    pub kind: Kind,
    pub seed: u64,
    /// Below the block's own height if an earlier block holds this transaction too.
    pub first_height: u64,
    pub fails: bool,
    computation: u64,
}

impl Sketch {
    pub fn computation(&self, fork: Fork) -> u64 {
        self.computation + fork.number() * 10_000
    }

    pub fn dice(&self) -> SmallRng {
        SmallRng::seed_from_u64(self.seed)
    }
}

/// Keeps the draws for different things at one height apart.
#[derive(Clone, Copy)]
pub enum Topic {
    Users,
    System,
    Header,
    Payload,
    Routine,
    State,
    Result,
    Receipt,
}

impl Fork {
    pub(super) fn number(self) -> u64 {
        match self {
            Self::Winner => 0,
            Self::Rival(number) => u64::from(number) + 1,
        }
    }
}

pub fn noise(dice: &mut SmallRng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    dice.fill_bytes(&mut bytes);
    bytes
}

impl Spec {
    pub(super) fn dice(&self, topic: Topic, height: u64, detail: u64) -> SmallRng {
        let mix = |state: u64, word: u64| (state.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        SmallRng::seed_from_u64(
            [self.seed, self.root_height, topic as u64, height, detail].into_iter().fold(1, mix),
        )
    }

    /// The transactions of each chunk. The last is the system's, and a root block has none.
    pub(super) fn outline(&self, height: u64) -> Vec<Vec<Sketch>> {
        if height == self.root_height {
            return Vec::new();
        }
        let mut chunks = self.collections(height);
        let dice = &mut self.dice(Topic::System, height, 0);
        // Two clusters can each collect a transaction. It then runs twice, and fails the second time.
        if dice.random_ratio(1, 25)
            && height > self.root_height + 1
            && let Some(last) = chunks.last_mut()
            && let Some(earlier) = self.collections(height - 1).first()
        {
            last.push(Sketch { fails: true, ..earlier[0] });
        }
        let mut system = Vec::new();
        if self.era == Era::Current {
            system.push(sketch(dice, Kind::ProcessSchedule, height));
            let scheduled = if dice.random_ratio(1, 8) { dice.random_range(1..=2) } else { 0 };
            system.extend((0..scheduled).map(|_| sketch(dice, Kind::Scheduled, height)));
        }
        system.push(sketch(dice, Kind::SystemChunk, height));
        chunks.push(system);
        chunks
    }

    fn collections(&self, height: u64) -> Vec<Vec<Sketch>> {
        let dice = &mut self.dice(Topic::Users, height, 0);
        let mut collections = Vec::new();
        let mut left = dice.random_range(0..=2 * self.transactions);
        while left > 0 {
            let size = dice.random_range(1..=left.min(100));
            left -= size;
            let one = |_| {
                let kind = match dice.random_range(0..10) {
                    0 => Kind::NewAccount,
                    1 | 2 => Kind::Listing,
                    _ => Kind::Transfer,
                };
                sketch(dice, kind, height)
            };
            collections.push((0..size).map(one).collect());
        }
        if self.heavy_heights.contains(&height) {
            collections.extend((0..4).map(|_| [(); 2].map(|()| sketch(dice, Kind::Heavy, height)).to_vec()));
        }
        collections
    }

    /// Whether the result announces a version, which is a service event.
    pub(super) fn has_beacon(&self, height: u64) -> bool {
        height.is_multiple_of(41)
    }
}

fn sketch(dice: &mut SmallRng, kind: Kind, first_height: u64) -> Sketch {
    let can_fail = !matches!(kind, Kind::Heavy | Kind::ProcessSchedule | Kind::SystemChunk);
    let fails = can_fail && dice.random_ratio(1, 10);
    Sketch { kind, seed: dice.random(), first_height, fails, computation: dice.random_range(1..2000) }
}
