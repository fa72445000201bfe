//! What each generation of Core writes for `dumptxoutset`.

use bitcoin::consensus::serialize;
use bitcoin::secp256k1::PublicKey;
use bitcoin::{BlockHash, TxOut, VarInt};

use super::Record;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DumpFormat {
    /// No magic, and a 44-byte header.
    Core21,
    /// No magic, and a 40-byte header.
    Core27,
    /// Version 2: coins are grouped by txid, and the header names the network.
    Core28,
}

impl DumpFormat {
    pub const ALL: [Self; 3] = [Self::Core21, Self::Core27, Self::Core28];

    pub fn encode<'a>(
        self,
        magic: [u8; 4],
        base: BlockHash,
        records: impl Iterator<Item = &'a Record> + Clone,
    ) -> Vec<u8> {
        let coins: u64 = records.clone().map(|record| record.outputs.len() as u64).sum();
        let mut out = match self {
            Self::Core21 => serialize(&(base, coins, records.clone().count() as u32)),
            Self::Core27 => serialize(&(base, coins)),
            Self::Core28 => [b"utxo\xff", &serialize(&(2u16, magic, base, coins))[..]].concat(),
        };
        for record in records {
            if self == Self::Core28 {
                out.extend(serialize(&(record.txid, VarInt::from(record.outputs.len()))));
            }
            for (index, output) in &record.outputs {
                out.extend(match self {
                    Self::Core28 => serialize(&VarInt::from(*index)),
                    _ => serialize(&(record.txid, index)),
                });
                push_coin(&mut out, record, output);
            }
        }
        out
    }
}

fn push_coin(out: &mut Vec<u8>, record: &Record, output: &TxOut) {
    let (tag, stored) = pack_script(output.script_pubkey.as_bytes());
    for number in [record.height_code().into(), pack_amount(output.value.to_sat()), tag] {
        push_base128(out, number);
    }
    out.extend(stored);
}

fn push_base128(out: &mut Vec<u8>, mut number: u64) {
    let start = out.len();
    out.push(number as u8 & 0x7f);
    while number > 0x7f {
        number = (number >> 7) - 1;
        out.push(number as u8 | 0x80);
    }
    out[start..].reverse();
}

fn pack_amount(amount: u64) -> u64 {
    if amount == 0 {
        return 0;
    }
    let zeros = (1..=9).take_while(|&zeros| amount.is_multiple_of(10u64.pow(zeros))).last().unwrap_or(0);
    let digits = amount / 10u64.pow(zeros);
    let rest = if zeros < 9 { digits / 10 * 9 + digits % 10 } else { digits };
    1 + (rest - 1) * 10 + u64::from(zeros)
}

fn pack_script(script: &[u8]) -> (u64, &[u8]) {
    match script {
        [0x76, 0xa9, 20, hash @ .., 0x88, 0xac] if hash.len() == 20 => (0, hash),
        [0xa9, 20, hash @ .., 0x87] if hash.len() == 20 => (1, hash),
        [33, parity @ (2 | 3), x @ .., 0xac] if x.len() == 32 => ((*parity).into(), x),
        [65, key @ .., 0xac] if key.len() == 65 && key[0] == 4 && PublicKey::from_slice(key).is_ok() => {
            (4 + u64::from(key[64] & 1), &key[1..33])
        }
        _ => (6 + script.len() as u64, script),
    }
}
