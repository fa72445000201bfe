//! The values that blocks are made of, in their binary form and as hived prints them.

use ripemd::{Digest, Ripemd160};

/// hived quotes the integers that JavaScript cannot hold.
const LARGEST_BARE_INTEGER: u128 = (1 << 53) - 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symbol {
    Hive,
    Hbd,
    Vests,
}

impl Symbol {
    /// The precision, the old name, and the number that replaced it, without and with its check digit.
    fn facts(self) -> (u8, &'static [u8; 7], u32, &'static str) {
        match self {
            Self::Hive => (3, b"STEEM\0\0", 2, "@@000000021"),
            Self::Hbd => (3, b"SBD\0\0\0\0", 1, "@@000000013"),
            Self::Vests => (6, b"VESTS\0\0", 3, "@@000000037"),
        }
    }
}

/// How a transaction writes its symbols. The JSON does not show it, but the transaction's id depends on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AssetForm {
    Legacy,
    Nai,
}

#[derive(Clone, Debug)]
pub enum Value {
    Bool(bool),
    U16(u16),
    U32(u32),
    U64(u64),
    I16(i16),
    I64(i64),
    /// Any bytes: nothing makes them UTF-8.
    Text(Vec<u8>),
    /// A hash or a signature, whose length goes without saying.
    Fixed(Vec<u8>),
    Time(u32),
    Key([u8; 33]),
    Version(u8, u8, u16),
    Asset(i64, Symbol),
    /// An asset of a virtual operation that can have one symbol only, which the binary form leaves out.
    Amount(i64, Symbol),
    Optional(Option<Box<Value>>),
    List(Vec<Value>),
    Tuple(Vec<Value>),
    Record(Vec<(&'static str, Value)>),
    Variant(u8, &'static str, Box<Value>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl Value {
    pub const NO_EXTENSIONS: Self = Self::List(Vec::new());

    pub fn binary(&self, form: AssetForm) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_binary(form, &mut out);
        out
    }

    /// Not always UTF-8: hived escapes control characters, and passes all other bytes on.
    pub fn json(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_json(&mut out);
        out
    }

    fn write_binary(&self, form: AssetForm, out: &mut Vec<u8>) {
        match self {
            Self::Bool(value) => out.push(u8::from(*value)),
            Self::U16(value) => out.extend(value.to_le_bytes()),
            Self::U32(value) | Self::Time(value) => out.extend(value.to_le_bytes()),
            Self::U64(value) => out.extend(value.to_le_bytes()),
            Self::I16(value) => out.extend(value.to_le_bytes()),
            Self::I64(value) | Self::Amount(value, _) => out.extend(value.to_le_bytes()),
            Self::Text(bytes) => {
                write_varint(bytes.len(), out);
                out.extend(bytes);
            }
            Self::Fixed(bytes) => out.extend(bytes),
            Self::Key(point) => out.extend(point),
            Self::Version(major, hardfork, revision) => {
                out.extend(revision.to_le_bytes().into_iter().chain([*hardfork, *major]));
            }
            Self::Asset(amount, symbol) => {
                let (precision, name, number, _) = symbol.facts();
                out.extend(amount.to_le_bytes());
                match form {
                    AssetForm::Legacy => out.extend([precision].iter().chain(name)),
                    AssetForm::Nai => {
                        out.extend(((99_999_999 + number) << 5 | u32::from(precision)).to_le_bytes());
                    }
                }
            }
            Self::Optional(value) => {
                out.push(u8::from(value.is_some()));
                value.iter().for_each(|value| value.write_binary(form, out));
            }
            Self::List(items) => {
                write_varint(items.len(), out);
                items.iter().for_each(|item| item.write_binary(form, out));
            }
            Self::Tuple(items) => items.iter().for_each(|item| item.write_binary(form, out)),
            Self::Record(fields) => fields.iter().for_each(|(_, value)| value.write_binary(form, out)),
            Self::Variant(tag, _, value) => {
                write_varint(usize::from(*tag), out);
                value.write_binary(form, out);
            }
        }
    }

    fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Bool(value) => out.extend(value.to_string().as_bytes()),
            Self::U16(value) => write_integer(*value, out),
            Self::U32(value) => write_integer(*value, out),
            Self::U64(value) => write_integer(*value, out),
            Self::I16(value) => write_integer(*value, out),
            Self::I64(value) => write_integer(*value, out),
            Self::Text(bytes) => write_text(bytes, out),
            Self::Fixed(bytes) => write_plain(&hex::encode(bytes), out),
            Self::Time(seconds) => write_plain(&time_text(*seconds), out),
            Self::Key(point) => {
                let checked = [point, &Ripemd160::digest(point)[..4]].concat();
                write_plain(&format!("STM{}", bs58::encode(checked).into_string()), out);
            }
            Self::Version(major, hardfork, revision) => {
                write_plain(&format!("{major}.{hardfork}.{revision}"), out);
            }
            Self::Asset(amount, symbol) | Self::Amount(amount, symbol) => {
                let (precision, _, _, nai) = symbol.facts();
                out.extend(
                    format!(r#"{{"amount":"{amount}","precision":{precision},"nai":"{nai}"}}"#).as_bytes(),
                );
            }
            Self::Optional(value) => value.iter().for_each(|value| value.write_json(out)),
            Self::List(items) | Self::Tuple(items) => write_joined(*b"[]", items, out, Self::write_json),
            Self::Record(fields) => {
                let present = fields.iter().filter(|(_, value)| !matches!(value, Self::Optional(None)));
                write_joined(*b"{}", present, out, |(name, value), out| {
                    write_plain(name, out);
                    out.push(b':');
                    value.write_json(out);
                });
            }
            Self::Variant(_, name, value) => {
                out.extend(format!(r#"{{"type":"{name}","value":"#).as_bytes());
                value.write_json(out);
                out.push(b'}');
            }
        }
    }
}

pub(super) fn time_text(seconds: u32) -> String {
    let time = jiff::Timestamp::from_second(seconds.into()).expect("any u32 is a time");
    jiff::tz::Offset::UTC.to_datetime(time).to_string()
}

pub(super) fn write_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) fn write_integer(number: impl Into<i128>, out: &mut Vec<u8>) {
    match number.into() {
        large if large.unsigned_abs() > LARGEST_BARE_INTEGER => write_plain(&large.to_string(), out),
        small => out.extend(small.to_string().as_bytes()),
    }
}

/// The items between two brackets, with commas.
pub(super) fn write_joined<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}

fn write_plain(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend(text.as_bytes());
    out.push(b'"');
}

/// No JSON library takes bytes that are not UTF-8, so it gets the runs between them.
fn write_text(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for chunk in bytes.utf8_chunks() {
        let quoted = serde_json::to_vec(chunk.valid()).expect("a string is JSON");
        out.extend(&quoted[1..quoted.len() - 1]);
        out.extend(chunk.invalid());
    }
    out.push(b'"');
}
