//! The terms in which the binary form of each value is declared.

use anyhow::{Context, Result};

use super::asset::Symbol;
use super::{AccountRole, Reader};

#[derive(Clone, Copy)]
pub enum Kind {
    /// An integer of so many bytes.
    Unsigned(usize),
    Signed(usize),
    Bool,
    /// Any bytes, which JSON shows as text.
    Text,
    Account(AccountRole),
    Bytes,
    /// So many bytes.
    Hex(usize),
    Time,
    Key,
    Version,
    Asset,
    /// An asset in a witness's properties, where early blocks have misspelt symbols.
    Fee,
    /// An asset whose symbol goes without saying in the binary form.
    Amount(Symbol),
    Optional(&'static Kind),
    List(&'static Kind),
    Pair(&'static Kind, &'static Kind),
    Record(&'static [Field]),
    /// One of several alternatives. The binary form starts with its index.
    Variant(&'static [Alternative]),
}

pub struct Field {
    pub name: &'static str,
    pub kind: Kind,
}

/// One alternative of a variant, such as a type of operation.
pub struct Alternative {
    pub name: &'static str,
    pub kind: Kind,
    /// Accounts that it impacts without naming them. The first acts.
    pub implied: &'static [&'static str],
}

impl Alternative {
    #[inline]
    pub fn read(alternatives: &'static [Self], reader: &mut Reader<'_>) -> Result<&'static Self> {
        let tag = reader.varint()?;
        alternatives
            .get(tag)
            .with_context(|| format!("it has an operation or extension of the unknown type {tag}"))
    }
}

macro_rules! record {
    ($($name:ident: $kind:expr),* $(,)?) => {
        Kind::Record(&[$(Field { name: stringify!($name), kind: $kind }),*])
    };
}

macro_rules! alternatives {
    ($suffix:literal; $($name:ident { $($fields:tt)* } $(impacts $implied:expr)?,)*) => {
        [$(Alternative {
            name: concat!(stringify!($name), $suffix),
            kind: record!($($fields)*),
            implied: alternatives!(@or $(&$implied,)? &[]),
        }),*]
    };
    (@or $value:expr $(, $default:expr)?) => { $value };
}

pub(super) use {alternatives, record};
