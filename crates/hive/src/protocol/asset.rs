//! The three assets, and the forms of their symbols.

use anyhow::{Result, bail};

use super::Reader;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symbol {
    Hive,
    Hbd,
    Vests,
}

/// How the binary form writes symbols. JSON does not say which form a transaction had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Legacy,
    LegacyTestnet,
    Nai,
    /// Legacy, with one of the misspellings of HIVE in a witness's properties.
    Misspelt(usize),
}

const MISSPELT: [[u8; 8]; 5] =
    [*b"\x01STEEM\0\0", *b"\x02STEEM\0\0", *b"\x05STEEM\0\0", *b"\x030.001\0\0", *b"\x036.000\0\0"];

impl Form {
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Legacy, Self::Nai, Self::LegacyTestnet]
            .into_iter()
            .chain((0..MISSPELT.len()).map(Self::Misspelt))
    }
}

impl Symbol {
    const ALL: [Self; 3] = [Self::Hive, Self::Hbd, Self::Vests];

    pub fn nai(self) -> &'static str {
        ["@@000000021", "@@000000013", "@@000000037"][self as usize]
    }

    pub fn precision(self) -> &'static str {
        ["3", "3", "6"][self as usize]
    }

    pub fn of_nai(nai: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|symbol| symbol.nai().as_bytes() == nai)
    }

    pub fn bytes(self, form: Form) -> &'static [u8] {
        const NAI: [[u8; 4]; 3] =
            [3_200_000_035u32.to_le_bytes(), 3_200_000_003u32.to_le_bytes(), 3_200_000_070u32.to_le_bytes()];
        match form {
            Form::Nai => &NAI[self as usize],
            Form::LegacyTestnet => [b"\x03TESTS\0\0", b"\x03TBD\0\0\0\0", b"\x06VESTS\0\0"][self as usize],
            _ => [b"\x03STEEM\0\0", b"\x03SBD\0\0\0\0", b"\x06VESTS\0\0"][self as usize],
        }
    }

    pub fn bytes_as_fee(self, form: Form) -> &'static [u8] {
        match form {
            Form::Misspelt(index) if self == Self::Hive => &MISSPELT[index],
            _ => self.bytes(form),
        }
    }

    /// Also says whether the symbol was in NAI form.
    pub fn read(reader: &mut Reader<'_>) -> Result<(Self, bool)> {
        for form in Form::all() {
            for symbol in Self::ALL {
                if let Some(rest) = reader.rest.strip_prefix(symbol.bytes_as_fee(form)) {
                    reader.rest = rest;
                    return Ok((symbol, form == Form::Nai));
                }
            }
        }
        bail!("it has the unknown asset symbol {}", const_hex::encode(reader.take(8)?))
    }
}
