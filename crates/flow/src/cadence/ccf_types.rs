//! The types in a CCF message: those that say how to read a value, and those that are values.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use minicbor::Decoder;
use minicbor::data::Type as Cbor;

use super::{MOST_BYTES, MOST_DEPTH, Number, type_names};

pub enum Type<'a> {
    Number(&'static str, Number),
    BuiltIn(&'static str),
    /// By its number in the message.
    Defined(&'a [u8]),
    Optional(Box<Self>),
    Array(Box<Self>, Option<u64>),
    Dictionary(Box<[Self; 2]>),
    Reference(Vec<String>, bool, Box<Self>),
    Intersection(Vec<Self>),
    Capability(Option<Box<Self>>),
    Range(Box<Self>),
}

pub struct Definition<'a> {
    pub name: &'a str,
    pub is_event: bool,
    pub fields: Vec<(&'a str, Type<'a>)>,
}

pub type Definitions<'a> = BTreeMap<&'a [u8], Definition<'a>>;

pub fn length(cbor: &mut Decoder<'_>) -> Result<u64> {
    cbor.array()?.context("an array has no length")
}

pub fn tuple(cbor: &mut Decoder<'_>, items: u64) -> Result<()> {
    ensure!(length(cbor)? == items, "an array has the wrong length");
    Ok(())
}

/// Takes a null, if that comes next.
pub fn take_null(cbor: &mut Decoder<'_>) -> Result<bool> {
    Ok(cbor.datatype()? == Cbor::Null && cbor.null().is_ok())
}

fn list<'a, T>(
    cbor: &mut Decoder<'a>,
    mut item: impl FnMut(&mut Decoder<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    (0..length(cbor)?).map(|_| item(cbor)).collect()
}

/// Before Cadence 1.0 an intersection was a restricted type: a base type or null, and a list of interfaces.
fn intersection<'a, T>(
    cbor: &mut Decoder<'a>,
    mut item: impl FnMut(&mut Decoder<'a>) -> Result<T>,
) -> Result<(Option<T>, Vec<T>)> {
    let mut items = Vec::new();
    for _ in 0..length(cbor)? {
        if cbor.datatype()? == Cbor::Array {
            return Ok((items.pop(), list(cbor, item)?));
        } else if !take_null(cbor)? {
            items.push(item(cbor)?);
        }
    }
    Ok((None, items))
}

fn built_in(cbor: &mut Decoder<'_>) -> Result<&'static str> {
    type_names::built_in(cbor.u64()?).context("an unknown built-in type")
}

pub fn definitions<'a>(cbor: &mut Decoder<'a>) -> Result<Definitions<'a>> {
    let definition = |cbor: &mut Decoder<'a>| {
        let tag = cbor.tag()?.as_u64();
        let has_fields = (160..=165).contains(&tag);
        ensure!(has_fields || (176..=178).contains(&tag), "not a definition");
        tuple(cbor, 2 + u64::from(has_fields))?;
        let (number, name) = (cbor.bytes()?, cbor.str()?);
        let field =
            |cbor: &mut Decoder<'a>| tuple(cbor, 2).and_then(|()| Ok((cbor.str()?, Type::read(cbor, 0)?)));
        let fields = if has_fields { list(cbor, field)? } else { Vec::new() };
        Ok((number, Definition { name, is_event: tag == 162, fields }))
    };
    (0..length(cbor)?).map(|_| definition(cbor)).collect()
}

/// The entitlements, and whether any one of them will do.
fn authorization(cbor: &mut Decoder<'_>) -> Result<(Vec<String>, bool)> {
    // Before Cadence 1.0, the authorization was a flag.
    if take_null(cbor)? || (cbor.datatype()? == Cbor::Bool && cbor.bool().is_ok()) {
        return Ok((Vec::new(), false));
    }
    match cbor.tag()?.as_u64() {
        146 | 195 => {
            tuple(cbor, 2)?;
            let is_any = cbor.u64()? == 1;
            Ok((list(cbor, |cbor| Ok(cbor.str()?.to_owned()))?, is_any))
        }
        147 | 196 => Ok((vec![cbor.str()?.to_owned()], false)),
        _ => bail!("not an authorization"),
    }
}

impl<'a> Type<'a> {
    pub fn read(cbor: &mut Decoder<'a>, depth: usize) -> Result<Self> {
        ensure!(depth <= MOST_DEPTH, "too deep");
        let inner = |cbor: &mut Decoder<'a>| Self::read(cbor, depth + 1);
        let tag = cbor.tag()?.as_u64();
        if (140..=142).contains(&tag) {
            tuple(cbor, 2)?;
        }
        Ok(match tag {
            136 => Self::Defined(cbor.bytes()?),
            137 => built_in(cbor)
                .map(|name| Number::of(name).map_or(Self::BuiltIn(name), |form| Self::Number(name, form)))?,
            138 => Self::Optional(inner(cbor)?.into()),
            139 => Self::Array(inner(cbor)?.into(), None),
            140 => {
                let size = cbor.u64()?;
                Self::Array(inner(cbor)?.into(), Some(size))
            }
            141 => Self::Dictionary([inner(cbor)?, inner(cbor)?].into()),
            142 => {
                let (entitlements, is_any) = authorization(cbor)?;
                Self::Reference(entitlements, is_any, inner(cbor)?.into())
            }
            143 => Self::Intersection(intersection(cbor, inner)?.1),
            144 => {
                tuple(cbor, 1)?;
                Self::Capability(if take_null(cbor)? { None } else { Some(inner(cbor)?.into()) })
            }
            145 => Self::Range(inner(cbor)?.into()),
            _ => bail!("not a type"),
        })
    }

    /// `room` is how many more bytes of defined names it may take.
    pub fn name(&self, definitions: &Definitions<'_>, room: &mut usize) -> Result<String> {
        let mut name = |inner: &Self| inner.name(definitions, room);
        Ok(match self {
            Self::Number(name, _) | Self::BuiltIn(name) => (*name).to_owned(),
            Self::Defined(number) => spend(definitions.get(number).context("an undefined type")?.name, room)?,
            Self::Optional(inner) => type_names::optional(&name(inner)?),
            Self::Array(item, size) => type_names::array(&name(item)?, *size),
            Self::Dictionary(pair) => type_names::dictionary(&name(&pair[0])?, &name(&pair[1])?),
            Self::Reference(entitlements, is_any, to) => {
                type_names::reference(entitlements.clone(), *is_any, &name(to)?)
            }
            Self::Intersection(types) => {
                type_names::intersection(types.iter().map(name).collect::<Result<_>>()?)
            }
            Self::Capability(None) => "Capability".to_owned(),
            Self::Capability(Some(borrowed)) => type_names::generic("Capability", &name(borrowed)?),
            Self::Range(item) => type_names::generic("InclusiveRange", &name(item)?),
        })
    }
}

fn spend(name: &str, room: &mut usize) -> Result<String> {
    *room = room.checked_sub(name.len()).context("too large")?;
    Ok(name.to_owned())
}

/// Reads values of the type `Type` for their names.
pub struct TypeValues<'a> {
    named: BTreeMap<&'a [u8], &'a str>,
    room: usize,
}

impl<'a> TypeValues<'a> {
    pub fn new() -> Self {
        Self { named: BTreeMap::new(), room: MOST_BYTES }
    }

    pub fn name(&mut self, cbor: &mut Decoder<'a>, depth: usize) -> Result<String> {
        ensure!(depth <= MOST_DEPTH, "too deep");
        if take_null(cbor)? {
            return Ok(String::new());
        }
        let (tag, depth) = (cbor.tag()?.as_u64(), depth + 1);
        if (188..=190).contains(&tag) {
            tuple(cbor, 2)?;
        }
        Ok(match tag {
            184 => spend(self.named.get(cbor.bytes()?).context("an undefined type")?, &mut self.room)?,
            185 => built_in(cbor)?.to_owned(),
            186 => type_names::optional(&self.name(cbor, depth)?),
            187 => type_names::array(&self.name(cbor, depth)?, None),
            188 => {
                let size = cbor.u64()?;
                type_names::array(&self.name(cbor, depth)?, Some(size))
            }
            189 => type_names::dictionary(&self.name(cbor, depth)?, &self.name(cbor, depth)?),
            190 => {
                let (entitlements, is_any) = authorization(cbor)?;
                type_names::reference(entitlements, is_any, &self.name(cbor, depth)?)
            }
            191 => {
                let (base, interfaces) = intersection(cbor, |cbor| self.name(cbor, depth))?;
                base.unwrap_or_default() + &type_names::intersection(interfaces)
            }
            192 => type_names::generic("Capability", &tuple(cbor, 1).and_then(|()| self.name(cbor, depth))?),
            193 => self.function(cbor, depth)?,
            194 => type_names::generic("InclusiveRange", &self.name(cbor, depth)?),
            208..=213 | 224..=226 => {
                tuple(cbor, 5)?;
                let (number, name) = (cbor.bytes()?, cbor.str()?);
                self.named.insert(number, name);
                // Its raw type, fields and initializers may define names that are used later.
                self.name(cbor, depth)?;
                self.labelled(cbor, depth)?;
                list(cbor, |cbor| self.labelled(cbor, depth))?;
                name.to_owned()
            }
            _ => bail!("not a type"),
        })
    }

    /// The types in a list of fields or parameters.
    fn labelled(&mut self, cbor: &mut Decoder<'a>, depth: usize) -> Result<Vec<String>> {
        list(cbor, |cbor| {
            (1..length(cbor)?).try_for_each(|_| cbor.str().map(drop))?;
            self.name(cbor, depth)
        })
    }

    pub fn function(&mut self, cbor: &mut Decoder<'a>, depth: usize) -> Result<String> {
        let has_purity = length(cbor)? == 4;
        self.labelled(cbor, depth)?;
        let name = type_names::function(&self.labelled(cbor, depth)?, &self.name(cbor, depth)?);
        if has_purity {
            cbor.skip()?;
        }
        Ok(name)
    }
}
