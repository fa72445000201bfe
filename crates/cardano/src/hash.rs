//! The ledger's hashes.

pub type Hash28 = [u8; 28];
pub type Hash32 = [u8; 32];

/// BLAKE2b of the parts end to end, with a digest of `N` bytes.
pub fn blake2b<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let mut params = blake2b_simd::Params::new();
    params.hash_length(N);
    let digest = match parts {
        [whole] => params.hash(whole),
        _ => parts.iter().fold(&mut params.to_state(), |state, part| state.update(part)).finalize(),
    };
    std::array::from_fn(|at| digest.as_bytes()[at])
}
