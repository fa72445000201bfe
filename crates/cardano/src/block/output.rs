//! Inputs, outputs and the assets in them.

use super::{Address, Era, Parts, Script};
use crate::cbor::{Reader, Result, Type, sort_keeping_last};
use crate::hash::{Hash28, Hash32};

/// Names an output, or a governance action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Input {
    pub tx: Hash32,
    pub index: u64,
}

impl Input {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.record(|reader| Ok(Self { tx: *reader.fixed()?, index: reader.u64()? }))
    }

    #[inline]
    pub fn key(&self) -> [u8; 40] {
        let mut key = [0; 40];
        key[..32].copy_from_slice(&self.tx);
        key[32..].copy_from_slice(&self.index.to_be_bytes());
        key
    }
}

impl std::fmt::Display for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}#{}", const_hex::encode(self.tx), self.index)
    }
}

pub struct Asset<'a> {
    pub policy: &'a Hash28,
    pub name: &'a [u8],
    pub quantity: i128,
}

impl<'a> Asset<'a> {
    pub const MAX_NAME_BYTES: usize = 32;

    /// In the ledger's order, and without the zero quantities that were legal before Conway.
    pub(super) fn decode_all(reader: &mut Reader<'a>) -> Result<Vec<Self>> {
        let mut assets: Vec<Self> = Vec::new();
        let mut policies = Vec::new();
        reader.entries(|reader| {
            let (policy, first) = (reader.fixed()?, assets.len());
            reader.entries(|reader| {
                let name = reader.bytes()?;
                if name.len() > Self::MAX_NAME_BYTES {
                    return reader.unexpected("length of an asset's name");
                }
                assets.push(Self { policy, name, quantity: reader.signed()? });
                Ok(())
            })?;
            policies.push((policy, first..assets.len()));
            Ok(())
        })?;
        // A repeated policy replaces all that came under it before.
        let mentions = policies.len();
        sort_keeping_last(&mut policies, |a, b| a.0.cmp(b.0));
        if policies.len() < mentions {
            assets = policies
                .into_iter()
                .flat_map(|(_, kept)| &assets[kept])
                .map(|asset| Self { ..*asset })
                .collect();
        }
        sort_keeping_last(&mut assets, |a, b| (a.policy, a.name).cmp(&(b.policy, b.name)));
        assets.retain(|asset| asset.quantity != 0);
        Ok(assets)
    }
}

/// Plutus data, as it stands in the block.
pub struct Datum<'a> {
    pub hash: Hash32,
    pub bytes: &'a [u8],
}

impl<'a> Datum<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { hash: Hash32::default(), bytes }
    }
}

pub struct Output<'a> {
    pub address: Address,
    pub coin: u64,
    pub assets: Vec<Asset<'a>>,
    pub datum_hash: Option<&'a Hash32>,
    pub inline_datum: Option<Datum<'a>>,
    pub script: Option<Box<Script<'a>>>,
}

impl<'a> Output<'a> {
    pub fn plain(address: Address, coin: u64) -> Self {
        Self { address, coin, assets: Vec::new(), datum_hash: None, inline_datum: None, script: None }
    }

    pub(super) fn decode(reader: &mut Reader<'a>, era: Era, parts: Parts<'_>) -> Result<Self> {
        let (mut address, mut value) = (None, (0, Vec::new()));
        let (mut datum_hash, mut inline_datum, mut script) = (None, None, None);
        if matches!(reader.datatype()?, Type::Array | Type::ArrayIndef) {
            let length = reader.array()?;
            (address, value) =
                (Address::parse(reader.bytes()?, parts.addresses), decode_value(reader, parts.assets)?);
            if reader.has_more(length, 2) {
                datum_hash = Some(reader.fixed()?);
            }
            reader.close(length)?;
        } else {
            reader.entries(|reader| {
                match reader.u64()? {
                    0 => address = Address::parse(reader.bytes()?, parts.addresses),
                    1 => value = decode_value(reader, parts.assets)?,
                    2 if parts.inline_datums => reader.record(|reader| match reader.u64()? {
                        0 => reader.fixed().map(|hash| datum_hash = Some(hash)),
                        _ => reader.embedded().map(|bytes| inline_datum = Some(Datum::new(bytes))),
                    })?,
                    3 if parts.scripts => {
                        let mut inner = Reader::new(reader.embedded()?);
                        script =
                            Some(inner.record(|inner| {
                                inner.u8().and_then(|tag| Script::decode(inner, tag, era))
                            })?);
                    }
                    _ => reader.skip()?,
                }
                Ok(())
            })?;
        }
        let Some(address) = address else { return reader.unexpected("address") };
        Ok(Self {
            address,
            coin: value.0,
            assets: value.1,
            datum_hash,
            inline_datum,
            script: script.map(Box::new),
        })
    }
}

fn decode_value<'a>(reader: &mut Reader<'a>, with_assets: bool) -> Result<(u64, Vec<Asset<'a>>)> {
    match reader.datatype()? {
        Type::Array | Type::ArrayIndef if !with_assets => {
            reader.record(|reader| Ok((reader.u64()?, reader.skip().map(|()| Vec::new())?)))
        }
        Type::Array | Type::ArrayIndef => {
            reader.record(|reader| Ok((reader.u64()?, Asset::decode_all(reader)?)))
        }
        _ => Ok((reader.u64()?, Vec::new())),
    }
}
