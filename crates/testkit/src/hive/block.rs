//! Sealing a block: its hashes and signature, its bytes, and the JSON that a node will send.

use std::ops::Range;

use bitcoin::secp256k1::{Message, Secp256k1, SecretKey};
use ripemd::Ripemd160;
use sha2::{Digest, Sha224, Sha256};

use super::value::{time_text, write_varint};
use super::{AssetForm, Operation, Value, kind};

const EXPIRY_SECONDS: u32 = 600;

#[derive(Clone, Debug)]
pub struct Transaction {
    /// In execution order: each real one, then the virtual ones that it causes.
    pub operations: Vec<Operation>,
    pub signatures: Vec<[u8; 65]>,
    pub form: AssetForm,
}

/// A block that has no hashes yet.
#[derive(Clone, Debug)]
pub struct Draft {
    pub previous: [u8; 20],
    pub time: u32,
    pub witness: String,
    pub extensions: Vec<Value>,
    /// What genesis does, which block 1 reports.
    pub opening: Vec<Operation>,
    pub transactions: Vec<Transaction>,
    pub closing: Vec<Operation>,
}

#[derive(Debug, Default)]
pub struct Block {
    pub number: u32,
    pub id: [u8; 20],
    pub previous: [u8; 20],
    pub time: u32,
    pub witness: String,
    /// As an uncompressed log holds it.
    pub bytes: Vec<u8>,
    /// As `get_block` gives it.
    pub json: Vec<u8>,
    /// The id and the signatures of each.
    pub transactions: Vec<([u8; 20], Vec<[u8; 65]>)>,
    /// Real and virtual, in execution order.
    pub operations: Vec<Applied>,
    pub new_accounts: Vec<String>,
    /// The number of each, and the position of its operation.
    pub hardforks: Vec<(u32, usize)>,
}

/// An operation in its place.
#[derive(Debug, Default)]
pub struct Applied {
    pub kind: u8,
    /// -1 outside a transaction.
    pub trx_in_block: i32,
    pub op_in_trx: u32,
    pub impacted: Vec<String>,
    /// With legacy symbols, as HAF keeps it.
    pub binary: Vec<u8>,
    /// The history API's entry, up to the value of its last field, `operation_id`.
    pub(super) entry: Vec<u8>,
    pub(super) body: Range<usize>,
}

impl Applied {
    pub fn is_virtual(&self) -> bool {
        self.kind >= kind::FIRST_VIRTUAL
    }

    /// Its type and value.
    pub fn json(&self) -> &[u8] {
        &self.entry[self.body.clone()]
    }
}

impl Block {
    /// HAF's id for the operation at this position.
    pub fn operation_id(&self, position: usize) -> u64 {
        u64::from(self.number) << 32 | (position as u64) << 8 | u64::from(self.operations[position].kind)
    }

    /// Appends an operation, of which only the JSON is known so far.
    pub(super) fn report(
        &mut self,
        kind: u8,
        trx_in_block: i32,
        op_in_trx: u32,
        json: &[u8],
    ) -> &mut Applied {
        let trx_id = usize::try_from(trx_in_block).map_or([0; 20], |index| self.transactions[index].0);
        let before = format!(
            r#"{{"trx_id":"{}","block":{},"trx_in_block":{},"op_in_trx":{op_in_trx},"virtual_op":{},"timestamp":"{}","op":"#,
            hex::encode(trx_id),
            self.number,
            trx_in_block.cast_unsigned(),
            kind >= kind::FIRST_VIRTUAL,
            time_text(self.time),
        );
        let entry = [before.as_bytes(), json, br#","operation_id":"#].concat();
        let body = before.len()..before.len() + json.len();
        self.operations.push_mut(Applied { kind, trx_in_block, op_in_trx, entry, body, ..Applied::default() })
    }

    fn apply(&mut self, trx_in_block: i32, operations: Vec<Operation>) {
        for (op_in_trx, operation) in (u32::from(trx_in_block < 0)..).zip(operations) {
            if operation.is_virtual() && operation.impacted.is_empty() {
                continue;
            }
            if let Some(&Value::U32(number)) = operation.field("hardfork_id") {
                self.hardforks.push((number, self.operations.len()));
            }
            if operation.kind == kind::ACCOUNT_CREATED.id {
                self.new_accounts.extend(operation.impacted.last().cloned());
            }
            let applied = self.report(operation.kind, trx_in_block, op_in_trx, &operation.value.json());
            applied.binary = operation.value.binary(AssetForm::Legacy);
            applied.impacted = operation.impacted;
        }
    }
}

impl Draft {
    pub fn seal(self) -> Block {
        let Self { previous, time, witness, .. } = self;
        let number = u32::from_be_bytes(*previous.first_chunk().expect("20 bytes")) + 1;
        let mut block = Block { number, previous, time, witness, ..Block::default() };
        block.apply(-1, self.opening);

        let (mut body, mut leaves, mut listed) = (Vec::new(), Vec::new(), Vec::new());
        write_varint(self.transactions.len(), &mut body);
        for (index, transaction) in (0..).zip(self.transactions) {
            let mut fields = unsigned_fields(&block, index, &transaction);
            let signatures = transaction.signatures.iter().map(|bytes| Value::Fixed(bytes.into()));
            let signatures = Value::List(signatures.collect());
            let mut bytes: Vec<u8> =
                fields.iter().flat_map(|field| field.1.binary(transaction.form)).collect();
            block.transactions.push((first_20(&Sha256::digest(&bytes)), transaction.signatures));
            bytes.extend(signatures.binary(transaction.form));
            leaves.push(Sha256::digest(&bytes).into());
            body.extend(bytes);
            fields.push(("signatures", signatures));
            listed.push(Value::Record(fields));
            block.apply(index, transaction.operations);
        }
        block.apply(-1, self.closing);

        let mut fields = vec![
            ("previous", Value::Fixed(previous.into())),
            ("timestamp", Value::Time(time)),
            ("witness", block.witness.as_str().into()),
            ("transaction_merkle_root", Value::Fixed(merkle_root(leaves).into())),
            ("extensions", Value::List(self.extensions)),
        ];
        let mut header = Value::Record(fields.clone()).binary(AssetForm::Legacy);
        let (signature, key) = sign(&header, &block.witness);
        header.extend(&signature);
        block.id = block_id(number, &header);
        block.bytes = [header, body].concat();
        let ids = block.transactions.iter().map(|(id, _)| Value::Fixed(id.into()));
        fields.extend([
            ("witness_signature", Value::Fixed(signature)),
            ("transactions", Value::List(listed)),
            ("block_id", Value::Fixed(block.id.into())),
            ("signing_key", Value::Key(key)),
            ("transaction_ids", Value::List(ids.collect())),
        ]);
        block.json = Value::Record(fields).json();
        block
    }
}

/// The expiry depends on the index, so that no two transactions are the same.
fn unsigned_fields(block: &Block, index: i32, transaction: &Transaction) -> Vec<(&'static str, Value)> {
    let real = transaction.operations.iter().filter(|operation| !operation.is_virtual());
    let prefix = u32::from_le_bytes(*block.previous[4..].first_chunk().expect("20 bytes"));
    vec![
        ("ref_block_num", Value::U16((block.number - 1) as u16)),
        ("ref_block_prefix", Value::U32(prefix)),
        ("expiration", Value::Time(block.time + EXPIRY_SECONDS + index.cast_unsigned())),
        ("operations", Value::List(real.map(|operation| operation.value.clone()).collect())),
        ("extensions", Value::NO_EXTENSIONS),
    ]
}

/// A witness's secret is the hash of its name.
fn sign(header: &[u8], witness: &str) -> (Vec<u8>, [u8; 33]) {
    const COMPRESSED_KEY: u8 = 31;
    let curve = Secp256k1::signing_only();
    let secret = SecretKey::from_slice(&Sha256::digest(witness)).expect("a hash is a key");
    let message = Message::from_digest(Sha256::digest(header).into());
    let (recovery, signature) = curve.sign_ecdsa_recoverable(&message, &secret).serialize_compact();
    let signature = [COMPRESSED_KEY + recovery.to_i32() as u8].into_iter().chain(signature);
    (signature.collect(), secret.public_key(&curve).serialize())
}

pub(super) fn block_id(number: u32, signed_header: &[u8]) -> [u8; 20] {
    let mut id = first_20(&Sha224::digest(signed_header));
    id[..4].copy_from_slice(&number.to_be_bytes());
    id
}

fn merkle_root(mut level: Vec<[u8; 32]>) -> [u8; 20] {
    while level.len() > 1 {
        let parent = |pair: &[[u8; 32]]| match pair {
            [odd] => *odd,
            _ => Sha256::digest(pair.as_flattened()).into(),
        };
        level = level.chunks(2).map(parent).collect();
    }
    level.first().map_or([0; 20], |top| Ripemd160::digest(top).into())
}

fn first_20(hash: &[u8]) -> [u8; 20] {
    *hash.first_chunk().expect("a longer hash")
}
