//! The terms in which layouts are written.

use anyhow::{Context, Result};

use super::asset::Symbol;
use super::{Reader, Role};

#[derive(Clone, Copy)]
pub enum Kind {
    /// An integer of so many bytes.
    Unsigned(usize),
    Signed(usize),
    Bool,
    /// Any bytes, which JSON shows as text.
    Text,
    Account(Role),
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
    /// The tag is the layout's place.
    Variant(&'static [Layout]),
}

pub struct Field {
    pub name: &'static str,
    pub kind: Kind,
}

/// One alternative of a variant, such as a type of operation.
pub struct Layout {
    pub name: &'static str,
    pub kind: Kind,
    /// Accounts that it impacts without naming them. The first acts.
    pub implied: &'static [&'static str],
}

impl Layout {
    #[inline]
    pub fn read(layouts: &'static [Self], reader: &mut Reader<'_>) -> Result<&'static Self> {
        let tag = reader.varint()?;
        layouts
            .get(tag)
            .with_context(|| format!("it has an operation or extension of the unknown type {tag}"))
    }
}

macro_rules! record {
    ($($name:ident: $kind:expr),* $(,)?) => {
        Kind::Record(&[$(Field { name: stringify!($name), kind: $kind }),*])
    };
}

macro_rules! layouts {
    ($suffix:literal; $($name:ident { $($fields:tt)* } $(impacts $implied:expr)?,)*) => {
        [$(Layout {
            name: concat!(stringify!($name), $suffix),
            kind: record!($($fields)*),
            implied: layouts!(@or $(&$implied,)? &[]),
        }),*]
    };
    (@or $value:expr $(, $default:expr)?) => { $value };
}

pub(super) use {layouts, record};
