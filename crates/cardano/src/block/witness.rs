//! What comes with a transaction's body: scripts, datums, redeemers and metadata.

use super::{Datum, Era, MetadataForm, Parts, Tx};
use crate::cbor::{Reader, Result, Type, sort_keeping_last};
use crate::hash::Hash28;
use crate::json;
use crate::sql_types::{ScriptPurpose, ScriptType};

pub struct Script<'a> {
    pub hash: Hash28,
    /// 0 for a native script, and otherwise the version of Plutus.
    pub language: u8,
    pub kind: ScriptType,
    /// A native script's CBOR, or the content of a Plutus script's byte string.
    pub bytes: &'a [u8],
}

impl<'a> Script<'a> {
    pub(super) fn decode(reader: &mut Reader<'a>, language: u8, era: Era) -> Result<Self> {
        let (kind, bytes) = match language {
            0 if era == Era::Shelley => (ScriptType::Multisig, reader.raw()?),
            0 => (ScriptType::Timelock, reader.raw()?),
            1 => (ScriptType::PlutusV1, reader.bytes()?),
            2 => (ScriptType::PlutusV2, reader.bytes()?),
            3 => (ScriptType::PlutusV3, reader.bytes()?),
            _ => return reader.unexpected("script language"),
        };
        Ok(Self { hash: Hash28::default(), language, kind, bytes })
    }

    pub fn is_plutus(&self) -> bool {
        self.language > 0
    }
}

fn add_scripts<'a>(
    reader: &mut Reader<'a>,
    language: u8,
    era: Era,
    scripts: &mut Vec<Script<'a>>,
) -> Result<()> {
    reader.items(|reader| Script::decode(reader, language, era).map(|script| scripts.push(script)))
}

pub struct Redeemer<'a> {
    pub purpose: ScriptPurpose,
    pub index: u64,
    pub data: Datum<'a>,
    pub memory: u64,
    pub steps: u64,
}

impl<'a> Redeemer<'a> {
    /// An array of records, or from Conway on also a map.
    fn decode_all(reader: &mut Reader<'a>) -> Result<Vec<Self>> {
        let pointer = |reader: &mut Reader<'a>| {
            const PURPOSES: [ScriptPurpose; 6] = [
                ScriptPurpose::Spend,
                ScriptPurpose::Mint,
                ScriptPurpose::Cert,
                ScriptPurpose::Reward,
                ScriptPurpose::Vote,
                ScriptPurpose::Propose,
            ];
            let Some(&purpose) = PURPOSES.get(usize::from(reader.u8()?)) else {
                return reader.unexpected("purpose");
            };
            Ok((purpose, reader.u64()?))
        };
        let rest = |reader: &mut Reader<'a>, (purpose, index)| {
            let data = Datum::new(reader.raw()?);
            let (memory, steps) = reader.record(|reader| Ok((reader.natural()?, reader.natural()?)))?;
            Ok(Self { purpose, index, data, memory, steps })
        };
        let mut redeemers = Vec::new();
        if matches!(reader.datatype()?, Type::Map | Type::MapIndef) {
            reader.entries(|reader| {
                let pointer = reader.record(pointer)?;
                reader.record(|reader| rest(reader, pointer)).map(|redeemer| redeemers.push(redeemer))
            })?;
        } else {
            redeemers = reader
                .list(|reader| reader.record(|reader| pointer(reader).and_then(|at| rest(reader, at))))?;
        }
        sort_keeping_last(&mut redeemers, |a, b| (a.purpose, a.index).cmp(&(b.purpose, b.index)));
        Ok(redeemers)
    }
}

pub fn witnesses<'a>(reader: &mut Reader<'a>, era: Era, parts: Parts<'_>, tx: &mut Tx<'a>) -> Result<()> {
    reader.entries(|reader| match reader.u64()? {
        1 if parts.scripts => add_scripts(reader, 0, era, &mut tx.scripts),
        3 => add_scripts(reader, 1, era, &mut tx.scripts),
        6 => add_scripts(reader, 2, era, &mut tx.scripts),
        7 => add_scripts(reader, 3, era, &mut tx.scripts),
        4 if parts.scripts => {
            reader.items(|reader| reader.raw().map(|bytes| tx.datums.push(Datum::new(bytes))))
        }
        5 if parts.scripts => Redeemer::decode_all(reader).map(|redeemers| tx.redeemers = redeemers),
        _ => reader.skip(),
    })
}

#[derive(Default)]
pub struct Metadatum {
    /// `None` if PostgreSQL could not hold it.
    pub json: Option<Vec<u8>>,
    /// The map from the label to the value, encoded anew.
    pub bytes: Vec<u8>,
}

/// Shelley's form is the metadata alone, Allegra's a pair with scripts, and Alonzo's a tagged map.
pub fn auxiliary_data<'a>(
    reader: &mut Reader<'a>,
    era: Era,
    parts: Parts<'_>,
    tx: &mut Tx<'a>,
) -> Result<()> {
    let Tx { auxiliary_scripts: scripts, metadata, .. } = tx;
    let mut read_metadata = |reader: &mut Reader<'a>| {
        let Some(keys) = parts.metadata else { return reader.skip() };
        *metadata = reader.sorted_map(|reader| {
            let label = reader.u64()?;
            if parts.metadata_form == MetadataForm::Label || !keys.keeps(label) {
                return reader.skip().map(|()| (label, Metadatum::default()));
            }
            let (json, bytes) = json::metadatum(label, parts.metadata_form == MetadataForm::Text, reader)?;
            Ok((label, Metadatum { json, bytes }))
        })?;
        metadata.retain(|(label, _)| keys.keeps(*label));
        Ok(())
    };
    match reader.datatype()? {
        Type::Tag => {
            reader.skip_tag()?;
            reader.entries(|reader| match reader.u64()? {
                0 => read_metadata(reader),
                key @ 1..=4 if parts.scripts => add_scripts(reader, key as u8 - 1, era, scripts),
                _ => reader.skip(),
            })?;
            scripts.sort_by_key(|script| script.language);
            Ok(())
        }
        Type::Array | Type::ArrayIndef => reader.record(|reader| {
            read_metadata(reader)?;
            if parts.scripts { add_scripts(reader, 0, era, scripts) } else { reader.skip() }
        }),
        _ => read_metadata(reader),
    }
}
