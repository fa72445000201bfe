//! Reads JSON text into a flat list of tokens, and refuses what `jsonb` does.
//!
//! JSON from a chain may nest thousands deep, so nothing here recurses.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use chainsink_engine::schema::MAX_JSON_DEPTH;

const INVALID: &str = "the text is not JSON";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    Null,
    False,
    True,
    Number,
    String,
    /// Its bytes are in [`Tokens::unescaped`].
    EscapedString,
    Array,
    /// Each of its members is a key and then a value.
    Object,
}

#[derive(Clone, Copy)]
pub struct Token {
    pub kind: TokenKind,
    /// For a scalar, where its bytes start and end. For a container, `end` is the token after its last member.
    start: u32,
    end: u32,
}

#[derive(Default)]
pub struct Tokens {
    /// A container comes before its members.
    pub list: Vec<Token>,
    unescaped: Vec<u8>,
    /// The containers that have not yet been closed.
    open: Vec<usize>,
}

struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
}

impl Cursor<'_> {
    #[inline]
    fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == Some(byte);
        self.at += usize::from(is_there);
        is_there
    }

    #[inline]
    fn skip_space(&mut self) -> &mut Self {
        while matches!(self.peek(), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.at += 1;
        }
        self
    }

    fn word(&mut self, word: &[u8]) -> Result<()> {
        ensure!(self.text[self.at..].starts_with(word), INVALID);
        self.at += word.len();
        Ok(())
    }

    fn digits(&mut self) -> Result<()> {
        let count = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        ensure!(count > 0, INVALID);
        Ok(())
    }

    fn number(&mut self) -> Result<()> {
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits()?;
        }
        if self.eat(b'.') {
            self.digits()?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            _ = self.eat(b'+') || self.eat(b'-');
            self.digits()?;
        }
        Ok(())
    }

    /// Passes the part of a string that is before its next quote or backslash.
    #[inline]
    fn plain_text(&mut self) -> Result<Range<usize>> {
        let start = self.at;
        self.at += memchr::memchr2(b'"', b'\\', &self.text[start..]).context(INVALID)?;
        let has_control = self.text[start..self.at].iter().fold(false, |found, &byte| found | (byte < b' '));
        ensure!(!has_control, INVALID);
        Ok(start..self.at)
    }

    fn code_unit(&mut self) -> Result<u16> {
        let mut unit = [0; 2];
        let digits = self.text.get(self.at..self.at + 4).context(INVALID)?;
        hex::decode_to_slice(digits, &mut unit).context(INVALID)?;
        self.at += 4;
        Ok(u16::from_be_bytes(unit))
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Result<char> {
        let letter = self.peek().context(INVALID)?;
        self.at += 1;
        Ok(match letter {
            b'"' | b'\\' | b'/' => letter.into(),
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => {
                let first = self.code_unit()?;
                ensure!(first != 0, "the JSON has \\u0000");
                let is_pair = (0xd800..0xdc00).contains(&first) && self.eat(b'\\') && self.eat(b'u');
                let second = if is_pair { Some(self.code_unit()?) } else { None };
                let decoded = char::decode_utf16([first].into_iter().chain(second)).next();
                decoded.and_then(Result::ok).context("the JSON has half of a surrogate pair")?
            }
            _ => bail!(INVALID),
        })
    }
}

impl Tokens {
    pub fn parse(&mut self, text: &[u8]) -> Result<()> {
        ensure!(u32::try_from(text.len()).is_ok(), "the JSON is too long");
        self.list.clear();
        self.unescaped.clear();
        self.open.clear();
        let cursor = &mut Cursor { text, at: 0 };
        loop {
            let has_opened = self.value(cursor.skip_space())?;
            let mut needs_comma = !has_opened;
            while let Some(&container) = self.open.last() {
                let closer = if self.list[container].kind == TokenKind::Array { b']' } else { b'}' };
                if !cursor.skip_space().eat(closer) {
                    break;
                }
                self.list[container].end = self.list.len() as u32;
                self.open.pop();
                needs_comma = true;
            }
            let Some(&container) = self.open.last() else {
                ensure!(cursor.skip_space().peek().is_none(), INVALID);
                return Ok(());
            };
            ensure!(!needs_comma || cursor.eat(b','), INVALID);
            if self.list[container].kind == TokenKind::Object {
                ensure!(cursor.skip_space().eat(b'"'), INVALID);
                self.string(cursor)?;
                ensure!(cursor.skip_space().eat(b':'), INVALID);
            }
        }
    }

    /// Reads a scalar, or the start of a container. It says whether it has opened one.
    #[inline]
    fn value(&mut self, cursor: &mut Cursor<'_>) -> Result<bool> {
        let start = cursor.at;
        let kind = match cursor.peek().context(INVALID)? {
            b'"' => {
                cursor.at += 1;
                return self.string(cursor).map(|()| false);
            }
            b'[' => cursor.word(b"[").map(|()| TokenKind::Array)?,
            b'{' => cursor.word(b"{").map(|()| TokenKind::Object)?,
            b'n' => cursor.word(b"null").map(|()| TokenKind::Null)?,
            b'f' => cursor.word(b"false").map(|()| TokenKind::False)?,
            b't' => cursor.word(b"true").map(|()| TokenKind::True)?,
            _ => cursor.number().map(|()| TokenKind::Number)?,
        };
        let is_container = matches!(kind, TokenKind::Array | TokenKind::Object);
        if is_container {
            ensure!(self.open.len() < MAX_JSON_DEPTH, "the JSON has more than {MAX_JSON_DEPTH} levels");
            self.open.push(self.list.len());
        }
        self.push(kind, start..cursor.at);
        Ok(is_container)
    }

    /// Reads a string whose first quote has been passed.
    #[inline]
    fn string(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let plain = cursor.plain_text()?;
        if cursor.eat(b'"') {
            self.push(TokenKind::String, plain);
            return Ok(());
        }
        let start = self.unescaped.len();
        self.unescaped.extend_from_slice(&cursor.text[plain]);
        while cursor.eat(b'\\') {
            self.unescaped.extend_from_slice(cursor.escape()?.encode_utf8(&mut [0; 4]).as_bytes());
            let plain = cursor.plain_text()?;
            self.unescaped.extend_from_slice(&cursor.text[plain]);
        }
        cursor.at += 1;
        self.push(TokenKind::EscapedString, start..self.unescaped.len());
        Ok(())
    }

    #[inline]
    fn push(&mut self, kind: TokenKind, bytes: Range<usize>) {
        self.list.push(Token { kind, start: bytes.start as u32, end: bytes.end as u32 });
    }

    /// The bytes of a string or a number.
    #[inline]
    pub fn bytes<'a>(&'a self, token: usize, text: &'a [u8]) -> &'a [u8] {
        let Token { kind, start, end } = self.list[token];
        let source = if kind == TokenKind::EscapedString { &self.unescaped } else { text };
        &source[start as usize..end as usize]
    }

    /// The token that follows a value and all its members.
    #[inline]
    pub fn after(&self, token: usize) -> usize {
        match self.list[token] {
            Token { kind: TokenKind::Array | TokenKind::Object, end, .. } => end as usize,
            _ => token + 1,
        }
    }
}
