//! Blocks and transactions, and their hashes.

use std::ops::Range;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use chainsink_engine::{Hash, Point};
use ripemd::Ripemd160;
use secp256k1::ecdsa::{RecoverableSignature, RecoveryId};
use secp256k1::{Message, Secp256k1, VerifyOnly};
use sha2::{Digest, Sha224, Sha256};

use super::asset::Form;
use super::kind::record;
use super::wire::write_varint;
use super::{BLOCK_EXTENSIONS, EXTENSIONS, Field, Json, Kind, OPERATION, Packer, Reader, keys, type_id};
use crate::Network;

pub type Id = [u8; 20];

pub const MAX_BLOCK_BYTES: usize = 2 << 20;
const SIGNATURE_BYTES: usize = 65;
const SIGNATURE: Kind = Kind::Hex(SIGNATURE_BYTES);
const HEADER: Kind = record!(
    previous: Kind::Hex(20),
    timestamp: Kind::Time,
    witness: Kind::Text,
    transaction_merkle_root: Kind::Hex(20),
    extensions: BLOCK_EXTENSIONS,
    witness_signature: SIGNATURE,
);
static UNSIGNED_TRANSACTION: Kind = record!(
    ref_block_num: Kind::Unsigned(2),
    ref_block_prefix: Kind::Unsigned(4),
    expiration: Kind::Time,
    operations: Kind::List(&OPERATION),
    extensions: EXTENSIONS,
);
/// The mainnet blocks whose merkle root hived excuses.
const EXCUSED: [u32; 8] = [3705111, 3705120, 3713940, 3714132, 3714567, 3714588, 4138790, 5435426];

#[derive(Clone, Copy)]
pub struct Header<'a> {
    pub number: u32,
    pub previous: Id,
    pub time: u32,
    pub witness: &'a [u8],
    pub merkle_root: Id,
    pub extensions: &'a [u8],
    pub signature: &'a [u8],
    signed: &'a [u8],
}

pub struct Transaction<'a> {
    pub ref_block_num: u16,
    pub ref_block_prefix: u32,
    pub expiration: u32,
    /// A range of [`Block::operations`].
    pub operations: Range<usize>,
    pub signatures: &'a [[u8; SIGNATURE_BYTES]],
    unsigned: &'a [u8],
    signed: &'a [u8],
}

pub struct Block<'a> {
    pub header: Header<'a>,
    pub transactions: Vec<Transaction<'a>>,
    /// Each begins with its type id.
    pub operations: Vec<&'a [u8]>,
}

/// The engine's hashes are longer than Hive's.
pub fn widen(id: &Id) -> Hash {
    std::array::from_fn(|at| id.get(at).copied().unwrap_or(0))
}

fn shorten(hash: &[u8]) -> Id {
    std::array::from_fn(|at| hash[at])
}

impl<'a> Header<'a> {
    pub fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let (start, previous): (_, Id) = (*reader, reader.array()?);
        let before = u32::from_be_bytes(Reader::new(&previous).array()?);
        ensure!(before < i32::MAX.cast_unsigned(), "its number is too high");
        Ok(Self {
            number: before + 1,
            previous,
            time: reader.u32()?,
            witness: reader.sized()?,
            merkle_root: reader.array()?,
            extensions: reader.skip(&BLOCK_EXTENSIONS)?,
            signature: reader.take(SIGNATURE_BYTES)?,
            signed: reader.since(start),
        })
    }

    pub fn id(&self) -> Id {
        let mut id = shorten(&Sha224::digest(self.signed));
        id[..4].copy_from_slice(&self.number.to_be_bytes());
        id
    }

    pub fn link(&self) -> chainsink_engine::Header {
        let point = Point { height: self.number.into(), slot: self.number.into(), hash: widen(&self.id()) };
        chainsink_engine::Header {
            point,
            parent: (self.previous != Id::default()).then(|| widen(&self.previous)),
        }
    }

    /// The key that made the signature, if any can have.
    pub fn signing_key(&self, network: Network) -> Option<String> {
        static CURVE: LazyLock<Secp256k1<VerifyOnly>> = LazyLock::new(Secp256k1::verification_only);
        let digest = Sha256::digest(&self.signed[..self.signed.len() - SIGNATURE_BYTES]);
        let which = RecoveryId::from_i32(i32::from(self.signature[0].checked_sub(27)? & 3)).ok()?;
        let signature = RecoverableSignature::from_compact(&self.signature[1..], which).ok()?;
        let key = CURVE.recover_ecdsa(&Message::from_digest(digest.into()), &signature).ok()?;
        let mut text = String::new();
        keys::append(network.key_prefix(), &key.serialize(), &mut text);
        Some(text)
    }
}

impl Transaction<'_> {
    pub fn id(&self) -> Id {
        shorten(&Sha256::digest(self.unsigned))
    }
}

impl<'a> Block<'a> {
    pub fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let mut block =
            Self { header: Header::read(reader)?, transactions: Vec::new(), operations: Vec::new() };
        for index in 0..reader.varint()? {
            let number = block.header.number;
            block
                .read_transaction(reader)
                .with_context(|| format!("transaction {index} of block {number}"))?;
        }
        Ok(block)
    }

    fn read_transaction(&mut self, reader: &mut Reader<'a>) -> Result<()> {
        let (start, first) = (*reader, self.operations.len());
        let (ref_block_num, ref_block_prefix, expiration) =
            (u16::from_le_bytes(reader.array()?), reader.u32()?, reader.u32()?);
        for _ in 0..reader.varint()? {
            let operation = reader.skip(&OPERATION)?;
            ensure!(
                operation[0] < type_id::FIRST_VIRTUAL,
                "it has an operation that no transaction can have"
            );
            self.operations.push(operation);
        }
        reader.skip(&EXTENSIONS)?;
        let (unsigned, count) = (reader.since(start), reader.varint()?);
        self.transactions.push(Transaction {
            ref_block_num,
            ref_block_prefix,
            expiration,
            operations: first..self.operations.len(),
            signatures: reader.take(count.saturating_mul(SIGNATURE_BYTES))?.as_chunks().0,
            unsigned,
            signed: reader.since(start),
        });
        Ok(())
    }

    pub fn check_merkle_root(&self, network: Network) -> Result<()> {
        let mut level: Vec<_> = self.transactions.iter().map(|each| Sha256::digest(each.signed)).collect();
        while level.len() > 1 {
            let join = |pair: &[_]| match pair {
                [left, right] => Sha256::new().chain_update(left).chain_update(right).finalize(),
                odd => odd[0],
            };
            level = level.chunks(2).map(join).collect();
        }
        let root = level.first().map_or(Id::default(), |top| Ripemd160::digest(top).into());
        let Header { number, merkle_root, .. } = self.header;
        ensure!(
            root == merkle_root || (network == Network::Mainnet && EXCUSED.contains(&number)),
            "the transactions of block {number} do not give its merkle root"
        );
        Ok(())
    }
}

/// The bytes of a block that the API gave. Ids show which form of symbols each transaction had.
pub fn pack(json: Json<'_>, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    Packer { form: Form::Legacy, out }.pack(&HEADER, json)?;
    let header = Header::read(&mut Reader::new(&out[start..]))?;
    let number = header.number;
    ensure!(
        header.id() == json.get("block_id")?.hex()?,
        "block {number} does not have the id that it claims"
    );
    let (transactions, mut ids) = (json.get("transactions")?.items()?, json.get("transaction_ids")?.items()?);
    write_varint(transactions.clone().count(), out);
    for (index, transaction) in transactions.enumerate() {
        pack_transaction(transaction, ids.next(), out)
            .with_context(|| format!("transaction {index} of block {number}"))?;
    }
    Ok(())
}

fn pack_transaction(json: Json<'_>, id: Option<Json<'_>>, out: &mut Vec<u8>) -> Result<()> {
    let (start, id) = (out.len(), id.context("it has no id")?.hex()?);
    for form in Form::all() {
        out.truncate(start);
        Packer { form, out }.pack(&UNSIGNED_TRANSACTION, json)?;
        if shorten(&Sha256::digest(&out[start..])) == id {
            return Packer { form, out }.field("signatures", &Kind::List(&SIGNATURE), json);
        }
    }
    bail!("its JSON does not give its id, so its bytes can only come from a block log")
}
