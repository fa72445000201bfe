//! CCF, the compact form in which nodes keep events: CBOR with the types first, and values without names.

use anyhow::{Context, Result, bail, ensure};
use minicbor::Decoder;
use minicbor::data::Type as Cbor;
use num_bigint::{BigInt, Sign};

use super::ccf_types::{Definitions, Type, TypeValues, definitions, length, take_null, tuple};
use super::{Json, LONGEST_NUMBER, MOST_BYTES, Number};

const WITH_DEFINITIONS: u64 = 129;
const TYPE_AND_VALUE: u64 = 130;

struct Reader<'a, 'r> {
    cbor: Decoder<'a>,
    definitions: &'r Definitions<'a>,
    json: &'r mut Json,
}

pub fn convert(bytes: &[u8], json: &mut Json) -> Result<()> {
    let mut cbor = Decoder::new(bytes);
    let definitions = match cbor.tag()?.as_u64() {
        WITH_DEFINITIONS => tuple(&mut cbor, 2).and_then(|()| definitions(&mut cbor))?,
        TYPE_AND_VALUE => Definitions::new(),
        _ => bail!("not a message"),
    };
    let mut reader = Reader { cbor, definitions: &definitions, json };
    reader.type_and_value(0)?;
    ensure!(reader.cbor.position() == bytes.len(), "bytes follow the value");
    Ok(())
}

impl<'a> Reader<'a, '_> {
    fn type_and_value(&mut self, depth: usize) -> Result<()> {
        tuple(&mut self.cbor, 2)?;
        let actual = Type::read(&mut self.cbor, 0)?;
        self.value(&actual, depth)
    }

    fn value(&mut self, declared: &Type<'a>, depth: usize) -> Result<()> {
        self.json.check_room(depth)?;
        let (next, depth) = (self.cbor.datatype()?, depth + 1);
        // Void is null too, and so is a reference that leads back to itself.
        if next == Cbor::Null && take_null(&mut self.cbor)? {
            self.json.put("null");
            return Ok(());
        }
        if next == Cbor::Tag && self.cbor.probe().tag()?.as_u64() == TYPE_AND_VALUE {
            self.cbor.tag()?;
            return self.type_and_value(depth);
        }
        match declared {
            Type::Number(_, form) => self.number(*form)?,
            Type::BuiltIn(name) => self.built_in(name)?,
            Type::Optional(inner) | Type::Reference(_, _, inner) => self.value(inner, depth)?,
            Type::Array(item, _) => {
                self.json.put("[");
                for _ in 0..length(&mut self.cbor)? {
                    self.value(item, depth)?;
                    self.json.put(",");
                }
                self.json.close(b']');
            }
            Type::Dictionary(pair) => {
                let (parts, mut bounds) = (length(&mut self.cbor)?, vec![self.json.text.len()]);
                ensure!(parts % 2 == 0, "a key has no value");
                for (_, part) in (0..parts).zip(pair.iter().cycle()) {
                    self.value(part, depth)?;
                    bounds.push(self.json.text.len());
                }
                self.json.dictionary(&bounds);
            }
            Type::Defined(number) => {
                let definition = self.definitions.get(number).context("an undefined type")?;
                self.json.open_composite(definition.name, definition.is_event, depth - 1)?;
                self.fields_and_close(definition.fields.iter().map(|(name, field)| (*name, field)), depth)?;
            }
            Type::Range(item) => {
                self.json.put("{");
                self.fields_and_close(
                    ["start", "end", "step"].into_iter().map(|name| (name, &**item)),
                    depth,
                )?;
            }
            Type::Capability(borrowed) => self.capability(borrowed.as_deref())?,
            Type::Intersection(_) => bail!("a value lacks its type"),
        }
        Ok(())
    }

    fn fields_and_close<'t>(
        &mut self,
        fields: impl ExactSizeIterator<Item = (&'t str, &'t Type<'a>)>,
        depth: usize,
    ) -> Result<()>
    where
        'a: 't,
    {
        tuple(&mut self.cbor, fields.len() as u64)?;
        for (name, field) in fields {
            self.json.key(name)?;
            self.value(field, depth)?;
            self.json.put(",");
        }
        self.json.close(b'}');
        Ok(())
    }

    fn built_in(&mut self, name: &str) -> Result<()> {
        let Self { cbor, json, .. } = self;
        match name {
            "Bool" => json.put(if cbor.bool()? { "true" } else { "false" }),
            "String" | "Character" => json.string(cbor.str()?)?,
            "Address" => json.address(cbor.bytes()?.try_into()?),
            "Path" | "CapabilityPath" | "StoragePath" | "PublicPath" | "PrivatePath" => {
                tuple(cbor, 2)?;
                let domain = usize::from(cbor.u8()?).wrapping_sub(1);
                json.path(
                    ["storage", "private", "public"].get(domain).context("not a domain")?,
                    cbor.str()?,
                )?;
            }
            "Type" => json.string(&TypeValues::new().name(cbor, 0)?)?,
            "Function" => json.string(&TypeValues::new().function(cbor, 0)?)?,
            _ => bail!("a value lacks its type"),
        }
        Ok(())
    }

    fn capability(&mut self, borrowed: Option<&Type<'a>>) -> Result<()> {
        tuple(&mut self.cbor, 2)?;
        self.json.put(r#"{"address":"#);
        self.built_in("Address")?;
        // Before Cadence 1.0, a capability could have a path in place of an id.
        let has_path = self.cbor.datatype()? == Cbor::Array;
        self.json.put(if has_path { r#","path":"# } else { r#","id":"# });
        if has_path { self.built_in("Path") } else { self.number(Number::Wide) }?;
        self.json.put(r#","borrowType":"#);
        let name =
            borrowed.map(|borrowed| borrowed.name(self.definitions, &mut { MOST_BYTES })).transpose()?;
        self.json.string(&name.unwrap_or_default())?;
        self.json.put("}");
        Ok(())
    }

    fn number(&mut self, form: Number) -> Result<()> {
        let Self { cbor, json, .. } = self;
        match form {
            Number::Narrow => json.integer(itoa::Buffer::new().format(cbor.i64()?), false),
            Number::Wide if cbor.datatype()? == Cbor::Tag => {
                let (tag, bytes) = (cbor.tag()?.as_u64(), cbor.bytes()?);
                ensure!(matches!(tag, 2 | 3) && bytes.len() <= LONGEST_NUMBER, "not an integer");
                let magnitude = BigInt::from_bytes_be(Sign::Plus, bytes);
                json.integer(&if tag == 3 { !magnitude } else { magnitude }.to_string(), true);
            }
            Number::Wide => json.integer(itoa::Buffer::new().format(i128::from(cbor.int()?)), true),
            Number::Fixed { places: places @ 8, .. } => {
                let units = i128::from(cbor.int()?);
                json.fixed_point(units < 0, units.unsigned_abs(), places)?;
            }
            Number::Fixed { places, is_signed } => {
                tuple(cbor, 2)?;
                let bits = u128::from(cbor.u64()?) << 64 | u128::from(cbor.u64()?);
                let is_negative = is_signed && bits.cast_signed() < 0;
                json.fixed_point(is_negative, if is_negative { bits.wrapping_neg() } else { bits }, places)?;
            }
        }
        Ok(())
    }
}
