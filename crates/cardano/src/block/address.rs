//! Credentials, stake accounts and payment addresses.

use chainsink_text::bech32;
use serde::{Deserialize, Serialize};

use super::{AddressForm, byron};
use crate::cbor::{Reader, Result};
use crate::hash::Hash28;

/// Ordered as in the ledger, which decides what a redeemer's index points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Credential {
    Script(Hash28),
    Key(Hash28),
}

impl Credential {
    pub fn new(is_script: bool, hash: &Hash28) -> Self {
        if is_script { Self::Script(*hash) } else { Self::Key(*hash) }
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.record(|reader| Ok(Self::new(reader.u64()? == 1, reader.fixed()?)))
    }

    pub fn hash(&self) -> &Hash28 {
        let (Self::Script(hash) | Self::Key(hash)) = self;
        hash
    }

    pub fn script(&self) -> Option<&Hash28> {
        matches!(self, Self::Script(_)).then(|| self.hash())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub mainnet: bool,
    pub credential: Credential,
}

const MAINNET_BIT: u8 = 0x01;
const SCRIPT_BIT: u8 = 0x10;
const SECOND_KIND_BIT: u8 = 0x20;
const NOT_BASE_BIT: u8 = 0x40;
const BYRON_BIT: u8 = 0x80;

impl Account {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let [header, hash @ ..] = reader.fixed::<29>()?;
        Ok(Self {
            mainnet: header & MAINNET_BIT != 0,
            credential: Credential::new(header & SCRIPT_BIT != 0, hash),
        })
    }

    pub fn bytes(&self) -> [u8; 29] {
        let script = if self.credential.script().is_some() { SCRIPT_BIT } else { 0 };
        let mut bytes = [0xe0 | script | u8::from(self.mainnet); 29];
        bytes[1..].copy_from_slice(self.credential.hash());
        bytes
    }

    pub fn text(&self) -> String {
        bech32::encode(if self.mainnet { "stake" } else { "stake_test" }, &self.bytes())
    }
}

/// The position of a stake registration: slot, transaction and certificate.
pub type Pointer = [u64; 3];

pub enum StakeReference {
    None,
    Account(Account),
    Pointer(Pointer),
    /// A Byron pre-sale address, which has no stake either.
    Unredeemed,
}

pub struct Address {
    pub text: String,
    pub bytes: Vec<u8>,
    /// `None` for a Byron address.
    pub payment: Option<Credential>,
    pub stake: StakeReference,
}

impl Address {
    /// Takes the bytes as the ledger holds them.
    #[inline]
    fn new(bytes: &[u8], payment: Option<Credential>, stake: StakeReference, form: AddressForm) -> Self {
        let has = |part| form == part || form == AddressForm::Both;
        let text = if has(AddressForm::Text) { Self::text_of(bytes) } else { String::new() };
        Self {
            text,
            bytes: if has(AddressForm::Bytes) { bytes.to_vec() } else { Vec::new() },
            payment,
            stake,
        }
    }

    pub fn byron(bytes: &[u8], form: AddressForm) -> Self {
        Self::new(bytes, None, byron::stake_of(bytes), form)
    }

    pub fn text_of(bytes: &[u8]) -> String {
        let header = bytes.first().copied().unwrap_or_default();
        if header & BYRON_BIT == 0 {
            return bech32::encode(if header & MAINNET_BIT != 0 { "addr" } else { "addr_test" }, bytes);
        }
        // Dividing whole words is many times quicker than bs58's byte at a time. No address starts with zero.
        const ALPHABET: &[u8; 58] = b"123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
        let digits = num_bigint::BigUint::from_bytes_be(bytes).to_radix_be(58);
        digits.into_iter().map(|digit| char::from(ALPHABET[usize::from(digit)])).collect()
    }

    /// Gives the address as the ledger holds it: without trailing bytes, which were allowed before Babbage,
    /// and with its pointer in the shortest form.
    pub fn parse(bytes: &[u8], form: AddressForm) -> Option<Self> {
        let (&header, rest) = bytes.split_first()?;
        if header & BYRON_BIT != 0 {
            let bytes = byron::canonical_address(&mut Reader::new(bytes)).ok()?;
            return Some(Self::byron(&bytes, form));
        }
        let (payment, rest) = rest.split_first_chunk()?;
        let payment = Some(Credential::new(header & SCRIPT_BIT != 0, payment));
        let second_kind = header & SECOND_KIND_BIT != 0;
        Some(if header & NOT_BASE_BIT == 0 {
            let credential = Credential::new(second_kind, rest.first_chunk()?);
            let account = Account { mainnet: header & MAINNET_BIT != 0, credential };
            Self::new(&bytes[..57], payment, StakeReference::Account(account), form)
        } else if second_kind {
            Self::new(&bytes[..29], payment, StakeReference::None, form)
        } else {
            let pointer = parse_pointer(rest)?;
            let mut shortest = bytes[..29].to_vec();
            pointer.iter().for_each(|&number| write_base128(number, &mut shortest));
            Self::new(&shortest, payment, StakeReference::Pointer(pointer), form)
        })
    }
}

/// The ledger lets each number wrap at 64 bits, and zeroes a pointer that is out of range.
fn parse_pointer(bytes: &[u8]) -> Option<Pointer> {
    let mut numbers =
        bytes.split_inclusive(|byte| byte & 0x80 == 0).filter(|digits| digits[digits.len() - 1] < 0x80);
    let mut next =
        || Some(numbers.next()?.iter().fold(0u64, |number, digit| number << 7 | u64::from(digit & 0x7f)));
    let pointer @ [slot, tx, certificate] = [next()?, next()?, next()?];
    let in_range = slot <= u32::MAX.into() && tx.max(certificate) <= u16::MAX.into();
    Some(if in_range { pointer } else { [0; 3] })
}

fn write_base128(number: u64, out: &mut Vec<u8>) {
    for digit in (0..=number.max(1).ilog2() / 7).rev() {
        out.push((number >> (7 * digit)) as u8 & 0x7f | if digit > 0 { 0x80 } else { 0 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pointer_address(pointer: &[u8]) -> Option<Address> {
        Address::parse(&[&[0x40][..], &[7; 28], pointer].concat(), AddressForm::Text)
    }

    #[test]
    fn a_padded_pointer_is_the_same_address() {
        let padded = pointer_address(&[0x80, 0x81, 0x00, 2, 0x80, 3, 0xff]).unwrap();
        assert!(matches!(padded.stake, StakeReference::Pointer([128, 2, 3])));
        assert_eq!(padded.text, pointer_address(&[0x81, 0x00, 2, 3]).unwrap().text);
    }

    #[test]
    fn a_pointer_out_of_range_is_zeroed() {
        let huge = pointer_address(&[1, 0xff, 0xff, 0x7f, 3]).unwrap();
        assert_eq!(huge.text, pointer_address(&[0, 0, 0]).unwrap().text);
    }

    #[test]
    fn a_cut_address_is_refused() {
        assert!(pointer_address(&[1, 2, 0x83]).is_none());
        assert!(Address::parse(&[0x00; 56], AddressForm::Text).is_none());
    }
}
