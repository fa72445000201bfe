//! From JSON to the binary form.

use anyhow::{Context, Result, bail, ensure};
use chrono::NaiveDateTime;
use itertools::Itertools;

use super::asset::{Form, Symbol};
use super::wire::write_varint;
use super::{Json, Kind, keys};

pub struct Packer<'a> {
    pub form: Form,
    pub out: &'a mut Vec<u8>,
}

impl Packer<'_> {
    pub fn pack(&mut self, kind: &Kind, json: Json<'_>) -> Result<()> {
        match *kind {
            Kind::Unsigned(width) => self.integer(json, width, 0)?,
            Kind::Signed(width) => self.integer(json, width, -(1 << (8 * width - 1)))?,
            Kind::Bool => self.out.push(json.parse::<bool>()?.into()),
            Kind::Text | Kind::Account(_) => {
                let text = json.text()?;
                write_varint(text.len(), self.out);
                self.out.extend_from_slice(&text);
            }
            Kind::Bytes => {
                write_varint(json.plain().len() / 2, self.out);
                self.hex(json, json.plain().len() / 2)?;
            }
            Kind::Hex(width) => self.hex(json, width)?,
            Kind::Time => self.out.extend(Self::time(json)?.to_le_bytes()),
            Kind::Key => self.out.extend(keys::parse(json.plain())?),
            Kind::Version => {
                let text = json.excerpt();
                let (major, hardfork, revision) =
                    text.split('.').collect_tuple().context("it is no version")?;
                self.out.extend(revision.parse::<u16>()?.to_le_bytes());
                self.out.extend([hardfork.parse::<u8>()?, major.parse()?]);
            }
            Kind::Asset | Kind::Fee | Kind::Amount(_) => {
                let symbol = Symbol::of_nai(json.get("nai")?.plain()).context("it has an unknown asset")?;
                self.pack(&Kind::Signed(8), json.get("amount")?)?;
                match *kind {
                    Kind::Amount(expected) => ensure!(symbol == expected, "it is in another asset"),
                    Kind::Fee => self.out.extend_from_slice(symbol.bytes_as_fee(self.form)),
                    _ => self.out.extend_from_slice(symbol.bytes(self.form)),
                }
            }
            Kind::Optional(inner) => {
                self.out.push(1);
                self.pack(inner, json)?;
            }
            Kind::List(item) => {
                write_varint(json.items()?.count(), self.out);
                json.items()?.try_for_each(|json| self.pack(item, json))?;
            }
            Kind::Pair(first, second) => {
                let (left, right) = json.items()?.collect_tuple().context("it is no pair")?;
                self.pack(first, left)?;
                self.pack(second, right)?;
            }
            Kind::Record(fields) => {
                fields.iter().try_for_each(|field| self.field(field.name, &field.kind, json))?
            }
            Kind::Variant(alternatives) => {
                let name = json.get("type")?;
                let tag =
                    alternatives.iter().position(|alternative| alternative.name.as_bytes() == name.plain());
                let tag = tag.with_context(|| format!("it has the unknown type {:?}", name.excerpt()))?;
                write_varint(tag, self.out);
                self.pack(&alternatives[tag].kind, json.get("value")?).context(alternatives[tag].name)?;
            }
        }
        Ok(())
    }

    pub fn field(&mut self, name: &'static str, kind: &Kind, record: Json<'_>) -> Result<()> {
        match (record.find(name), kind) {
            (Some(json), _) => self.pack(kind, json).context(name)?,
            (None, Kind::Optional(_)) => self.out.push(0),
            // Older nodes have no extensions on virtual operations.
            (None, Kind::List(_)) if name == "extensions" => self.out.push(0),
            (None, _) => bail!("it lacks {name}"),
        }
        Ok(())
    }

    pub fn time(json: Json<'_>) -> Result<u32> {
        Ok(json.parse::<NaiveDateTime>()?.and_utc().timestamp() as u32)
    }

    fn integer(&mut self, json: Json<'_>, width: usize, least: i128) -> Result<()> {
        let value: i128 = json.parse()?;
        ensure!((least..least + (1 << (8 * width))).contains(&value), "{value} is out of range");
        self.out.extend_from_slice(&value.to_le_bytes()[..width]);
        Ok(())
    }

    fn hex(&mut self, json: Json<'_>, width: usize) -> Result<()> {
        let start = self.out.len();
        self.out.resize(start + width, 0);
        const_hex::decode_to_slice(json.plain(), &mut self.out[start..])
            .context("it is not hex of its length")
    }
}
