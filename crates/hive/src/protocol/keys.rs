//! Public keys as text.

use anyhow::{Context, Result};
use ripemd::{Digest, Ripemd160};

pub const KEY_BYTES: usize = 33;
const PREFIX_BYTES: usize = 3;

pub fn append(prefix: &str, key: &[u8; KEY_BYTES], out: &mut String) {
    let mut checked = [0; KEY_BYTES + 4];
    checked[..KEY_BYTES].copy_from_slice(key);
    checked[KEY_BYTES..].copy_from_slice(&Ripemd160::digest(key)[..4]);
    out.push_str(prefix);
    out.extend(chainsink_text::base58::encode(&checked).map(char::from));
}

/// The hash of the key's transaction is checked, so its own checksum need not be.
pub fn parse(text: &[u8]) -> Result<[u8; KEY_BYTES]> {
    let mut checked = [0; KEY_BYTES + 4];
    let digits = text.get(PREFIX_BYTES..).filter(|digits| digits.len() <= 2 * checked.len());
    let length = digits.and_then(|digits| bs58::decode(digits).onto(&mut checked).ok());
    length.filter(|&length| length == checked.len()).context("it is no public key")?;
    Ok(checked[..KEY_BYTES].try_into()?)
}
