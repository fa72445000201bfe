//! The figures that Core's `gettxoutsetinfo` gives for a set.

use std::collections::BTreeMap;

use bitcoin::consensus::serialize;
use bitcoin::hashes::{Hash, sha256, sha256d};
use num_bigint::BigUint;
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha20Rng;

use super::Record;

const COIN: u64 = 100_000_000;
const MUHASH_BYTES: usize = 384;

/// As Core names and prints them. The records must be in the order of their txids' bytes.
pub fn figures<'a>(records: impl Iterator<Item = &'a Record> + Clone) -> BTreeMap<&'static str, String> {
    let outputs = || records.clone().flat_map(|record| &record.outputs).map(|(_, output)| output);
    let coins: Vec<Vec<u8>> = records.clone().flat_map(hashed_forms).collect();
    let amount: u64 = outputs().map(|output| output.value.to_sat()).sum();
    BTreeMap::from([
        ("txouts", coins.len().to_string()),
        ("transactions", records.clone().count().to_string()),
        ("total_amount", format!("{}.{:08}", amount / COIN, amount % COIN)),
        ("bogosize", outputs().map(|output| 50 + output.script_pubkey.len()).sum::<usize>().to_string()),
        ("hash_serialized_3", sha256d::Hash::hash(&coins.concat()).to_string()),
        ("muhash", muhash_of(&coins.iter().fold(1u8.into(), |product, coin| times(product, coin)))),
    ])
}

fn hashed_forms(record: &Record) -> impl Iterator<Item = Vec<u8>> {
    record
        .outputs
        .iter()
        .map(|(index, output)| serialize(&(record.txid, index, record.height_code(), output)))
}

fn modulus() -> BigUint {
    (BigUint::from(1u8) << (8 * MUHASH_BYTES)) - 1_103_717u32
}

fn times(product: BigUint, element: &[u8]) -> BigUint {
    let mut stream = [0; MUHASH_BYTES];
    ChaCha20Rng::from_seed(sha256::Hash::hash(element).to_byte_array()).fill_bytes(&mut stream);
    product * BigUint::from_bytes_le(&stream) % modulus()
}

fn muhash_of(product: &BigUint) -> String {
    let mut bytes = product.to_bytes_le();
    bytes.resize(MUHASH_BYTES, 0);
    let mut digest = sha256::Hash::hash(&bytes).to_byte_array();
    digest.reverse();
    hex::encode(digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn muhash_gives_cores_published_vector() {
        let element = |first: u8| [&[first], &[0; 31][..]].concat();
        let removed = times(1u8.into(), &element(2)).modinv(&modulus()).unwrap();
        let product = times(times(removed, &element(0)), &element(1));
        assert_eq!(muhash_of(&product), "10d312b100cbd32ada024a6646e40d3482fcff103668d2625f10002a607d5863");
    }
}
