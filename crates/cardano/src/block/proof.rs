//! Checks that a block's body is the one that its header vouches for.

use super::{Era, shelley};
use crate::cbor::{Reader, Result};
use crate::hash::{Hash32, blake2b};

/// `block` is `[era, block]`. One that cannot be decoded does not match.
pub fn body_matches_header(block: &[u8]) -> bool {
    let reader = &mut Reader::new(block);
    let matches = reader.array().and_then(|_| reader.u64()).and_then(|tag| match Era::of_tag(tag) {
        // Nodes never check a boundary block's body, and nothing of it is stored.
        Ok(Era::Byron) if tag == 0 => reader.skip().map(|()| true),
        Ok(Era::Byron) => byron(reader),
        Ok(era) => segregated(reader, era),
        // Decoding has the right thing to say of a newer era.
        Err(_) => Ok(true),
    });
    matches.unwrap_or(false)
}

fn segregated(reader: &mut Reader<'_>, era: Era) -> Result<bool> {
    reader.array()?;
    let header = shelley::header(reader, era)?;
    let sections = if era < Era::Alonzo { 3 } else { 4 };
    let hashes = (0..sections).map(|_| Ok(blake2b(&[reader.raw()?]))).collect::<Result<Vec<Hash32>>>()?;
    Ok(blake2b::<32>(&[hashes.as_flattened()]) == header.body_hash)
}

/// Nodes do not check the proof of the obsolete shared seed either.
fn byron(reader: &mut Reader<'_>) -> Result<bool> {
    reader.array()?;
    let proof = &mut Reader::new(reader.raw()?);
    let (_header, _magic, _parent, _proofs) = (proof.array()?, proof.skip()?, proof.skip()?, proof.array()?);
    let of_txs = proof.record(|proof| Ok((proof.u64()?, *proof.fixed()?, *proof.fixed()?)))?;
    let (_, of_delegations, of_updates) = (proof.skip()?, *proof.fixed::<32>()?, *proof.fixed::<32>()?);

    reader.array()?;
    let txs = reader.list(|reader| reader.record(|reader| Ok((reader.raw()?, reader.raw()?))))?;
    let (_, delegations, updates) = (reader.skip()?, reader.raw()?, reader.raw()?);
    let witnesses: Vec<&[u8]> =
        [&[0x9f][..]].into_iter().chain(txs.iter().map(|tx| tx.1)).chain([&[0xff][..]]).collect();
    let leaves: Vec<Hash32> = txs.iter().map(|(tx, _)| blake2b(&[&[0], tx])).collect();
    Ok(of_txs == (txs.len() as u64, merkle_root(&leaves), blake2b::<32>(&witnesses))
        && of_delegations == blake2b(&[delegations])
        && of_updates == blake2b(&[updates]))
}

fn merkle_root(leaves: &[Hash32]) -> Hash32 {
    match leaves {
        [] => blake2b(&[]),
        [leaf] => *leaf,
        _ => {
            let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
            blake2b(&[&[1], &merkle_root(left), &merkle_root(right)])
        }
    }
}
