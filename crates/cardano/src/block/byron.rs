//! Byron's blocks, transactions and addresses.

use itertools::Itertools;
use minicbor::data::Tag;
use sha3::{Digest, Sha3_256};

use super::{Address, Block, Detail, Era, Input, Output, Parts, Producer, StakeReference, Tx, TxBytes};
use crate::cbor::{self, EncodeError, Encoder, Reader, Result};
use crate::hash::{Hash32, blake2b};

const ENCODED_CBOR: Tag = Tag::new(24);
const REDEEM: u64 = 2;

/// A block's hash covers its header behind the block's kind.
fn header_hash(kind: u8, header: &[u8]) -> Hash32 {
    blake2b(&[&[0x82, kind], header])
}

/// A block with nothing but its header's fields.
pub fn boundary_header<'a>(reader: &mut Reader<'a>, epoch_slots: u64) -> Result<Block<'a>> {
    let ((parent, (epoch, height)), bytes) = reader.spanned(|reader| {
        reader.record(|reader| {
            let (_magic, parent, _proof) = (reader.skip()?, reader.fixed()?, reader.skip()?);
            let position =
                reader.record(|reader| Ok((reader.u64()?, reader.record(|reader| reader.u64())?)))?;
            reader.skip()?;
            Ok((parent, position))
        })
    })?;
    Ok(Block {
        era: Era::Byron,
        hash: header_hash(0, bytes),
        parent: Some(*parent),
        height,
        slot: epoch.saturating_mul(epoch_slots),
        size: 0,
        protocol: (0, 0),
        producer: Producer::Boundary,
        txs: Vec::new(),
    })
}

/// A block with nothing but its header's fields.
pub fn header<'a>(reader: &mut Reader<'a>, epoch_slots: u64) -> Result<Block<'a>> {
    let ((parent, (slot, key, height), protocol), bytes) = reader.spanned(|reader| {
        reader.record(|reader| {
            let (_magic, parent, _proof) = (reader.skip()?, reader.fixed()?, reader.skip()?);
            let consensus = reader.record(|reader| {
                let (epoch, slot) = reader.record(|reader| Ok((reader.u64()?, reader.u64()?)))?;
                let (key, height) = (reader.fixed::<64>()?, reader.record(|reader| reader.u64())?);
                reader.skip()?;
                Ok((epoch.saturating_mul(epoch_slots).saturating_add(slot), key, height))
            })?;
            let protocol = reader.record(|reader| {
                let (major, minor, _) =
                    reader.record(|reader| Ok((reader.u64()?, reader.u64()?, reader.u64()?)))?;
                (0..3).try_for_each(|_| reader.skip())?;
                Ok((major, minor))
            })?;
            Ok((parent, consensus, protocol))
        })
    })?;
    // cardano-db-sync names a leader by the start of this hash, which the ledger itself never uses.
    let key_hash: Hash32 = blake2b(&[&key[..32]]);
    Ok(Block {
        era: Era::Byron,
        hash: header_hash(1, bytes),
        parent: Some(*parent),
        height,
        slot,
        size: 0,
        protocol,
        producer: Producer::Byron { genesis_key: std::array::from_fn(|at| key_hash[at]) },
        txs: Vec::new(),
    })
}

pub fn boundary_block<'a>(reader: &mut Reader<'a>, epoch_slots: u64) -> Result<Block<'a>> {
    whole_block(reader, |reader| {
        let block = boundary_header(reader, epoch_slots)?;
        reader.skip()?;
        Ok(block)
    })
}

pub fn block<'a>(reader: &mut Reader<'a>, epoch_slots: u64, parts: Parts<'_>) -> Result<Block<'a>> {
    whole_block(reader, |reader| {
        let block = header(reader, epoch_slots)?;
        reader.record(|reader| {
            let txs = reader
                .transactions(|reader| reader.record(|reader| Ok((tx(reader, parts)?, reader.skip()?).0)))?;
            (0..3).try_for_each(|_| reader.skip())?;
            Ok(Block { txs, ..block })
        })
    })
}

fn whole_block<'a>(
    reader: &mut Reader<'a>,
    header_and_body: impl FnOnce(&mut Reader<'a>) -> Result<Block<'a>>,
) -> Result<Block<'a>> {
    let (block, bytes) =
        reader.spanned(|reader| reader.record(|reader| Ok((header_and_body(reader)?, reader.skip()?).0)))?;
    Ok(Block { size: bytes.len() as u64, ..block })
}

fn tx<'a>(reader: &mut Reader<'a>, parts: Parts<'_>) -> Result<Tx<'a>> {
    let (inputs, outputs, attributes) = reader.record(|reader| {
        let inputs = reader.list(|reader| {
            reader.record(|reader| Input::decode(&mut Reader::new((reader.u64()?, reader.embedded()?).1)))
        })?;
        let outputs =
            reader.list(|reader| reader.record(|reader| Ok((canonical_address(reader)?, reader.u64()?))))?;
        Ok((inputs, outputs, reader.raw()?))
    })?;
    // The ledger names a Byron transaction by its own encoding of it, not by the bytes in the block.
    let bytes = cbor::encode(|out| {
        out.array(3)?.begin_array()?;
        for input in &inputs {
            let inner = cbor::encode(|out| out.array(2)?.bytes(&input.tx)?.u64(input.index));
            out.array(2)?.u8(0)?.tag(ENCODED_CBOR)?.bytes(&inner)?;
        }
        out.end()?.begin_array()?;
        for (address, coin) in &outputs {
            out.array(2)?.writer_mut().extend(address);
            out.u64(*coin)?;
        }
        out.end()?.writer_mut().extend(attributes);
        Ok(out)
    });
    // The ledger takes the inputs as a set, so one that is listed twice is spent once. The hash covers both.
    let inputs = if inputs.len() > 1 { inputs.into_iter().unique().collect() } else { inputs };
    let output_count = outputs.len() as u64;
    let outputs = if parts.detail == Detail::Full { &outputs[..] } else { &[] };
    let outputs = outputs
        .iter()
        .map(|(address, coin)| Output::plain(Address::byron(address, parts.addresses), *coin))
        .collect();
    Ok(Tx {
        hash: blake2b(&[&bytes]),
        bytes: TxBytes::Byron(bytes),
        inputs,
        outputs,
        output_count,
        ..Tx::default()
    })
}

/// An address as the ledger would encode it again.
pub fn canonical_address(reader: &mut Reader<'_>) -> Result<Vec<u8>> {
    let (payload, _checksum) = reader.record(|reader| Ok((reader.embedded()?, reader.u64()?)))?;
    let (root, attributes, kind) = Reader::new(payload).record(|reader| {
        Ok((reader.bytes()?, reader.sorted_map(|reader| Ok((reader.u8()?, reader.bytes()?)))?, reader.u64()?))
    })?;
    Ok(address(root, &attributes, kind))
}

fn address(root: &[u8], attributes: &[(u8, &[u8])], kind: u64) -> Vec<u8> {
    let payload = cbor::encode(|out| write_attributes(out.array(3)?.bytes(root)?, attributes)?.u64(kind));
    cbor::encode(|out| out.array(2)?.tag(ENCODED_CBOR)?.bytes(&payload)?.u32(crc32fast::hash(&payload)))
}

fn write_attributes<'e>(
    out: &'e mut Encoder,
    attributes: &[(u8, &[u8])],
) -> std::result::Result<&'e mut Encoder, EncodeError> {
    attributes
        .iter()
        .try_fold(out.map(attributes.len() as u64)?, |out, (key, value)| out.u8(*key)?.bytes(value))
}

/// Takes a canonical address, whose payload ends with its kind.
pub fn stake_of(address: &[u8]) -> StakeReference {
    let mut reader = Reader::new(address);
    match reader.array().and_then(|_| reader.embedded()) {
        Ok([.., kind]) if u64::from(*kind) == REDEEM => StakeReference::Unredeemed,
        _ => StakeReference::None,
    }
}

/// The address from which the holder of a pre-sale key redeems it. Only test networks have a magic.
pub fn redeem_address(key: &[u8], magic: Option<u32>) -> Vec<u8> {
    const MAGIC_ATTRIBUTE: u8 = 2;
    let magic = magic.map(|magic| cbor::encode(|out| out.u32(magic)));
    let attributes: Vec<_> = magic.iter().map(|magic| (MAGIC_ATTRIBUTE, &magic[..])).collect();
    let spending = cbor::encode(|out| {
        write_attributes(out.array(3)?.u64(REDEEM)?.array(2)?.u64(REDEEM)?.bytes(key)?, &attributes)
    });
    address(&blake2b::<28>(&[&Sha3_256::digest(spending)]), &attributes, REDEEM)
}
