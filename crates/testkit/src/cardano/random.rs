//! Seeded randomness that no dependency upgrade can change.

/// SplitMix64. Seeding is free, so a key or a datum is derived again from its number instead of stored.
#[derive(Clone, Debug)]
pub struct Random(u64);

/// Keeps things of different kinds apart when they have the same number.
#[derive(Clone, Copy)]
pub enum Domain {
    Chain,
    Address,
    AssetName,
    AvvmKey,
    ByronKey,
    Credential,
    Data,
    Delegate,
    GenesisKey,
    Header,
    Pool,
    Script,
}

impl Random {
    pub fn derive(seed: u64, domain: Domain, number: impl Into<u64>) -> Self {
        let of_domain = Random(Random(seed).word() ^ domain as u64).word();
        Random(Random(of_domain ^ number.into()).word())
    }

    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Uniform in `0..bound`, and zero if that is empty.
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.word()) * u128::from(bound)) >> 64) as u64
    }

    pub fn between(&mut self, least: u64, most: u64) -> u64 {
        least + self.below(most - least + 1)
    }

    pub fn index(&mut self, length: usize) -> usize {
        self.below(length as u64) as usize
    }

    /// Uniform in `[0, 1)`.
    pub fn fraction(&mut self) -> f64 {
        (self.word() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.fraction() < probability
    }

    /// In `0..bound`, crowding towards zero the more the higher `power` is.
    pub fn skewed(&mut self, bound: u64, power: u32) -> u64 {
        let fraction = u128::from(self.word());
        (0..power).fold(bound, |value, _| ((u128::from(value) * fraction) >> 64) as u64)
    }

    /// One of the values, each as likely as its weight says.
    pub fn weighted<T: Copy>(&mut self, choices: &[(u64, T)]) -> T {
        let mut draw = self.below(choices.iter().map(|(weight, _)| weight).sum());
        for &(weight, value) in choices {
            if draw < weight {
                return value;
            }
            draw -= weight;
        }
        unreachable!("the draw is below the sum of the weights")
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.index(items.len())).copied()
    }

    pub fn fill(&mut self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.word().to_le_bytes()[..chunk.len()]);
        }
    }

    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill(&mut bytes);
        bytes
    }
}
