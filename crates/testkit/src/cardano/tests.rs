use std::collections::BTreeSet;
use std::fs;

use minicbor::Decoder;

use super::*;

/// The encoded items of the definite array that `bytes` starts with.
fn items(bytes: &[u8]) -> Vec<&[u8]> {
    let mut decoder = Decoder::new(bytes);
    let length = decoder.array().unwrap().unwrap();
    let mut next = || {
        let start = decoder.position();
        decoder.skip().unwrap();
        &bytes[start..decoder.position()]
    };
    (0..length).map(|_| next()).collect()
}

fn block_parts(block: &Block) -> Vec<&[u8]> {
    items(items(&block.bytes)[1])
}

fn byte_string(cbor: &[u8]) -> &[u8] {
    Decoder::new(cbor).bytes().unwrap()
}

fn every_kind_of_chain(transactions: u64) -> impl Iterator<Item = ChainSpec> {
    [Start::Byron, Start::Devnet].into_iter().flat_map(move |start| {
        [Shape::Mainnet, Shape::ManyKeys].map(|shape| ChainSpec {
            start,
            shape,
            ..ChainSpec::new(5, transactions)
        })
    })
}

#[test]
fn the_seed_decides_the_bytes() {
    let chain = |seed| Chain::new(&ChainSpec::new(seed, 500));
    assert!(chain(1).eq(chain(1)));
    assert!(chain(1).ne(chain(2)));
}

#[test]
fn even_a_small_chain_has_transactions_in_every_era() {
    let mut chain = Chain::new(&ChainSpec::new(1, 200));
    let at_genesis = chain.totals().rows["tx"];
    let (mut eras, mut before) = (BTreeSet::new(), at_genesis);
    while let Some(block) = chain.next() {
        if chain.totals().rows["tx"] > before {
            eras.insert(block.era);
        }
        before = chain.totals().rows["tx"];
    }
    assert_eq!(eras, Era::ALL.into());
    assert_eq!(before - at_genesis, 200);
}

#[test]
fn each_header_names_its_parent_and_its_body() {
    let blocks: Vec<_> = Chain::new(&ChainSpec::new(3, 500)).collect();
    for [parent, block] in blocks.array_windows() {
        assert_eq!(block.height, parent.height + u64::from(!block.is_boundary));
        let parts = block_parts(block);
        if block.era == Era::Byron {
            assert_eq!(byte_string(items(parts[0])[1]), parent.hash);
            continue;
        }
        let header = items(items(parts[0])[0]);
        let body_hashes: Vec<u8> = parts[1..].iter().flat_map(|segment| blake2b_256(segment)).collect();
        let body_hash = header[if block.era >= Era::Babbage { 7 } else { 8 }];
        assert_eq!(byte_string(header[2]), parent.hash);
        assert_eq!(byte_string(body_hash), blake2b_256(&body_hashes));
        assert_eq!(block.hash, blake2b_256(parts[0]));
    }
}

#[test]
fn the_indexes_lead_to_every_block() {
    let (spec, folder) = (ChainSpec::new(4, 300), tempfile::tempdir().unwrap());
    let generated = generate(&spec, folder.path()).unwrap();
    let chain = Chain::new(&spec);
    let slots_per_chunk = chain.network().byron_epoch_length();
    for block in chain {
        let stem = generated.db.join(format!("immutable/{:05}", block.slot / slots_per_chunk));
        let [chunk, primary, secondary] = ["chunk", "primary", "secondary"]
            .map(|extension| fs::read(stem.with_extension(extension)).unwrap());
        let position = if block.is_boundary { 0 } else { block.slot % slots_per_chunk + 1 };
        let entry = &secondary[u32::from_be_bytes(primary[1..].as_chunks().0[position as usize]) as usize..];
        let offset = u64::from_be_bytes(entry.as_chunks().0[0]) as usize;
        assert!(chunk[offset..].starts_with(&block.bytes));
        assert_eq!(entry[12..16], crc32fast::hash(&block.bytes).to_be_bytes());
        assert_eq!(entry[16..48], block.hash);
    }
}

#[test]
fn the_writer_refuses_a_slot_that_goes_back() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = ImmutableWriter::create(folder.path(), 10).unwrap();
    let block = |slot| BlockPlan::new(Era::Conway, None, slot).forge(&Network::devnet(Vec::new()), &[]);
    writer.append(&block(150)).unwrap();
    assert!(writer.append(&block(150)).is_err());
    assert!(writer.append(&block(99)).is_err());
}

#[test]
fn no_lovelace_is_made_or_lost() {
    for spec in every_kind_of_chain(3_000) {
        let mut chain = Chain::new(&spec);
        let supply = chain.totals().unspent_lovelace;
        chain.by_ref().for_each(drop);
        let totals = chain.totals();
        let accounted = totals.unspent_lovelace + totals.fees + totals.donations;
        assert_eq!(
            accounted.checked_add_signed(totals.net_deposits),
            Some(supply + totals.withdrawn),
            "{spec:?}"
        );
    }
}

#[test]
fn a_fork_parts_from_the_same_parent() {
    let mut chain = Chain::new(&ChainSpec::new(6, 500));
    let parent = chain.nth(300).unwrap();
    let rivals = [chain.fork(1).next().unwrap(), chain.next().unwrap()];
    assert_ne!(rivals[0].hash, rivals[1].hash);
    for rival in &rivals {
        assert_eq!(byte_string(items(items(block_parts(rival)[0])[0])[2]), parent.hash);
    }
}
