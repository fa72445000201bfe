//! Hands a column's cells to its writer.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use chainsink_engine::WithHint;
use chainsink_engine::copy_format::{self, Cell};
use chainsink_engine::schema::MICROS_FROM_1970_TO_2000;
use parquet::column::writer::{ColumnWriter, get_typed_column_writer_mut};
use parquet::data_type::{
    BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, Int32Type, Int64Type,
};

use crate::shape::{Field, Kind};

/// A column's values that are not NULL, and the levels that put them in their rows.
#[derive(Default)]
pub struct ColumnValues<'a> {
    values: Vec<&'a [u8]>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

impl<'a> ColumnValues<'a> {
    pub fn gather(&mut self, field: &Field, cells: impl Iterator<Item = Cell<'a>>) -> Result<()> {
        self.values.clear();
        self.definitions.clear();
        self.repetitions.clear();
        for cell in cells {
            ensure!(field.nullable || cell.is_some(), "it is NULL");
            if field.is_list {
                self.gather_list(cell, field.nullable.into())?;
            } else {
                self.values.extend(cell);
                self.definitions.extend(field.nullable.then_some(i16::from(cell.is_some())));
            }
        }
        Ok(())
    }

    /// `empty` is the level of a list without items.
    fn gather_list(&mut self, cell: Cell<'a>, empty: i16) -> Result<()> {
        let first = self.definitions.len();
        for item in cell.map(copy_format::items).transpose()?.into_iter().flatten() {
            let item = item?;
            self.values.extend(item);
            self.repetitions.push((self.definitions.len() > first).into());
            self.definitions.push(empty + 1 + i16::from(item.is_some()));
        }
        if self.definitions.len() == first {
            self.repetitions.push(0);
            self.definitions.push(if cell.is_some() { empty } else { 0 });
        }
        Ok(())
    }

    /// The values lie in `piece`.
    pub fn write(&self, kind: Kind, piece: &Bytes, to: &mut ColumnWriter<'_>) -> Result<()> {
        let values = self.values.iter();
        match kind {
            Kind::Bool => self.put::<BoolType>(self.numbers(|[byte]| byte != 0)?, to),
            Kind::Int16 => self.put::<Int32Type>(self.numbers(|bytes| i16::from_be_bytes(bytes).into())?, to),
            Kind::Int32 => self.put::<Int32Type>(self.numbers(i32::from_be_bytes)?, to),
            Kind::Int64 => self.put::<Int64Type>(self.numbers(i64::from_be_bytes)?, to),
            Kind::Double => self.put::<DoubleType>(self.numbers(f64::from_be_bytes)?, to),
            Kind::Timestamp => {
                let since_1970 = |bytes| i64::from_be_bytes(bytes).saturating_add(MICROS_FROM_1970_TO_2000);
                self.put::<Int64Type>(self.numbers(since_1970)?, to)
            }
            Kind::Decimal { digits, scale } => self.write_decimals(digits, scale, to),
            Kind::Text | Kind::Bytes => {
                self.put::<ByteArrayType>(values.map(|value| piece.slice_ref(value).into()).collect(), to)
            }
            Kind::Jsonb => {
                let texts = values.map(|value| piece.slice_ref(value.get(1..).unwrap_or_default()).into());
                self.put::<ByteArrayType>(texts.collect(), to)
            }
        }
    }

    fn numbers<const N: usize, T>(&self, read: impl Fn([u8; N]) -> T) -> Result<Vec<T>> {
        let mut numbers = Vec::with_capacity(self.values.len());
        for &value in &self.values {
            numbers.push(read(value.try_into().context("a number has the wrong length")?));
        }
        Ok(numbers)
    }

    fn write_decimals(&self, digits: u8, scale: u8, to: &mut ColumnWriter<'_>) -> Result<()> {
        let width = Kind::decimal_bytes(digits);
        let mut all = Vec::with_capacity(width * self.values.len());
        for value in &self.values {
            let value = copy_format::decimal(value, digits, scale)
                .with_context(|| format!("a number has more than {digits} digits"))
                .hint("load this chain into PostgreSQL, or leave out the table's group")?;
            all.extend_from_slice(&value.to_be_bytes()[size_of::<i128>() - width..]);
        }
        let all = Bytes::from(all);
        let values = all.chunks(width).map(|value| ByteArray::from(all.slice_ref(value)).into());
        self.put::<FixedLenByteArrayType>(values.collect(), to)
    }

    fn put<T: DataType>(&self, values: Vec<T::T>, to: &mut ColumnWriter<'_>) -> Result<()> {
        let [definitions, repetitions] =
            [&self.definitions, &self.repetitions].map(|levels| (!levels.is_empty()).then_some(&levels[..]));
        get_typed_column_writer_mut::<T>(to).write_batch(&values, definitions, repetitions)?;
        Ok(())
    }
}
