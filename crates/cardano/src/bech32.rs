//! Bech32 without a length limit. Every output needs it, and the `bech32` crate is several times slower.

const ALPHABET: &[u8; 32] = b"qpzry9x8gf2tvdw0s3jn54khce6mua7l";

/// What each value of the checksum's top five bits adds to it (BIP 173).
const FEEDBACK: [u32; 32] = {
    const GENERATOR: [u32; 5] = [0x3b6a_57b2, 0x2650_8e6d, 0x1ea1_19fa, 0x3d42_33dd, 0x2a14_62b3];
    let mut table = [0; 32];
    let mut top = 1usize;
    while top < 32 {
        table[top] = table[top & (top - 1)] ^ GENERATOR[top.trailing_zeros() as usize];
        top += 1;
    }
    table
};

#[inline]
fn step(checksum: u32, value: u8) -> u32 {
    ((checksum & 0x1ff_ffff) << 5) ^ u32::from(value) ^ FEEDBACK[(checksum >> 25) as usize & 31]
}

pub fn encode(prefix: &str, data: &[u8]) -> String {
    let mut text = String::with_capacity(prefix.len() + 1 + (data.len() * 8).div_ceil(5) + 6);
    text.push_str(prefix);
    text.push('1');
    let mut push = |value: u8| text.push(char::from(ALPHABET[usize::from(value & 31)] & 0x7f));

    let expanded =
        prefix.bytes().map(|byte| byte >> 5).chain([0]).chain(prefix.bytes().map(|byte| byte & 31));
    let mut checksum = expanded.fold(1, step);
    for group in data.chunks(5) {
        let bits =
            group.iter().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte)) << (8 * (5 - group.len()));
        for place in 0..(group.len() * 8).div_ceil(5) {
            let value = (bits >> (35 - 5 * place)) as u8 & 31;
            checksum = step(checksum, value);
            push(value);
        }
    }
    let checksum = [0; 6].into_iter().fold(checksum, step) ^ 1;
    (0..6).for_each(|place| push((checksum >> (25 - 5 * place)) as u8));
    text
}

#[cfg(test)]
mod tests {
    use ::bech32::{Bech32, Hrp};

    #[test]
    fn agrees_with_the_reference_crate_at_every_length() {
        let data: Vec<u8> = (0..120u8).map(|at| at.wrapping_mul(151).wrapping_add(7)).collect();
        for length in 0..data.len() {
            let expected =
                ::bech32::encode::<Bech32>(Hrp::parse("addr_test").unwrap(), &data[..length]).unwrap();
            assert_eq!(super::encode("addr_test", &data[..length]), expected);
        }
    }
}
