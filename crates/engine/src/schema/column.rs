//! Column types, and their values in PostgreSQL's binary `COPY` format, which is the engine's row format.

use std::fmt;

/// A column's type. It is shown as PostgreSQL names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlType {
    Bool,
    SmallInt,
    Integer,
    BigInt,
    Double,
    Timestamp,
    Numeric {
        precision: u8,
        scale: u8,
    },
    Varchar,
    Text,
    Bytea,
    Jsonb,
    /// Of one dimension.
    Array(&'static SqlType),
    /// Another name for a type, which we create.
    Domain {
        name: &'static str,
        base: &'static SqlType,
    },
    Enum {
        name: &'static str,
        labels: &'static [&'static str],
    },
}

impl SqlType {
    /// The type that a domain stands for.
    pub fn base(&self) -> Option<&'static SqlType> {
        match self {
            Self::Domain { base, .. } => Some(base),
            _ => None,
        }
    }

    /// The type whose form the values have, which is never a domain.
    pub fn physical(&self) -> &Self {
        self.base().map_or(self, Self::physical)
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "boolean",
            Self::SmallInt => "smallint",
            Self::Integer => "integer",
            Self::BigInt => "bigint",
            Self::Double => "double precision",
            Self::Timestamp => "timestamp without time zone",
            Self::Numeric { precision, scale } => return write!(f, "numeric({precision},{scale})"),
            Self::Varchar => "character varying",
            Self::Text => "text",
            Self::Bytea => "bytea",
            Self::Jsonb => "jsonb",
            Self::Array(item) => return write!(f, "{item}[]"),
            Self::Domain { name, .. } | Self::Enum { name, .. } => name,
        })
    }
}

/// Ties a column's type in SQL to its values in Rust.
pub trait ColumnType {
    /// What a row holds in such a column.
    type Value<'a>;
    const SQL: SqlType;
    const NULLABLE: bool = false;

    fn encode(value: &Self::Value<'_>, out: &mut Vec<u8>);

    /// A number that does not fit is NULL where the column allows it, and the nearest that fits elsewhere.
    fn fits(_value: &Self::Value<'_>) -> bool {
        true
    }
}

pub(crate) const NULL: [u8; 4] = (-1i32).to_be_bytes();

impl<T: ColumnType> ColumnType for Option<T> {
    type Value<'a> = Option<T::Value<'a>>;
    const SQL: SqlType = T::SQL;
    const NULLABLE: bool = true;

    #[inline]
    fn encode(value: &Self::Value<'_>, out: &mut Vec<u8>) {
        match value {
            Some(value) if T::fits(value) => T::encode(value, out),
            _ => out.extend_from_slice(&NULL),
        }
    }
}

#[inline]
pub fn encode_field(parts: &[&[u8]], out: &mut Vec<u8>) {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    out.extend_from_slice(&(length as u32).to_be_bytes());
    for part in parts {
        out.extend_from_slice(part);
    }
}

macro_rules! built_in {
    ($(#[$doc:meta])* $name:ident = $sql:expr, $value:ty, |$v:ident, $out:ident| $encode:expr $(, fits $fits:expr)?) => {
        $(#[$doc])*
        pub enum $name {}

        impl ColumnType for $name {
            type Value<'a> = $value;
            const SQL: SqlType = $sql;

            #[inline]
            fn encode(&$v: &Self::Value<'_>, $out: &mut Vec<u8>) {
                $encode
            }

            $(#[inline] fn fits(&$v: &Self::Value<'_>) -> bool { $fits })?
        }
    };
}

macro_rules! integer {
    ($(#[$doc:meta])* $name:ident = $sql:expr, $value:ty as $stored:ty) => {
        built_in!(
            $(#[$doc])* $name = $sql,
            $value,
            |value, out| {
                let nearest = if value > 0 { <$stored>::MAX } else { <$stored>::MIN };
                encode_field(&[&<$stored>::try_from(value).unwrap_or(nearest).to_be_bytes()], out)
            },
            fits <$stored>::try_from(value).is_ok()
        );
    };
}

integer!(SmallInt = SqlType::SmallInt, u64 as i16);
integer!(Integer = SqlType::Integer, u64 as i32);
integer!(BigInt = SqlType::BigInt, u64 as i64);
integer!(SignedSmallInt = SqlType::SmallInt, i64 as i16);
integer!(SignedInteger = SqlType::Integer, i64 as i32);
integer!(SignedBigInt = SqlType::BigInt, i128 as i64);

/// The id of a row.
pub type Id = BigInt;

built_in!(Bool = SqlType::Bool, bool, |value, out| encode_field(&[&[u8::from(value)]], out));
built_in!(Double = SqlType::Double, f64, |value, out| encode_field(&[&value.to_be_bytes()], out));
built_in!(Numeric64 = SqlType::Numeric { precision: 20, scale: 0 }, u64, |value, out| encode_numeric(
    value.into(),
    false,
    out
));
built_in!(Numeric128 = SqlType::Numeric { precision: 39, scale: 0 }, u128, |value, out| encode_numeric(
    value, false, out
));
built_in!(
    /// Up to 64 bits and a sign.
    SignedNumeric64 = SqlType::Numeric { precision: 20, scale: 0 },
    i128,
    |value, out| encode_numeric(value.unsigned_abs(), value < 0, out)
);
built_in!(
    /// Microseconds since 1970, UTC.
    Timestamp = SqlType::Timestamp,
    i64,
    |value, out| encode_field(&[&value.saturating_sub(MICROS_FROM_1970_TO_2000).to_be_bytes()], out)
);
built_in!(
    /// PostgreSQL refuses NUL in text, so the chain must deal with it.
    Varchar = SqlType::Varchar,
    &'a str,
    |value, out| encode_field(&[value.as_bytes()], out)
);
built_in!(Text = SqlType::Text, &'a str, |value, out| encode_field(&[value.as_bytes()], out));
built_in!(Bytea = SqlType::Bytea, &'a [u8], |value, out| encode_field(&[value], out));
built_in!(
    /// Bytes that are put together only if the row is wanted.
    JoinedBytea = SqlType::Bytea,
    &'a [&'a [u8]],
    |value, out| encode_field(value, out)
);
built_in!(
    /// JSON text, without `\u0000` and no deeper than [`MAX_JSON_DEPTH`].
    Jsonb = SqlType::Jsonb,
    &'a [u8],
    |value, out| encode_field(&[&[JSONB_VERSION], value], out)
);

/// The levels of JSON that PostgreSQL 15 to 18 all read and print at their default `max_stack_depth`. The first to
/// give up is PostgreSQL 15, at about 13,080 nested objects. A fixed bound keeps the rows the same on every server.
pub const MAX_JSON_DEPTH: usize = 13_000;

const JSONB_VERSION: u8 = 1;
pub const MICROS_FROM_1970_TO_2000: i64 = 946_684_800_000_000;

/// Changes the last row of `out`, whose columns begin at `at`.
pub(crate) fn turn_json_into_text(columns: &[super::Column], out: &mut Vec<u8>, mut at: usize) {
    for column in columns {
        let mut length = i32::from_be_bytes(std::array::from_fn(|byte| out[at + byte]));
        if column.is_json() && length > 0 {
            length -= size_of_val(&JSONB_VERSION) as i32;
            out.splice(at..=at + 4, length.to_be_bytes());
        }
        at += 4 + length.max(0) as usize;
    }
}

/// Digit count, weight, sign and scale, then the digits in base 10,000.
#[inline]
fn encode_numeric(mut magnitude: u128, negative: bool, out: &mut Vec<u8>) {
    let mut digits = [[0u8; 2]; 10];
    let mut first = digits.len();
    while magnitude > 0 {
        // Dividing 128 bits is several times slower, and seldom needed.
        let (rest, digit) = match u64::try_from(magnitude) {
            Ok(small) => (u128::from(small / 10_000), (small % 10_000) as u16),
            Err(_) => (magnitude / 10_000, (magnitude % 10_000) as u16),
        };
        first -= 1;
        digits[first] = digit.to_be_bytes();
        magnitude = rest;
    }
    let count = (digits.len() - first) as u8;
    let head = [0, count, 0, count.saturating_sub(1), if negative { 0x40 } else { 0 }, 0, 0, 0];
    encode_field(&[&head, digits[first..].as_flattened()], out);
}
