//! The stored form of `numeric` (`numeric.c`).

use anyhow::{Context, Result, ensure};
use chainsink_engine::copy_format::take;

const NEGATIVE: u16 = 0x4000;
const LARGEST_SCALE: i64 = 0x3fff;
const OVERFLOW: &str = "the number is too large or too small for PostgreSQL";
const POWERS_OF_TEN: [u16; 4] = [1, 10, 100, 1000];

struct Numeric<'a> {
    is_negative: bool,
    /// The power of 10,000 of the first digit.
    weight: i64,
    /// How many decimal places are shown.
    scale: i64,
    /// In base 10,000, without zeros at either end.
    digits: &'a [u16],
}

impl<'a> Numeric<'a> {
    #[inline]
    fn new(is_negative: bool, weight: i64, scale: i64, digits: &'a [u16]) -> Self {
        let Some(first) = digits.iter().position(|&digit| digit != 0) else {
            return Self { is_negative: false, weight: 0, scale, digits: &[] };
        };
        let last = digits.iter().rposition(|&digit| digit != 0).unwrap_or(first);
        Self { is_negative, weight: weight - first as i64, scale, digits: &digits[first..=last] }
    }

    /// How many decimal digits stand before the point.
    fn whole_digits(&self) -> i64 {
        self.digits.first().map_or(0, |first| 4 * self.weight + i64::from(first.ilog10()) + 1)
    }

    /// How many decimal places it takes to show the number exactly.
    fn places(&self) -> i64 {
        let Some(last) = self.digits.last() else { return 0 };
        let zeros = POWERS_OF_TEN[1..].iter().filter(|&&power| last % power == 0).count();
        4 * (self.digits.len() as i64 - 1 - self.weight) - zeros as i64
    }

    #[inline]
    fn append_to(&self, out: &mut Vec<u8>) -> Result<()> {
        const IS_SHORT: u16 = 0x8000;
        let sign = if self.is_negative { NEGATIVE } else { 0 };
        if self.scale < 64 && (-64..64).contains(&self.weight) {
            let header = IS_SHORT | sign >> 1 | (self.scale as u16) << 7 | self.weight as u16 & 0x7f;
            out.extend_from_slice(&header.to_le_bytes());
        } else {
            ensure!(self.scale <= LARGEST_SCALE, OVERFLOW);
            out.extend_from_slice(&(sign | self.scale as u16).to_le_bytes());
            out.extend_from_slice(&i16::try_from(self.weight).context(OVERFLOW)?.to_le_bytes());
        }
        self.digits.iter().for_each(|digit| out.extend_from_slice(&digit.to_le_bytes()));
        Ok(())
    }
}

/// Converts a field for a column of the type `numeric(precision, scale)`. `digits` is scratch space.
#[inline]
pub fn from_field(
    mut field: &[u8],
    precision: u16,
    scale: u16,
    digits: &mut Vec<u16>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut word = || take(&mut field).map(u16::from_be_bytes);
    let (count, weight, sign, _shown_places) = (word()?, word()? as i16, word()?, word()?);
    digits.clear();
    digits.extend(field.as_chunks().0.iter().map(|&digit| u16::from_be_bytes(digit)));
    let is_well_formed = field.len() == 2 * usize::from(count) && digits.iter().all(|&digit| digit < 10_000);
    ensure!(is_well_formed && (sign == 0 || sign == NEGATIVE), "the value is not a finite number");
    let number = Numeric::new(sign == NEGATIVE, weight.into(), scale.into(), digits);
    let fits =
        number.whole_digits() <= i64::from(precision) - number.scale && number.places() <= number.scale;
    ensure!(fits, "the number does not fit numeric({precision},{scale})");
    number.append_to(out)
}

/// Converts a number that is valid JSON. `digits` is scratch space.
pub fn from_json(text: &[u8], digits: &mut Vec<u16>, out: &mut Vec<u8>) -> Result<()> {
    let (is_negative, text) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
    let (mantissa, exponent) = match memchr::memchr2(b'e', b'E', text) {
        Some(at) => (&text[..at], str::from_utf8(&text[at + 1..])?.parse::<i32>().context(OVERFLOW)?),
        None => (text, 0),
    };
    ensure!(exponent.unsigned_abs() < i32::MAX as u32 / 2, OVERFLOW);
    let whole = mantissa.iter().position(|&byte| byte == b'.').unwrap_or(mantissa.len());
    let places = mantissa.len().saturating_sub(whole + 1) as i64 - i64::from(exponent);
    // The power of ten of the first decimal digit.
    let magnitude = whole as i64 - 1 + i64::from(exponent);
    digits.clear();
    for (&decimal, power) in mantissa.iter().filter(|&&byte| byte != b'.').zip((i64::MIN..=magnitude).rev()) {
        let (value, place) = (u16::from(decimal - b'0'), power.rem_euclid(4) as usize);
        match digits.last_mut() {
            Some(digit) if place < 3 => *digit += value * POWERS_OF_TEN[place],
            _ => digits.push(value * POWERS_OF_TEN[place]),
        }
    }
    Numeric::new(is_negative, magnitude.div_euclid(4), places.max(0), digits).append_to(out)
}
