//! Base58 for the 25 bytes of a Bitcoin address. The `bs58` crate works a digit at a time, and this five.

const ALPHABET: &[u8; 58] = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const FIVE_DIGITS: u64 = 58u64.pow(5);

pub fn append(bytes: &[u8; 25], text: &mut Vec<u8>) {
    let mut limbs = [u32::from(bytes[0]); 7];
    limbs[1..]
        .iter_mut()
        .zip(bytes[1..].as_chunks().0)
        .for_each(|(limb, four)| *limb = u32::from_be_bytes(*four));
    let mut digits = [0u8; 35];
    for five in digits.rchunks_exact_mut(5) {
        let mut rest = 0;
        for limb in &mut limbs {
            let value = rest << 32 | u64::from(*limb);
            (*limb, rest) = ((value / FIVE_DIGITS) as u32, value % FIVE_DIGITS);
        }
        five.iter_mut().rev().for_each(|digit| (*digit, rest) = ((rest % 58) as u8, rest / 58));
    }
    // Each leading zero byte keeps one zero digit.
    let zeros = |all: &[u8]| all.iter().take_while(|&&each| each == 0).count();
    text.extend(digits[zeros(&digits) - zeros(bytes)..].iter().map(|&digit| ALPHABET[usize::from(digit)]));
}

#[cfg(test)]
mod tests {
    #[test]
    fn agrees_with_the_reference_crate_after_any_number_of_zeros() {
        for (zeros, step) in (0..=25).flat_map(|zeros| [(zeros, 0u8), (zeros, 151)]) {
            let bytes = std::array::from_fn(|at| if at < zeros { 0 } else { !(at as u8).wrapping_mul(step) });
            let mut text = Vec::new();
            super::append(&bytes, &mut text);
            assert_eq!(text, bs58::encode(bytes).into_vec());
        }
    }
}
