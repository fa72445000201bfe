//! Blocks from Shelley on: a header, then the transactions' bodies, witnesses and auxiliary data apart.

use chainsink_text::bech32;

use super::{Block, Detail, Era, Parts, Producer, Tx, TxBytes, witness};
use crate::cbor::{Reader, Result};
use crate::hash::{Hash28, Hash32};

/// The fields of a header that we use.
pub struct Header<'a> {
    pub height: u64,
    pub slot: u64,
    pub parent: Option<&'a Hash32>,
    issuer_key: &'a [u8],
    vrf_key: &'a [u8],
    vrf_output: &'a [u8],
    body_size: u64,
    pub body_hash: &'a [u8],
    hot_key: &'a Hash32,
    counter: u64,
    protocol: (u64, u64),
}

pub fn header<'a>(reader: &mut Reader<'a>, era: Era) -> Result<Header<'a>> {
    reader.record(|reader| {
        let header = reader.record(|reader| header_body(reader, era))?;
        reader.skip()?;
        Ok(header)
    })
}

fn header_body<'a>(reader: &mut Reader<'a>, era: Era) -> Result<Header<'a>> {
    let (height, slot, parent) = (reader.u64()?, reader.u64()?, reader.nullable(Reader::fixed)?);
    let (issuer_key, vrf_key) = (reader.bytes()?, reader.bytes()?);
    let (vrf_output, _proof) = reader.record(|reader| Ok((reader.bytes()?, reader.skip()?)))?;
    if era < Era::Babbage {
        reader.skip()?;
    }
    let (body_size, body_hash) = (reader.u64()?, reader.bytes()?);
    let certificate =
        |reader: &mut Reader<'a>| Ok((reader.fixed()?, reader.u64()?, reader.skip()?, reader.skip()?));
    let protocol = |reader: &mut Reader<'a>| Ok((reader.natural()?, reader.natural()?));
    let ((hot_key, counter, ..), protocol) = if era < Era::Babbage {
        (certificate(reader)?, protocol(reader)?)
    } else {
        (reader.record(certificate)?, reader.record(protocol)?)
    };
    Ok(Header {
        height,
        slot,
        parent,
        issuer_key,
        vrf_key,
        vrf_output,
        body_size,
        body_hash,
        hot_key,
        counter,
        protocol,
    })
}

pub fn block<'a>(reader: &mut Reader<'a>, era: Era, parts: Parts<'_>) -> Result<Block<'a>> {
    reader.record(|reader| {
        let (header, header_bytes) = reader.spanned(|reader| header(reader, era))?;
        let mut txs = reader.transactions(|reader| Tx::body(reader, era, parts))?;
        if parts.detail == Detail::Full {
            witnesses_and_auxiliary_data(reader, era, parts, &mut txs)?;
        } else {
            reader.skip()?;
            reader.skip()?;
        }
        if era >= Era::Alonzo {
            reader.items(|reader| tx_at(reader, &mut txs).map(|tx| tx.failed = true))?;
        }
        let producer = Producer::Praos {
            header: header_bytes,
            issuer_key: header.issuer_key,
            issuer: Hash28::default(),
            vrf_key: if parts.detail == Detail::Full {
                bech32::encode("vrf_vk", header.vrf_key)
            } else {
                String::new()
            },
            vrf_output: header.vrf_output,
            hot_key: header.hot_key,
            counter: header.counter,
        };
        let hash = Hash32::default();
        let Header { height, slot, parent, body_size: size, protocol, .. } = header;
        Ok(Block { era, hash, parent: parent.copied(), height, slot, size, protocol, producer, txs })
    })
}

fn witnesses_and_auxiliary_data<'a>(
    reader: &mut Reader<'a>,
    era: Era,
    parts: Parts<'_>,
    txs: &mut [Tx<'a>],
) -> Result<()> {
    let mut in_order = txs.iter_mut();
    reader.items(|reader| {
        let Some(tx) = in_order.next() else { return reader.unexpected("witnesses without a transaction") };
        let ((), bytes) = reader.spanned(|reader| witness::witnesses(reader, era, parts, tx))?;
        if let TxBytes::Parts { witnesses, .. } = &mut tx.bytes {
            *witnesses = bytes;
        }
        Ok(())
    })?;
    for (index, bytes) in reader.sorted_map(|reader| Ok((reader.u64()?, reader.raw()?)))? {
        let Some(tx) = txs.get_mut(index as usize) else { return reader.unexpected("transaction index") };
        witness::auxiliary_data(&mut Reader::new(bytes), era, parts, tx)?;
        if let TxBytes::Parts { auxiliary, .. } = &mut tx.bytes {
            *auxiliary = Some(bytes);
        }
    }
    Ok(())
}

fn tx_at<'t, 'a>(reader: &mut Reader<'a>, txs: &'t mut [Tx<'a>]) -> Result<&'t mut Tx<'a>> {
    txs.get_mut(reader.u64()? as usize).map_or_else(|| reader.unexpected("transaction index"), Ok)
}
