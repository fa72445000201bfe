//! Block headers, and their proof of work.

use num_bigint::BigUint;

use crate::hash::{Hash, double_sha256};

pub const HEADER_BYTES: usize = 80;

#[derive(Clone, Copy)]
pub struct Header {
    pub bytes: [u8; HEADER_BYTES],
    pub hash: Hash,
}

impl Header {
    pub fn new(bytes: &[u8; HEADER_BYTES]) -> Self {
        Self { bytes: *bytes, hash: double_sha256(&[bytes]) }
    }

    fn field<const N: usize>(&self, start: usize) -> [u8; N] {
        std::array::from_fn(|at| self.bytes[start + at])
    }

    pub fn version(&self) -> i32 {
        i32::from_le_bytes(self.field(0))
    }

    /// All zeros in a genesis block.
    pub fn parent(&self) -> Hash {
        self.field(4)
    }

    pub fn merkle_root(&self) -> Hash {
        self.field(36)
    }

    pub fn time(&self) -> u32 {
        u32::from_le_bytes(self.field(68))
    }

    pub fn bits(&self) -> u32 {
        u32::from_le_bytes(self.field(72))
    }

    pub fn nonce(&self) -> u32 {
        u32::from_le_bytes(self.field(76))
    }

    /// Whether its hash meets its own target, and that is no easier than `easiest_bits`.
    pub fn has_work(&self, easiest_bits: u32) -> bool {
        const NEGATIVE: u32 = 0x80_0000;
        let claimed = target(self.bits());
        self.bits() & NEGATIVE == 0
            && claimed <= target(easiest_bits)
            && BigUint::from_bytes_le(&self.hash) <= claimed
    }
}

fn target(bits: u32) -> BigUint {
    (BigUint::from(bits & 0x7f_ffff) << (8 * (bits >> 24))) >> 24
}

/// How many hashes a block with these bits takes on average.
pub fn work(bits: u32) -> BigUint {
    match target(bits) {
        target if target == BigUint::ZERO => target,
        target => (BigUint::from(1u8) << 256) / (target + 1u8),
    }
}
