//! The hash functions of the Cardano ledger.

pub type Hash28 = [u8; 28];
pub type Hash32 = [u8; 32];

pub fn blake2b_224(bytes: &[u8]) -> Hash28 {
    blake2b(bytes)
}

pub fn blake2b_256(bytes: &[u8]) -> Hash32 {
    blake2b(bytes)
}

/// How Byron names keys and addresses.
pub(super) fn byron_address_hash(cbor: &[u8]) -> Hash28 {
    blake2b_224(&sha3_256(cbor))
}

fn blake2b<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut digest = [0; N];
    digest.copy_from_slice(blake2b_simd::Params::new().hash_length(N).hash(bytes).as_bytes());
    digest
}

/// FIPS 202, written for brevity: only a few genesis entries pass through it.
fn sha3_256(message: &[u8]) -> Hash32 {
    const RATE: usize = 136;
    let mut padded = [message, &[0x06]].concat();
    let length = padded.len().next_multiple_of(RATE);
    padded.resize(length, 0);
    padded[length - 1] |= 0x80;

    let mut lanes = [0u64; 25];
    for block in padded.chunks(RATE) {
        for (lane, bytes) in lanes.iter_mut().zip(block.as_chunks().0) {
            *lane ^= u64::from_le_bytes(*bytes);
        }
        keccak_permute(&mut lanes);
    }
    std::array::from_fn(|i| lanes[i / 8].to_le_bytes()[i % 8])
}

fn keccak_permute(lanes: &mut [u64; 25]) {
    let mut shift_register = 1u8;
    for _round in 0..24 {
        let parity: [u64; 5] = std::array::from_fn(|x| (0..5).fold(0, |sum, y| sum ^ lanes[x + 5 * y]));
        for (i, lane) in lanes.iter_mut().enumerate() {
            *lane ^= parity[(i + 4) % 5] ^ parity[(i + 1) % 5].rotate_left(1);
        }

        let (mut x, mut y, mut moving) = (1, 0, lanes[1]);
        for step in 1..=24 {
            (x, y) = (y, (2 * x + 3 * y) % 5);
            moving = std::mem::replace(&mut lanes[x + 5 * y], moving.rotate_left(step * (step + 1) / 2));
        }

        for row in lanes.as_chunks_mut::<5>().0 {
            *row = std::array::from_fn(|x| row[x] ^ (!row[(x + 1) % 5] & row[(x + 2) % 5]));
        }

        for bit in 0..7 {
            lanes[0] ^= u64::from(shift_register & 1) << ((1 << bit) - 1);
            shift_register = (shift_register << 1) ^ ((shift_register >> 7) * 0x71);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sha3_gives_the_standard_digest_of_abc() {
        assert_eq!(
            hex::encode(super::sha3_256(b"abc")),
            "3a985da74fe225b2045c172d6bd390bd855f086e3e9d525b46bfe24511431532"
        );
    }
}
