//! Transactions, as views of their bytes.

use crate::hash::{Hash, double_sha256};
use crate::wire::{Reader, Short};

/// A transaction with witnesses has these bytes where its count of inputs would be.
const WITNESS_MARKER: &[u8] = &[0, 1];

#[derive(Clone, Copy)]
pub struct Tx<'a> {
    pub bytes: &'a [u8],
    pub version: u32,
    pub lock_time: u32,
    pub input_count: u64,
    pub output_count: u64,
    /// Inputs and outputs, with their counts.
    body: &'a [u8],
    inputs: &'a [u8],
    outputs: &'a [u8],
    witnesses: &'a [u8],
}

pub struct Input<'a> {
    pub txid: &'a Hash,
    pub index: u32,
    pub script: &'a [u8],
    pub sequence: u32,
    pub witness: Option<Witness<'a>>,
}

pub struct Output<'a> {
    pub value: u64,
    pub script: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Witness<'a> {
    pub count: u64,
    items: &'a [u8],
}

/// Goes over a counted list, and returns the count and the items' bytes.
#[inline]
fn list<'a, T>(
    reader: &mut Reader<'a>,
    item: impl Fn(&mut Reader<'a>) -> Result<T, Short>,
) -> Result<(u64, &'a [u8]), Short> {
    let count = reader.compact_size()?;
    Ok((count, reader.span(|reader| (0..count).try_for_each(|_| item(reader).map(drop)))?))
}

/// The items of a list that has been gone over.
#[inline]
fn items<'a, T>(
    bytes: &'a [u8],
    item: impl Fn(&mut Reader<'a>) -> Result<T, Short>,
) -> impl Iterator<Item = T> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || item(&mut reader).ok())
}

impl<'a> Tx<'a> {
    #[inline]
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Short> {
        let start = reader.0;
        let version = reader.u32()?;
        let has_witnesses = reader.0.starts_with(WITNESS_MARKER);
        if has_witnesses {
            reader.0 = &reader.0[WITNESS_MARKER.len()..];
        }
        let body = reader.0;
        let (input_count, inputs) = list(reader, Input::read)?;
        let (output_count, outputs) = list(reader, Output::read)?;
        let body = &body[..body.len() - reader.0.len()];
        let stacks = if has_witnesses { input_count } else { 0 };
        let witnesses =
            reader.span(|reader| (0..stacks).try_for_each(|_| Witness::read(reader).map(drop)))?;
        let lock_time = reader.u32()?;
        let bytes = &start[..start.len() - reader.0.len()];
        Ok(Self { bytes, version, lock_time, input_count, output_count, body, inputs, outputs, witnesses })
    }

    pub fn txid(&self) -> Hash {
        double_sha256(&[&self.version.to_le_bytes(), self.body, &self.lock_time.to_le_bytes()])
    }

    pub fn has_witnesses(&self) -> bool {
        !self.witnesses.is_empty()
    }

    /// As BIP 141 has it: a witness's byte counts once, and any other four times.
    pub fn weight(&self) -> u64 {
        (3 * (self.body.len() + 8) + self.bytes.len()) as u64
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input<'a>> + use<'a> {
        let mut witnesses = items(self.witnesses, Witness::read);
        items(self.inputs, Input::read).map(move |input| Input {
            witness: witnesses.next().filter(|witness| witness.count > 0),
            ..input
        })
    }

    pub fn outputs(&self) -> impl Iterator<Item = Output<'a>> + use<'a> {
        items(self.outputs, Output::read)
    }
}

impl<'a> Input<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Short> {
        let (txid, index) = (reader.array()?, reader.u32()?);
        Ok(Self { txid, index, script: reader.sized()?, sequence: reader.u32()?, witness: None })
    }
}

impl<'a> Output<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Short> {
        Ok(Self { value: reader.u64()?, script: reader.sized()? })
    }
}

impl<'a> Witness<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Short> {
        list(reader, Reader::sized).map(|(count, items)| Self { count, items })
    }

    pub fn items(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        items(self.items, Reader::sized)
    }
}
