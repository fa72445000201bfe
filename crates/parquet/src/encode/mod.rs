//! Turns rows into a compressed row group. This is the work that runs in parallel.

mod choice;
mod column;

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use chainsink_engine::copy_format::{Cell, split_rows};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::Int64Type;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use self::column::ColumnValues;
use crate::shape::{Field, Shape};

const SAMPLED_PIECES: usize = 4;

/// Each column's pages, and their description.
pub type RowGroup = Vec<(Bytes, ColumnCloseResult)>;

/// Goes piece by piece, so that a piece is in the processor's cache for all of its columns.
pub fn row_group(shape: &Shape, pieces: Vec<Vec<u8>>) -> Result<RowGroup> {
    let width = shape.fields.iter().filter(|field| field.generate.is_none()).count();
    let mut sample = Vec::new();
    for piece in pieces.iter().step_by(pieces.len().div_ceil(SAMPLED_PIECES)) {
        split_rows(piece, width, &mut sample)?;
    }
    let mut buffers: Vec<_> = shape.fields.iter().map(|_| TrackedWrite::new(Vec::new())).collect();
    let mut writers = Vec::new();
    for (index, (field, buffer)) in shape.fields.iter().zip(&mut buffers).enumerate() {
        let sample = sample.chunks(width).filter_map(|row| row.get(index).copied());
        let properties = Arc::new(choice::properties(field, sample));
        let pages = Box::new(SerializedPageWriter::new(buffer));
        writers.push(get_column_writer(shape.descriptor.column(index), properties, pages));
    }
    for piece in pieces.into_iter().map(Bytes::from) {
        let (mut cells, mut column) = (Vec::with_capacity(piece.len() / 8), ColumnValues::default());
        split_rows(&piece, width, &mut cells)?;
        for (index, (field, writer)) in shape.fields.iter().zip(&mut writers).enumerate() {
            let rows = cells.chunks_exact(width);
            let written = match field.generate {
                Some(generate) => {
                    write_generated(rows.map(|row| generate(&by_name(&shape.fields, row))), writer)
                }
                None => column
                    .gather(field, rows.map(|row| row[index]))
                    .and_then(|()| column.write(field.kind, &piece, writer)),
            };
            written.with_context(|| format!("cannot write {}.{}", shape.name, field.name))?;
        }
    }
    let closed = writers.into_iter().map(ColumnWriter::close).collect::<Result<Vec<_>, _>>()?;
    buffers
        .into_iter()
        .zip(closed)
        .map(|(buffer, closed)| Ok((buffer.into_inner()?.into(), closed)))
        .collect()
}

fn by_name<'a>(fields: &[Field], row: &[Cell<'a>]) -> impl Fn(&str) -> &'a [u8] {
    move |name| {
        fields
            .iter()
            .zip(row)
            .find(|(field, _)| field.name == name)
            .and_then(|(_, cell)| *cell)
            .unwrap_or_default()
    }
}

fn write_generated(values: impl Iterator<Item = i64>, to: &mut ColumnWriter<'_>) -> Result<()> {
    let to = parquet::column::writer::get_typed_column_writer_mut::<Int64Type>(to);
    to.write_batch(&values.collect::<Vec<_>>(), None, None)?;
    Ok(())
}
