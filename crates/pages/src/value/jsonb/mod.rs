//! The stored form of `jsonb` (`jsonb.h`).
//!
//! A container is a header, an entry for each member, and then the members' bytes. An entry gives its member's type and
//! length. An object has all its keys first, sorted by length and then by bytes, and then the values in the same order.

mod parse;

use anyhow::{Result, ensure};

use self::parse::{TokenKind, Tokens};
use super::{LONG_HEADER_BYTES, long_header, numeric, pad_to};
use crate::page::put_u32;

const IS_SCALAR: u32 = 1 << 28;
const IS_OBJECT: u32 = 1 << 29;
const IS_ARRAY: u32 = 1 << 30;
/// Every so many entries, one holds where its member ends in place of the length, so that a reader can skip ahead.
const OFFSET_STRIDE: usize = 32;
const HAS_OFFSET: u32 = 1 << 31;
const LONGEST_CONTAINER: usize = (1 << 28) - 1;

fn entry_type(kind: TokenKind) -> u32 {
    let code = match kind {
        TokenKind::String | TokenKind::EscapedString => 0,
        TokenKind::Number => 1,
        TokenKind::False => 2,
        TokenKind::True => 3,
        TokenKind::Null => 4,
        TokenKind::Array | TokenKind::Object => 5,
    };
    code << 28
}

/// A container whose members are being written.
struct Container {
    /// Where its members start in [`Encoder::members`]. They reach to that list's end.
    first_member: usize,
    written: usize,
    /// Where its entries start in the output, where its members do, and where the present one does.
    entries: usize,
    data: usize,
    member: usize,
}

#[derive(Default)]
pub struct Encoder {
    tokens: Tokens,
    open: Vec<Container>,
    /// The tokens of the open containers' members, in the order in which they are stored.
    members: Vec<usize>,
    digits: Vec<u16>,
}

impl Encoder {
    /// Replaces `out` with the value, which lacks its varlena header.
    pub fn encode(&mut self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.tokens.parse(text)?;
        self.open.clear();
        self.members.clear();
        out.clear();
        if matches!(self.tokens.list[0].kind, TokenKind::Array | TokenKind::Object) {
            self.open_container(0, text, out);
        } else {
            self.members.push(0);
            self.write_header(0, IS_ARRAY | IS_SCALAR | 1, out);
        }
        while let Some(container) = self.open.last() {
            let Some(&token) = self.members.get(container.first_member + container.written) else {
                self.members.truncate(container.first_member);
                self.open.pop();
                self.end_member(out)?;
                continue;
            };
            match self.tokens.list[token].kind {
                TokenKind::Array | TokenKind::Object => {
                    self.open_container(token, text, out);
                    continue;
                }
                TokenKind::String | TokenKind::EscapedString => {
                    out.extend_from_slice(self.tokens.bytes(token, text));
                }
                TokenKind::Number => {
                    let header = out.len().next_multiple_of(4);
                    pad_to(out, header + LONG_HEADER_BYTES);
                    numeric::from_json(self.tokens.bytes(token, text), &mut self.digits, out)?;
                    let body_bytes = out.len() - header - LONG_HEADER_BYTES;
                    put_u32(out, header, long_header(body_bytes));
                }
                TokenKind::Null | TokenKind::False | TokenKind::True => {}
            }
            self.end_member(out)?;
        }
        Ok(())
    }

    fn open_container(&mut self, token: usize, text: &[u8], out: &mut Vec<u8>) {
        let (first_member, end) = (self.members.len(), self.tokens.after(token));
        let is_object = self.tokens.list[token].kind == TokenKind::Object;
        let mut member = token + 1;
        while member < end {
            self.members.push(member);
            member = self.tokens.after(member + usize::from(is_object));
        }
        if is_object {
            self.sort_keys(first_member, text);
        }
        let count = self.members.len() - first_member;
        if is_object {
            self.members.extend_from_within(first_member..);
            self.members[first_member + count..].iter_mut().for_each(|key| *key += 1);
        }
        self.write_header(first_member, count as u32 | if is_object { IS_OBJECT } else { IS_ARRAY }, out);
    }

    /// Of several equal keys, the last one stays.
    fn sort_keys(&mut self, first: usize, text: &[u8]) {
        let Self { tokens, members, .. } = self;
        let order = |key: usize| {
            let bytes = tokens.bytes(key, text);
            (bytes.len(), bytes)
        };
        members[first..].sort_unstable_by(|&a, &b| order(a).cmp(&order(b)).then(b.cmp(&a)));
        if members[first..].windows(2).any(|pair| order(pair[0]) == order(pair[1])) {
            let mut keys = members.split_off(first);
            keys.dedup_by_key(|key| order(*key));
            members.extend(keys);
        }
    }

    fn write_header(&mut self, first_member: usize, header: u32, out: &mut Vec<u8>) {
        pad_to(out, out.len().next_multiple_of(4));
        out.extend_from_slice(&header.to_le_bytes());
        let entries = out.len();
        let data = entries + 4 * (self.members.len() - first_member);
        out.resize(data, 0);
        self.open.push(Container { first_member, written: 0, entries, data, member: data });
    }

    /// Fills in the entry of the member that has just been written, if that was not the whole value.
    #[inline]
    fn end_member(&mut self, out: &mut [u8]) -> Result<()> {
        ensure!(out.len() <= LONGEST_CONTAINER, "the JSON is too long for jsonb");
        let Some(container) = self.open.last_mut() else { return Ok(()) };
        let token = self.tokens.list[self.members[container.first_member + container.written]];
        let extent = match container.written % OFFSET_STRIDE {
            0 => (out.len() - container.data) as u32 | HAS_OFFSET,
            _ => (out.len() - container.member) as u32,
        };
        put_u32(out, container.entries + 4 * container.written, entry_type(token.kind) | extent);
        container.written += 1;
        container.member = out.len();
        Ok(())
    }
}
