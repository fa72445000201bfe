//! From the binary form to JSON, to HAF's binary form and to impacted accounts, in one pass.

use std::fmt::Write;

use anyhow::{Context, Result};
use chrono::DateTime;

use super::asset::Symbol;
use super::{Alternative, Kind, Reader, keys};
use crate::Network;

/// hived writes integers beyond this as strings, since JavaScript would round them.
const LARGEST_NUMBER: u128 = (1 << 53) - 1;
const NAME_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AccountRole {
    /// Impacted, and the one who acts.
    Actor,
    /// Only impacted.
    Party,
    /// Only acts.
    Signer,
}

#[derive(Clone, Copy)]
pub struct Mention<'a> {
    pub name: &'a [u8],
    pub role: AccountRole,
}

/// Each value is appended to the buffers.
pub struct Renderer<'a> {
    network: Network,
    pub json: String,
    /// The binary form as HAF stores it, with legacy symbols.
    pub binary: Vec<u8>,
    pub mentions: Vec<Mention<'a>>,
    /// The input from here on is not yet in `binary`.
    uncopied: Reader<'a>,
}

impl<'a> Renderer<'a> {
    pub fn new(network: Network) -> Self {
        let uncopied = Reader::new(&[]);
        Self { network, json: String::new(), binary: Vec::new(), mentions: Vec::new(), uncopied }
    }

    pub fn render(&mut self, kind: &Kind, bytes: &'a [u8]) -> Result<()> {
        let mut reader = Reader::new(bytes);
        self.uncopied = reader;
        self.value(kind, &mut reader)?;
        self.binary.extend_from_slice(reader.since(self.uncopied));
        Ok(())
    }

    #[inline]
    fn write<const N: usize>(&mut self, parts: [&str; N]) {
        parts.into_iter().for_each(|part| self.json.push_str(part));
    }

    fn value(&mut self, kind: &Kind, reader: &mut Reader<'a>) -> Result<()> {
        match *kind {
            Kind::Unsigned(width) => self.integer(reader.unsigned(width)?.into()),
            Kind::Signed(width) => self.integer(reader.signed(width)?.into()),
            Kind::Bool => self.write([if reader.flag()? { "true" } else { "false" }]),
            Kind::Text => append_text(reader.sized()?, &mut self.json),
            Kind::Account(role) => self.account(reader.sized()?, role),
            Kind::Bytes => self.hex(reader.sized()?)?,
            Kind::Hex(width) => self.hex(reader.take(width)?)?,
            Kind::Time => {
                // hived shows the last possible second, which means "never", as the last of 1969.
                let time = DateTime::from_timestamp_secs(reader.u32()?.cast_signed().into());
                write!(self.json, "\"{:?}\"", time.context("a time is out of range")?.naive_utc())?;
            }
            Kind::Key => {
                self.json.push('"');
                keys::append(self.network.key_prefix(), &reader.array()?, &mut self.json);
                self.json.push('"');
            }
            Kind::Version => {
                let [low, high, hardfork, major] = reader.array()?;
                write!(self.json, "\"{major}.{hardfork}.{}\"", u16::from_le_bytes([low, high]))?;
            }
            Kind::Asset | Kind::Fee => {
                let (amount, before) = (reader.array()?, *reader);
                let (symbol, is_nai) = Symbol::read(reader)?;
                if is_nai {
                    self.binary.extend_from_slice(before.since(self.uncopied));
                    self.binary.extend_from_slice(symbol.bytes(self.network.legacy_form()));
                    self.uncopied = *reader;
                }
                self.asset(amount, symbol);
            }
            Kind::Amount(symbol) => self.asset(reader.array()?, symbol),
            // The enclosing record has read the flag that says that the value is present.
            Kind::Optional(inner) => self.value(inner, reader)?,
            Kind::List(item) => {
                self.json.push('[');
                for index in 0..reader.varint()? {
                    self.write([if index == 0 { "" } else { "," }]);
                    self.value(item, reader)?;
                }
                self.json.push(']');
            }
            Kind::Pair(first, second) => {
                self.json.push('[');
                self.value(first, reader)?;
                self.json.push(',');
                self.value(second, reader)?;
                self.json.push(']');
            }
            Kind::Record(fields) => {
                self.json.push('{');
                for field in fields {
                    if !matches!(field.kind, Kind::Optional(_)) || reader.flag()? {
                        self.write([if self.json.ends_with('{') { "\"" } else { ",\"" }, field.name, "\":"]);
                        self.value(&field.kind, reader)?;
                    }
                }
                self.json.push('}');
            }
            Kind::Variant(alternatives) => {
                let alternative = Alternative::read(alternatives, reader)?;
                self.write(["{\"type\":\"", alternative.name, "\",\"value\":"]);
                self.value(&alternative.kind, reader)?;
                self.json.push('}');
                for (index, name) in alternative.implied.iter().enumerate() {
                    let role = if index == 0 { AccountRole::Actor } else { AccountRole::Party };
                    self.mentions.push(Mention { name: name.as_bytes(), role });
                }
            }
        }
        Ok(())
    }

    fn integer(&mut self, value: i128) {
        let quote = if value.unsigned_abs() > LARGEST_NUMBER { "\"" } else { "" };
        let mut digits = itoa::Buffer::new();
        let digits = match i64::try_from(value) {
            Ok(small) => digits.format(small),
            Err(_) => digits.format(value),
        };
        self.write([quote, digits, quote]);
    }

    fn account(&mut self, text: &'a [u8], role: AccountRole) {
        append_text(text, &mut self.json);
        // hived keeps a name in 16 bytes, padded with zeros.
        let end = text.iter().take(NAME_BYTES).rposition(|&byte| byte != 0);
        self.mentions.extend(end.map(|end| Mention { name: &text[..=end], role }));
    }

    fn hex(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(write!(self.json, "\"{:x}\"", const_hex::display(bytes))?)
    }

    fn asset(&mut self, amount: [u8; 8], symbol: Symbol) {
        self.write(["{\"amount\":\"", itoa::Buffer::new().format(i64::from_le_bytes(amount))]);
        self.write(["\",\"precision\":", symbol.precision(), ",\"nai\":\"", symbol.nai(), "\"}"]);
    }
}

/// A JSON string that `jsonb` takes: NUL and invalid UTF-8 become U+FFFD.
pub fn append_text(bytes: &[u8], out: &mut String) {
    out.push('"');
    match str::from_utf8(bytes) {
        Ok(text) => escape(text, out),
        Err(_) => escape(&String::from_utf8_lossy(bytes), out),
    }
    out.push('"');
}

#[inline]
fn escape(mut text: &str, out: &mut String) {
    while let Some(at) = text.bytes().position(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            0 => out.push(char::REPLACEMENT_CHARACTER),
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            0x08 => out.push_str("\\b"),
            0x0c => out.push_str("\\f"),
            control => _ = write!(out, "\\u{control:04x}"),
        }
        text = &text[at + 1..];
    }
    out.push_str(text);
}
