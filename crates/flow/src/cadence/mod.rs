//! Cadence values as plain JSON, which is the same whether they came as JSON-CDC or as CCF.

mod ccf;
mod ccf_types;
mod json_cdc;
#[cfg(test)]
mod tests;
mod type_names;

use std::io::Write;
use std::ops::Range;

use anyhow::{Result, ensure};
use bytes::Bytes;
use itertools::Itertools;

use crate::ids::Address;

const MOST_DEPTH: usize = 128;
/// CCF names a field once, however many values have it, so a small payload can stand for a vast text.
const MOST_BYTES: usize = 32 << 20;
const MOST_GROWTH: usize = 128;
const ROOM_FOR_ANY_VALUE: usize = 4 << 10;
/// Writing a number in decimal takes time quadratic in its length.
const LONGEST_NUMBER: usize = 8 << 10;

/// Many values, end to end.
#[derive(Default)]
pub struct Json {
    pub text: Vec<u8>,
    pub addresses: Vec<Address>,
    /// Where the value that is being written must end.
    limit: usize,
}

impl Json {
    /// Returns the ranges of the event's fields in `text`, and of their distinct addresses in `addresses`.
    pub fn add_event(&mut self, payload: &[u8]) -> (Range<usize>, Range<usize>) {
        let (start, first) = (self.text.len(), self.addresses.len());
        self.add(payload, |json| match payload.first() {
            Some(0xd8) => ccf::convert(payload, json),
            _ => json_cdc::convert(payload, json),
        });
        self.addresses[first..].sort_unstable();
        let mut end = first;
        for index in first..self.addresses.len() {
            if end == first || self.addresses[end - 1] != self.addresses[index] {
                self.addresses.swap(end, index);
                end += 1;
            }
        }
        self.addresses.truncate(end);
        (start..self.text.len(), first..end)
    }

    /// Returns the range in `text` of the array of arguments.
    pub fn add_arguments(&mut self, arguments: &[Bytes]) -> Range<usize> {
        let (start, addresses) = (self.text.len(), self.addresses.len());
        self.put("[");
        for argument in arguments {
            self.add(argument, |json| json_cdc::convert(argument, json));
            self.put(",");
        }
        self.close(b']');
        self.addresses.truncate(addresses);
        start..self.text.len()
    }

    /// Anyone can put any bytes in an argument, so what cannot be read is kept as it is.
    fn add(&mut self, bytes: &[u8], convert: impl FnOnce(&mut Self) -> Result<()>) {
        let (start, addresses) = (self.text.len(), self.addresses.len());
        self.limit = start + MOST_BYTES.min(MOST_GROWTH * bytes.len() + ROOM_FOR_ANY_VALUE);
        if convert(self).and_then(|()| self.check_room(0)).is_err() {
            self.text.truncate(start);
            self.addresses.truncate(addresses);
            _ = write!(self.text, r#"{{"$undecoded":"{}"}}"#, const_hex::display(bytes));
        }
    }

    fn check_room(&self, depth: usize) -> Result<()> {
        ensure!(depth <= MOST_DEPTH && self.text.len() <= self.limit, "too large");
        Ok(())
    }

    fn put(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    /// Every item is followed by a comma, and the bracket takes the place of the last.
    fn close(&mut self, bracket: u8) {
        self.text.pop_if(|last| *last == b',');
        self.text.push(bracket);
    }

    fn string(&mut self, text: &str) -> Result<()> {
        Ok(serde_json::to_writer(&mut self.text, &crate::tables::text(text.as_bytes()))?)
    }

    fn key(&mut self, name: &str) -> Result<()> {
        self.string(name).map(|()| self.put(":"))
    }

    /// An event's type is stored beside its payload.
    fn open_composite(&mut self, name: &str, is_event: bool, depth: usize) -> Result<()> {
        self.put("{");
        if !is_event || depth > 0 {
            self.put(r#""$type":"#);
            self.string(name)?;
            self.put(",");
        }
        Ok(())
    }

    fn address(&mut self, address: Address) {
        self.addresses.push(address);
        self.put("\"");
        self.put(const_hex::Buffer::<8, true>::new().format(&address));
        self.put("\"");
    }

    /// Many readers of JSON would round a wide integer, so it is a string.
    fn integer(&mut self, digits: &str, is_wide: bool) {
        let quote = if is_wide { "\"" } else { "" };
        [quote, digits, quote].into_iter().for_each(|part| self.put(part));
    }

    fn fixed_point(&mut self, is_negative: bool, units: u128, places: usize) -> Result<()> {
        let (sign, one) = (if is_negative && units > 0 { "-" } else { "" }, 10u128.pow(places as u32));
        Ok(write!(self.text, "\"{sign}{}.{:0places$}\"", units / one, units % one)?)
    }

    fn path(&mut self, domain: &str, identifier: &str) -> Result<()> {
        self.string(&format!("/{domain}/{identifier}"))
    }

    /// Takes keys and values that were written end to end, and `bounds` around each. They become an object if the keys
    /// are distinct as text, and otherwise an array of pairs in the order of the keys.
    fn dictionary(&mut self, bounds: &[usize]) {
        let written = self.text.split_off(bounds[0]);
        let parts = bounds.windows(2).map(|part| &written[part[0] - bounds[0]..part[1] - bounds[0]]);
        let pairs = parts.tuples::<(_, _)>().sorted_unstable().collect_vec();
        let bare =
            |key| <[u8]>::strip_prefix(key, b"\"").and_then(|key| key.strip_suffix(b"\"")).unwrap_or(key);
        let is_object = pairs.iter().all(|(key, _)| !matches!(key[0], b'{' | b'['))
            && pairs.iter().map(|(key, _)| bare(key)).all_unique();
        self.put(if is_object { "{" } else { "[" });
        for (key, value) in pairs {
            let parts: [&[u8]; 5] = if is_object {
                [b"\"", bare(key), b"\":", value, b","]
            } else {
                [br#"{"key":"#, key, br#","value":"#, value, b"},"]
            };
            parts.into_iter().for_each(|part| self.text.extend_from_slice(part));
        }
        self.close(if is_object { b'}' } else { b']' });
    }
}

/// How the values of a built-in type are written.
#[derive(Clone, Copy)]
enum Number {
    Narrow,
    Wide,
    Fixed { places: usize, is_signed: bool },
}

impl Number {
    fn of(kind: &str) -> Option<Self> {
        Some(match kind {
            "UInt8" | "UInt16" | "UInt32" | "Int8" | "Int16" | "Int32" | "Word8" | "Word16" | "Word32" => {
                Self::Narrow
            }
            "UInt64" | "UInt128" | "UInt256" | "UInt" | "Int64" | "Int128" | "Int256" | "Int" | "Word64"
            | "Word128" | "Word256" => Self::Wide,
            "UFix64" | "Fix64" => Self::Fixed { places: 8, is_signed: kind == "Fix64" },
            "UFix128" | "Fix128" => Self::Fixed { places: 24, is_signed: kind == "Fix128" },
            _ => return None,
        })
    }
}
