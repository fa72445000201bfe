//! JSON as a flat list of tokens over its text. hived sends strings as the chain has them, so they may not be
//! UTF-8, which the usual parsers refuse; and fields are needed in binary order, whatever order they come in.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};

use super::append_text;

const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy)]
struct Token {
    start: u32,
    end: u32,
    /// The token after this value.
    next: u32,
}

pub struct Document {
    text: Vec<u8>,
    tokens: Vec<Token>,
}

/// A value in a [`Document`].
#[derive(Clone, Copy)]
pub struct Json<'a> {
    document: &'a Document,
    index: u32,
}

impl Document {
    pub fn parse(text: Vec<u8>) -> Result<Self> {
        u32::try_from(text.len()).context("it is too long")?;
        let mut document = Self { text, tokens: Vec::new() };
        let end = document.value(0, 0).context("it is not JSON")?;
        ensure!(document.text[end..].trim_ascii().is_empty(), "it is not JSON");
        Ok(document)
    }

    pub fn root(&self) -> Json<'_> {
        Json { document: self, index: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// The next byte that is not white space, and its offset.
    fn peek(&self, at: usize) -> Option<(u8, usize)> {
        let rest = self.text.get(at..)?.trim_ascii_start();
        Some((*rest.first()?, self.text.len() - rest.len()))
    }

    /// Returns where the value ends.
    fn value(&mut self, at: usize, depth: usize) -> Option<usize> {
        let ((first, start), index) = (self.peek(at)?, self.tokens.len());
        self.tokens.push(Token { start: 0, end: 0, next: 0 });
        let end = match first {
            b'"' => self.string(start + 1)?,
            b'[' | b'{' if depth < MAX_DEPTH => self.members(start + 1, first == b'{', depth + 1)?,
            _ => {
                let is_plain = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                match self.text[start..].iter().take_while(is_plain).count() {
                    0 => return None,
                    length => start + length,
                }
            }
        };
        self.tokens[index] = Token { start: start as u32, end: end as u32, next: self.tokens.len() as u32 };
        Some(end)
    }

    fn string(&self, mut at: usize) -> Option<usize> {
        loop {
            at += memchr::memchr2(b'"', b'\\', self.text.get(at..)?)?;
            if self.text[at] == b'"' {
                return Some(at + 1);
            }
            at += 2;
        }
    }

    fn members(&mut self, mut at: usize, has_keys: bool, depth: usize) -> Option<usize> {
        let close = if has_keys { b'}' } else { b']' };
        if let Some((_, end)) = self.peek(at).filter(|(byte, _)| *byte == close) {
            return Some(end + 1);
        }
        loop {
            if has_keys {
                self.peek(at).filter(|(byte, _)| *byte == b'"')?;
                let end = self.value(at, depth)?;
                at = self.peek(end).filter(|(byte, _)| *byte == b':')?.1 + 1;
            }
            let end = self.value(at, depth)?;
            match self.peek(end)? {
                (b',', comma) => at = comma + 1,
                (byte, end) => return (byte == close).then_some(end + 1),
            }
        }
    }
}

impl<'a> Json<'a> {
    fn token(self) -> Token {
        self.document.tokens[self.index as usize]
    }

    pub fn raw(self) -> &'a [u8] {
        &self.document.text[self.token().start as usize..self.token().end as usize]
    }

    /// Without its quotes, for a string that needs no escapes.
    pub fn plain(self) -> &'a [u8] {
        match self.raw() {
            [b'"', inner @ .., b'"'] => inner,
            other => other,
        }
    }

    fn children(self) -> impl Iterator<Item = Self> + Clone {
        let at = move |index: u32| (index < self.token().next).then_some(Self { index, ..self });
        std::iter::successors(at(self.index + 1), move |child| at(child.token().next))
    }

    pub fn items(self) -> Result<impl Iterator<Item = Self> + Clone> {
        ensure!(self.raw()[0] == b'[', "it is no list");
        Ok(self.children())
    }

    /// An object's keys and values. Any other value has none.
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let (mut index, end) = (self.index + 1, if self.raw()[0] == b'{' { self.token().next } else { 0 });
        std::iter::from_fn(move || {
            // A key is one token.
            let (key, value) =
                (index < end).then_some((Self { index, ..self }, Self { index: index + 1, ..self }))?;
            index = value.token().next;
            Some((key, value))
        })
    }

    /// `null` counts as absent.
    #[inline]
    pub fn find(self, name: &str) -> Option<Self> {
        // Most keys differ from `name` in length, so their text need not be read.
        let quoted_length = name.len() as u32 + 2;
        let is_it = |key: Self| {
            key.token().end - key.token().start == quoted_length && key.plain() == name.as_bytes()
        };
        let (_, value) = self.entries().find(|(key, _)| is_it(*key))?;
        (value.raw() != b"null").then_some(value)
    }

    pub fn get(self, name: &str) -> Result<Self> {
        self.find(name).with_context(|| format!("it lacks {name}"))
    }

    /// Large numbers come as strings.
    pub fn parse<T: std::str::FromStr>(self) -> Result<T> {
        let value = str::from_utf8(self.plain()).ok().and_then(|text| text.parse().ok());
        value.with_context(|| format!("it has the unfit value {:?}", self.excerpt()))
    }

    pub fn hex<const N: usize>(self) -> Result<[u8; N]> {
        const_hex::decode_to_array(self.plain()).with_context(|| format!("it is not {N} bytes in hex"))
    }

    /// The start of the value, short enough for a message.
    pub fn excerpt(self) -> Cow<'a, str> {
        String::from_utf8_lossy(&self.plain()[..self.plain().len().min(300)])
    }

    pub fn text(self) -> Result<Cow<'a, [u8]>> {
        ensure!(self.raw()[0] == b'"', "it is no string");
        let (mut rest, mut text) = (self.plain(), Vec::new());
        while let Some(at) = memchr::memchr(b'\\', rest) {
            text.reserve(rest.len());
            text.extend_from_slice(&rest[..at]);
            rest = unescape(&rest[at + 1..], &mut text).context("a string has a bad escape")?;
        }
        if text.is_empty() {
            return Ok(rest.into());
        }
        text.extend_from_slice(rest);
        Ok(text.into())
    }

    /// Writes the value compactly, and such that `jsonb` takes it.
    pub fn append_to(self, out: &mut String) -> Result<()> {
        const LONGEST_NUMBER: usize = 100;
        match self.raw() {
            [b'"', ..] => append_text(&self.text()?, out),
            [open @ (b'[' | b'{'), .., close] => {
                out.push(char::from(*open));
                for (index, child) in self.children().enumerate() {
                    out.extend((index > 0).then_some(if *open == b'{' && index % 2 == 1 {
                        ':'
                    } else {
                        ','
                    }));
                    child.append_to(out)?;
                }
                out.push(char::from(*close));
            }
            b"true" | b"false" | b"null" => out.push_str(&self.excerpt()),
            raw => match self.parse::<serde_json::Number>()?.as_f64() {
                Some(float) if raw.len() > LONGEST_NUMBER || raw.iter().any(u8::is_ascii_alphabetic) => {
                    out.push_str(&float.to_string())
                }
                Some(_) => out.push_str(&self.excerpt()),
                None => bail!("a number is out of range"),
            },
        }
        Ok(())
    }
}

/// Takes what follows a backslash, and returns the rest.
fn unescape<'a>(escape: &'a [u8], text: &mut Vec<u8>) -> Option<&'a [u8]> {
    let unit = |digits: &'a [u8]| {
        let (digits, rest) = digits.split_at_checked(4)?;
        Some((u16::from_be_bytes(const_hex::decode_to_array(digits).ok()?), rest))
    };
    let (&letter, rest) = escape.split_first()?;
    if letter != b'u' {
        text.push(b"\"\\/\x08\x0c\n\r\t"[memchr::memchr(letter, b"\"\\/bfnrt")?]);
        return Some(rest);
    }
    let (first, rest) = unit(rest)?;
    let second = rest.strip_prefix(b"\\u").and_then(unit);
    let units = std::iter::once(first).chain(second.map(|(second, _)| second));
    let letter = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
    text.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
    match second {
        Some((_, after_pair)) if letter.len_utf16() == 2 => Some(after_pair),
        _ => Some(rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &[u8]) -> Result<Document> {
        Document::parse(text.to_vec())
    }

    #[test]
    fn strings_keep_their_bytes_whether_or_not_they_are_utf8() {
        let document =
            parse(b" {\"a\" : [1, {}], \"b\": \"\xff\\u0000\\ud83d\\ude00\\u00e9\\u0041\\n\\\"\"} ").unwrap();
        let expected = [&b"\xff\0"[..], "😀éA\n\"".as_bytes()].concat();
        assert_eq!(document.root().get("b").unwrap().text().unwrap(), expected);
        let mut copy = String::new();
        document.root().append_to(&mut copy).unwrap();
        assert_eq!(copy, "{\"a\":[1,{}],\"b\":\"\u{fffd}\u{fffd}😀éA\\n\\\"\"}");
    }

    #[test]
    fn what_is_cut_malformed_or_too_deep_is_refused() {
        let whole = br#"{"a":[1,"x\\",{"b":null}]}"#;
        assert!((0..whole.len()).all(|end| parse(&whole[..end]).is_err()));
        for text in ["[1,]", "{1:2}", "{\"a\"}", "[1]]", "[1}", "<html>", &"[".repeat(100_000)] {
            assert!(parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
