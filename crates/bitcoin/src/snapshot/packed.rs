//! Bitcoin Core's packed numbers, amounts and scripts.

use anyhow::{Error, Result};
use num_bigint::BigUint;

use super::fault::damaged;
use super::input::FieldReader;

/// Tags below this stand for common scripts, and the others for a length.
const TEMPLATES: u64 = 6;
/// Core keeps no coin with a longer script.
const LONGEST_SCRIPT: u64 = 10_000;

pub fn impossible(what: &str, input: &FieldReader) -> Error {
    damaged(format!("it has an impossible {what} before byte {}", input.offset()))
}

pub fn compact_size(input: &mut FieldReader) -> Result<u64> {
    Ok(match input.array()? {
        [0xfd] => u16::from_le_bytes(input.array()?).into(),
        [0xfe] => input.u32()?.into(),
        [0xff] => input.u64()?,
        [small] => small.into(),
    })
}

/// Seven bits to a byte, highest first, with one added at each further byte so that no number has two forms.
pub fn number(input: &mut FieldReader) -> Result<u64> {
    let mut number = 0u128;
    loop {
        let [byte] = input.array()?;
        number = (number << 7 | u128::from(byte & 0x7f)) + u128::from(byte >> 7);
        let fitting = u64::try_from(number).map_err(|_| impossible("number", input))?;
        if byte < 0x80 {
            return Ok(fitting);
        }
    }
}

pub fn amount(input: &mut FieldReader) -> Result<u64> {
    let Some(packed) = number(input)?.checked_sub(1) else { return Ok(0) };
    let (zeros, rest) = (packed % 10, packed / 10);
    let digits = if zeros < 9 { rest / 9 * 10 + rest % 9 + 1 } else { rest + 1 };
    digits.checked_mul(10u64.pow(zeros as u32)).ok_or_else(|| impossible("amount", input))
}

/// Appends the script to what `room_for` gives for its length.
pub fn script<'a>(input: &mut FieldReader, room_for: impl FnOnce(u32) -> &'a mut Vec<u8>) -> Result<()> {
    let parts: &[&[u8]] = match number(input)? {
        0 => &[&[0x76, 0xa9, 20], &input.array::<20>()?, &[0x88, 0xac]],
        1 => &[&[0xa9, 20], &input.array::<20>()?, &[0x87]],
        tag @ (2 | 3) => &[&[33, tag as u8], &input.array::<32>()?, &[0xac]],
        tag @ (4 | 5) => &[
            &[65, 4],
            &whole_key(input.array()?, tag == 5).ok_or_else(|| impossible("public key", input))?,
            &[0xac],
        ],
        tag if tag - TEMPLATES > LONGEST_SCRIPT => return Err(impossible("script length", input)),
        tag => return input.append(tag - TEMPLATES, room_for((tag - TEMPLATES) as u32)),
    };
    let out = room_for(parts.iter().map(|part| part.len() as u32).sum());
    parts.iter().for_each(|part| out.extend_from_slice(part));
    Ok(())
}

/// Both coordinates of the point of secp256k1 that has this x. `None` if there is none.
fn whole_key(x_bytes: [u8; 32], y_is_odd: bool) -> Option<[u8; 64]> {
    let prime = (BigUint::from(1u8) << 256u32) - (1u64 << 32) - 977u32;
    let x = BigUint::from_bytes_be(&x_bytes);
    let square = (x.pow(3) + 7u8) % &prime;
    let root = square.modpow(&((&prime + 1u8) >> 2), &prime);
    if x >= prime || root.pow(2) % &prime != square {
        return None;
    }
    let y = if root.bit(0) == y_is_odd { root } else { prime - root }.to_bytes_be();
    let mut key = [0; 64];
    key[..32].copy_from_slice(&x_bytes);
    key[64 - y.len()..].copy_from_slice(&y);
    Some(key)
}
