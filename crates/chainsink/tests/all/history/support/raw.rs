//! Finds the parts of a stored block without chainsink's decoder.

use std::ops::Range;

use chainsink_testkit::cardano::{Hash32, blake2b_256};
use minicbor::Decoder;
use minicbor::data::Type;

/// The blocks of a file that has them end to end.
pub fn split(file: &[u8]) -> Vec<Vec<u8>> {
    let mut decoder = Decoder::new(file);
    let mut blocks = Vec::new();
    while decoder.position() < file.len() {
        blocks.push(file[next_item(&mut decoder)].to_vec());
    }
    blocks
}

pub fn is_byron(block: &[u8]) -> bool {
    block[1] <= 1
}

pub fn is_boundary(block: &[u8]) -> bool {
    block[1] == 0
}

/// The header, then the rest of the block's array.
pub fn parts(block: &[u8]) -> Vec<Range<usize>> {
    elements(block, &elements(block, &(0..block.len()))[1])
}

pub fn hash(block: &[u8]) -> Hash32 {
    let prefix = if is_byron(block) { &block[..2] } else { &[] };
    blake2b_256(&[prefix, &block[parts(block).remove(0)]].concat())
}

/// Each transaction without its witnesses.
pub fn tx_bodies(block: &[u8]) -> Vec<Range<usize>> {
    let body = elements(block, &parts(block)[1]);
    if is_boundary(block) {
        Vec::new()
    } else if is_byron(block) {
        elements(block, &body[0]).iter().map(|signed| elements(block, signed).remove(0)).collect()
    } else {
        body
    }
}

/// How many transactions have a feature with nothing in it to make a row of. The names are the data index's.
pub fn empty_features(block: &[u8], name: &str) -> u64 {
    let field = |map: &Range<usize>, key: u8| {
        elements(block, map)
            .chunks(2)
            .find(|entry| block[entry[0].clone()] == [key])
            .map(|entry| entry[1].clone())
    };
    let is_empty = |container: Range<usize>| elements(block, &container).is_empty();
    let section = |number: usize| elements(block, &parts(block)[number]);
    let metadata =
        |auxiliary: &Range<usize>| match Decoder::new(&block[auxiliary.clone()]).datatype().unwrap() {
            Type::Tag => field(auxiliary, 0),
            Type::Array | Type::ArrayIndef => elements(block, auxiliary).first().cloned(),
            _ => Some(auxiliary.clone()),
        };
    let count = match name {
        "collateral" => section(1).iter().filter(|body| field(body, 13).is_some_and(is_empty)).count(),
        "redeemer_txs" => {
            section(2).iter().filter(|witnesses| field(witnesses, 5).is_some_and(is_empty)).count()
        }
        "aux" => section(3).chunks(2).filter(|entry| metadata(&entry[1]).is_none_or(is_empty)).count(),
        _ => 0,
    };
    count as u64
}

/// The items of an array, or a map's keys and values in turn.
fn elements(bytes: &[u8], container: &Range<usize>) -> Vec<Range<usize>> {
    let mut decoder = Decoder::new(bytes);
    decoder.set_position(container.start);
    if decoder.datatype().unwrap() == Type::Tag {
        decoder.tag().unwrap();
    }
    let is_map = matches!(decoder.datatype().unwrap(), Type::Map | Type::MapIndef);
    if is_map { decoder.map() } else { decoder.array() }.unwrap();
    let mut elements = Vec::new();
    while decoder.position() < container.end && decoder.datatype().unwrap() != Type::Break {
        elements.push(next_item(&mut decoder));
    }
    elements
}

fn next_item(decoder: &mut Decoder<'_>) -> Range<usize> {
    let start = decoder.position();
    decoder.skip().unwrap();
    start..decoder.position()
}
