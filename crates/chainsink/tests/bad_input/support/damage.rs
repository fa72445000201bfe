//! Ways to damage bytes that suit CBOR, Bitcoin's and Hive's binary forms, and text.

use rand::Rng;
use rand::seq::IndexedRandom;

/// Edges of the formats' integers and lengths, and what opens or ends a container.
const TOKENS: &[&[u8]] = &[
    b"\x00",
    b"\x7f",
    b"\x80",
    b"\xff",
    b"\x81",
    b"\x9f",
    b"\xa0",
    b"\xa1",
    b"\xbf",
    b"\x40",
    b"\x5f",
    b"\xf6",
    b"\xc2\x41",
    b"\xd8\x18",
    b"\xd8\x79\x81",
    b"\x82\x01\x81",
    b"\0\0\0\0\0\0\0\0",
    b"\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff\x07",
    b"\xfe\0\0\0\x40",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\x1b\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\x3b\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\x9b\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\x5a\x7f\xff\xff\xff",
    b"\x9a\x7f\xff\xff\xff",
    b"\xba\x7f\xff\xff\xff",
    b"[",
    b"{\"a\":",
    b"\"",
    b"\\",
    b"\\u0000",
    b"\\ud800",
    "é".as_bytes(),
];

const VALUES: &[&str] = &[
    "0",
    "-1",
    "0.0",
    "1e999",
    "1e-999",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "340282366920938463463374607431768211456",
    "null",
    "true",
    "[]",
    "{}",
    "\"\"",
    "\"0\"",
    "\"é\"",
];

pub fn one_of(sound: &[Vec<u8>], random: &mut impl Rng) -> Vec<u8> {
    let mut bytes = sound.choose(random).unwrap().clone();
    for _ in 0..*[1, 1, 1, 2, 4].choose(random).unwrap() {
        let start = random.random_range(0..=bytes.len());
        let (token, span) = (*TOKENS.choose(random).unwrap(), 1 << random.random_range(0..7));
        let (end, new) = match random.random_range(0..14) {
            0..3 => (start + 1, vec![bytes.get(start).unwrap_or(&0) ^ (1 << random.random_range(0..8))]),
            3 => (start + 1, vec![random.random()]),
            4 | 5 => (start + token.len(), token.to_vec()),
            6 => (start + 1, token.to_vec()),
            7 => (start, token.repeat(1 << random.random_range(0..15))),
            8 => (start + span, Vec::new()),
            9 if random.random() => (bytes.len(), Vec::new()),
            9 | 10 => {
                let other = sound.choose(random).unwrap();
                let from = random.random_range(0..=other.len());
                (start + span * random.random_range(0..2), other[from..other.len().min(from + span)].to_vec())
            }
            _ => {
                replace_value(&mut bytes, start, random);
                continue;
            }
        };
        bytes.splice(start..end.min(bytes.len()), new);
    }
    bytes
}

/// Puts an extreme in place of the next value, so that what surrounds it still parses.
fn replace_value(bytes: &mut Vec<u8>, start: usize, random: &mut impl Rng) {
    if str::from_utf8(bytes).is_ok() {
        let Some(start) = (start..bytes.len()).find(|&at| b":=".contains(&bytes[at])) else { return };
        let end = (start..bytes.len()).find(|&at| b",}\n".contains(&bytes[at])).unwrap_or(bytes.len());
        bytes.splice(start + 1..end, VALUES.choose(random).unwrap().bytes());
        return;
    }
    let mut decoder = minicbor::Decoder::new(&bytes[start..]);
    let end = start + decoder.skip().map_or(0, |()| decoder.position());
    let items: [&[u8]; 6] =
        [b"\x00", b"\x1b\xff\xff\xff\xff\xff\xff\xff\xff", b"\x20", b"\x40", b"\x80", b"\xa0"];
    bytes.splice(start..end, items.choose(random).unwrap().iter().copied());
}
