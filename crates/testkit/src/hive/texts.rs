//! What people write: names, prose, and now and then something that breaks careless readers.

use super::Value;
use crate::cardano::random::Random;

const WORDS: [&str; 24] = [
    "the",
    "of",
    "and",
    "hive",
    "garden",
    "photo",
    "today",
    "market",
    "journey",
    "with",
    "my",
    "first",
    "recipe",
    "thanks",
    "for",
    "sharing",
    "contest",
    "river",
    "weekly",
    "report",
    "a",
    "community",
    "music",
    "morning",
];

/// Those before the first NUL are text that PostgreSQL takes as it is.
const ODD: [&[u8]; 10] = [
    "café, 蜂巢 and 🐝".as_bytes(),
    b"'); DROP TABLE operations; --",
    b"a \"quote\", a back\\slash and \\u0000 spelt out",
    b"\t\r\n\\.\n\x01\x1f\x7f",
    "<script>alert(1)</script>\u{2028}\u{fffd}".as_bytes(),
    b"before\0after",
    b"\0",
    b"latin-1 caf\xe9",
    b"cut short \xf0\x9f\x90",
    b"a lone surrogate \xed\xa0\x80 and \xc0\x80",
];

/// Different for each number, and in no order.
pub fn account_name(random: &mut Random, number: usize) -> String {
    let separator = ["", "-", ".x"][random.index(3)];
    format!("{:.6}{separator}{number}", WORDS[random.index(WORDS.len())])
}

pub fn permlink(random: &mut Random) -> String {
    let words = random.between(2, 6);
    format!("{}-{:x}", prose(random, words).replace(' ', "-"), random.below(1 << 24))
}

pub fn prose(random: &mut Random, words: u64) -> String {
    (0..words).map(|_| WORDS[random.index(WORDS.len())]).collect::<Vec<_>>().join(" ")
}

/// A memo or a title.
pub fn remark(random: &mut Random) -> Value {
    if random.chance(0.1) {
        return Value::Text(ODD[random.index(ODD.len())].into());
    }
    let words = random.below(10);
    prose(random, words).into()
}

/// Paragraphs of Markdown, with links that do not compress.
pub fn article(random: &mut Random, paragraphs: u64) -> Value {
    let mut text = Vec::new();
    for _ in 0..paragraphs {
        let words = random.between(5, 60);
        text.extend(prose(random, words).as_bytes());
        if random.chance(0.4) {
            let image = hex::encode(random.bytes::<24>());
            text.extend(format!("\n\n![photo](https://images.invalid/{image}.jpg)\n\n").as_bytes());
        }
        if random.chance(0.02) {
            text.extend(ODD[random.index(ODD.len())]);
        }
    }
    Value::Text(text)
}

/// The id of an application, and its message: JSON inside a string, so full of escapes.
pub fn message(random: &mut Random, from: &str, to: &str) -> (&'static str, String) {
    let nonce = hex::encode(random.bytes::<5>());
    match random.below(10) {
        0 => ("follow", format!(r#"["follow",{{"follower":"{from}","following":"{to}","what":["blog"]}}]"#)),
        1 | 2 => {
            let payload = format!(r#"{{"symbol":"BEE","to":"{to}","quantity":"{}"}}"#, random.below(9_999));
            ("tokens", format!(r#"{{"contract":"tokens","action":"transfer","payload":{payload}}}"#))
        }
        3..6 => {
            ("game_find_match", format!(r#"{{"match_type":"Ranked","app":"game/0.7.139","n":"{nonce}"}}"#))
        }
        _ => {
            let (battle, team) = (hex::encode(random.bytes::<20>()), hex::encode(random.bytes::<16>()));
            ("game_submit_team", format!(r#"{{"trx_id":"{battle}","team_hash":"{team}","n":"{nonce}"}}"#))
        }
    }
}
