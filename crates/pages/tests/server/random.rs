//! Seeded values of each type, in binary `COPY` format. They favour the sizes at which a stored form changes.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::twins::encode_value;

pub struct Random(pub ChaCha8Rng);

pub fn bigint(number: i64) -> Option<Vec<u8>> {
    Some(number.to_be_bytes().into())
}

pub fn jsonb(text: &str) -> Vec<u8> {
    [&[1], text.as_bytes()].concat()
}

/// The digits are in base 10,000, and `weight` is the power of the first.
pub fn numeric(is_negative: bool, weight: i16, scale: u16, digits: &[u16]) -> Vec<u8> {
    let header = [digits.len() as u16, weight as u16, if is_negative { 0x4000 } else { 0 }, scale];
    header.iter().chain(digits).flat_map(|word| word.to_be_bytes()).collect()
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.random_range(0..limit)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    pub fn or_null(&mut self, make: impl FnOnce(&mut Self) -> Vec<u8>) -> Option<Vec<u8>> {
        (self.below(6) > 0).then(|| make(self))
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        (0..length).map(|_| self.0.random()).collect()
    }

    /// A value's header grows after 126 bytes.
    pub fn short_length(&mut self) -> usize {
        self.pick(&[0, 0, 30, 124]) + self.below(6)
    }

    pub fn text(&mut self, letters: usize) -> String {
        (0..letters).map(|_| self.pick(&['a', 'b', 'Z', '0', ' ', '\'', 'é', '語', '🦀'])).collect()
    }

    pub fn numeric(&mut self, whole_digits: usize, scale: u16) -> Vec<u8> {
        let (whole, fraction) = (self.below(whole_digits / 4 + 1), self.below(usize::from(scale) / 4 + 1));
        let mut digit = |_| self.pick(&[0, 0, 1, 10, 5_000, 9_999]);
        let digits: Vec<u16> = (0..whole + fraction).map(&mut digit).collect();
        numeric(self.0.random(), whole as i16 - 1, scale, &digits)
    }

    pub fn bytea_array(&mut self) -> Vec<u8> {
        const BYTEA: i32 = 17;
        let count = self.pick(&[0, 1, 2, 9]);
        let element = |random: &mut Self| {
            let length = random.below(20);
            random.bytes(length)
        };
        let elements: Vec<_> = (0..count).map(|_| self.or_null(element)).collect();
        let header = match count {
            0 => vec![0, 0, BYTEA],
            _ => vec![1, elements.contains(&None).into(), BYTEA, count, 1],
        };
        header.into_iter().flat_map(i32::to_be_bytes).chain(elements.iter().flat_map(encode_value)).collect()
    }

    pub fn json(&mut self, depth: usize) -> String {
        // Every 32nd entry of a container is stored in another way.
        let count = if depth == 1 { self.pick(&[0, 1, 2, 17, 33]) } else { self.below(3) };
        match self.below(if depth == 0 { 3 } else { 6 }) {
            0 => self.pick(&["null", "true", "false"]).to_owned(),
            1 => self.json_number(),
            2 => self.json_string(),
            3 => format!("[{}]", Vec::from_iter((0..count).map(|_| self.json(depth - 1))).join(" ,")),
            _ => {
                let member = |_| format!("{}\t: {}", self.json_string(), self.json(depth - 1));
                format!("{{\n{}}}", Vec::from_iter((0..count).map(member)).join(","))
            }
        }
    }

    /// They are short, so that an object often has a key twice.
    fn json_string(&mut self) -> String {
        let parts = ["a", "b", "é", r"\n", r#"\""#, r"\\", r"\/", r"\u0061", r"\u00e9", r"\ud83e\udd80"];
        format!("\"{}\"", String::from_iter((0..self.below(4)).map(|_| self.pick(&parts))))
    }

    fn json_number(&mut self) -> String {
        let whole = self.pick(&["0", "-0", "7", "-10000", "123456789", "18446744073709551616"]);
        let fraction = self.pick(&["", "", ".0", ".5", ".00001", ".123400"]);
        let exponent = self.pick(&["", "", "", "e0", "E+3", "e-2", "e-70", "e300"]);
        format!("{whole}{fraction}{exponent}")
    }
}
