//! What an output's script is, and whom it pays.

use chainsink_text::{base58, bech32};

use crate::hash::double_sha256;
use crate::network::{Network, OP_RETURN};

const OP_1: u8 = 0x51;
const OP_16: u8 = 0x60;
const OP_CHECKSIG: u8 = 0xac;
const OP_CHECKMULTISIG: u8 = 0xae;

/// Returns the script's type, and appends its address if it has one.
pub fn classify(script: &[u8], network: &Network, address: &mut Vec<u8>) -> &'static str {
    match (script, &network.bech32_prefix) {
        ([0x76, 0xa9, 20, hash @ .., 0x88, OP_CHECKSIG], _) if hash.len() == 20 => {
            append_base58(network.p2pkh_prefix, hash, address);
            "p2pkh"
        }
        ([0xa9, 20, hash @ .., 0x87], _) if hash.len() == 20 => {
            append_base58(network.p2sh_prefix, hash, address);
            "p2sh"
        }
        (
            [0, length @ (20 | 32), program @ ..] | [OP_1..=OP_16, length @ 2..=40, program @ ..],
            Some(prefix),
        ) if program.len() == usize::from(*length) => {
            let version = script[0].saturating_sub(OP_1 - 1);
            bech32::append(prefix, Some(version), program, address);
            match (version, length, program) {
                (0, 20, _) => "p2wpkh",
                (0, ..) => "p2wsh",
                (1, 32, _) => "p2tr",
                (1, _, [0x4e, 0x73]) => "anchor",
                _ => "witness_unknown",
            }
        }
        ([OP_RETURN, ..], _) => "op_return",
        ([0, OP_RETURN, ..], _) if network.is_bsv() => "op_return",
        ([keys @ .., OP_CHECKSIG], _) if count_keys(keys) == Some(1) => "p2pk",
        ([needed @ OP_1..=OP_16, keys @ .., count @ OP_1..=OP_16, OP_CHECKMULTISIG], _)
            if needed <= count && count_keys(keys) == Some(usize::from(count - OP_1) + 1) =>
        {
            "multisig"
        }
        _ => "nonstandard",
    }
}

/// `None` if the script is not only pushes of public keys.
fn count_keys(mut script: &[u8]) -> Option<usize> {
    let mut count = 0;
    while let [length @ 33, 2 | 3, ..] | [length @ 65, 4 | 6 | 7, ..] = script {
        script = script.get(1 + usize::from(*length)..)?;
        count += 1;
    }
    script.is_empty().then_some(count)
}

fn append_base58(prefix: u8, hash: &[u8], address: &mut Vec<u8>) {
    let mut bytes = [prefix; 25];
    bytes[1..21].copy_from_slice(hash);
    let checksum = double_sha256(&[&bytes[..21]]);
    bytes[21..].copy_from_slice(&checksum[..4]);
    address.extend(base58::encode(&bytes));
}

/// The types and addresses of a run of outputs, worked out ahead of their rows.
#[derive(Default)]
pub struct Payees {
    /// Each output's script type, and the offset in `addresses` at which its address ends.
    types: Vec<(&'static str, usize)>,
    addresses: String,
}

impl Payees {
    pub fn of<'a>(scripts: impl Iterator<Item = &'a [u8]>, network: &Network) -> Self {
        let mut addresses = Vec::new();
        let types =
            scripts.map(|script| (classify(script, network, &mut addresses), addresses.len())).collect();
        Self { types, addresses: String::from_utf8(addresses).expect("addresses are ASCII") }
    }

    pub fn iter(&self) -> impl Iterator<Item = Payee<'_>> {
        self.types.iter().scan(0, |start, &(script_type, end)| {
            let address = &self.addresses[std::mem::replace(start, end)..end];
            Some(Payee { script_type, address: (!address.is_empty()).then_some(address) })
        })
    }
}

pub struct Payee<'a> {
    pub script_type: &'static str,
    pub address: Option<&'a str>,
}
