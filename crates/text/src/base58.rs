//! Base58 for the 25 bytes of a Bitcoin address and the 37 of a Hive key. The `bs58` crate works a digit at a time, and this five.

const ALPHABET: &[u8; 58] = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const FIVE_DIGITS: u64 = 58u64.pow(5);

/// The ASCII of the text.
#[inline]
pub fn encode<const N: usize>(bytes: &[u8; N]) -> impl Iterator<Item = u8> + use<N> {
    const { assert!(N % 4 == 1 && N <= 37) };
    let limbs = &mut [u32::from(bytes[0]); 10][..N.div_ceil(4)];
    limbs[1..]
        .iter_mut()
        .zip(bytes[1..].as_chunks().0)
        .for_each(|(limb, four)| *limb = u32::from_be_bytes(*four));
    let mut digits = [0u8; 55];
    // Five digits hold over 29 bits.
    for five in digits.rchunks_exact_mut(5).take((8 * N).div_ceil(29)) {
        let mut rest = 0;
        for limb in &mut *limbs {
            let value = rest << 32 | u64::from(*limb);
            (*limb, rest) = ((value / FIVE_DIGITS) as u32, value % FIVE_DIGITS);
        }
        five.iter_mut().rev().for_each(|digit| (*digit, rest) = ((rest % 58) as u8, rest / 58));
    }
    // Each leading zero byte keeps one zero digit.
    let zeros = |all: &[u8]| all.iter().take_while(|&&each| each == 0).count();
    digits.into_iter().skip(zeros(&digits) - zeros(bytes)).map(|digit| ALPHABET[usize::from(digit)])
}

#[cfg(test)]
mod tests {
    fn assert_agrees<const N: usize>() {
        for (zeros, step) in (0..=N).flat_map(|zeros| [(zeros, 0u8), (zeros, 151)]) {
            let bytes: [u8; N] =
                std::array::from_fn(|at| if at < zeros { 0 } else { !(at as u8).wrapping_mul(step) });
            assert_eq!(Vec::from_iter(super::encode(&bytes)), bs58::encode(bytes).into_vec());
        }
    }

    #[test]
    fn agrees_with_the_reference_crate_after_any_number_of_zeros() {
        assert_agrees::<25>();
        assert_agrees::<37>();
    }
}
