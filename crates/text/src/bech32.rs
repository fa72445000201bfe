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
const fn step(checksum: u32, value: u8) -> u32 {
    ((checksum & 0x1ff_ffff) << 5) ^ value as u32 ^ FEEDBACK[(checksum >> 25) as usize & 31]
}

/// The same for the top ten bits, which halves the chain of dependent look-ups.
static PAIR_FEEDBACK: [u32; 1024] = {
    let mut table = [0; 1024];
    let mut top = 0;
    while top < 1024 {
        table[top] = step(step((top as u32) << 20, 0), 0);
        top += 1;
    }
    table
};

/// What BIP 350 changes.
const BECH32M: u32 = 0x2bc8_30a3;

pub fn encode(prefix: &str, data: &[u8]) -> String {
    let mut text = Vec::with_capacity(prefix.len() + 1 + data.len().div_ceil(5) * 8 + 14);
    append(prefix, None, data, &mut text);
    String::from_utf8(text).expect("the alphabet is ASCII")
}

/// With a `witness_version`, it is a segregated witness address.
pub fn append(prefix: &str, witness_version: Option<u8>, data: &[u8], text: &mut Vec<u8>) {
    text.extend_from_slice(prefix.as_bytes());
    text.push(b'1');
    let start = text.len();
    text.extend(witness_version);
    let end = text.len() + (data.len() * 8).div_ceil(5);
    let values_of = |group: [u8; 5]| {
        let bits = group.iter().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        std::array::from_fn::<u8, 8, _>(|place| (bits >> (35 - 5 * place)) as u8 & 31)
    };
    let (groups, tail) = data.as_chunks();
    groups.iter().for_each(|&group| text.extend_from_slice(&values_of(group)));
    text.extend_from_slice(&values_of(std::array::from_fn(|at| tail.get(at).copied().unwrap_or(0))));
    text.truncate(end);
    text.extend_from_slice(&[0; 6]);

    let checksum = prefix.bytes().fold(1, |checksum, byte| step(checksum, byte >> 5));
    let checksum = prefix.bytes().fold(step(checksum, 0), |checksum, byte| step(checksum, byte & 31));
    let (pairs, odd) = text[start..].as_chunks();
    let checksum = pairs.iter().fold(checksum, |checksum, &[high, low]| {
        ((checksum & 0xf_ffff) << 10 | u32::from(high) << 5 | u32::from(low))
            ^ PAIR_FEEDBACK[(checksum >> 20) as usize & 1023]
    });
    let checksum =
        odd.iter().copied().fold(checksum, step) ^ if witness_version > Some(0) { BECH32M } else { 1 };
    text.iter_mut().rev().zip(0..6).for_each(|(value, place)| *value = (checksum >> (5 * place)) as u8);
    text[start..].iter_mut().for_each(|value| *value = ALPHABET[usize::from(*value & 31)]);
}

#[cfg(test)]
mod tests {
    use ::bech32::{Bech32, Hrp};

    #[test]
    fn witness_addresses_agree_with_the_reference_crate() {
        for (version, length) in [(0, 20), (0, 32), (1, 32), (1, 2), (16, 40)] {
            let (program, mut text) = ((1..=length).collect::<Vec<u8>>(), b"kept ".to_vec());
            super::append("bc", Some(version), &program, &mut text);
            let expected = ::bech32::segwit::encode(::bech32::hrp::BC, version.try_into().unwrap(), &program);
            assert_eq!(String::from_utf8(text).unwrap(), format!("kept {}", expected.unwrap()));
        }
    }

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
