//! Plutus data and native scripts.

use super::Writer;
use crate::cbor::{Reader, Result, Type};

/// PostgreSQL's numbers have up to 131,072 digits, and an integer of this many bits has fewer.
const MAX_INTEGER_BITS: u64 = 435_000;

pub fn plutus_data(cbor: &[u8]) -> Option<Vec<u8>> {
    convert(cbor, data)
}

pub fn native_script(cbor: &[u8]) -> Option<Vec<u8>> {
    convert(cbor, script)
}

type Convert = fn(&mut Reader<'_>, &mut Writer) -> Result<()>;

fn convert(cbor: &[u8], write: Convert) -> Option<Vec<u8>> {
    let mut out = Writer::with_capacity(6 * cbor.len() + 32);
    write(&mut Reader::new(cbor), &mut out).ok().map(|()| out.text)
}

/// The items of an array inside an object, and the end of both.
fn items(reader: &mut Reader<'_>, out: &mut Writer, write: Convert) -> Result<()> {
    let written = out.nested(2, |out| reader.items(|reader| write(reader, out.item())));
    out.push("]}");
    written.unwrap_or_else(|| reader.unexpected("depth"))
}

fn data(reader: &mut Reader<'_>, out: &mut Writer) -> Result<()> {
    match reader.datatype()? {
        Type::Array | Type::ArrayIndef => return items(reader, out.push(r#"{"list":["#), data),
        Type::Map | Type::MapIndef => map(reader, out)?,
        Type::Bytes | Type::BytesIndef => {
            _ = out.push(r#"{"bytes":""#).hex(&reader.chunked_bytes()?).push("\"}")
        }
        Type::Tag => tagged(reader, out)?,
        _ => _ = out.push(r#"{"int":"#).integer(reader.signed()?).push("}"),
    }
    Ok(())
}

fn map(reader: &mut Reader<'_>, out: &mut Writer) -> Result<()> {
    let written = out.push(r#"{"map":["#).nested(3, |out| {
        reader.entries(|reader| {
            data(reader, out.item().push(r#"{"k":"#))?;
            data(reader, out.push(r#","v":"#))?;
            out.push("}");
            Ok(())
        })
    });
    out.push("]}");
    written.unwrap_or_else(|| reader.unexpected("depth"))
}

fn tagged(reader: &mut Reader<'_>, out: &mut Writer) -> Result<()> {
    let constructor = |reader: &mut Reader<'_>, out: &mut Writer, number: u64| {
        items(reader, out.push(r#"{"constructor":"#).integer(number.into()).push(r#","fields":["#), data)
    };
    let start = reader.position();
    match reader.tag()?.as_u64() {
        tag @ 121..=127 => constructor(reader, out, tag - 121),
        tag @ 1280..=1400 => constructor(reader, out, tag - 1280 + 7),
        102 => reader.record(|reader| reader.u64().and_then(|number| constructor(reader, out, number))),
        _ => {
            reader.set_position(start);
            let number = reader.big_integer()?;
            if number.bits() > MAX_INTEGER_BITS {
                return reader.unexpected("size of an integer");
            }
            out.push(r#"{"int":"#).push(&number.to_string()).push("}");
            Ok(())
        }
    }
}

fn script(reader: &mut Reader<'_>, out: &mut Writer) -> Result<()> {
    reader.record(|reader| {
        match reader.u64()? {
            0 => out.push(r#"{"type":"sig","keyHash":""#).hex(reader.bytes()?).push("\"}"),
            1 => return items(reader, out.push(r#"{"type":"all","scripts":["#), script),
            2 => return items(reader, out.push(r#"{"type":"any","scripts":["#), script),
            3 => {
                out.push(r#"{"type":"atLeast","required":"#)
                    .integer(reader.signed()?)
                    .push(r#","scripts":["#);
                return items(reader, out, script);
            }
            4 => out.push(r#"{"type":"after","slot":"#).integer(reader.signed()?).push("}"),
            5 => out.push(r#"{"type":"before","slot":"#).integer(reader.signed()?).push("}"),
            _ => return reader.unexpected("kind of native script"),
        };
        Ok(())
    })
}
