//! Cadence values, written as JSON-CDC and as CCF.

use std::io::{self, Write};

use minicbor::Encoder;
use minicbor::data::Tag;

use super::wire::Encoding;

type Cbor = Encoder<Vec<u8>>;
type Written = Result<(), minicbor::encode::Error<std::convert::Infallible>>;

/// The numbers are CCF's.
#[derive(Clone, Copy, PartialEq)]
pub enum Simple {
    Bool = 0,
    String = 1,
    Address = 3,
    Int = 4,
    UInt8 = 12,
    UInt64 = 15,
    UFix64 = 23,
    PublicPath = 27,
    AnyStruct = 39,
}

#[derive(Clone, Copy)]
pub enum Type {
    Simple(Simple),
    Optional(&'static Type),
    Array(&'static Type),
    Dictionary(&'static Type, &'static Type),
    Composite(&'static Definition),
}

/// The numbers are CCF's tags.
#[derive(Clone, Copy, Debug)]
pub enum Composite {
    Struct = 160,
    Event = 162,
    Enum = 164,
}

pub struct Definition {
    pub composite: Composite,
    pub name: &'static str,
    pub fields: &'static [(&'static str, Type)],
}

pub enum Value {
    Bool(bool),
    String(String),
    Address(u64),
    Int(i128),
    UInt8(u8),
    UInt64(u64),
    UFix64(u64),
    PublicPath(&'static str),
    Optional(Option<Box<Value>>),
    Array(Vec<Value>),
    Dictionary(Vec<(Value, Value)>),
    Composite(&'static Definition, Vec<Value>),
    /// A value in a field of type `AnyStruct`, with its real type.
    Any(Simple, Box<Value>),
}

impl Definition {
    pub fn encode(&'static self, fields: Vec<Value>, encoding: Encoding) -> Vec<u8> {
        let value = Value::Composite(self, fields);
        if encoding == Encoding::JsonCdc {
            return value.to_json();
        }
        let mut cbor = Encoder::new(Vec::with_capacity(256));
        write_message(&mut cbor, Type::Composite(self), &value).expect("a vector takes any bytes");
        cbor.into_writer()
    }
}

fn write_message(cbor: &mut Cbor, root: Type, value: &Value) -> Written {
    let mut definitions = Vec::new();
    root.gather(&mut definitions);
    definitions.sort_by_key(|definition| (definition.name.len(), definition.name));
    definitions.dedup_by_key(|definition| definition.name);
    cbor.tag(Tag::new(129))?.array(2)?.array(definitions.len() as u64)?;
    for definition in &definitions {
        cbor.tag(Tag::new(definition.composite as u64))?
            .array(3)?
            .bytes(&local_id(definition, &definitions))?;
        cbor.str(definition.name)?.array(definition.fields.len() as u64)?;
        for (name, field) in definition.fields {
            field.write(cbor.array(2)?.str(name)?, &definitions)?;
        }
    }
    root.write(cbor.array(2)?, &definitions)?;
    value.write_ccf(cbor)
}

/// Its position, without leading zeros.
fn local_id(definition: &Definition, all: &[&Definition]) -> Vec<u8> {
    let position = all.iter().position(|other| other.name == definition.name);
    position.filter(|&position| position > 0).map(|position| position as u8).into_iter().collect()
}

impl Type {
    fn gather(self, found: &mut Vec<&'static Definition>) {
        match self {
            Self::Simple(_) => {}
            Self::Optional(inner) | Self::Array(inner) => inner.gather(found),
            Self::Dictionary(key, value) => [key, value].iter().for_each(|inner| inner.gather(found)),
            Self::Composite(definition) => {
                found.push(definition);
                definition.fields.iter().for_each(|(_, field)| field.gather(found));
            }
        }
    }

    fn write(self, cbor: &mut Cbor, all: &[&Definition]) -> Written {
        match self {
            Self::Simple(simple) => cbor.tag(Tag::new(137))?.u8(simple as u8)?.ok(),
            Self::Optional(inner) => inner.write(cbor.tag(Tag::new(138))?, all),
            Self::Array(inner) => inner.write(cbor.tag(Tag::new(139))?, all),
            Self::Dictionary(key, value) => {
                key.write(cbor.tag(Tag::new(141))?.array(2)?, all)?;
                value.write(cbor, all)
            }
            Self::Composite(definition) => cbor.tag(Tag::new(136))?.bytes(&local_id(definition, all))?.ok(),
        }
    }
}

impl Value {
    fn write_ccf(&self, cbor: &mut Cbor) -> Written {
        match self {
            Self::Bool(value) => cbor.bool(*value)?.ok(),
            Self::String(text) => cbor.str(text)?.ok(),
            Self::Address(address) => cbor.bytes(&address.to_be_bytes())?.ok(),
            Self::Int(value) => {
                let (tag, magnitude) = if *value < 0 { (3, !value) } else { (2, *value) };
                cbor.tag(Tag::new(tag))?
                    .bytes(&magnitude.to_be_bytes()[magnitude.leading_zeros() as usize / 8..])?
                    .ok()
            }
            Self::UInt8(value) => cbor.u8(*value)?.ok(),
            Self::UInt64(value) | Self::UFix64(value) => cbor.u64(*value)?.ok(),
            Self::PublicPath(name) => cbor.array(2)?.u8(3)?.str(name)?.ok(),
            Self::Optional(None) => cbor.null()?.ok(),
            Self::Optional(Some(value)) => value.write_ccf(cbor),
            Self::Array(items) | Self::Composite(_, items) => {
                cbor.array(items.len() as u64)?;
                items.iter().try_for_each(|item| item.write_ccf(cbor))
            }
            Self::Dictionary(pairs) => {
                cbor.array(2 * pairs.len() as u64)?;
                pairs.iter().flat_map(|(key, value)| [key, value]).try_for_each(|item| item.write_ccf(cbor))
            }
            Self::Any(real, value) => {
                Type::Simple(*real).write(cbor.tag(Tag::new(130))?.array(2)?, &[])?;
                value.write_ccf(cbor)
            }
        }
    }

    /// With the newline that nodes leave after it.
    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(256);
        self.write_json(&mut json).expect("a vector takes any bytes");
        json.push(b'\n');
        json
    }

    fn write_json(&self, out: &mut Vec<u8>) -> io::Result<()> {
        if let Self::Any(_, value) = self {
            return value.write_json(out);
        }
        out.extend_from_slice(br#"{"value":"#);
        let name = match self {
            Self::Any(..) => unreachable!("it has returned"),
            Self::Bool(value) => write!(out, "{value}").map(|()| "Bool"),
            Self::String(text) => {
                serde_json::to_writer(&mut *out, text).map(|()| "String").map_err(Into::into)
            }
            Self::Address(address) => write!(out, r#""{address:#018x}""#).map(|()| "Address"),
            Self::Int(value) => write!(out, r#""{value}""#).map(|()| "Int"),
            Self::UInt8(value) => write!(out, r#""{value}""#).map(|()| "UInt8"),
            Self::UInt64(value) => write!(out, r#""{value}""#).map(|()| "UInt64"),
            Self::UFix64(value) => {
                write!(out, r#""{}.{:08}""#, value / 100_000_000, value % 100_000_000).map(|()| "UFix64")
            }
            Self::PublicPath(name) => {
                write!(out, r#"{{"domain":"public","identifier":"{name}"}}"#).map(|()| "Path")
            }
            Self::Optional(None) => write!(out, "null").map(|()| "Optional"),
            Self::Optional(Some(value)) => value.write_json(out).map(|()| "Optional"),
            Self::Array(items) => write_list(out, items, |out, item| item.write_json(out)).map(|()| "Array"),
            Self::Dictionary(pairs) => write_list(out, pairs, |out, (key, value)| {
                write!(out, r#"{{"key":"#)?;
                key.write_json(out)?;
                write!(out, r#","value":"#)?;
                value.write_json(out)?;
                write!(out, "}}")
            })
            .map(|()| "Dictionary"),
            Self::Composite(definition, values) => {
                write!(out, r#"{{"id":"{}","fields":"#, definition.name)?;
                write_list(out, definition.fields.iter().zip(values), |out, ((name, _), value)| {
                    write!(out, r#"{{"value":"#)?;
                    value.write_json(out)?;
                    write!(out, r#","name":"{name}"}}"#)
                })?;
                return write!(out, r#"}},"type":"{:?}"}}"#, definition.composite);
            }
        }?;
        write!(out, r#","type":"{name}"}}"#)
    }
}

fn write_list<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut Vec<u8>, T) -> io::Result<()>,
) -> io::Result<()> {
    out.push(b'[');
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(out, item)?;
    }
    write!(out, "]")
}
