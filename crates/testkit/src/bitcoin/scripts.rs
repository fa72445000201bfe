//! Locking scripts in mainnet's mix, and input scripts of the sizes that spend them.

use bitcoin::secp256k1::PublicKey;
use bitcoin::{OutPoint, ScriptBuf, Sequence, TxIn, Witness};

use super::Flavour;
use crate::cardano::random::{Domain, Random};

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    PubkeyHash,
    ScriptHash,
    WitnessKeyHash,
    WitnessScriptHash,
    Taproot,
    Pubkey,
    LongPubkey,
    Multisig,
    Nonstandard,
}

use Kind::*;

/// Per thousand outputs, over each chain's whole history.
const BTC_MIX: [(u64, Kind); 9] = [
    (390, PubkeyHash),
    (230, ScriptHash),
    (260, WitnessKeyHash),
    (20, WitnessScriptHash),
    (90, Taproot),
    (3, Pubkey),
    (3, LongPubkey),
    (3, Multisig),
    (1, Nonstandard),
];
const BSV_MIX: [(u64, Kind); 5] =
    [(960, PubkeyHash), (5, Pubkey), (5, LongPubkey), (5, Multisig), (25, Nonstandard)];
const REUSED_SHARE: f64 = 0.55;

/// Each script is derived again from its number, so none is stored.
#[derive(Clone)]
pub struct Payees {
    seed: u64,
    flavour: Flavour,
    known: u64,
}

impl Payees {
    pub fn new(seed: u64, flavour: Flavour) -> Self {
        Self { seed, flavour, known: 0 }
    }

    /// A new payee or a known one. A few of those are very busy, as exchanges are.
    pub fn choose(&mut self, random: &mut Random) -> (Kind, Vec<u8>) {
        let number = if random.chance(REUSED_SHARE) {
            random.skewed(self.known, 4)
        } else {
            self.known += 1;
            self.known
        };
        let mut own = Random::derive(self.seed, Domain::Address, number);
        let kind = own.weighted(if self.flavour == Flavour::Btc { &BTC_MIX[..] } else { &BSV_MIX });
        (kind, kind.script(&mut own))
    }
}

impl Kind {
    fn script(self, random: &mut Random) -> Vec<u8> {
        match self {
            PubkeyHash => [&[0x76, 0xa9, 20], &noise(random, 20)[..], &[0x88, 0xac]].concat(),
            ScriptHash => [&[0xa9, 20], &noise(random, 20)[..], &[0x87]].concat(),
            WitnessKeyHash => [&[0, 20], &noise(random, 20)[..]].concat(),
            WitnessScriptHash => [&[0, 32], &noise(random, 32)[..]].concat(),
            Taproot => [&[0x51, 32], &noise(random, 32)[..]].concat(),
            Pubkey => [&[33], &key(random).serialize()[..], &[0xac]].concat(),
            LongPubkey => [&[65], &key(random).serialize_uncompressed()[..], &[0xac]].concat(),
            Multisig => {
                let [first, second] = [key(random).serialize(), key(random).serialize()];
                [&[0x51, 33], &first[..], &[33], &second, &[0x52, 0xae]].concat()
            }
            Nonstandard => [&[0x4c, 90], &noise(random, 90)[..], &[0x75, 0x51]].concat(),
        }
    }

    pub fn input(self, previous_output: OutPoint, random: &mut Random) -> TxIn {
        let (pushes, items): (&[u8], &[usize]) = match self {
            PubkeyHash => (&[71, 33], &[]),
            ScriptHash => (&[22], &[71, 33]),
            WitnessKeyHash => (&[], &[71, 33]),
            WitnessScriptHash => (&[], &[0, 71, 72, 105]),
            Taproot => (&[], &[64]),
            Pubkey | LongPubkey => (&[71], &[]),
            Multisig => (&[0, 71], &[]),
            Nonstandard => (&[], &[]),
        };
        let mut script = Vec::new();
        for &length in pushes {
            script.push(length);
            script.extend(noise(random, length.into()));
        }
        let items: Vec<_> = items.iter().map(|&length| noise(random, length)).collect();
        TxIn {
            previous_output,
            script_sig: ScriptBuf::from_bytes(script),
            sequence: random.weighted(&[(3, Sequence::MAX), (1, Sequence::ENABLE_RBF_NO_LOCKTIME)]),
            witness: Witness::from_slice(&items),
        }
    }
}

/// A script that carries so many bytes, and that no node keeps in its set.
pub fn data_carrier(flavour: Flavour, length: usize, random: &mut Random) -> Vec<u8> {
    let start: &[u8] = if flavour == Flavour::Btc { &[0x6a] } else { &[0, 0x6a] };
    let push = match u8::try_from(length) {
        Ok(short @ ..76) => vec![short],
        _ => [&[0x4e], &(length as u32).to_le_bytes()[..]].concat(),
    };
    [start, &push, &noise(random, length)].concat()
}

fn noise(random: &mut Random, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    random.fill(&mut bytes);
    bytes
}

/// A real point of the curve, since snapshots store only half of one.
fn key(random: &mut Random) -> PublicKey {
    loop {
        let mut bytes = random.bytes::<33>();
        bytes[0] = 2 + bytes[0] % 2;
        if let Ok(key) = PublicKey::from_slice(&bytes) {
            return key;
        }
    }
}
