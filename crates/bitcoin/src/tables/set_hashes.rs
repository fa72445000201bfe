//! The totals and hashes of the UTXO set, as Bitcoin Core's `gettxoutsetinfo` gives them.

use anyhow::{Result, bail};
use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher};
use chainsink_engine::Point;
use chainsink_postgres::{Summary, Summing};
use itertools::Itertools;
use num_bigint::BigUint;
use sha2::{Digest, Sha256};

use crate::hash::{Hash, reversed, to_hex};
use crate::wire::write_compact_size;

pub const SUMMARY: Summary = Summary { query, start: |tip| Box::new(SetHashes::new(tip)) };

const SATOSHIS: u128 = 100_000_000;
const BOGO_BYTES: u64 = 50;

/// Core goes by txids in digest order, and only PostgreSQL 18 can reverse bytes.
fn query() -> String {
    let digest_order = (1..=32).rev().map(|index| format!("substr(txid, {index}, 1)")).join(" || ");
    format!(
        "SELECT txid, index, 2 * height::bigint + coinbase::int, value, script FROM utxo ORDER BY {digest_order}, index"
    )
}

#[derive(Default)]
struct SetHashes {
    last_txid: Option<Hash>,
    transactions: u64,
    txouts: u64,
    amount: u128,
    bogosize: u64,
    /// `hash_serialized_2`, which Core gives up to version 25.
    version_2: Sha256,
    version_3: Sha256,
    muhash: MuHash,
    coin: Vec<u8>,
}

impl SetHashes {
    fn new(tip: Point) -> Self {
        Self { version_2: Sha256::new_with_prefix(reversed(&tip.hash)), ..Self::default() }
    }

    fn end_transaction(&mut self) {
        if self.last_txid.is_some() {
            self.add_number(0);
        }
    }

    /// Hashes a number in Core's base 128, where each further digit adds one.
    fn add_number(&mut self, number: u64) {
        let digits = std::iter::successors(Some(number), |rest| (rest >> 7).checked_sub(1));
        let bytes = digits.enumerate().map(|(index, rest)| rest as u8 & 0x7f | u8::from(index > 0) << 7);
        self.version_2.update(bytes.collect_vec().into_iter().rev().collect_vec());
    }
}

impl Summing for SetHashes {
    fn add(&mut self, row: &[&[u8]]) -> Result<()> {
        let &[txid, index, code, value, script] = row else { bail!("the view utxo has changed") };
        let (txid, index) = (reversed(txid.try_into()?), u32::from_be_bytes(index.try_into()?));
        let (code, value) = (u64::from_be_bytes(code.try_into()?), u64::from_be_bytes(value.try_into()?));
        self.coin.clear();
        for field in [&txid[..], &index.to_le_bytes(), &(code as u32).to_le_bytes(), &value.to_le_bytes()] {
            self.coin.extend_from_slice(field);
        }
        let script_start = self.coin.len();
        write_compact_size(script.len() as u64, &mut self.coin);
        self.coin.extend_from_slice(script);
        self.version_3.update(&self.coin);
        self.muhash.add(&self.coin);

        if self.last_txid != Some(txid) {
            self.end_transaction();
            self.last_txid = Some(txid);
            self.transactions += 1;
            self.version_2.update(txid);
            // Core meant the height and flag here, and hashed only whether either is set.
            self.add_number((code > 0).into());
        }
        self.add_number(u64::from(index) + 1);
        self.version_2.update(&self.coin[script_start..]);
        self.add_number(value);

        self.txouts += 1;
        self.amount += u128::from(value);
        self.bogosize += BOGO_BYTES + script.len() as u64;
        Ok(())
    }

    fn facts(mut self: Box<Self>) -> Vec<(&'static str, String)> {
        self.end_transaction();
        let twice = |hasher: Sha256| to_hex(&Sha256::digest(hasher.finalize()).into());
        vec![
            ("txouts", self.txouts.to_string()),
            ("transactions", self.transactions.to_string()),
            ("total_amount", format!("{}.{:08}", self.amount / SATOSHIS, self.amount % SATOSHIS)),
            ("bogosize", self.bogosize.to_string()),
            ("hash_serialized_2", twice(self.version_2)),
            ("hash_serialized_3", twice(self.version_3)),
            ("muhash", to_hex(&self.muhash.finish())),
        ]
    }
}

/// A product modulo the prime 2^3072 - 1103717.
struct MuHash(BigUint);

impl MuHash {
    const BYTES: usize = 384;
    const BELOW_POWER: u32 = 1_103_717;

    fn prime() -> BigUint {
        (BigUint::from(1u8) << (8 * Self::BYTES)) - Self::BELOW_POWER
    }

    fn number(element: &[u8]) -> BigUint {
        let (key, mut stream): (Hash, _) = (Sha256::digest(element).into(), [0; Self::BYTES]);
        ChaCha20::new(&key.into(), &[0; 12].into()).apply_keystream(&mut stream);
        BigUint::from_bytes_le(&stream)
    }

    fn add(&mut self, element: &[u8]) {
        self.0 *= Self::number(element);
        // Folding the high half down is far quicker than dividing.
        while self.0.bits() > 8 * Self::BYTES as u64 {
            let high = &self.0 >> (8 * Self::BYTES);
            self.0 -= &high << (8 * Self::BYTES);
            self.0 += high * Self::BELOW_POWER;
        }
    }

    fn finish(self) -> Hash {
        let mut bytes = (self.0 % Self::prime()).to_bytes_le();
        bytes.resize(Self::BYTES, 0);
        Sha256::digest(bytes).into()
    }
}

impl Default for MuHash {
    fn default() -> Self {
        Self(1u8.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn muhash_gives_the_published_vector() {
        let element = |first: u8| std::array::from_fn::<u8, 32, _>(|at| if at == 0 { first } else { 0 });
        let mut without_two = MuHash(MuHash::number(&element(2)).modinv(&MuHash::prime()).unwrap());
        without_two.add(&element(0));
        without_two.add(&element(1));
        assert_eq!(
            to_hex(&without_two.finish()),
            "10d312b100cbd32ada024a6646e40d3482fcff103668d2625f10002a607d5863"
        );
    }
}
