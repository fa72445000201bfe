//! Seeded choices.

use std::ops::RangeInclusive;

/// SplitMix64, so that a seed means the same in every release.
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let word = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        range.start() + (word ^ (word >> 31)) % (range.end() - range.start() + 1)
    }

    pub fn one_in(&mut self, sides: u64) -> bool {
        self.roll(1..=sides) == 1
    }

    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.roll(0..=items.len() as u64 - 1) as usize]
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.roll(0..=last as u64) as usize);
        }
    }
}
