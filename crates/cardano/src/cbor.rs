//! Reads CBOR as loosely as the ledger does: any length may be indefinite, and any integer padded.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

pub use minicbor::data::Type;
pub use minicbor::decode::Error;
use num_bigint::{BigInt, Sign};

pub type Result<T> = std::result::Result<T, Error>;

const BREAK: u8 = 0xff;
const NULL: u8 = 0xf6;
const ENCODED_CBOR_TAG: u64 = 24;
/// A stated length is not to be trusted with memory.
const MAX_RESERVED_ITEMS: u64 = 64;
/// An item of one byte can take 300 once it is decoded. Since Byron, no block of a public network has 100,000 bytes.
const MAX_ITEMS: usize = 500_000;
/// The ledger numbers a block's transactions with 16 bits.
const MAX_TRANSACTIONS: usize = 1 << 16;

pub struct Reader<'a>(minicbor::Decoder<'a>);

impl<'a> Deref for Reader<'a> {
    type Target = minicbor::Decoder<'a>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Reader<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(minicbor::Decoder::new(bytes))
    }

    pub fn unexpected<T>(&self, what: &str) -> Result<T> {
        Err(Error::message(format_args!("unexpected {what}")).at(self.position()))
    }

    #[inline]
    fn next_is(&self, byte: u8) -> bool {
        self.input().get(self.position()) == Some(&byte)
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.next_is(byte);
        let after = self.position() + usize::from(found);
        self.set_position(after);
        found
    }

    /// Whether an array or map of this length has more after `taken` items.
    #[inline]
    pub fn has_more(&self, length: Option<u64>, taken: u64) -> bool {
        length.map_or_else(|| !self.next_is(BREAK), |length| taken < length)
    }

    /// Ends an array or map whose items have all been read.
    #[inline]
    pub fn close(&mut self, length: Option<u64>) -> Result<()> {
        if length.is_some() || self.eat(BREAK) {
            Ok(())
        } else {
            self.unexpected("item at the end of a record")
        }
    }

    #[inline]
    fn repeat(&mut self, length: Option<u64>, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let mut taken = 0;
        while self.has_more(length, taken) {
            read(self)?;
            taken += 1;
        }
        self.close(length)
    }

    /// Calls `read` for each item of an array, which may be tagged as a set.
    #[inline]
    pub fn items(&mut self, read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.skip_tag()?;
        let length = self.array()?;
        self.repeat(length, read)
    }

    /// Calls `read` for each key and value of a map.
    #[inline]
    pub fn entries(&mut self, read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let length = self.map()?;
        self.repeat(length, read)
    }

    #[inline]
    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.skip_tag()?;
        let length = self.array()?;
        let mut list = Vec::with_capacity(length.unwrap_or(0).min(MAX_RESERVED_ITEMS) as usize);
        self.repeat(length, |reader| read(reader).map(|item| list.push(item)))?;
        Ok(list)
    }

    /// A block's list of them, each of which takes much more memory than any other item.
    pub fn transactions<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut count = 0;
        self.list(|reader| {
            count += 1;
            match count {
                ..=MAX_TRANSACTIONS => read(reader),
                _ => Err(Error::message(format_args!("it has more than {MAX_TRANSACTIONS} transactions"))),
            }
        })
    }

    /// A set in the ledger's order, whatever order and repeats it came in.
    pub fn set<T: Ord>(&mut self, read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut set = self.list(read)?;
        set.sort_unstable();
        set.dedup();
        Ok(set)
    }

    /// A map in the ledger's order.
    pub fn sorted_map<K: Ord, V>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<(K, V)>,
    ) -> Result<Vec<(K, V)>> {
        let mut entries = Vec::new();
        self.entries(|reader| read(reader).map(|entry| entries.push(entry)))?;
        sort_keeping_last(&mut entries, |a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    /// An array whose fields `read` takes one by one.
    #[inline]
    pub fn record<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let length = self.array()?;
        let record = read(self)?;
        self.close(length)?;
        Ok(record)
    }

    #[inline]
    pub fn nullable<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if self.eat(NULL) { Ok(None) } else { read(self).map(Some) }
    }

    /// What `read` gives, and the bytes that it took.
    #[inline]
    pub fn spanned<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, &'a [u8])> {
        let start = self.position();
        let value = read(self)?;
        Ok((value, &self.input()[start..self.position()]))
    }

    /// Passes over the next item. Unlike minicbor's, this looks only at lengths, and is twice as quick.
    pub fn skip(&mut self) -> Result<()> {
        self.pass(usize::MAX)
    }

    /// Fails if the next item has so many within it that decoding them could take too much memory.
    pub fn check_item_count(&self) -> Result<()> {
        let rest = &self.input()[self.position()..];
        if rest.len() > MAX_ITEMS { Self::new(rest).pass(MAX_ITEMS) } else { Ok(()) }
    }

    #[inline(always)]
    fn pass(&mut self, mut items_left: usize) -> Result<()> {
        let mut rest = &self.input()[self.position()..];
        // Items still due, and how many were due outside each open item of indefinite length.
        let (mut due, mut outside) = (1u64, Vec::new());
        while due > 0 || !outside.is_empty() {
            let &head = rest.split_off_first().ok_or_else(Error::end_of_input)?;
            if head == BREAK && due == 0 {
                due = outside.pop().unwrap_or(0);
                continue;
            }
            if items_left == 0 || outside.len() > MAX_ITEMS {
                return Err(Error::message(format_args!("it has more than {MAX_ITEMS} items")));
            }
            (due, items_left) = (due.saturating_sub(1), items_left - 1);
            let argument = match (head >> 5, head & 31) {
                (_, small @ ..24) => u64::from(small),
                (_, width @ 24..28) => {
                    let bytes = rest.split_off(..1 << (width - 24)).ok_or_else(Error::end_of_input)?;
                    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
                }
                (2..=5, 31) => {
                    outside.push(std::mem::take(&mut due));
                    continue;
                }
                _ => return self.unexpected("byte"),
            };
            match head >> 5 {
                2 | 3 => rest = rest.get(argument as usize..).ok_or_else(Error::end_of_input)?,
                4 => due = due.saturating_add(argument),
                5 => due = due.saturating_add(argument).saturating_add(argument),
                6 => due = due.saturating_add(1),
                _ => {}
            }
        }
        let end = self.input().len() - rest.len();
        self.set_position(end);
        Ok(())
    }

    /// The bytes of the next item.
    #[inline]
    pub fn raw(&mut self) -> Result<&'a [u8]> {
        Ok(self.spanned(|reader| reader.skip())?.1)
    }

    #[inline]
    pub fn skip_tag(&mut self) -> Result<()> {
        if self.input().get(self.position()).is_some_and(|byte| byte >> 5 == 6) {
            self.tag()?;
        }
        Ok(())
    }

    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Result<&'a [u8; N]> {
        self.bytes()?.try_into().or_else(|_| self.unexpected("length of a hash or key"))
    }

    /// CBOR inside a byte string.
    pub fn embedded(&mut self) -> Result<&'a [u8]> {
        if self.tag()?.as_u64() == ENCODED_CBOR_TAG { self.bytes() } else { self.unexpected("tag") }
    }

    pub fn chunked_bytes(&mut self) -> Result<Cow<'a, [u8]>> {
        match self.datatype()? {
            Type::BytesIndef => Ok(self.bytes_iter()?.collect::<Result<Vec<_>>>()?.concat().into()),
            _ => self.bytes().map(Cow::Borrowed),
        }
    }

    pub fn chunked_text(&mut self) -> Result<Cow<'a, str>> {
        match self.datatype()? {
            Type::StringIndef => self.str_iter()?.collect::<Result<String>>().map(Cow::Owned),
            _ => self.str().map(Cow::Borrowed),
        }
    }

    /// Text for a column. PostgreSQL cannot hold NUL, so it is left out, as cardano-db-sync does.
    pub fn column_text(&mut self) -> Result<String> {
        Ok(self.chunked_text()?.replace('\0', ""))
    }

    pub fn signed(&mut self) -> Result<i128> {
        self.int().map(i128::from)
    }

    /// An integer of any size.
    pub fn big_integer(&mut self) -> Result<BigInt> {
        if self.datatype()? != Type::Tag {
            return self.signed().map(BigInt::from);
        }
        let tag = self.tag()?.as_u64();
        let magnitude = BigInt::from_bytes_be(Sign::Plus, &self.chunked_bytes()?);
        match tag {
            2 => Ok(magnitude),
            3 => Ok(-magnitude - 1),
            _ => self.unexpected("tag on an integer"),
        }
    }

    /// A number that the ledger does not bound, held to the most that 64 bits can say.
    pub fn natural(&mut self) -> Result<u64> {
        match self.datatype()? {
            Type::Tag => Ok(self.big_integer()?.try_into().unwrap_or(u64::MAX)),
            _ => self.u64(),
        }
    }
}

/// Where a map repeats a key, the ledger keeps the last.
pub fn sort_keeping_last<T>(items: &mut Vec<T>, order: impl Fn(&T, &T) -> std::cmp::Ordering) {
    if !items.is_sorted_by(|a, b| order(a, b).is_lt()) {
        items.reverse();
        items.sort_by(&order);
        items.dedup_by(|a, b| order(a, b).is_eq());
    }
}

/// Builds canonical CBOR.
pub fn encode(write: impl FnOnce(&mut Encoder) -> std::result::Result<&mut Encoder, EncodeError>) -> Vec<u8> {
    let mut encoder = Encoder::new(Vec::new());
    write(&mut encoder).expect("writing to memory cannot fail");
    encoder.into_writer()
}

pub type Encoder = minicbor::Encoder<Vec<u8>>;
pub type EncodeError = minicbor::encode::Error<std::convert::Infallible>;
