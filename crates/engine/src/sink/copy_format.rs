//! Reads a batch's rows, which are in PostgreSQL's binary `COPY` format, for a sink that stores them in another.

use anyhow::{Context, Result, ensure};

/// `None` is NULL.
pub type Cell<'a> = Option<&'a [u8]>;

#[inline]
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk().context("a value is cut short")?;
    *bytes = rest;
    Ok(*first)
}

#[inline]
fn take_cell<'a>(bytes: &mut &'a [u8]) -> Result<Cell<'a>> {
    let Ok(length) = usize::try_from(i32::from_be_bytes(take(bytes)?)) else { return Ok(None) };
    bytes.split_off(..length).context("a value is cut short").map(Some)
}

/// Adds the cells of rows that have `width` each.
pub fn split_rows<'a>(mut rows: &'a [u8], width: usize, cells: &mut Vec<Cell<'a>>) -> Result<()> {
    while !rows.is_empty() {
        let _count_with_marks: [u8; 2] = take(&mut rows)?;
        for _ in 0..width {
            cells.push(take_cell(&mut rows)?);
        }
    }
    Ok(())
}

pub fn items(mut array: &[u8]) -> Result<impl Iterator<Item = Result<Cell<'_>>>> {
    let dimensions = u32::from_be_bytes(take(&mut array)?) as usize;
    ensure!(dimensions <= 1, "an array has several dimensions");
    array = array.get(8 + 8 * dimensions..).context("an array is cut short")?;
    Ok(std::iter::from_fn(move || (!array.is_empty()).then(|| take_cell(&mut array))))
}

/// A `numeric` times ten to the `scale`, unless that has more than so many digits.
pub fn decimal(mut numeric: &[u8], digits: u8, scale: u8) -> Option<i128> {
    let mut word = || take(&mut numeric).ok().map(i16::from_be_bytes);
    let (count, weight, sign, _) = (word()?, word()?, word()?, word()?);
    let mut value = 0i128;
    // How many places the next digit of base 10,000 stands to the left of the last that is kept.
    let mut places = 4 * (i32::from(weight) + 1) + i32::from(scale);
    for _ in 0..count {
        let kept = places.clamp(0, 4) as u32;
        value = value.checked_mul(10i128.pow(kept))?.checked_add((word()? / 10i16.pow(4 - kept)).into())?;
        places -= 4;
    }
    if value != 0 && places > 0 {
        value = value.checked_mul(10i128.checked_pow(places as u32)?)?;
    }
    (value < POWERS_OF_TEN[usize::from(digits)]).then_some(if sign == 0 { value } else { -value })
}

const POWERS_OF_TEN: [i128; 39] = {
    let (mut powers, mut exponent) = ([1; 39], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{ColumnType, Numeric128, SignedNumeric64};

    fn read<T: ColumnType>(value: T::Value<'_>, digits: u8) -> Option<i128> {
        let mut field = Vec::new();
        T::encode(&value, &mut field);
        decimal(&field[4..], digits, 0)
    }

    #[test]
    fn amounts_are_exact_up_to_38_digits_and_never_rounded_beyond() {
        for value in [0, 1, -1, 10_000, 99_999_999, u64::MAX.into(), -i128::from(u64::MAX)] {
            assert_eq!(read::<SignedNumeric64>(value, 20), Some(value));
        }
        let most = 10u128.pow(38) - 1;
        assert_eq!(read::<Numeric128>(most, 38), Some(most as i128));
        assert_eq!([most + 1, u128::MAX].map(|value| read::<Numeric128>(value, 38)), [None, None]);
    }

    #[test]
    fn a_fraction_is_scaled() {
        let numeric = |words: &[i16]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
        assert_eq!(decimal(&numeric(&[2, 0, 0, 3, 12, 3450]), 20, 3), Some(12_345));
        assert_eq!(decimal(&numeric(&[1, -2, 0, 8, 7]), 20, 8), Some(7));
        assert_eq!(decimal(&numeric(&[1, 1, 0, 8, 7]), 20, 8), Some(7_0000_0000_0000));
    }
}
