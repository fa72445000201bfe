//! Transaction metadata: its JSON, and its CBOR with definite lengths and shortest integers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::slice::Iter;

use minicbor::data::Int;

use super::Writer;
use crate::cbor::{self, Reader, Result, Type};

/// A map used as a key becomes text, whose quotes double their escapes at each level. Ordinary JSON is under
/// ten times the size of its CBOR; past this it is given up.
const MAX_GROWTH: usize = 64;

/// A value, flattened in order.
enum Token<'a> {
    Int(Int),
    Bytes(Cow<'a, [u8]>),
    Text(Cow<'a, str>),
    /// With the number of values that follow in it: for a map, keys count too.
    List(u64),
    Map(u64),
}

/// Reads the value of `label`, and returns its JSON and the CBOR of a map from the label to it.
pub fn metadatum(label: u64, sorted: bool, reader: &mut Reader<'_>) -> Result<(Option<Vec<u8>>, Vec<u8>)> {
    let tokens = flatten(reader)?;
    let bytes = cbor::encode(|out| {
        tokens.iter().try_fold(out.map(1)?.u64(label)?, |out, token| match token {
            Token::Int(number) => out.int(*number),
            Token::Bytes(bytes) => out.bytes(bytes),
            Token::Text(text) => out.str(text),
            Token::List(values) => out.array(*values),
            Token::Map(values) => out.map(values / 2),
        })
    });
    let mut out = Writer::with_capacity(2 * bytes.len());
    let mut json = Json { tokens: tokens.iter(), sorted, key_bytes_left: MAX_GROWTH * bytes.len() + 1024 };
    Ok((json.value(&mut out, false).map(|()| out.text), bytes))
}

fn flatten<'a>(reader: &mut Reader<'a>) -> Result<Vec<Token<'a>>> {
    let mut tokens = Vec::with_capacity(32);
    // For each open container: its token, its stated length in values, and how many have come.
    let mut open: Vec<(usize, Option<u64>, u64)> = Vec::new();
    loop {
        if let Some((.., taken)) = open.last_mut() {
            *taken += 1;
        }
        let at = tokens.len();
        tokens.push(match reader.datatype()? {
            Type::Bytes | Type::BytesIndef => Token::Bytes(reader.chunked_bytes()?),
            Type::String | Type::StringIndef => Token::Text(reader.chunked_text()?),
            Type::Array | Type::ArrayIndef => {
                open.push((at, reader.array()?, 0));
                Token::List(0)
            }
            Type::Map | Type::MapIndef => {
                open.push((at, reader.map()?.map(|pairs| pairs.saturating_mul(2)), 0));
                Token::Map(0)
            }
            _ => Token::Int(reader.int()?),
        });
        while let Some((at, length, taken)) =
            open.pop_if(|&mut (_, length, taken)| !reader.has_more(length, taken))
        {
            reader.close(length)?;
            if let Token::List(values) | Token::Map(values) = &mut tokens[at] {
                *values = taken;
            }
        }
        if open.is_empty() {
            return Ok(tokens);
        }
    }
}

struct Json<'t, 'a> {
    tokens: Iter<'t, Token<'a>>,
    sorted: bool,
    key_bytes_left: usize,
}

impl Json<'_, '_> {
    /// Inside a key the text itself is the result, so there maps are sorted and lose their repeats. Elsewhere
    /// PostgreSQL does that, unless the column is text.
    fn value(&mut self, out: &mut Writer, in_key: bool) -> Option<()> {
        match *self.tokens.next()? {
            Token::Int(number) => out.integer(number.into()),
            Token::Bytes(ref bytes) => out.push("\"0x").hex(bytes).push("\""),
            Token::Text(ref text) => string(text.as_bytes(), out, in_key)?,
            Token::List(values) => {
                out.push("[")
                    .nested(1, |out| (0..values).try_for_each(|_| self.value(out.item(), in_key)))??;
                out.push("]")
            }
            Token::Map(values) => {
                out.push("{").nested(1, |out| {
                    if in_key || self.sorted {
                        self.sorted_entries(values / 2, out, in_key)
                    } else {
                        self.entries(values / 2, out)
                    }
                })??;
                out.push("}")
            }
        };
        Some(())
    }

    fn entries(&mut self, count: u64, out: &mut Writer) -> Option<()> {
        (0..count).try_for_each(|_| {
            let key = self.key(out.depth)?;
            self.value(string(&key, out.item(), false)?.push(":"), false)
        })
    }

    fn sorted_entries(&mut self, count: u64, out: &mut Writer, in_key: bool) -> Option<()> {
        let mut entries = BTreeMap::new();
        for _ in 0..count {
            let mut value = Writer { text: Vec::new(), depth: out.depth };
            entries.insert(self.key(out.depth)?, self.value(&mut value, in_key).map(|()| value.text)?);
        }
        for (key, value) in entries {
            string(&key, out.item(), in_key)?.push(":").text.extend(value);
        }
        Some(())
    }
}

impl<'t> Json<'t, '_> {
    fn key(&mut self, depth: usize) -> Option<Cow<'t, [u8]>> {
        let mut key = Writer { text: Vec::new(), depth };
        match self.tokens.as_slice().first()? {
            Token::Text(text) => return self.tokens.next().map(|_| Cow::Borrowed(text.as_bytes())),
            Token::Bytes(bytes) => self.tokens.next().map(|_| _ = key.push("0x").hex(bytes))?,
            _ => self.value(&mut key, true)?,
        }
        self.key_bytes_left = self.key_bytes_left.checked_sub(key.text.len())?;
        Some(Cow::Owned(key.text))
    }
}

/// `jsonb` cannot hold NUL, except inside a key's own text, where it is escaped twice.
fn string<'w>(text: &[u8], out: &'w mut Writer, in_key: bool) -> Option<&'w mut Writer> {
    out.push("\"");
    for piece in text.split_inclusive(|&byte| byte < 0x20 || byte == b'"' || byte == b'\\') {
        let (&last, plain) = piece.split_last()?;
        out.text.extend_from_slice(plain);
        match last {
            0 if !in_key => return None,
            b'"' | b'\\' => out.text.extend([b'\\', last]),
            b'\n' => out.text.extend(b"\\n"),
            b'\r' => out.text.extend(b"\\r"),
            b'\t' => out.text.extend(b"\\t"),
            ..0x20 => _ = out.push("\\u00").hex(&[last]),
            _ => out.text.push(last),
        }
    }
    Some(out.push("\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(cbor: &[u8]) -> Option<String> {
        metadatum(1, false, &mut Reader::new(cbor)).unwrap().0.map(|text| String::from_utf8(text).unwrap())
    }

    #[test]
    fn a_key_that_is_a_map_becomes_its_sorted_json() {
        // {{"b": 1, "a": 2, "b": [3]}: h'ff', 7: ""}
        let cbor = b"\xa2\xa3\x61b\x01\x61a\x02\x61b\x81\x03\x41\xff\x07\x60";
        assert_eq!(json(cbor).unwrap(), r#"{"{\"a\":2,\"b\":[3]}":"0xff","7":""}"#);
    }

    #[test]
    fn keys_within_keys_do_not_explode() {
        let cbor = [vec![0xa1; 200], vec![0x00; 201]].concat();
        let (json, bytes) = metadatum(1, false, &mut Reader::new(&cbor)).unwrap();
        assert_eq!((json, &bytes[2..]), (None, &cbor[..]));
    }
}
